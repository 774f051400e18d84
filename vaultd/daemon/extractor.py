"""The extractor's encoder: getting its model, and doing without it until it is there."""

from pathlib import Path
from typing import TYPE_CHECKING

from vaultd import places
from vaultd.config import OFF
from vaultd.daemon.backoff import Backoff
from vaultd.models import store
from vaultd.models.errors import ModelError
from vaultd.models.presets import EXTRACTOR_BASE

if TYPE_CHECKING:
    from vaultd.daemon.engine import Engine
    from vaultd.models.sentence_scorer import SentenceScorer

_SUBJECT = "extractor"


class ExtractorModel:
    """Only whoever holds the lock of writing up may score."""

    def __init__(self, engine: "Engine"):
        self._engine = engine
        self._cache = Path(places.model_cache())
        self._scorer: SentenceScorer | None = None
        self._backoff = Backoff()
        self._is_closed = False

    @property
    def is_ready(self) -> bool:
        """Whether it is on disk and has not just failed. Uses no network."""
        if self._engine.config.extractor == OFF or self._backoff.wait or self._is_closed:
            return False
        try:
            if not self._scorer and (model := store.locate(EXTRACTOR_BASE, self._cache)):
                from vaultd.models.sentence_scorer import SentenceScorer

                self._scorer = SentenceScorer(model)
        except ModelError as error:
            self._fail(error)
        return self._scorer is not None

    def score(self, previous: str, said: tuple[str, ...], reply: str) -> list[dict[str, float]]:
        if not (scorer := self._scorer):
            raise ModelError("The extractor's model is not loaded.")
        try:
            logits = scorer.score(previous, said, reply)
        except ModelError as error:
            self._fail(error)
            raise
        self._backoff.succeed()
        self._engine.health.report(_SUBJECT, "")
        return logits

    def _fail(self, error: ModelError) -> None:
        if scorer := self._scorer:
            self._scorer = None  # its file may be deleted, to have it downloaded again
            scorer.close()
        if not self._is_closed:
            self._backoff.fail()
            self._engine.health.report(_SUBJECT, f"Conversations are read by their wording alone for now. {error}")
            self._engine.getting_extractor.wake()

    def step(self) -> bool | float:
        """Download it once there is a conversation to read. With the embedder off, nothing is downloaded."""
        engine = self._engine
        if engine.config.extractor == OFF or not engine.index.db.value("SELECT 1 FROM conversations WHERE prompts"):
            return False
        if self._backoff.wait:
            return self._backoff.wait
        try:
            if engine.models.embedder_name != OFF and not store.locate(EXTRACTOR_BASE, self._cache):
                store.obtain(EXTRACTOR_BASE, self._cache)
                engine.health.report(_SUBJECT, "")
        except ModelError as error:
            self._fail(error)
            return self._backoff.wait
        engine.writing_up.wake()
        return False

    def obtain_now(self) -> None:
        """For someone who is waiting, so that no conversation is read twice."""
        self._backoff.retry_now()
        self._engine.getting_extractor.drain()

    def close(self) -> None:
        self._is_closed = True
        if scorer := self._scorer:
            scorer.close()
