"""Tells setting the agent right from questions, suggestions and news."""

import re
from collections.abc import Collection

from vaultd.memory.extract.cues import cues_of
from vaultd.memory.extract.items import Kind
from vaultd.memory.extract.reading import CERTAIN, LIKELY, Reading
from vaultd.memory.extract.rules import OUTLASTING
from vaultd.memory.extract.words import topic_words

_CONCEIVABLE, _BEYOND_DOUBT = 0.05, 0.9
_OBJECTING = frozenset({"no", "wrong", "blame", "challenge", "reproach", "failed", "warns", "clarifies"})
FLAT_DENIAL = re.compile(
    r"(?:(?:no|nope)\W+(?:that|this|the|you|it)\b[^.?]{0,60}|(?:that|this)(?: is|['’]?s) )"
    r"\b(?:wrong|incorrect|not (?:right|correct|what)|horrible|terrible)\b",
    re.IGNORECASE,
)
_SUGGESTION = re.compile(
    r"\b(?:(?:how|what) about|(?:can|could)(?:n?['’]?t)? we (?:also|maybe|make)|(?:maybe|perhaps) we|we (?:could|might)"
    r"|would(?:n['’]?t)? it (?:be (?:better|nicer|simpler|cleaner|easier)|make sense)|just (?:a thought|an idea))\b",
    re.IGNORECASE,
)
_NO = re.compile(r"(?:no|nope),? (?:please )?(?:don['’]?t|do not) ", re.IGNORECASE)


def find(reading: Reading, taken: Collection[int], ruling: Collection[int]) -> list[int]:
    """The sentences that correct the agent, of those not `taken`. One that is `ruling` can be a correction too."""
    found = set(reading.marked(Kind.CORRECTION))
    if reading.said and FLAT_DENIAL.match(reading.said[0]):
        found.add(0)
    if not reading.previous:
        return sorted(found)
    free = [n for n in range(len(reading.said)) if n not in taken and n not in reading.pasted]
    likely = reading.likely("correction")
    found.update(n for n in free if _corrects(reading, n, n in likely, beside_other=bool(ruling or taken)))
    if found and not reading.is_terse:
        # In a long message the objection starts at its first sign, and its reasons follow.
        start = min([*found, *(n for n in free if reading.cues[n] & _OBJECTING and n < min(found) <= n + 2)])
        found |= {n for n in free if start <= n <= max(found) + 1 and n not in ruling}
    return sorted(found)


def _corrects(reading: Reading, n: int, is_likely: bool, *, beside_other: bool) -> bool:
    chance = reading.scores[n]["correction"]
    if beside_other:  # a rule, or the reason for a choice or a delay, often sounds like an objection and is none
        return chance >= CERTAIN
    if all("asks" in own for own in reading.cues) and not reading.reply_cues & {"concede", "amend"}:
        return chance >= _BEYOND_DOUBT  # a pointed question that the agent stands up to
    # Agents also say "you're right" to plain questions, which score next to nothing, and to suggestions.
    is_conceded = "concede" in cues_of(reading.exchange.reply[:2]) and chance >= _CONCEIVABLE
    is_likeliest = chance == max(scores["correction"] for scores in reading.scores)
    return is_likely or undoes(reading, n) or (is_conceded and is_likeliest and not _SUGGESTION.search(reading.said[0]))


def undoes(reading: Reading, n: int) -> bool:
    """Whether a "don't" turns down what the agent has just done, and neither of the two takes it for a rule."""
    own, reply = reading.cues[n], reading.reply_cues
    if not {"forbid", "instructs"} <= own or own & OUTLASTING or reply & {"promise", "lasting"}:
        return False
    if reading.scores[n]["rule"] + reading.scores[n]["correction"] < LIKELY:
        return False
    is_about_it = topic_words(reading.said[n]) & topic_words(" ".join(reading.exchange.previous))
    return bool(
        reading.previous and ("concede" in reply or ("amend" in reply and is_about_it) or _NO.match(reading.said[n]))
    )
