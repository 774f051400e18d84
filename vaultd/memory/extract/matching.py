"""Compares bullets: which say the same, and which later words end which earlier item."""

import re

from vaultd.memory.extract import prose
from vaultd.memory.extract.bullets import Context, parts
from vaultd.memory.extract.cues import cues, is_verb, opening
from vaultd.memory.extract.items import Ending, Item, Kind
from vaultd.memory.extract.markers import label
from vaultd.memory.extract.words import GO_AHEAD, numbers, stem, tokens, topic_words

_ASIDE = re.compile(r"(?<=.{16}) \([^()]{1,80}\)(?=\.?$)")
_REFUSAL = re.compile(r"\b(?:not|never|instead of|rather than|over)\b")
_GIVEN_UP = re.compile(r"\b(?:instead of|rather than|(?:switch|mov)\w* (?:away )?from) (?:the )?(\S+)", re.IGNORECASE)
_ONE_VALUE = re.compile(
    r"\b(?:(?:answer|reply|respond|speak|talk)(?: to me)? in (?P<language>(?-i:[A-Z])\w+)|call me (?P<name>\w+))"
    r"(?: please| from now on)?\W*$",
    re.IGNORECASE,
)
# A number that names a thing: with another such number a text is about another thing.
_IDENTIFIER = re.compile(r"#\d+|\b(?:ticket|issue|invoice|pr|bug|room|number|no\.) \d+\b|\b[a-z]{2,}-?\d+")
_CODE_NAME = re.compile(r"`(\w+)")
_AFTERTHOUGHTS = topic_words("wait mistake bad oops meant checked")
_ORDINALS = topic_words("first second third fourth fifth two three four five")
_OPPOSITES = (("before", "after"), ("above", "below"), ("over", "under"), ("with", "without"), ("on", "off"))
_LIFTING = topic_words("forget ignore scrap drop cancel lift applies apply ban allowed feel free back take mind")
_IS_FINE = re.compile(r"\b(?:is|are) (?:fine|ok|okay|alright)\b", re.IGNORECASE)
_MERE_USE = topic_words("use add put include write")
_WAITING = topic_words("hold wait give word confirm approve touch change act action start hear") | {GO_AHEAD}


def same(a: str, b: str) -> bool:
    """Whether two bullets say the same thing. Another number or the opposite sense makes them differ."""
    a, b = _gist(a), _gist(b)
    return _likeness(a, b) >= 0.7 and not _conflict(a, b) and not _other_sense(a, b)


def ends(ending: Ending, item: Item, same_session: bool) -> bool:
    """Whether later words close, lift or supersede an item. Across sessions they must name it more fully."""
    if ending.kind is not item.kind or (same_session and ending.message <= item.message):
        return False
    if not topic_words(ending.text) & topic_words(item.text):
        return False
    if item.kind is Kind.RULE:
        return _lifts(ending.text, item, same_session)
    if item.kind is Kind.OPEN:
        return _closes(ending.text, item.text, same_session)
    if item.kind is Kind.CORRECTION:
        return _corrects_again(ending.text, item.text, same_session)
    return _supersedes(ending.text, item.text, same_session)


def _lifts(words: str, rule: Item, same_session: bool) -> bool:
    said, ruled = topic_words(words), topic_words(parts(rule.text)[0])
    found = cues(parts(words)[0])
    if rule.scope == "session" and not same_session:
        return False
    if "release" in found and not found & {"hold", "lasting", "always"}:
        if rule.scope != "session" or GO_AHEAD not in ruled:
            return False
        # A hold on one thing outlives a go-ahead for another.
        return ruled <= _WAITING or said <= _WAITING or bool(said & ruled - {GO_AHEAD})
    if "lift" in found:
        said -= _LIFTING
        if says_it_is_fine(words):  # "The backups are fine again" is news, and no leave to delete them
            return _negated(rule.text) and ruled - _MERE_USE <= said
        shared = len(said & ruled)
        least = min(len(said), len(ruled))
        # Leave to do something once, as in "you can delete it now", does not lift a lasting rule.
        for_good = found & {"for-good", "lasting", "always"} or ("lift-rule" in found and shared >= 2)
        if rule.scope != "session" and not for_good:
            return False
        if shared == 1 and is_verb(next(iter(said & ruled))) and min(len(said), len(ruled)) > 1:
            return False  # the same act, done to something else
        return shared >= 2 and shared * 2 >= least if not same_session and least > 1 else shared * 3 >= least > 0
    if "desist" in found and not _negated(rule.text):
        return len(said & ruled) >= max(2, 0.75 * len(ruled))
    return _restated_otherwise(parts(words)[0], parts(rule.text)[0]) or _resets(words, rule.text)


def says_it_is_fine(words: str) -> bool:
    """Whether the words call something fine again, which lifts a ban on that very thing."""
    found = cues(words)
    return (
        {"lift", "for-good"} <= found
        and bool(_IS_FINE.search(words))
        and not found & {"lift-rule", "asks", "hypothetical", "once"}
    )


def _resets(words: str, rule: str) -> bool:
    """Whether two rules give different values to a setting that can have only one."""
    new, old = (_ONE_VALUE.search(text) for text in (words, rule))
    if not (new and old) or _negated(words) or _negated(rule):
        return False
    return new.lastgroup == old.lastgroup and new[new.lastindex or 0].lower() != old[old.lastindex or 0].lower()


def _closes(words: str, task: str, same_session: bool) -> bool:
    if same(words, task):
        return True
    said, wanted = topic_words(words), topic_words(task)
    shared = said & wanted
    if _marks(words) and _marks(task) and not _marks(words) & _marks(task):
        return False
    # Checking the drip line does not order it.
    verb = next(iter(opening(tokens(label(task)[1]))), "")
    if is_verb(verb) and (shared == {stem(verb)} or (stem(verb) not in said and "finished" not in cues(words))):
        return False
    if not cues(words) & {"finished", "did"} and is_verb(next(iter(tokens(words)), "")):
        return False  # a ticked to-do closes only itself
    if len(said) == 1 and len(wanted) > 3:
        return False  # a bare "Merged." is about whatever came last
    if not same_session:
        return len(shared) >= 2 and len(shared) >= 0.6 * min(len(said), len(wanted))
    names = {word for word in shared if not word[0].isdigit() and word in numbers(task)}
    least = min(len(said), len(wanted))
    return bool(names) or len(shared) >= 3 or (len(shared) >= min(2, least - 1) and 3 * len(shared) >= least)


def _supersedes(words: str, decision: str, same_session: bool) -> bool:
    quote, relation, replaced = parts(words)
    if relation is Context.REPLACING:
        if same_session and decision.startswith(replaced.removesuffix("…")):
            return True
        words = quote
    if same(words, decision):
        return False
    said, decided = topic_words(words), topic_words(decision)
    shared = len(said & decided)
    given_up = _GIVEN_UP.search(words)
    if same_session and given_up and topic_words(parts(decision)[0]) <= said:
        return bool(topic_words(given_up[1]) & decided)
    if "reversal" in cues(words):
        return shared >= 2 and shared >= (0.4 if same_session else 0.5) * min(len(said), len(decided))
    return len(decided) > 2 and _restated_otherwise(_gist(words), _gist(decision))


def _corrects_again(words: str, correction: str, same_session: bool) -> bool:
    """Whether a correction overturns an earlier one. To repeat it, or to add to it, does not."""
    if same(words, correction):
        return False
    (new, _, _), (old, relation, fix) = parts(words), parts(correction)
    if len(topic_words(old) - numbers(old)) > (not same_session) and _restated_otherwise(new, old):
        return True
    if not same_session:
        return False
    if relation is Context.AGENT and old.endswith("?") and len(prose.split(old)) == 1:
        # A lone question settles nothing itself, so its bullet stands or falls with the fix that the agent made.
        return bool(set(_CODE_NAME.findall(fix)) & set(_CODE_NAME.findall(words)))
    (taken, *refused), (held, *_) = ([*map(topic_words, _REFUSAL.split(text, 1))] for text in (new, old))
    # "Friday, not Thursday" after "Thursday, not Monday", and about no other subject.
    return _turns_down(taken, refused, held) and refused[0] <= held and len(taken - held - _AFTERTHOUGHTS) == 1


def _restated_otherwise(a: str, b: str) -> bool:
    """Whether two texts are about exactly the same thing, but with another number or the other way round."""
    if _IDENTIFIER.findall(a.lower()) != _IDENTIFIER.findall(b.lower()):
        return False
    subject = topic_words(a) - numbers(a)
    return bool(subject) and subject == topic_words(b) - numbers(b) and _conflict(a, b) and not _other_sense(a, b)


def _gist(text: str) -> str:
    """A bullet's quotation, with its context only where the quotation says too little."""
    quote, relation, context = parts(text)
    if relation is Context.ACCEPTING:
        return context
    quote = _ASIDE.sub("", quote)
    return label(quote)[1] if len(topic_words(quote)) > 1 else f"{quote} {context}"


def _likeness(a: str, b: str) -> float:
    first, second = topic_words(a), topic_words(b)
    shared = len(first & second)
    if shared >= 3 and (first <= second or second <= first):
        return 2 * shared / (len(first) + len(second))
    return shared / len(first | second) if shared else 0.0


def _marks(text: str) -> frozenset[str]:
    """The numbers and ordinals that tell one thing from the next."""
    return numbers(text) | (topic_words(text) & _ORDINALS)


def _conflict(a: str, b: str) -> bool:
    """Whether two texts on one topic differ in a number, in polarity, or in which thing they turn down."""
    first, second = _marks(a), _marks(b)
    if not (first <= second or second <= first) or _negated(a) != _negated(b):
        return True
    (taken_a, *refused_a), (taken_b, *refused_b) = (map(topic_words, _REFUSAL.split(text, 1)) for text in (a, b))
    return _turns_down(taken_a, refused_a, taken_b) or _turns_down(taken_b, refused_b, taken_a)


def _turns_down(taken: frozenset[str], refused: list[frozenset[str]], other: frozenset[str]) -> bool:
    """Whether a text takes something new, and refuses what another text takes."""
    return bool(refused and taken - other and (refused[0] - taken) & other)


def _other_sense(a: str, b: str) -> bool:
    """Whether a small word sets two texts apart, as with "before" and "after"."""
    words_a, words_b = set(tokens(a)), set(tokens(b))
    only_a, only_b = words_a - words_b, words_b - words_a
    opposed = any({x, y} & only_a and {x, y} & only_b for x, y in _OPPOSITES)
    return opposed or ("lift" in cues(a)) != ("lift" in cues(b))


def _negated(text: str) -> bool:
    # An opening "No," objects to what the agent said; it does not negate what follows.
    return "negation" in cues(text[3:] if text[:3].lower() in ("no,", "no.") else text)
