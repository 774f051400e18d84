"""How likely each of the human's sentences is to be of each kind."""

from collections.abc import Callable

from vaultd.memory.extract.classifier import classify, probability
from vaultd.memory.extract.exchange import Exchange
from vaultd.memory.extract.features import human_features

# From the agent's message, the human's sentences and the reply, to each sentence's logits.
Encoder = Callable[[str, tuple[str, ...], str], list[dict[str, float]]]

_ENCODERS_SHARE = 0.6
_RULED_OUT = -4.5  # a quarter of messages score lower by their words, and the encoder would not raise them enough
_CAUTION = 0.4  # one opinion is less than two


def score(exchange: Exchange, encoder: Encoder | None) -> list[dict[str, float]]:
    """The word network knows who repeated whose words, and the encoder what they mean. They err in different places."""
    logits = [classify("human", features) for features in human_features(exchange)]
    if not encoder:
        logits = [{label: logit - _CAUTION for label, logit in each.items()} for each in logits]
    elif any(logit > _RULED_OUT for each in logits for logit in each.values()):
        logits = [
            {label: logit + _ENCODERS_SHARE * (by_meaning[label] - logit) for label, logit in by_words.items()}
            for by_words, by_meaning in zip(logits, encoder(*exchange.as_text()), strict=True)
        ]
    return [{label: probability(logit) for label, logit in each.items()} for each in logits]
