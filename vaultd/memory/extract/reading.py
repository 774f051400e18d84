"""One message of the human's, scored sentence by sentence, and the means to quote from it."""

import itertools
import math
from collections.abc import Collection, Sequence

from vaultd.memory.extract import exposition
from vaultd.memory.extract.cues import cues, cues_of
from vaultd.memory.extract.exchange import Exchange
from vaultd.memory.extract.items import Kind
from vaultd.memory.extract.markers import marked_kind
from vaultd.memory.extract.scores import Encoder, score
from vaultd.memory.extract.words import topic_words
from vaultd.transcripts.messages import Message

POSSIBLE = 0.1  # enough where the wording or the dialogue already says what a sentence is
LIKELY = 0.35
CERTAIN = 0.7
# Real work is full of tweaks and bug reports that half sound like corrections, while choices are worded most freely.
_LIKELY_FOR = {"correction": 0.6, "decision": 0.22, "open": 0.3}
_UNANSWERED_MARGIN = 0.15  # without the agent's reply there is less evidence, so more of it is asked for
_TERSE = 180  # characters; a message this short is about one or two things, and can be quoted whole
_LEAD_IN = 100  # characters
DOCUMENT = 12  # sentences; a longer message is a brief or an unmarked paste, and each is a chance to be wrong
_TEXT_MARGIN = 0.35


class Reading:
    """Sentences are known by their place in `said`."""

    def __init__(
        self, earlier: Sequence[Message], message: Message, replies: Sequence[Message], encoder: Encoder | None = None
    ) -> None:
        """`earlier` and `replies` are the agent's messages before and after this one."""
        self.earlier, self.message, self.replies = earlier, message, replies
        self.encoder = encoder
        self.previous = earlier[-1] if earlier else None
        *older, last = "", *(each.text for each in earlier)
        self.exchange = Exchange.of(last, message.text, replies[0].text if replies else "", older)
        self.said = self.exchange.said
        self.cues = [cues(sentence) for sentence in self.said]
        self.reply_cues = cues_of(self.exchange.reply)
        self.scores = score(self.exchange, encoder)
        self.pasted = exposition.pasted(self.exchange, [max(scores.values()) for scores in self.scores])
        self.is_mostly_pasted = 2 * len(self.pasted) > len(self.said)
        for n in self.pasted:
            self.scores[n] = dict.fromkeys(self.scores[n], 0.0)
        opening = exposition.brief_opening(self.exchange)
        self.is_taken_on = bool(opening & {"acknowledge", "promise", "lasting"}) and "puzzled" not in opening
        self.is_terse = sum(map(len, self.said)) <= _TERSE
        # How much likelier than usual a sentence of this message must be to count.
        is_text = self.is_mostly_pasted or len(self.said) > DOCUMENT
        self.margin = _TEXT_MARGIN if is_text else 0 if self.exchange.reply else _UNANSWERED_MARGIN

    def chance(self, label: str) -> float:
        """How likely the message is to hold this. In a short one, sentences that half say it add up."""
        chances = [scores[label] for scores in self.scores]
        return 1 - math.prod(1 - chance for chance in chances) if self.is_terse else max(chances, default=0)

    def likely(self, label: str) -> list[int]:
        """The sentences that are likely this, or the likeliest if it is only together that they show it."""
        least, chances = _LIKELY_FOR.get(label, LIKELY) + self.margin, [scores[label] for scores in self.scores]
        if self.chance(label) >= least:
            least = min(least, max(chances))
        return [n for n, chance in enumerate(chances) if chance >= least]

    def best_read_as(self, label: str) -> list[int]:
        """The sentences that are likely this, and likelier than either other kind that is not a rule."""
        kinds = ("decision", "correction", "open")
        return [n for n in self.likely(label) if max(kinds, key=self.scores[n].__getitem__) == label]

    def marked(self, kind: Kind) -> list[int]:
        return [n for n, sentence in enumerate(self.said) if marked_kind(sentence) is kind]

    def quote(self, chosen: Sequence[int], others: Collection[int]) -> str:
        """The chosen sentences, and where they say little or the message is short, those that no other item has."""
        free = [n for n in range(len(self.said)) if n in chosen or n not in others]
        if self.is_terse:
            return self.join(free)
        if len(topic_words(self.join(chosen))) < 5:
            near = [n for n in free if n in chosen or -2 < n - chosen[-1] < 4]
            # What leads up to the point must not crowd it out of the bullet.
            return self.join([n for n in near if n >= chosen[0] or len(self.said[n]) <= _LEAD_IN])
        return self.join(chosen)

    def join(self, chosen: Sequence[int]) -> str:
        text = self.said[chosen[0]]
        for earlier, n in itertools.pairwise(chosen):
            text += (" … " if n > earlier + 1 else " " if text[-1] in ".!?:,;" else " / ") + self.said[n]
        return text
