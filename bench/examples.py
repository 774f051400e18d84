"""The extractor's training examples, in bench/extractor-examples/. They are invented and model-labelled.

In the top folder each line is one exchange:

    the agent's previous message | the human's message | the agent's reply

In conversations/ each paragraph is a conversation, whose lines start with U for the human and A for the agent.

A tag such as [CR] labels the words after it, up to the next tag or the end of that message; [-] labels nothing, [?]
keeps a borderline case out of training, and ¶ is a line break. The letters are in LABELS.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vaultd.memory.extract import prose
from vaultd.memory.extract.cues import cues
from vaultd.memory.extract.exchange import Exchange

EXAMPLES = Path(__file__).with_name("extractor-examples")
LABELS = {
    "human": {"C": "correction", "R": "rule", "D": "decision", "O": "open", "S": "reversal", "L": "lift", "X": "done"},
    "agent": {"O": "open"},
}
BORDERLINE = "?"
TAG = re.compile(r"\[([CRDOSLX?]+|-)\]")
FLATTERY = (
    "You're right.",
    "You're right,",
    "You're absolutely right!",
    "Great idea!",
    "Good point!",
    "Excellent suggestion!",
)


@dataclass(frozen=True)
class Written:
    """An exchange as the examples give it, tags and all."""

    conversation: int
    previous: str
    message: str
    replies: tuple[str, ...]
    earlier: tuple[str, ...] = ()

    def labelled(self) -> tuple[Exchange, list[str]]:
        """As the extractor sees it, and the letters of each of the human's sentences."""
        exchange = Exchange.of(self.previous, TAG.sub("", self.message), TAG.sub("", self.replies[0]), self.earlier)
        return exchange, [letters_of(sentence, self.message) for sentence in exchange.said]


def written_exchanges() -> Iterator[Written]:
    def paragraphs(pattern: str, separator: str) -> Iterator[str]:
        for file in sorted(EXAMPLES.glob(pattern)):
            parts = file.read_text(encoding="utf-8").strip().split(separator)
            yield from (part for part in parts if not part.startswith("#"))

    singles = list(paragraphs("*.txt", "\n"))
    for number, line in enumerate(singles):
        previous, message, reply = (part.strip() for part in line.replace("¶", "\n").split("|"))
        yield Written(number, previous, message, (reply,))
    for number, conversation in enumerate(paragraphs("conversations/*.txt", "\n\n"), len(singles)):
        spoken = ["", ""]
        for turn in f"\n{conversation}".split("\nU ")[1:]:
            message, *replies = (part.replace("¶", "\n") for part in turn.split("\nA "))
            yield Written(number, spoken[-1], message, tuple(replies) or ("",), tuple(spoken[-5:-1]))
            spoken += [TAG.sub("", reply) for reply in replies]


def letters_of(sentence: str, tagged: str) -> str:
    """The labels of the tagged stretches that a sentence overlaps."""
    _, *parts = TAG.split(tagged)
    stretches = zip(parts[::2], (" ".join(part.split()) for part in parts[1::2]), strict=True)
    return "".join(letters for letters, words in stretches if words and (sentence in words or words in sentence))


class Variants:
    """Other ways in which an exchange might have gone, with the same labels. They take away false clues."""

    def __init__(self, everything: list[Written]) -> None:
        self._chance = random.Random(0)
        self._asides = [each for each in everything if not TAG.search(each.message) and len(each.message) > 15]
        self._offers = [each.previous for each in everything if "[D]" in each.message and " or " in each.previous]
        replies = (reply for each in everything for reply in each.replies)
        self._essays = [reply for reply in replies if len(reply) > 100 and not re.search(r"\bI\b|[\[?\n]", reply)]
        endings = (each.previous.rpartition("\n\n")[2] for each in everything if "[" not in each.message)
        self._next_steps = [ending for ending in endings if ending.startswith("Would you like me")]
        self._claims = [each.previous for each in everything if "[C]" in each.message]

    def of(self, written: Written) -> Iterator[Written]:
        yield replace(written, replies=("",))  # as vaultd first sees it
        if TAG.search(written.message):
            yield self._beside_an_aside(written)
            yield self._with_a_wordier_agent(written)
        elif written.previous and len(written.message) > 15 and self._chance.random() < 0.3:
            yield self._with_a_wordier_agent(written)
        if "[C" not in written.message and self._chance.random() < (0.7 if "[" in written.message else 0.2):
            yield replace(written, replies=self._chance.choice(self._asides).replies)  # the agent passes over it
        if "[C" not in written.message and cues(written.message) & {"order", "request"} and self._chance.random() < 0.5:
            yield replace(written, replies=(f"{self._chance.choice(FLATTERY)} {written.replies[0]}",))
        if "[D" not in written.message and written.previous and self._chance.random() < 0.15:
            yield replace(written, previous=f"{written.previous}\n\n{self._chance.choice(self._next_steps)}")
        if self._chance.random() < 0.12:
            yield self._as_a_paste(written)
        if "[C" in written.message:
            yield self._with_a_wordier_agent(self._without_apology(written))
        if "[" in written.message and ". " in written.message:  # typed in one breath
            yield replace(written, message=written.message.replace(". ", ", "))

    def _beside_an_aside(self, written: Written) -> Written:
        aside, order = self._chance.choice(self._asides), self._chance.choice([1, 1, -1])
        parts = [f"[-]{each.message.rstrip('.')}.".replace("[-][", "[") for each in (written, aside)]
        replies = [written.replies[0], aside.replies[0]][:: self._chance.choice([1, order])]
        return replace(written, message=" ".join(parts[::order]), replies=(" ".join(replies),))

    def _with_a_wordier_agent(self, written: Written) -> Written:
        """Not all that follows an offer is a choice, and a reply often goes on to something new."""
        pick = self._chance.choice
        reply = (f"{written.replies[0]} {pick(pick([self._offers, self._claims]))}",)
        if "[D" in written.message:
            return replace(written, previous=f"{pick(self._claims)} {written.previous}", replies=reply)
        if self._chance.random() < 0.3:
            return replace(written, earlier=(pick(self._offers),), replies=reply)
        return replace(written, previous=f"{written.previous} {pick(self._offers)}", replies=reply)

    def _as_a_paste(self, written: Written) -> Written:
        """The agent's explanations stand in for prose that the human pastes, which has no labels."""
        previous, message, reply = self._chance.sample(self._essays, 3)
        previous, reply = self._chance.choice([previous, written.previous]), self._chance.choice([reply, "OK."])
        return replace(written, previous=previous, message=message, replies=(reply,))

    @staticmethod
    def _without_apology(written: Written) -> Written:
        sentences = prose.agent_sentences(TAG.sub("", written.replies[0]))
        return replace(written, replies=(" ".join(each for each in sentences if "concede" not in cues(each)),))
