"""Words the human's items: the quotation, and which of the agent's sentences make it clear on its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vaultd.memory.extract import proposals, prose
from vaultd.memory.extract.bullets import Context, bullet
from vaultd.memory.extract.cues import cues, cues_of
from vaultd.memory.extract.items import Item, Kind
from vaultd.memory.extract.reading import LIKELY, Reading
from vaultd.memory.extract.words import topic_words

_CLEAR_ALONE = 8  # topic words that a quotation needs to do without context
_ROOM_FOR_TWO = 130  # characters; two sentences of context this short are quoted together
_DISMAY = topic_words(
    "dear god whoa wait ugh hey yikes goodness heavens wrong incorrect correct horrible terrible work"
)
_POINTS_BACK = re.compile(
    r"^same\b|\b(?:th(?:ose|ese)|(?:is|was)(?:n['’]?t)? that|th(?:at|is)(?=\W*$)|th(?:at|is) (?:does|is)n?)\b",
    re.IGNORECASE,
)
_COURTESIES = topic_words(
    "absolutely mistake apologies apologise apologize confusion catch point fair correct thinking idea question sense"
    " quite course noted makes better agree exactly choice true indeed overcomplicated"
)


@dataclass(frozen=True)
class Gloss:
    """Words of the agent's that explain a quotation."""

    relation: Context
    text: str
    messages: tuple[int, ...]


def item(reading: Reading, kind: Kind, quote: str, gloss: Gloss | None = None) -> Item:
    text = bullet(quote, gloss.relation, gloss.text) if gloss else bullet(quote)
    return Item(kind, text, reading.message.number, reading.message.time, support=gloss.messages if gloss else ())


def is_clear(quote: str) -> bool:
    return len(topic_words(quote)) >= _CLEAR_ALONE and not (_refers_back(quote) or "asks" in cues(quote))


def _refers_back(quote: str) -> bool:
    return bool(cues_of(prose.split(quote)[:1]) & {"pronoun", "anaphor", "refers"})


def _leans(quote: str) -> bool:
    """Whether a quotation needs the agent's last words, even if the two have no word in common."""
    return len(topic_words(quote)) < (6 if "refers" in cues(quote) else 3)


def correction(reading: Reading, quote: str) -> Item | None:
    """A correction is worth keeping for what is right, which the agent's admission often says best."""
    quote = _from_its_point(quote)
    if "failed" in cues_of(prose.split(quote)):  # that a fix failed is worth keeping for the reason
        reason = _diagnosis(reading)
        if reason or len(topic_words(quote) - _DISMAY) < 4:
            return item(reading, Kind.CORRECTION, quote, reason) if reason else None
    if is_clear(quote):
        return item(reading, Kind.CORRECTION, quote)
    gloss = reply_to(reading, quote, "concede", "amend") or _outcome(reading, quote) or answered(reading, quote)
    if not gloss and all("asks" in own and not own & {"reproach", "wrong"} for own in reading.cues):
        return None  # a pointed question that nobody answers tells a later reader nothing
    # A bare "that's wrong", or an interruption, can only be about what the agent last said.
    interrupts = "working" in cues_of(reading.exchange.previous[-1:])
    if not gloss and (interrupts or not topic_words(quote) - _DISMAY):
        gloss = answered(reading, quote, or_last=True)
    if _asks_about_the_unnamed(quote) and not (gloss and gloss.relation is Context.AGENT):
        return None
    return item(reading, Kind.CORRECTION, quote, gloss) if gloss or topic_words(quote) - _DISMAY else None


def _asks_about_the_unnamed(quote: str) -> bool:
    """Whether a quotation opens with a question about a "that", such as "can you undo that?"."""
    return any("asks" in cues(first) and _POINTS_BACK.search(first) for first in prose.split(quote)[:1])


def _from_its_point(quote: str) -> str:
    """Without the opening questions about a "that", if what follows them can be understood alone."""
    rest = quote
    while _asks_about_the_unnamed(rest):
        rest = " ".join(prose.split(rest)[1:])
    leans = cues(rest) & {"pronoun", "anaphor"} or _POINTS_BACK.search(rest)
    return rest if len(topic_words(rest)) > 4 and not leans else quote


def decision(reading: Reading, point: str, quote: str) -> Item | None:
    """`point` is the sentences that decide, and `quote` those with their reasons."""
    exchange = reading.exchange
    if proposal := _proposal(reading, point, quote):
        return item(reading, Kind.DECISION, quote, proposal)
    if proposals.is_bare_assent(quote) or (len(quote.split()) == 1 and not _answers_a_choice(reading, quote)):
        return None
    if is_clear(point):
        return item(reading, Kind.DECISION, quote)
    offered = " ".join([*exchange.options, *exchange.previous[-2:]])
    gloss = (
        reply_to(reading, point)
        or reply_to(reading, offered, "confirms", within=1)
        or answered(reading, quote)
        or _accepting(reading, proposals.named(exchange, point))
        or answered(reading, quote, or_last=_leans(quote) and not proposals.is_assent(point))
    )
    return item(reading, Kind.DECISION, quote, gloss) if gloss or len(topic_words(point)) > 1 else None


def _answers_a_choice(reading: Reading, word: str) -> bool:
    """A lone word that does not is a go-ahead, or what was left of a paste."""
    exchange = reading.exchange
    is_asked_for = exchange.options or cues_of(exchange.previous[-2:]) & {"asks", "options"}
    return bool(
        is_asked_for
        and topic_words(word) & topic_words(" ".join([*exchange.options, *exchange.previous, *exchange.reply]))
    )


def _proposal(reading: Reading, point: str, quote: str) -> Gloss | None:
    """What a decision says yes to. People often ask a question about a proposal before they accept it."""
    exchange = reading.exchange
    if option := proposals.picked(exchange, point):
        return _accepting(reading, option)
    if not (proposals.is_assent(point) or proposals.is_assent(quote)):
        return _accepting(reading, proposals.recommended(exchange.previous[-4:])) if proposals.agrees(quote) else None
    proposal = proposals.accepted(exchange)
    if reading.chance("decision") < LIKELY or cues_of(exchange.previous) & {"asks", "offer", "recommend", "options"}:
        return _accepting(reading, proposal)
    for earlier in reading.earlier[-2:-1]:
        if advice := proposals.recommended(prose.agent_sentences(earlier.text)[-3:]):
            return Gloss(Context.ACCEPTING, advice, (earlier.number,))
    return _accepting(reading, proposal or proposals.last_statement(exchange))


def open_item(reading: Reading, quote: str) -> Item | None:
    if is_clear(quote):
        return item(reading, Kind.OPEN, quote)
    gloss = answered(reading, quote) or reply_to(reading, quote) or answered(reading, quote, or_last=_leans(quote))
    return item(reading, Kind.OPEN, quote, gloss) if gloss or len(topic_words(quote)) > 1 else None


def reply_to(reading: Reading, quote: str, *wanted: str, within: int = 3) -> Gloss | None:
    """The part of the reply that takes up the quotation, or else that has one of the wanted cues."""
    topics = topic_words(quote) - _COURTESIES
    telling = list(_statements(reading.exchange.reply[:within]))
    chosen = [sentence for sentence in telling if topic_words(sentence) & topics]
    chosen = chosen or [sentence for sentence in telling if not cues(sentence).isdisjoint(wanted)]
    if not chosen and "concede" in wanted:  # what takes up the earlier claim, or follows an admission, sets it right
        claimed = topic_words(" ".join(reading.exchange.previous))
        opening = (each for each in telling[:1] if each.endswith("."))
        chosen = [each for each in opening if "concede" in reading.reply_cues or topic_words(each) & claimed]
    if not chosen:
        return None
    both = " ".join(chosen[:2])
    best = both if len(both) <= _ROOM_FOR_TWO else max(chosen, key=lambda each: len(topic_words(each) & topics))
    return Gloss(Context.AGENT, best, (reading.replies[0].number,))


def answered(reading: Reading, quote: str, or_last: bool = False) -> Gloss | None:
    """The sentence of the agent's previous message that shares most words with the quotation."""
    topics = topic_words(quote)
    candidates = [sentence for sentence in reversed(reading.exchange.previous) if topic_words(sentence)]
    best = max(candidates, key=lambda sentence: len(topics & topic_words(sentence)), default="")
    if not (reading.previous and best and (or_last or topics & topic_words(best))):
        return None
    return Gloss(Context.ANSWERING, best.rstrip(":"), (reading.previous.number,))


def _accepting(reading: Reading, proposal: str) -> Gloss | None:
    """The proposal, and after it the reply if that spells it out: "I'd keep them" does not say what is kept."""
    if not (proposal and reading.previous):
        return None
    echo = reply_to(reading, proposal, within=1)
    if echo and len(topic_words(echo.text) - topic_words(proposal)) > 1 and len(proposal) <= _ROOM_FOR_TWO:
        return Gloss(Context.ACCEPTING, f"{proposal} … {echo.text}", (reading.previous.number, *echo.messages))
    return Gloss(Context.ACCEPTING, proposal, (reading.previous.number,))


def _diagnosis(reading: Reading) -> Gloss | None:
    for reply in reading.replies[:3]:
        for sentence in _statements(prose.agent_sentences(reply.text)[:4]):
            if len(topic_words(sentence) - _COURTESIES) > 3:
                return Gloss(Context.AGENT, sentence, (reply.number,))
    return None


def _outcome(reading: Reading, quote: str) -> Gloss | None:
    """An agent that first says "let me check" gives its answer a message or two later."""
    topics = topic_words(quote)
    for reply in reading.replies[1:3]:
        for sentence in _statements(prose.agent_sentences(reply.text)[:3]):
            if len(topic_words(sentence) & topics) > 1:
                return Gloss(Context.AGENT, sentence, (reply.number,))
    return None


def _statements(sentences: list[str]) -> Iterator[str]:
    """Those that say something, up to where the agent turns to its next question."""
    for sentence in sentences:
        found = cues(sentence)
        if found & {"asks", "offer"}:
            return
        if "working" not in found and not sentence.endswith(":") and topic_words(sentence) - _COURTESIES:
            yield sentence
