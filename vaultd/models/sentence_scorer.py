"""Scores a human's sentences, amid the agent's words around them, with an encoder that was adapted to that."""

from functools import lru_cache
from pathlib import Path

from vaultd.models.errors import ModelError
from vaultd.models.store import ModelFile
from vaultd.models.supervisor import Worker

# bench/tune_encoder.py writes both.
ADAPTER = Path(__file__).with_name("extractor-adapter.gguf")
HEAD = Path(__file__).with_name("extractor-head.npz")
PATIENCE = 60.0
IDLE_SECONDS = 10.0  # it loads in a fraction of a second
_REMEMBERED = 64


class SentenceScorer:
    """The model in a worker process, which starts on first use and ends when idle. Thread-safe."""

    def __init__(self, model: ModelFile) -> None:
        import numpy as np

        self._label = f"The extractor's model {model.path.name}"
        files = map(str, (model.path, model.faster_copy, ADAPTER))
        self._worker = Worker("sentences", self._label, *files, idle_seconds=IDLE_SECONDS)
        with np.load(HEAD) as head:
            self._labels, self._weight, self._bias = head["labels"].tolist(), head["weight"], head["bias"]
        # A conversation's last turn is read again with each message that it gains.
        self.score = lru_cache(maxsize=_REMEMBERED)(self._score)

    def _score(self, previous: str, said: tuple[str, ...], reply: str) -> list[dict[str, float]]:
        """For each sentence that was `said`, the logit of each label."""
        import numpy as np

        ((output, spans),) = self._worker.submit((previous, said, reply), PATIENCE).parts()
        tokens = np.frombuffer(output, np.float32).reshape(-1, self._weight.shape[1])
        if not np.isfinite(tokens).all():
            raise ModelError(f"{self._label} gave an invalid score, so its file is probably damaged.")
        logits = (self._weight @ tokens[start:end].mean(axis=0) + self._bias for start, end in spans)
        return [dict(zip(self._labels, each.tolist(), strict=True)) for each in logits]

    def close(self) -> None:
        self._worker.close()
