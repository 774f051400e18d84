"""The reranker of deep searches, got when it is first wanted."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from vaultd.config import OFF
from vaultd.models import store
from vaultd.models.errors import ModelError
from vaultd.models.reranker import Reranker


def _warm(attempt: Future[Reranker]) -> None:
    with suppress(ModelError):  # the search that wants it reports this
        attempt.result().warm()


class Reranking:
    def __init__(self, name: str, cache: Path):
        self._name = name
        self._cache = cache
        self._lock = threading.Lock()
        self._attempt: Future[Reranker] | None = None

    def prepare(self, seconds: float | None = 0) -> None:
        """Start the download, or the worker, and wait for the download for so long."""
        if self._name != OFF:
            attempt = self._begin()
            attempt.add_done_callback(_warm)
            wait([attempt], seconds)

    def _begin(self) -> Future[Reranker]:
        with self._lock:
            if not self._attempt or (self._attempt.done() and self._attempt.exception()):
                self._attempt = Future()
                threading.Thread(target=self._obtain, args=(self._attempt,), daemon=True).start()
            return self._attempt

    def _obtain(self, attempt: Future[Reranker]) -> None:
        try:
            attempt.set_result(Reranker(store.obtain(self._name, self._cache)))
        except Exception as error:
            attempt.set_exception(error)

    def score(self, question: str, passages: Sequence[str], seconds: float) -> list[float]:
        """A download counts against the deadline too, and goes on after it."""
        if self._name == OFF:
            raise ModelError("The reranker is switched off.")
        deadline = time.monotonic() + seconds
        try:
            reranker = (self._attempt or self._begin()).result(seconds)
        except TimeoutError:
            raise ModelError(f"The model {self._name} is still being downloaded.") from None
        return reranker.score(question, passages, deadline - time.monotonic())

    def close(self) -> None:
        if self._attempt and self._attempt.done() and not self._attempt.exception():
            self._attempt.result().close()
