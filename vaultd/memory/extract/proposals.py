"""Works out which of the agent's proposals a short answer accepts."""

import re
from collections.abc import Sequence

from vaultd.memory.extract.cues import cues, cues_of
from vaultd.memory.extract.exchange import Exchange, is_next_step
from vaultd.memory.extract.words import GO_AHEAD, topic_words

_PLACES = {"first": 0, "former": 0, "second": 1, "middle": 1, "third": 2, "fourth": 3, "last": -1, "latter": -1}
_PLACES |= {name: place for names in ("1234", "abcd", ("one", "two", "three")) for place, name in enumerate(names)}
_BY_PLACE = re.compile(
    r"(?:\b(?:option|plan|number) |#)([1-4a-d]|one|two|three)\b"
    r"|\bthe (first|second|third|fourth|last|former|latter|middle)(?= one| option| please|\s*[.,!]|$)"
    r"|\b(first|second|third|middle|last) (?:one|option)\b"
    r"|^(?:(?:ok|okay|yes|yeah|go|with|do|let['’]?s),? ){0,3}([1-4a-d])(?: please| then| it is)?(?:[.,!](?!\d)|$)"
)
_FLOATS = re.compile(
    r"\b(?:could|would|should|can|one (?:way|option)|if (?:we|you|i))\b|['’]d\b|\w \w+ \w+\?$", re.IGNORECASE
)
_MERE_OPENING = re.compile(r"(?:ok|okay|k|right|alright)\b\W*(.*)", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[,.!;] ")
_SHORT_MESSAGE = 2  # sentences
_FILLER = topic_words("sounds makes sense works agreed deal approved idea plan perfect cool thanks looks") | {GO_AHEAD}


def picked(exchange: Exchange, answer: str) -> str:
    """The option that an answer such as "option 2" or "the latter" points at."""
    match = _BY_PLACE.search(answer.lower())
    if not match or "asks" in cues(answer):
        return ""
    options = exchange.options
    place = _PLACES[match[match.lastindex or 0]]
    return options[place] if max(place, 1) < len(options) else ""


def named(exchange: Exchange, text: str) -> str:
    """The one option that a text shares most words with, not counting words that several options have."""
    topics = [topic_words(option) for option in exchange.options[:8]]
    said = [word for word in topic_words(text) if sum(word in option for option in topics) == 1]
    counts = [len(option.intersection(said)) for option in topics]
    return exchange.options[counts.index(max(counts))] if said and counts.count(max(counts)) == 1 else ""


def confirmed(exchange: Exchange, sentence: str) -> bool:
    """Whether the sentence names an option, and the agent's reply goes on with that same one."""
    option = named(exchange, sentence)
    return bool(option) and option == named(exchange, " ".join(exchange.reply[:1]))


def accepted(exchange: Exchange) -> str:
    """The one proposal that a bare "yes, do that" accepts. Leave to carry on, or to look at something, is none."""
    previous = exchange.previous
    for n, sentence in reversed(list(enumerate(previous))):
        found = cues(sentence)
        if "recommend" in found and (sentence.endswith(":") or sentence[-1].isalpha()) and previous[n + 1 :]:
            return f"{sentence.rstrip(':')}: {'; '.join(previous[n + 1 : n + 5])}"  # it heads a list
        if n < len(previous) - 4:
            continue
        if found & {"recommend", "offer"} and " or " in sentence and exchange.options:
            return ""
        argued = n > 0 and "refers" in found and " would " in previous[n - 1]  # "An index would help. Shall I add one?"
        offers = "offer" in found and "proceed" not in found and (argued or not is_next_step(sentence))
        if topic_words(sentence) and ("recommend" in found or offers):
            return _with_its_subject(previous, n)
    is_open = exchange.options and not exchange.offered_earlier
    if not previous or is_open or cues(previous[-1]) & {"proceed", "working"} or is_next_step(previous[-1]):
        return ""
    last = range(len(previous))[-3:]
    floated = next((n for n in reversed(last) if _FLOATS.search(previous[n])), None)
    return "" if floated is None else _with_its_subject(previous, floated)


def recommended(sentences: Sequence[str]) -> str:
    """What the agent last advised in so many words."""
    advice = [n for n, sentence in enumerate(sentences) if "recommend" in cues(sentence) and topic_words(sentence)]
    return _with_its_subject(sentences, advice[-1]) if advice else ""


def last_statement(exchange: Exchange) -> str:
    """The point of a short message of the agent's, which a "sold" can accept though it was not worded as advice."""
    previous = exchange.previous
    states = 0 < len(previous) <= _SHORT_MESSAGE and "working" not in cues_of(previous)
    return previous[-1] if states and len(topic_words(previous[-1])) > 2 else ""


def agrees(answer: str) -> bool:
    """Whether a longer answer opens or closes with a yes, and takes none of it back."""
    clauses = _CLAUSE_BREAK.split(answer.rstrip(".! "))
    says_yes = any(
        is_bare_assent(clause) and not _MERE_OPENING.fullmatch(clause) for clause in clauses[:1] + clauses[-1:]
    )
    return says_yes and not cues(answer) & {"contrast", "reversal", "no"}


def _with_its_subject(sentences: Sequence[str], n: int) -> str:
    """A mere "shall I add one?" means nothing without the sentence before it."""
    topics = len(topic_words(sentences[n]))
    leans = topics < 3 or (topics < 6 and cues(sentences[n]) & {"refers", "pronoun"})
    return " ".join(sentences[max(n - 1, 0) if leans else n : n + 1])


def is_assent(answer: str) -> bool:
    """Whether an answer agrees without saying to what."""
    if (opening := _MERE_OPENING.match(answer)) and topic_words(opening[1]) - _FILLER:
        answer = opening[1]  # "ok, it is running" agrees to nothing
    found = cues(answer)
    return bool(found & {"assent", "agrees"}) and "asks" not in found and len(topic_words(answer) - _FILLER) < 3


def is_bare_assent(answer: str) -> bool:
    found = cues(answer)
    return "assent" in found and not found & {"asks", "negation", "contrast"} and topic_words(answer) <= _FILLER
