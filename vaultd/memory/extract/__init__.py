"""Finds decisions, corrections, rules and open items in a conversation, with no chat model."""

from vaultd.memory.extract.items import Ending, Findings, Item, Kind
from vaultd.memory.extract.matching import ends, same
from vaultd.memory.extract.scores import Encoder
from vaultd.memory.extract.titles import title
from vaultd.memory.extract.turns import extract
from vaultd.memory.extract.words import is_english, topic_words

__all__ = [
    "Encoder",
    "Ending",
    "Findings",
    "Item",
    "Kind",
    "ends",
    "extract",
    "is_english",
    "same",
    "title",
    "topic_words",
]
