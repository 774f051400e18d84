"""One vault's stores and features, wired together. The heavy ones are built when first needed."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vaultd import config, db, places
from vaultd.archive.store import Archive
from vaultd.curation import facts, losses
from vaultd.daemon import incidents
from vaultd.daemon.extractor import ExtractorModel
from vaultd.daemon.intake import Intake
from vaultd.daemon.machine import Machine
from vaultd.daemon.models import Models
from vaultd.daemon.scribe import Scribe
from vaultd.daemon.stages import Health, Questions, Stage
from vaultd.errors import VaultdError
from vaultd.index import store
from vaultd.index.notes import Change
from vaultd.index.store import Index
from vaultd.index.vectors import vector_files
from vaultd.mailbox.place import Place
from vaultd.redact import redact
from vaultd.search.refs import Resolver
from vaultd.vault.roots import locate, note_ref, roots_of

if TYPE_CHECKING:
    from vaultd.daemon.curator import Curator
    from vaultd.daemon.injector import Injector
    from vaultd.daemon.jobs import Jobs
    from vaultd.daemon.writers import Writers
    from vaultd.index.catalog import Catalog
    from vaultd.memory.memory import Memory
    from vaultd.search.searcher import Searcher

_INDEX_DAMAGED = "The index was damaged, and is built again. Nothing is lost."
_FLAG_REST_SECONDS = 0.1  # a flag is created and then written, which is one flag
_SCRIBE_REST_SECONDS = 0.4  # a burst of messages is written up once


class Engine:
    def __init__(self, state: Path, *, is_writer: bool = True, clock: Callable[[], float] = time.time):
        """Only the process that holds the write lock `is_writer`; any other just reads."""
        self.state = state
        self.is_writer = is_writer
        self.clock = clock
        self.config = config.load(state)
        self.roots = roots_of(self.config)
        self.health = Health()
        self.questions = Questions()
        self.archive = Archive(state / places.ARCHIVE_FOLDER)
        self.index = self._open_index()
        self.resolver = Resolver(self.index, self.roots, self.clean)
        self.machine = Machine(state)
        self.models = Models(self)
        self.extractor = ExtractorModel(self)
        self.intake = Intake(self)
        self.scribe = Scribe(self)
        self.intake.on_note_changes.append(self._notice_losses)
        self.stages = {
            stage.name: stage
            for stage in (
                Stage("Indexing", self.intake.step),
                Stage("Writing up", self.scribe.step, rest=_SCRIBE_REST_SECONDS),
                Stage("Embedding", self.models.step),
                Stage("Getting the extractor's model", self.extractor.step),
                Stage("The writer model", lambda: self.config.writer.enabled and self.writers.step()),
                Stage("Jobs", lambda: self.jobs.step(), rest=_FLAG_REST_SECONDS),
            )
        }
        self.indexing, self.writing_up, self.embedding, self.getting_extractor, self.refining, self.running_jobs = (
            self.stages.values()
        )

    def _open_index(self) -> Index:
        """An index that is damaged, outdated, or made from another archive is thrown away and built again."""
        basis = f"{store.VERSION} {self.archive.scrubber.salt.hex()[:8]} {sorted(self.config.owners)}"
        try:
            index = Index(self.state)
            if index.db.version == store.VERSION and index.get("basis", basis) == basis:
                if not index.get("basis"):
                    index.set("basis", basis)
                return index
            index.db.close()
        except db.DAMAGE:
            if self.is_writer:
                incidents.record(self.state, _INDEX_DAMAGED)
        if not self.is_writer:
            raise VaultdError("The index is being built again: try once more in a moment.")
        db.remove(self.state / store.FILE_NAME)
        index = Index(self.state)
        index.set("basis", basis)
        return index

    def clean(self, text: str) -> str:
        """Text without credentials, and without what the owner asked to forget."""
        return redact(self.archive.scrubber.scrub(text))

    @cached_property
    def places(self) -> list[Place]:
        """The mailboxes in the vault and the workspaces."""
        return [
            Place(root, places.OWN_FOLDER) for root in dict.fromkeys((self.config.vault, *self.config.agent_folders))
        ]

    def _is_available(self, folder: Path) -> bool:
        notes, found = self.intake.notes, locate(self.roots, str(folder))
        return bool(
            found and found[0].name not in notes.unavailable and notes.is_in_place(found[0]) and folder.is_dir()
        )

    def may_write(self, folder: Path) -> bool:
        """Not into a root that is unavailable, and not into one that another machine writes."""
        vault = self.config.vault
        return self._is_available(folder) and self.machine.writes(vault if folder.is_relative_to(vault) else folder)

    def serves(self, folder: Path) -> bool:
        """Whether this machine answers the requests and flags in a folder's mailbox."""
        vault = self.config.vault
        return self._is_available(folder) and (not folder.is_relative_to(vault) or self.machine.answers(vault))

    def catch_up(self, *, reread: bool = False) -> None:
        """Archive and index all that is on disk, on this thread."""
        self.intake.compare_all(reread=reread)
        self.indexing.drain(patience=1.0)

    def flags(self) -> Iterator[tuple[str, Path, str]]:
        """Each flag that is up: its name, its root and its path there."""
        for place in self.places:
            try:
                raised = place.flags()
            except (OSError, VaultdError):
                continue  # the mailbox's own trouble is reported where it is served
            yield from ((name, place.root, path) for name, path in raised.items())

    @property
    def is_paused(self) -> bool:
        return any(name == "pause" for name, *_ in self.flags())

    @contextmanager
    def halted(self) -> Iterator[None]:
        """No background work but this thread's. Jobs come first, as they run the other stages."""
        with ExitStack() as stack:
            for stage in reversed(self.stages.values()):
                stack.enter_context(stage.lock)
            yield

    @cached_property
    def catalog(self) -> "Catalog":
        from vaultd.index.catalog import Catalog

        return Catalog(self.index)

    @cached_property
    def searcher(self) -> "Searcher":
        from vaultd.search.searcher import Searcher

        return Searcher(self.catalog, self.models.semantic, self.models.rerank, self.clock)

    @cached_property
    def memory(self) -> "Memory":
        from vaultd.memory.memory import Memory

        return Memory(self.index, self.archive.ledger, self.config, self.clean, self.extractor)

    @cached_property
    def writers(self) -> "Writers":
        from vaultd.daemon.writers import Writers

        return Writers(self)

    @cached_property
    def jobs(self) -> "Jobs":
        from vaultd.daemon.jobs import Jobs

        return Jobs(self)

    @cached_property
    def injector(self) -> "Injector":
        from vaultd.daemon.injector import Injector

        return Injector(self)

    @cached_property
    def curator(self) -> "Curator":
        from vaultd.daemon.curator import Curator

        return Curator(self)

    def review(self, *, hurry: bool = False) -> float:
        """Keep Review.md, without loading curation for a vault in which nothing was ever up for review."""
        is_in_use = "curator" in vars(self) or os.path.lexists(self.config.vault / places.OWN_FOLDER / "Review.md")
        with self.archive.db.transaction():  # the batch in which a loss was noticed may not be committed yet
            if not is_in_use and not self.archive.ledger.items(losses.KIND):
                return 0.0
        with self.running_jobs.lock:
            return self.curator.step(hurry=hurry)

    def _notice_losses(self, changes: list[Change]) -> None:
        watched = self.curator.watched if "curator" in vars(self) else ()
        if losses.record(self.archive, changes, self.clock()) or any((c.root, c.path) in watched for c in changes):
            self.running_jobs.wake()

    def count_use(self, query: str, results: list[dict[str, Any]]) -> None:
        """Count the facts of MEMORY.md that a search's answer gave. Failing to must not fail the search."""
        for result in results:
            if self.is_writer and result["source"] == "notes" and result["path"].rpartition("/")[2] == facts.NAME:
                from vaultd.curation.usage import count_answer

                root, path = result["root"], result["path"]
                with suppress(db.Error):
                    text = self.index.note_text(root, path) or ""
                    count_answer(
                        self.archive.ledger, note_ref(root, path), text, query, result["snippet"], self.clock()
                    )

    def stop_models(self) -> None:
        self.models.stop()
        self.extractor.close()
        if "writers" in vars(self):
            self.writers.close()

    def close(self) -> None:
        self.stop_models()
        self.models.close()
        self.index.db.close()
        self.archive.close()


def damaged_index_files(state: Path) -> list[Path]:
    return [path for path in (state / store.FILE_NAME, *vector_files(state)) if path.exists() and not db.is_sound(path)]


def discard_damaged_index(state: Path) -> bool:
    """Delete whichever index files fail SQLite's check. Says whether there was one."""
    damaged = damaged_index_files(state)
    for path in damaged:
        db.remove(path)
    if damaged:
        incidents.record(state, _INDEX_DAMAGED)
    return bool(damaged)
