"""Puts together what the human and the agent said in one turn."""

import itertools
from collections.abc import Iterator, Sequence

from vaultd.memory.extract import prose
from vaultd.memory.extract.agent import agent_findings
from vaultd.memory.extract.bullets import Context, bullet, parts
from vaultd.memory.extract.cues import cues_of
from vaultd.memory.extract.exchange import Exchange
from vaultd.memory.extract.human import Said
from vaultd.memory.extract.items import Ending, Findings, Item, Kind
from vaultd.memory.extract.matching import same
from vaultd.memory.extract.reading import Reading
from vaultd.memory.extract.scores import Encoder
from vaultd.memory.extract.words import is_english, topic_words
from vaultd.transcripts.messages import Message, Role

_SHOWS_LANGUAGE = 40  # characters; the language of a shorter message is judged together with the reply
_MERE_ANSWER = 4  # topic words; an open item with more has a subject of its own
_TIMES = topic_words("today tomorrow tonight morning day week month year next later")


def extract(turn: Sequence[Message], before: Sequence[Message], encoder: Encoder | None = None) -> Findings:
    """What one turn adds to memory and what it may end.

    `turn` is one message of the human's, or none, and all that follows up to the next; it may be unfinished.
    `before` is the last few messages that people and the agent wrote before it.
    """
    said = _said(turn, before, encoder)
    items = [item for item in said.items() if not _restates(item, before)] if said else []
    endings = said.endings() if said else []
    agent = agent_findings(turn, said.reading.said if said else [], about_a_paste=_discusses_a_paste(said, turn))
    for item in sorted(agent.items, key=lambda item: item.message):
        if not any(_covers(known, item) for known in items):
            items.append(item)
    for item in items:
        if item.kind is Kind.DECISION:
            replaced = _replaced(item, said, before) if said and not item.by_agent else ""
            text = bullet(parts(item.text)[0], Context.REPLACING, replaced) if replaced else item.text
            endings.append(Ending(Kind.DECISION, text, item.message, item.time))
    return Findings(items, [*endings, *agent.endings])


def _spoken(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.role is Role.ASSISTANT and message.text and not message.error]


def _said(turn: Sequence[Message], before: Sequence[Message], encoder: Encoder | None) -> Said | None:
    message = next((message for message in turn if message.role is Role.USER), None)
    if not message:
        return None
    reading = Reading(_spoken(before), message, _spoken(turn), encoder)
    words = " ".join(reading.said)
    english = is_english(words) and (len(words) > _SHOWS_LANGUAGE or is_english(" ".join(reading.exchange.reply)))
    return Said(reading) if english else None


def _discusses_a_paste(said: Said | None, turn: Sequence[Message]) -> bool:
    """Whether the agent did nothing but comment on pasted prose, whose loose ends are not the owner's."""
    if not said or any(message.role in (Role.TOOL_CALL, Role.TOOL_RESULT) for message in turn):
        return False
    return said.reading.is_mostly_pasted and not said.items()


def _restates(item: Item, before: Sequence[Message]) -> bool:
    """Whether the human's open item is one that the agent has just named."""
    if item.kind is not Kind.OPEN:
        return False
    quote = parts(item.text)[0]
    own = topic_words(quote) - _TIMES
    # A promise that answers the agent's loose end is about it, unless it turns to something else.
    answers = "besides" not in cues_of(prose.split(quote)) and len(own) <= _MERE_ANSWER
    for start, end in itertools.islice(_turn_spans(before), 2):
        named = [
            each.text
            for each in agent_findings(before[start:end], _request(before[start])).items
            if each.kind is Kind.OPEN
        ]
        just_now = end == len(before)
        for text in named:
            shared = len(own & topic_words(text))
            if shared >= 2 or (just_now and answers and (shared or _ends_on(before[-1], text))):
                return True
    return False


def _ends_on(reply: Message, quote: str) -> bool:
    return any(sentence in quote for sentence in prose.agent_sentences(reply.text)[-2:])


def _request(message: Message) -> list[str]:
    return Exchange.of("", message.text, "").said


def _covers(known: Item, item: Item) -> bool:
    """Whether an item of the agent's only says again what the turn already holds."""
    if known.by_agent:
        return known.kind is item.kind and same(known.text, item.text)
    topics = topic_words(item.text)
    mentioned = known.kind is Kind.DECISION and item.kind is Kind.OPEN  # a loose end in its context is still one
    shared = len(topics & topic_words(parts(known.text)[0] if mentioned else known.text))
    return shared > 0 if known.kind is item.kind else shared * 2 >= len(topics)


def _replaced(decision: Item, said: Said, before: Sequence[Message]) -> str:
    """The recent decision that this one goes back on. The two need share no word, as in "changed my mind, walnut"."""
    exchange = said.reading.exchange
    takes_back = "takes-back" in cues_of(exchange.said)
    chosen = _choice(decision, exchange)
    for distance, (start, end) in enumerate(itertools.islice(_turn_spans(before), None if said.reverses else 2)):
        earlier = _said(before[start:end], before[:start], said.reading.encoder)
        if not (earlier and earlier.decisions):
            continue
        old, offer = earlier.decisions[0], earlier.reading.exchange
        if said.reverses and chosen & topic_words(" ".join([old.text, *offer.options])):
            return old.text
        if distance == 0 and takes_back:
            return old.text
        # Taking another of the same alternatives needs no word of regret, unless the agent has offered more since.
        passed_over = _alternatives(offer, _choice(old, offer))
        if distance < 2 and chosen & passed_over and not _answers_a_new_offer(exchange, offer):
            return old.text
    return ""


def _choice(decision: Item, exchange: Exchange) -> frozenset[str]:
    """The words of a choice, and of the reply that confirms it."""
    return topic_words(" ".join([parts(decision.text)[0], *exchange.reply[:1]]))


def _alternatives(offer: Exchange, taken: frozenset[str]) -> frozenset[str]:
    """The words of what was on offer beside the thing that was taken."""
    candidates = [topic_words(each) for each in offer.options or offer.previous[-4:]]
    best = max(candidates, key=lambda words: len(words & taken), default=frozenset())
    if not best & taken:
        return frozenset()
    return frozenset().union(*candidates) - taken - (best if offer.options else frozenset())


def _answers_a_new_offer(exchange: Exchange, old: Exchange) -> bool:
    proposes = cues_of(exchange.previous[-2:]) & {"recommend", "offer", "asks", "options"}
    return bool(proposes or (exchange.options and exchange.options != old.options))


def _turn_spans(before: Sequence[Message]) -> Iterator[tuple[int, int]]:
    """Where each of the human's earlier turns starts and ends, the latest first."""
    starts = [n for n, message in enumerate(before) if message.role is Role.USER]
    return reversed(list(itertools.pairwise([*starts, len(before)])))
