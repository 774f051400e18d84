"""Small networks, of one hidden layer, that score sentences. bench/train_extractor.py writes their weights."""

import itertools
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from vaultd.memory.extract.features import Features

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

STEPS = 40  # the first layer is stored in bytes, as multiples of one in this many


@dataclass(frozen=True)
class _Network:
    labels: list[str]
    rows: dict[str, int]  # each feature's row of `hidden`
    hidden: "NDArray[np.int8]"
    output: "NDArray[np.float64]"
    bias: "NDArray[np.float64]"


def weights_path(speaker: str) -> Path:
    return Path(__file__).with_name(f"{speaker}-weights.npz")


@cache
def _network(speaker: str) -> _Network:
    import numpy as np  # slow to import, and most users of this package want only `Kind`

    with np.load(weights_path(speaker)) as stored:
        rows = {name: row for row, name in enumerate(stored["features"].tobytes().decode().split("\n"))}
        return _Network(stored["labels"].tolist(), rows, stored["hidden"], stored["output"], stored["bias"])


def probability(logit: float) -> float:
    return 0.5 + math.tanh(logit / 2) / 2


def classify(speaker: str, features: Features) -> dict[str, float]:
    """The logit of each label for a sentence of the "human" or of the "agent"."""
    import numpy as np

    network = _network(speaker)
    rows = np.fromiter(map(network.rows.get, features, itertools.repeat(-1)), int)
    # Sorted, as the order of a set of features differs from run to run, and with it the rounding of their sum.
    known = np.argsort(rows)[np.count_nonzero(rows < 0) :]
    active = np.fromiter(features.values(), float)[known] @ network.hidden[rows[known]] / STEPS
    totals = np.maximum(active, 0) @ network.output + network.bias
    return dict(zip(network.labels, totals.tolist(), strict=True))
