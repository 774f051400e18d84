"""Which embedder and reranker a vault uses, getting them, and why they cannot be used when they cannot."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vaultd import places
from vaultd.config import AUTOMATIC, OFF
from vaultd.daemon import backoff
from vaultd.index.vectors import VectorStore, vector_file
from vaultd.log import logger
from vaultd.models import store
from vaultd.models.errors import ModelError
from vaultd.models.presets import DEFAULT_EMBEDDER, MULTILINGUAL_EMBEDDER, find_preset
from vaultd.notes.chunks import ChunkKind, embedding_text

if TYPE_CHECKING:
    from vaultd.daemon.engine import Engine
    from vaultd.daemon.reranking import Reranking
    from vaultd.index.backlog import Backlog
    from vaultd.search.semantic import Semantic

_LOCAL_RETRY_SECONDS = 30
_LANGUAGE_SAMPLE = 200
_SUBJECT = "embedder"


class Models:
    def __init__(self, engine: "Engine"):
        self._engine = engine
        self._cache = Path(places.model_cache())
        self._lock = threading.RLock()
        self._loaded: tuple[store.ModelFile, Semantic, Backlog] | None = None
        self._backoff = backoff.Backoff()
        self._downloading = ""
        self._in_bulk = False

    @property
    def embedder_name(self) -> str:
        name = self._engine.config.embedder
        return str(self._engine.index.get("embedder", DEFAULT_EMBEDDER)) if name == AUTOMATIC else name

    @property
    def problem(self) -> str:
        """Why there is no search by meaning; kept in the index, so that a command can tell with no daemon."""
        if self.embedder_name == OFF:
            return "The embedder is switched off."
        return self._downloading or str(self._engine.index.get("embedder problem", ""))

    def _set_problem(self, problem: str) -> None:
        if problem != self._engine.index.get("embedder problem", ""):
            self._engine.index.set("embedder problem", problem)
        self._engine.health.report(_SUBJECT, problem and f"Search by meaning is unavailable. {problem}")

    def semantic(self) -> "Semantic":
        """Uses no network. A model file that was replaced is a new model."""
        return self._load()[1]

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    def warm(self) -> None:
        """Start the worker, if the model is there, so that it loads while the search code does."""
        if not self._loaded:
            with suppress(ModelError):
                self._load()

    def _load(self) -> "tuple[store.ModelFile, Semantic, Backlog]":
        model = None if self.embedder_name == OFF else store.locate(self.embedder_name, self._cache)
        if not model:
            raise ModelError(
                self.problem or f"The model {self.embedder_name} is not downloaded yet: run `vaultd sync`."
            )
        with self._lock:
            if not self._loaded or self._loaded[0].identity != model.identity:
                from vaultd.models.embedder import Embedder

                if self._loaded:
                    self._loaded[1].embedder.close()
                embedder = Embedder(model)
                embedder.warm()  # it loads while numpy is imported
                from vaultd.index.backlog import Backlog
                from vaultd.index.matrix import Matrix
                from vaultd.search.semantic import Semantic

                if not (path := vector_file(self._engine.state, model.identity)).exists():
                    self._engine.index.set("embedded up to", "")
                matrix = Matrix(self._engine.catalog, VectorStore(path))
                preset = find_preset(self.embedder_name)
                semantic = Semantic(embedder, matrix, preset.optimism if preset else 1.0)
                self._loaded = (model, semantic, Backlog(matrix, embedder.read_passages))
            return self._loaded

    @property
    def embedded(self) -> int:
        """How many passages this process has embedded with the present model."""
        return self._loaded[2].embedded if self._loaded else 0

    def _is_complete(self) -> bool:
        """Whether nothing was added since all was embedded, known without loading a model or any array."""
        index, model = self._engine.index, store.locate(self.embedder_name, self._cache)
        if not model or not vector_file(self._engine.state, model.identity).exists():
            return False
        return bool(index.get("embedded up to", "") == f"{model.identity} {self._index_state()}")

    def _index_state(self) -> str:
        return f"{self._engine.index.get('chunks')} {self._engine.index.get('removals')}"

    def waiting(self) -> int:
        """How many passages have no vector yet."""
        if self.embedder_name == OFF or self._is_complete():
            return 0
        if not self._loaded:
            return int(self._engine.index.db.value("SELECT count(*) FROM chunks WHERE key"))
        matrix = self._loaded[1].matrix
        with matrix.catalog.current():
            matrix.catch_up()
            return int(matrix.waiting.sum())

    def retry_now(self) -> None:
        self._backoff.retry_now()

    def finish(self) -> None:
        """Embed all that waits, for someone who is waiting for all of it."""
        self.retry_now()
        self._in_bulk = True
        try:
            self._engine.embedding.drain()
        finally:
            self._in_bulk = False

    def step(self) -> bool | float:
        """Embed one batch, getting the model first if need be."""
        self._choose_by_language()
        if self.embedder_name == OFF or (self._is_complete() and not self.problem):
            return False
        if wait := self._backoff.wait:
            return min(wait, backoff.FIRST_SECONDS)
        try:
            store.obtain(self.embedder_name, self._cache, self._show_download)
            model, semantic, backlog = self._load()
            _ = semantic.scale
            index_state = self._index_state()
            count = backlog.step(in_bulk=self._in_bulk)
        except ModelError as error:
            self._set_problem(str(error))
            # A file can be mended at any moment, and looking costs nothing. The hub is asked ever less often.
            is_local = Path(self.embedder_name).is_absolute()
            self._backoff.fail(_LOCAL_RETRY_SECONDS if is_local else backoff.LAST_SECONDS)
            return backoff.FIRST_SECONDS
        finally:
            self._downloading = ""
        self._backoff.succeed()
        self._set_problem("")
        if not count:
            self._engine.index.set("embedded up to", f"{model.identity} {index_state}")
            semantic.matrix.store.remove_other_models()
            with self._engine.indexing.lock:  # halfway through a step, a moved folder's notes are in no queue
                self._sweep()
        return count > 0

    def _show_download(self, received: int, total: int) -> None:
        if not self._downloading:
            logger().info("downloading", model=self.embedder_name, bytes=total)
        self._downloading = f"The model {self.embedder_name} is being downloaded ({received / max(total, 1):.0%})."

    def _sweep(self) -> None:
        """Remove vectors that no passage uses, unless the index is incomplete and may yet want them."""
        intake = self._engine.intake
        if not self._loaded or intake.pending or intake.notes.unavailable or intake.is_behind_archive:
            return
        matrix = self._loaded[1].matrix
        with matrix.catalog.current():
            matrix.catch_up()
            unused = matrix.unused_keys()
        if unused:
            matrix.store.remove(unused)

    def _choose_by_language(self) -> None:
        """A change redoes every vector, so it is decided again only when the vault has doubled, by a clear margin."""
        index = self._engine.index
        if self._engine.config.embedder != AUTOMATIC or index.get("chunks") <= 2 * index.get("language judged at"):
            return
        from vaultd.memory.extract import is_english

        last_chunk = index.get("chunks")
        with index.db.snapshot():
            rows = index.db.execute(
                f"SELECT id FROM chunks WHERE kind = {ChunkKind.PROSE} ORDER BY key LIMIT {_LANGUAGE_SAMPLE}"
            )
            texts = [embedding_text(*index.chunk_text(chunk)) for (chunk,) in rows]
        sizes = [(len(text.encode()), is_english(text)) for text in texts]
        foreign = sum(size for size, english in sizes if not english) / max(sum(size for size, _ in sizes), 1)
        needed = {"": 0.5, MULTILINGUAL_EMBEDDER: 0.4}.get(index.get("embedder", ""), 0.6)
        index.set("embedder", MULTILINGUAL_EMBEDDER if foreign > needed else DEFAULT_EMBEDDER)
        index.set("language judged at", last_chunk)

    @cached_property
    def reranking(self) -> "Reranking":
        from vaultd.daemon.reranking import Reranking

        return Reranking(self._engine.config.reranker, self._cache)

    def rerank(self, question: str, passages: Sequence[str], seconds: float) -> list[float]:
        return self.reranking.score(question, passages, seconds)

    def stop(self) -> None:
        """End the workers, and with them any wait for one."""
        if self._loaded:
            self._loaded[1].embedder.close()
        if "reranking" in vars(self):
            self.reranking.close()

    def close(self) -> None:
        if self._loaded:
            self._loaded[1].matrix.store.db.close()
