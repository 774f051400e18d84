"""Tells a choice that should be remembered from an order for the moment."""

import re
from collections.abc import Collection

from vaultd.memory.extract import proposals
from vaultd.memory.extract.items import Kind
from vaultd.memory.extract.reading import LIKELY, POSSIBLE, Reading

_SWAP = re.compile(r"(?:\w+,? )?(?:let['’]?s |we['’]?ll |please )?(?:use|switch to|go with) ", re.IGNORECASE)


def find(reading: Reading, taken: Collection[int]) -> list[int]:
    """The sentences that decide something, of those not yet `taken` by another kind."""
    if marked := reading.marked(Kind.DECISION):
        return marked
    likely = reading.best_read_as("decision")
    free = (n for n, own in enumerate(reading.cues) if n not in taken and not own & {"asks", "hypothetical"})
    return [n for n in free if n in likely or _is_declared(reading, n) or _picks_an_option(reading, n)]


def _is_declared(reading: Reading, n: int) -> bool:
    own = reading.cues[n]
    swaps = {"adopts", "design-change"} <= own and _SWAP.match(reading.said[n]) and "concede" not in reading.reply_cues
    declares = ("declares-choice" in own or bool(swaps)) and not own & {"reproach", "asks-recall"}
    return declares and (("reversal" in own and not swaps) or reading.scores[n]["correction"] < LIKELY)


def _picks_an_option(reading: Reading, n: int) -> bool:
    is_meant = reading.scores[n]["decision"] >= POSSIBLE or (reading.is_terse and "options" in reading.cues[n])
    return (
        is_meant
        and not reading.cues[n] & {"negation", "no"}
        and bool(proposals.picked(reading.exchange, reading.said[n]))
    )
