"""Trains the extractor's two word networks and rewrites their weights.

    python bench/train_extractor.py [--validate]        (needs scipy)

--validate writes nothing, and prints scores by message, cross-validated over whole conversations.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from examples import BORDERLINE, LABELS, TAG, Variants, Written, letters_of, written_exchanges
from scipy.sparse import csr_matrix
from scipy.special import expit

from vaultd.memory.extract import prose
from vaultd.memory.extract.classifier import STEPS, weights_path
from vaultd.memory.extract.exchange import Exchange
from vaultd.memory.extract.features import Features, agent_features, human_features

VARIANT_WEIGHT = 0.4
LEAST_CONVERSATIONS = 4  # a feature met in fewer teaches them by heart
MEMBERS, WIDTH = 6, 14  # networks whose scores are averaged, and the hidden units of each
EPOCHS, BATCH, RATE = 24, 64, 0.09
FEATURE_DROPOUT, HIDDEN_DROPOUT = 0.78, 0.25
CAUTION = 1.0  # where AdaGrad's sums start; the more, the less a rare feature learns from its few examples
FOLDS = 5


@dataclass(frozen=True)
class Example:
    features: Features
    letters: str
    source: Written
    weight: float


def human_examples(everything: list[Written]) -> Iterator[Example]:
    variants = Variants(everything)
    for written in everything:
        for told in (written, *variants.of(written)):
            exchange, labels = told.labelled()
            weight = 1.0 if told is written else VARIANT_WEIGHT
            for letters, features in zip(labels, human_features(exchange), strict=True):
                if BORDERLINE not in letters:
                    yield Example(features, letters, written, weight)


def agent_examples(everything: list[Written]) -> Iterator[Example]:
    for written in everything:
        request = Exchange.of("", TAG.sub("", written.message), "").said
        for reply in written.replies:
            sentences = prose.agent_sentences(TAG.sub("", reply))
            for index, sentence in enumerate(sentences):
                # A reply that merely acknowledges the human's open item is neither a good example nor a bad one.
                if (letters := letters_of(sentence, reply)) or "[O]" not in written.message:
                    features = agent_features(sentences, index, request, closing=reply is written.replies[-1])
                    yield Example(features, letters, written, 1.0)


def vocabulary(data: list[Example]) -> list[str]:
    met = {(name, each.source.conversation) for each in data if each.weight == 1 for name in each.features}
    return sorted(name for name, count in Counter(name for name, _ in met).items() if count >= LEAST_CONVERSATIONS)


def matrix_of(data: list[Example], names: list[str]) -> csr_matrix:
    column = {name: n for n, name in enumerate(names)}
    rows = [sorted((column[name], value) for name, value in each.features.items() if name in column) for each in data]
    columns, values = zip(*(cell for row in rows for cell in row), strict=True)
    return csr_matrix((values, columns, np.cumsum([0, *map(len, rows)])), (len(data), len(names)), np.float32)


def fit_member(matrix, truth, weights, seed: int):
    """AdaGrad with dropout, which stops the network from leaning on any one word or cue."""
    chance = np.random.default_rng(seed)
    hidden = chance.normal(0, 0.02, (matrix.shape[1], WIDTH))
    output = chance.normal(0, 0.2, (WIDTH, truth.shape[1]))
    bias = np.full(truth.shape[1], -2.0)
    layers = hidden, output, bias
    squares = [np.full_like(layer, CAUTION) for layer in layers]
    for _ in range(EPOCHS):
        for batch in np.array_split(chance.permutation(len(truth)), len(truth) // BATCH):
            seen = matrix[batch]
            seen.data *= (chance.random(seen.nnz) > FEATURE_DROPOUT) / (1 - FEATURE_DROPOUT)
            seen.eliminate_zeros()
            used, columns = np.unique(seen.indices, return_inverse=True)
            seen = csr_matrix((seen.data, columns, seen.indptr), (len(batch), len(used)))
            sums = seen @ hidden[used]
            gates = (sums > 0) * (chance.random(sums.shape) > HIDDEN_DROPOUT) / (1 - HIDDEN_DROPOUT)
            errors = (expit((sums * gates) @ output + bias) - truth[batch]) * weights[batch, None]
            slopes = seen.T @ (errors @ output.T * gates), (sums * gates).T @ errors, errors.sum(0)
            for layer, square, slope, rows in zip(layers, squares, slopes, (used, ..., ...), strict=True):
                square[rows] += slope**2
                layer[rows] -= RATE * slope / np.sqrt(square[rows])
    return layers


def fit(matrix, truth, weights):
    """Several networks side by side are one wider network, which gives the mean of their scores."""
    hidden, output, bias = zip(*(fit_member(matrix, truth, weights, seed) for seed in range(MEMBERS)), strict=True)
    return np.hstack(hidden), np.vstack(output) / MEMBERS, np.mean(bias, axis=0)


def validate(speaker: str, data: list[Example], matrix, truth, weights) -> None:
    folds = np.array([example.source.conversation % FOLDS for example in data])
    chances = np.zeros(truth.shape)
    for fold in range(FOLDS):
        hidden, output, bias = fit(matrix[folds != fold], truth[folds != fold], weights[folds != fold])
        chances[folds == fold] = expit(np.maximum(matrix[folds == fold] @ hidden, 0) @ output + bias)
    messages: dict[Written, list[int]] = {}
    for row in np.flatnonzero(weights == 1):
        messages.setdefault(data[row].source, []).append(row)
    wanted, best = (np.array([table[rows].max(0) for rows in messages.values()]) for table in (truth, chances))
    for label, holds, chance in zip(LABELS[speaker].values(), wanted.T, best.T, strict=True):
        scores = (
            f"{2 * (holds & (chance >= least)).sum() / (holds.sum() + (chance >= least).sum()):.2f} at {least}"
            for least in (0.2, 0.3, 0.4, 0.5, 0.7)
        )
        print(f"{speaker} {label:10} {holds.sum():4} messages  F1", *scores, sep="  ")


def save(speaker: str, names: list[str], hidden, output, bias) -> None:
    np.savez_compressed(
        weights_path(speaker),
        labels=list(LABELS[speaker].values()),
        features=np.frombuffer("\n".join(names).encode(), np.uint8),
        hidden=np.clip(np.round(hidden * STEPS), -127, 127).astype(np.int8),
        output=output,
        bias=bias,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()
    everything = list(written_exchanges())
    print(f"{len(everything)} exchanges")
    for speaker, examples in (("human", human_examples), ("agent", agent_examples)):
        data = list(examples(everything))
        names = vocabulary(data)
        truth = np.array([[letter in example.letters for letter in LABELS[speaker]] for example in data])
        table = matrix_of(data, names), truth, np.array([example.weight for example in data])
        if options.validate:
            validate(speaker, data, *table)
        else:
            save(speaker, names, *fit(*table))


if __name__ == "__main__":
    main()
