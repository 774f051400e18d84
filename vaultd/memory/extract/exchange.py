"""A human's message between the agent's words before and after it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vaultd.memory.extract import prose
from vaultd.memory.extract.cues import cues, cues_of

# A message with more sentences of prose than this is a document; its two ends are what the human says about it.
_FIRST, _LAST = 24, 8
_RECALLED = 400  # characters

_LEAD_IN = re.compile(r"^(?:For|As|Since|Given|On|To|With) (?:(?!can |could )[^,]){1,60}, ")
_OFFERING = frozenset({"recommend", "offer", "asks", "hedge", "possible"})
_INLINE_MARK = re.compile(r"(?:^|\s)(?:\(?[1-4a-dA-D][.):]|[Oo]ption [1-4A-D]:?)\s")
_BOLD_LAST_ENTRY = re.compile(r"\n[-*] \*\*.*\s*$")
_NEXT_STEP = re.compile(
    r"\b(?:(?:would you like|want)(?: me)? to|(?:shall|should) i|if you (?:want|like),? i can|would you like):? "
    r"(?:also |now |go ahead and )?(?:add|adjust|apply|clean|commit|continue|create|document|explain|fix|generate|help"
    r"|implement|install|make|move on|open|proceed|provide|review|run|see|show|test|tweak|update|walk|write)\b",
    re.IGNORECASE,
)
_TABLE_RULE = re.compile(r"\|[-:| ]+")
_ALTERNATIVE = re.compile(r",? or |, (?!which|and |but |so |since|as |though|because|with |\w+ing )")


@dataclass(frozen=True)
class Exchange:
    earlier: str  # how the agent's two messages before `previous` end
    previous: list[str]  # sentences of the agent's message that the human answers
    options: list[str]  # what the agent last offered to choose from
    offered_earlier: bool  # the options are from the message before `previous`, and may be settled by now
    said: list[str]  # the human's own sentences
    line_starts: frozenset[int]  # which of those start a line
    reply: list[str]  # sentences of the agent's first answer

    @classmethod
    def of(cls, previous: str, message: str, reply: str, earlier: Sequence[str] = ()) -> "Exchange":
        """`earlier` is the agent's messages before `previous`: people often ask something before they choose."""
        said = [(part, not n) for line in prose.typed_lines(message) for n, part in enumerate(prose.split(line))]
        del said[_FIRST:-_LAST]
        options, lately = _options(previous), prose.agent_sentences(previous)[-12:]
        asks_again = any({"asks", "options"} <= cues(sentence) for sentence in lately[-1:])  # "So, which one?"
        older = map(_options, reversed(earlier[-4 if asks_again else -1 :]))
        return cls(
            earlier=" ".join(text[-_RECALLED:] for text in earlier[-2:]),
            previous=lately,
            options=options or next(filter(None, older), []),
            offered_earlier=not (options or asks_again),
            said=[part for part, _ in said],
            line_starts=frozenset(n for n, (_, starts) in enumerate(said) if starts),
            reply=prose.agent_sentences(reply)[:4],
        )

    def as_text(self) -> tuple[str, tuple[str, ...], str]:
        """What the encoder is given."""
        return " ".join(self.previous), tuple(self.said), " ".join(self.reply)


def is_next_step(offer: str) -> bool:
    """Whether the agent offers to do a chore, as it does after every task, and proposes no way of doing things."""
    return bool(_NEXT_STEP.search(offer)) and not cues(offer) & {"design-change", "adopts"}


def _options(text: str) -> list[str]:
    sentences = prose.agent_sentences(text)[-12:]
    listed = _last_list(text)
    if len(listed) > 1:
        heading = next((each for each in reversed(sentences) if each.endswith(":")), "")
        if is_next_step(f"{heading} {listed[0]}"):
            return []
        found = cues_of(prose.agent_sentences(text, lists=False)[-5:])
        numbered = len(listed) < 5 and (_INLINE_MARK.search(text[-2000:]) or "option" in text[-2000:].lower())
        set_out = len(listed) < 5 and _BOLD_LAST_ENTRY.search(text[-400:]) and not found & {"finished", "amend"}
        return listed if numbered or set_out or found & {"options", "recommend", "asks", "offer"} else []
    marked = _INLINE_MARK.split(" ".join(sentences))[1:]
    if len(marked) > 1:
        return marked
    offers = (s for s in reversed(sentences[-4:]) if " or " in s and cues(s) & _OFFERING)
    offer = next(offers, "")
    offer = _LEAD_IN.sub("", offer)
    # "Shall I go on, or stop here?" offers nothing that is worth remembering.
    if {"asks", "proceed"} <= cues(offer) or is_next_step(offer):
        return []
    return list(filter(None, _ALTERNATIVE.split(offer.rpartition(": ")[2])))


def _last_list(text: str) -> list[str]:
    """The last list or table in a message, if the message ends soon after it."""
    entries: list[str] = []
    since = 0
    for line in prose.lines(text):
        if line.lstrip("#* ").lower().startswith("option ") or (prose.is_bullet(line) and not line[0].isspace()):
            entries = [*([] if since > 1 or line.startswith("1") else entries), prose.plain(line.lstrip("# "))]
            since = 0
        elif _TABLE_RULE.fullmatch(line):
            entries, since = [], 0
        elif line.startswith("|"):
            entries, since = [*entries, ", ".join(filter(None, map(prose.plain, line.split("|"))))], 0
        elif line and not line[0].isspace():
            since += 1
    return entries if since <= 3 else []
