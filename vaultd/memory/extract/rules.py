"""Judges whether a sentence of the human's is a standing rule, how sure that is, and how far it reaches."""

import re

from vaultd.memory.extract.cues import cues, is_verb, opening
from vaultd.memory.extract.words import tokens

# A doubtful rule binds nothing, so little is asked of it: least of all where its words sweep widely.
_POSSIBLE, _PLAUSIBLE = 0.35, 0.4
_LIKELY = 0.4
_SHOWN = 0.55  # what is asked of a sentence in which no word lays anything down
_CERTAIN = 0.7
_BEYOND_DOUBT = 0.85
_LASTING = frozenset({"lasting", "always", "whenever", "hold"})
SWEEPING = _LASTING | {"universal", "approval", "prefer", "we-do", "everywhere", "condition"}

OUTLASTING = _LASTING | {"temporary", "approval", "everywhere", "we-do"}  # they reach beyond the task at hand
_INSTRUCTING = frozenset({"order", "instructs", "request", "approval", "prefer", "we-do"})

_DECLARED = re.compile(
    r"(?:from now on|from here on(?: out)?|going forward|in (?:the )?future|henceforth|(?:new |standing |house )?rule"
    r"|under no circumstances) (?!i (?!want|need|expect|only)|im |ill |is |was |0 |of )"
)
# What follows an opening "never" or "always" in a remark, as opposed to an order.
_NO_IMPERATIVE = re.compile(
    r"\w+(?:[^e]ed|ing|[^s]s|ly)|an?|the|that|this|so|too|on|in|at|with|my|i|it|0|quoted|again|mind|been|seen|heard|had"
    r"|was|did|got|thought|knew|said|saw|met|felt|done|gonna|forget|have|good|nice|great|happy|glad|fun|late|enough"
    r"|would|could"
)
_ADDRESSED = re.compile(
    r"(?:(?:i (?:want|need|expect|would like)|id like) you to"
    r"|you (?:should|must|are to|need to|have to)|make sure (?:you|to)"
    r"|remember(?: to)?) (?:always|never) "
)
_REMARK = re.compile(
    r"never (?:say never|had|been|seen|heard|got|thought|knew|saw)\b"
    r"|(?:in (?:the )?future|going forward) (?:\w+ ){0,2}(?:i|we|they|it) (?:might|may|could|hope)\b"
    r"|(?:in (?:the )?future|going forward|from now on) (?:the )?(?!(?:you|we|i) )\w+ will (?!be |need |have )"
    r"|i (?:do not|dont) (?:consider|think|know|believe|understand)\b"
)
_HABIT = re.compile(r"(?:(?:every|each) time|whenever) (?:i|we|it|the|my)\b")
_CIRCUMSTANCE = re.compile(r"(?:if|when|whenever|every|each|any|before|after|for|in|on|at|with|unless|until)\b")
_DIRECTING = frozenset({"order", "instructs", "request", "approval", "prefer", "we-do", "should", "hold"})
_SETTING = re.compile(r"^(?:for|in|on|during) (?:this|the rest of this) \w+,? ", re.IGNORECASE)
_EMPHATIC = re.compile(r"important\W+(?:do not|don['’]?t|never|always) |when i (?:say|type) [\"“'`]", re.IGNORECASE)
_AT_ONCE = re.compile(r"\bnow(?:,? please)?\W*$", re.IGNORECASE)
_UNAPPROVED = re.compile(
    r" without (?:asking|checking with me"
    r"|my (?:ok|okay|approval|permission|consent|sign off|say so))"
)
_SOMEONE_ELSE = re.compile(
    r"\b(?!(?:i|we|you|unless|that|it) )\w+ (?:always |just |also )?"
    r"(?:said|says|wrote|writes|insists|reckons|told (?:me|us)|tells (?:me|us)"
    r"|used to (?:say|tell (?:me|us)|insist)|would (?:say|tell (?:me|us))"
    r"|keeps? saying|keeps? telling (?:me|us)|say(?= you))\b"
    r"(?= (?:\w+ ){0,5}(?:quoted|never|always|dont|not|must|should|no|from now|to))"
    r"|^according to|^tell (?:him|her|them)\b|^(?:quoted ?)+$"
)


def is_rule(sentence: str, probability: float) -> bool:
    found = cues(sentence)
    if sentence.endswith(":") or _SOMEONE_ELSE.search(" ".join(tokens(sentence))):  # a colon introduces the rules
        return False
    asks = "asks" in found and "request" not in found
    if asks or ("once" in found and not found & (_LASTING | {"temporary"})):
        return probability >= _BEYOND_DOUBT
    if is_declared(sentence) or _EMPHATIC.match(sentence):
        return True
    if "hypothetical" in found and not _is_conditional_order(sentence):
        return probability >= _CERTAIN
    if not (found & OUTLASTING - {"temporary"} or {"temporary", "forbid"} <= found or {"you", "should"} <= found):
        return probability >= _SHOWN  # "I want a dark theme" orders one thing, and "we don't own it" is a fact
    return probability >= (_POSSIBLE if found & SWEEPING else _PLAUSIBLE)


def _is_conditional_order(sentence: str) -> bool:
    """Whether an "if" leads to an order, as in "if we run low, reorder", and so is no mere supposing."""
    condition, _, rest = sentence.partition(",")
    return list(opening(tokens(condition))[:1]) == ["if"] and bool(cues(rest) & {"order", "instructs"})


def is_sure(rule: str, probability: float, taken_on: bool) -> bool:
    """Whether the words themselves say that the rule should last. Sounding like a rule is not enough.

    `taken_on` is whether the agent's reply acknowledges something or makes a promise.
    """
    found = cues(rule)
    if _only_reports(rule):
        return False
    if is_declared(rule):
        return True
    about_a_program = {"program", "should"} <= found and not found & {"you", "lasting"}
    supposes = "hypothetical" in found and not _is_conditional_order(rule)
    if about_a_program or supposes or (found & {"hedge", "asks"} and "request" not in found):
        return False
    if not (taken_on or found & _INSTRUCTING):
        return False  # essays and manuals also say what always or never happens
    if found & {"lasting", "always", "hold"} or {"this-session", "forbid"} <= found:
        return probability >= (_LIKELY if taken_on else _CERTAIN)
    if _AT_ONCE.search(rule) and "temporary" not in found:
        return False  # "if you need to save anything, do so now"
    directs = found & {*_DIRECTING, "you", "forbid"}  # "she reads it every morning" does not
    return probability >= _CERTAIN and bool(directs and found & {"whenever", "temporary", "everywhere"})


def _only_reports(rule: str) -> bool:
    """Whether what lasts is a state of affairs, and not something that the agent is to do."""
    statement, _, rest = rule.partition(", ")
    plain = " ".join(opening(tokens(statement)))
    if _REMARK.match(plain):
        return True
    if "you" in cues(statement) or plain.startswith(("never ", "always ")):
        return False
    if _HABIT.match(plain):  # a complaint, unless an order follows
        return not (cues(rule) & {"you", "request", "prefer", "forbid"} or any(map(is_verb, tokens(rule)[4:])))
    # "From now on the shop shuts at five, update the sign": news, and one task that follows from it.
    news = _DECLARED.sub("", plain, 1)
    states = len(news.split()) > 3 and not (cues(news) & _DIRECTING or _CIRCUMSTANCE.match(news))
    one_task = cues(rest) & {"order", "request"} and not cues(rest) & SWEEPING
    return bool(states and one_task and cues(statement) & _LASTING)


def scope(rule: str) -> str:
    found = cues(rule)
    if found & {"hold", "temporary", "standstill"} and not found & {"lasting", "always", "whenever"}:
        return "session"
    if "this-session" in found:
        return "session"
    return "global" if "everywhere" in found else "project"


def is_declared(sentence: str) -> bool:
    """Wordings that leave no doubt, whatever the classifier makes of their subject."""
    words, found = opening(tokens(_SETTING.sub("", sentence))), cues(sentence)
    if len(words) < 2 or "hypothetical" in found or sentence[0] in '"“':
        return False
    plain = " ".join(words)
    if _ADDRESSED.match(plain) or (
        "forbid" in found and words[0] in ("dont", "do", "no") and _UNAPPROVED.search(plain)
    ):
        return True
    if "standstill" in found:
        return True
    if "hold" in found and (found & {"forbid", "order"} or words[0] == "hold") and "self" not in found:
        return words[0] not in ("i", "it", "the", "they", "he", "she")
    if words[0] in ("never", "always"):
        return is_verb(words[1]) or (len(words) > 2 and not _NO_IMPERATIVE.fullmatch(words[1]))
    if list(words[:2]) == ["dont", "ever"] or list(words[:3]) == ["do", "not", "ever"]:
        return True
    return bool(_DECLARED.match(plain)) or ("order" in found and plain.endswith(("from now on", "going forward")))
