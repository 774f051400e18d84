"""What the human's own message holds: which of its sentences belong to which kind."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from vaultd.memory.extract import advice, corrections, decisions, proposals, rules, wording
from vaultd.memory.extract.bullets import Context, bullet
from vaultd.memory.extract.cues import cues, cues_of, opening
from vaultd.memory.extract.items import Ending, Item, Kind
from vaultd.memory.extract.markers import marked_kind
from vaultd.memory.extract.matching import says_it_is_fine
from vaultd.memory.extract.reading import CERTAIN, DOCUMENT, LIKELY, POSSIBLE, Reading
from vaultd.memory.extract.words import GO_AHEAD, tokens, topic_words

_PUTTING_OFF = frozenset({"owes", "later", "defer", "pending", "intends", "blocked", "chases"})
_UNLIKELY, _BEYOND_DOUBT = 0.2, 0.85
_MUSING = frozenset({"hypothetical", "hope"})
_TURNS_TO_ANOTHER = re.compile(r"(?:oh,? )?(?:and|also|plus)\b", re.IGNORECASE)
# A pronoun straight after the verb, or a mere "all of them", has its meaning from the sentence before.
_STANDS_IN = re.compile(
    r"(?:(?:and|so|just|please|always|never|don['’]?t|do not|ever) )*\w+ "
    r"(?:it|them|(?:that|this|those) (?:to|for|in|on|up)"
    r"|(?:a|the) \w+ ones?)\b|(?:all|any|every) (?:of them|\w+)\W*$",
    re.IGNORECASE,
)


class Said:
    """Gives each sentence of a message to the kinds that it belongs to, and words the items."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._lifting = self._find_lifts()
        self._ruling = self._find_rules()
        self._deferring = self._find_open_items()
        self._deciding = decisions.find(reading, {*reading.pasted, *self._lifting, *self._ruling, *self._deferring})
        self._correcting = corrections.find(reading, {*self._lifting, *self._deferring, *self._deciding}, self._ruling)
        self._taken = {*self._lifting, *self._ruling, *self._deferring, *self._deciding, *self._correcting}
        self.decisions = self._decisions()
        self.rules = self._rules()

    def items(self) -> list[Item]:
        return [*self._corrections(), *self.rules, *self.decisions, *self._open_items()]

    def endings(self) -> list[Ending]:
        """Lifted rules and finished tasks. A new rule or correction may replace an old one: `ends` judges that."""
        message = self.reading.message
        ended = [(Kind.RULE, bullet(self.reading.said[n])) for n in self._lifting]
        ended += [(Kind.RULE, rule.text) for rule in self.rules if rule.sure and "lift" not in cues(rule.text)]
        ended += [
            (Kind.RULE, bullet(sentence))
            for sentence, own in zip(self.reading.said, self.reading.cues, strict=True)
            if "desist" in own and not own & {"once", "temporary", "asks", "lift", "condition"}
        ]
        ended += [
            (Kind.RULE, bullet(sentence))
            for n, sentence in enumerate(self.reading.said)
            if says_it_is_fine(sentence) and n not in self._lifting and n not in self.reading.pasted
        ]
        ended += [(Kind.RULE, text) for text in self._go_ahead()]
        ended += [(Kind.CORRECTION, correction.text) for correction in self._corrections()]
        ended += [(Kind.OPEN, bullet(sentence)) for sentence in self._finished()]
        return [Ending(kind, text, message.number, message.time) for kind, text in ended]

    @property
    def reverses(self) -> bool:
        """Whether the human goes back on an earlier choice."""
        return bool(self.reading.likely("reversal")) or "reversal" in cues_of(self.reading.said[:4])

    @property
    def instructions(self) -> set[str]:
        """The sentences that lay down a rule, lift one or correct the agent."""
        return {self.reading.said[n] for n in (*self._ruling, *self._lifting, *self._correcting)}

    def _find_lifts(self) -> list[int]:
        return [
            n
            for n, (found, scores) in enumerate(zip(self.reading.cues, self.reading.scores, strict=True))
            if "lift" in found
            and not found & {"asks", "hypothetical", "once", "hold"}
            and ("lift-rule" in found or scores["lift"] >= min(LIKELY, max(scores["rule"], POSSIBLE)))
        ]

    def _find_rules(self) -> dict[int, float]:
        """The sentences that lay down a rule, with the probability of each."""
        reading = self.reading
        found = {}
        for n, (sentence, scores) in enumerate(zip(reading.said, reading.scores, strict=True)):
            # The likeliest sentence of a short message also has what the others half say.
            is_likeliest = scores["rule"] == max(each["rule"] for each in reading.scores)
            chance = reading.chance("rule") if is_likeliest else scores["rule"]
            only_lifts = n in self._lifting and not (chance >= LIKELY and reading.cues[n] & rules.SWEEPING)
            if only_lifts or n in reading.pasted or marked_kind(sentence):
                continue
            if not rules.is_rule(sentence, chance - reading.margin):
                continue
            # A doubtful rule gives way to a likelier reading, though it can be a correction as well.
            objection = 0 if reading.cues[n] & rules.SWEEPING else scores["correction"] - 0.3
            rivalled = chance <= max(scores["decision"], scores["open"], objection)
            if rules.is_sure(sentence, chance, reading.is_taken_on) or not (
                rivalled or corrections.FLAT_DENIAL.match(sentence) or corrections.undoes(reading, n)
            ):
                found[n] = chance
        return {n: chance for n, chance in found.items() if not self._limits_a_task(n, found)}

    def _limits_a_task(self, n: int, ruling: Collection[int]) -> bool:
        """Whether a sentence only describes the work in hand: "No new dependencies", "always show the score"."""
        reading, own = self.reading, self.reading.cues[n]
        if reading.is_taken_on and "working" not in reading.reply_cues:
            return False
        if "always" in own and not own & {"lasting", "you", "agent-act"}:
            return bool(reading.exchange.reply) and reading.scores[n]["rule"] < _UNLIKELY
        if own & rules.OUTLASTING or rules.is_declared(reading.said[n]) or reading.scores[n]["rule"] >= _BEYOND_DOUBT:
            return False
        return any(each & {"order", "commission"} for m, each in enumerate(reading.cues[:n]) if m not in ruling)

    def _find_open_items(self) -> list[int]:
        reading = self.reading
        free = (n for n in reading.best_read_as("open") if n not in self._ruling and n not in self._lifting)
        likely = (n for n in free if "defer" in reading.cues[n] or not reading.cues[n] & _MUSING)
        shown = (n for n in likely if reading.cues[n] & _PUTTING_OFF or reading.scores[n]["open"] >= CERTAIN)
        return reading.marked(Kind.OPEN) or list(shown)

    def _specifies(self, run: list[int]) -> bool:
        """Whether an "always" or "never" may be about the thing that the message asks for, and not about the agent."""
        reading = self.reading
        commissions = any("commission" in own or {"program", "should"} <= own for own in reading.cues[: run[0]])
        addressed = cues(reading.join(run)) & {"lasting", "hold", "you", "approval"}
        return commissions and not (reading.is_taken_on or addressed)

    def _rules(self) -> list[Item]:
        reading, found = self.reading, []
        for run in self._rule_runs():
            text = reading.join(run)
            chance = max(self._ruling.get(n, 0) for n in run)
            sure = any(
                rules.is_sure(part, chance, reading.is_taken_on) for part in [text, *(reading.said[n] for n in run)]
            )
            scope = rules.scope(text)
            in_document = len(reading.said) > DOCUMENT and "lasting" not in cues(text)
            is_for_the_task = scope != "session" and (in_document or self._specifies(run))
            if is_for_the_task or advice.may_be_advice(reading, run, self._taken):
                sure = False
            unclear = len(topic_words(text)) < 3 and (not sure or "anaphor" in cues(text))
            rule = wording.item(
                reading, Kind.RULE, text, wording.reply_to(reading, text, "promise") if unclear else None
            )
            if topic_words(rule.text):
                found.append(replace(rule, sure=sure, scope=scope))
        return found

    def _rule_runs(self) -> list[list[int]]:
        """Each rule's sentences, with the neighbours that only complete it, such as "Every time"."""
        said = self.reading.said
        runs: list[list[int]] = []
        for n, sentence in enumerate(said):
            follows = bool(runs) and runs[-1][-1] == n - 1 and n not in self.reading.exchange.line_starts
            if n not in self._ruling:
                completes = cues(sentence) & {"lasting", "temporary", "forbid"} and _leans_back(sentence)
                is_between = n + 1 in self._ruling and self.reading.scores[n]["rule"] >= POSSIBLE
                if follows and (completes or is_between):
                    runs[-1].append(n)
            elif follows and (_leans_back(sentence) or not _starts_a_rule(sentence) or _sums_up(sentence, said[n - 1])):
                runs[-1].append(n)
            elif n and _leans_back(sentence) and topic_words(said[n - 1]):
                bridged = (
                    runs.pop()
                    if runs and runs[-1][-1] == n - 2 and n - 1 not in self.reading.exchange.line_starts
                    else []
                )
                runs.append([*bridged, n - 1, n])
            else:
                runs.append([n])
        return runs

    def _corrections(self) -> list[Item]:
        if not self._correcting:
            return []
        chosen = [n for n in self._correcting if n not in self._ruling] or self._correcting
        item = wording.correction(self.reading, self.reading.quote(chosen, self._taken))
        return [item] if item else []

    def _decisions(self) -> list[Item]:
        reading, chosen = self.reading, self._deciding
        if reading.marked(Kind.DECISION):
            return [wording.item(reading, Kind.DECISION, reading.said[n]) for n in chosen]
        # "… And stay on plain CSS" is another decision, which can be reversed on its own.
        others = [
            n for n in chosen[1:] if _TURNS_TO_ANOTHER.match(reading.said[n]) and not _leans_back(reading.said[n])
        ]
        starts = [*chosen[:1], *others]
        runs = [[n for n in chosen if start <= n < end] for start, end in pairwise([*starts, len(reading.said)])]
        items = (wording.decision(reading, reading.join(run), reading.quote(run, self._taken)) for run in runs)
        return list(filter(None, items))

    def _open_items(self) -> list[Item]:
        reading, chosen = self.reading, self._deferring
        if reading.marked(Kind.OPEN):
            return [wording.item(reading, Kind.OPEN, reading.said[n]) for n in chosen]
        # What else the message orders or asks is dealt with at once.
        orders = {n for n, own in enumerate(reading.cues) if own & {"order", "request", "asks"} and "defer" not in own}
        item = chosen and wording.open_item(reading, reading.quote(chosen, self._taken | orders))
        return [item] if item else []

    def _finished(self) -> list[str]:
        reading = self.reading
        return [
            sentence
            for n, (sentence, found, scores) in enumerate(zip(reading.said, reading.cues, reading.scores, strict=True))
            if n not in reading.pasted
            and not found & {"asks", "hypothetical", "owes", "unfinished"}
            and (scores["done"] >= LIKELY or (found & {"finished", "did"} and "order" not in found))
            and topic_words(sentence)
        ]

    def _go_ahead(self) -> list[str]:
        """The word that a "wait until I say so" waits for, with the question that it answers."""
        for sentence, found in zip(self.reading.said[:3], self.reading.cues, strict=False):
            if "release" in found and not found & {"partial", "asks", "hold"} and GO_AHEAD in topic_words(sentence):
                question = next((asked for asked in self.reading.exchange.previous[-1:] if "asks" in cues(asked)), "")
                return [bullet(sentence, Context.ANSWERING, question if proposals.is_bare_assent(sentence) else "")]
        return []


def _leans_back(sentence: str) -> bool:
    """Whether a sentence means little without the one before it."""
    found = cues(sentence)
    if found & {"anaphor", "pronoun"} or _STANDS_IN.match(sentence):
        return True
    return len(topic_words(sentence)) < 3 and not (found & {"order", "forbid", "always"} or rules.is_declared(sentence))


def _starts_a_rule(sentence: str) -> bool:
    words = tokens(sentence)
    return "also" in words[:3] or any(word in ("always", "never", "from") for word in opening(words)[:1])


def _sums_up(sentence: str, before: str) -> bool:
    return topic_words(sentence) <= topic_words(before)
