"""Writing up: from indexed messages to logs, Rules.md, headers, digests and daily notes."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from vaultd import files, places
from vaultd.daemon import status
from vaultd.daemon.machine import STATUS_PATH, claimable
from vaultd.index.notes import Change
from vaultd.mailbox.place import Place
from vaultd.text import local_day
from vaultd.vault.roots import VAULT

if TYPE_CHECKING:
    from vaultd.daemon.engine import Engine
    from vaultd.daemon.write_up import WriteUp

_STATUS_SECONDS = 20  # between rewrites that only count a backlog down
_RETRY_SECONDS = 5.0
_OWN_PAGES = (f"{places.OWN_FOLDER}/Rules.md",)
_BREADCRUMBS = "memory/breadcrumbs.jsonl"


class Scribe:
    """Keeps vaultd's own folder and STATUS.md. All that comes from conversations is left to `write_up`."""

    def __init__(self, engine: "Engine"):
        self._engine = engine
        self.hurry = False  # set while someone waits: pages that were just edited are not left to settle
        self.is_thorough = False  # set while someone waits for the encoder to have read everything, too
        self._status_written = (0.0, "")
        self._began = engine.index.get("first indexed")
        if not self._began and engine.is_writer:
            self._began = time.time()
            engine.index.set("first indexed", self._began)
        engine.intake.on_note_changes.append(self._note_changes)

    @cached_property
    def write_up(self) -> "WriteUp":
        from vaultd.daemon.write_up import WriteUp

        return WriteUp(self._engine)

    def _note_changes(self, changes: list[Change]) -> None:
        """The notes that were there before the first indexing are not news."""
        by_day = defaultdict(list)
        for change in changes:
            if (
                change.root == VAULT
                and change.data is not None
                and (change.was_indexed or change.modified > self._began)
            ):
                by_day[local_day(change.modified)].append(change.path)
        if by_day:
            self.write_up.record_changed_notes(by_day)

    def _has_anything_to_write_up(self) -> bool:
        """Decided without importing the extractor, which a vault with no agents never needs."""
        engine = self._engine
        paths = [engine.config.vault / page for page in _OWN_PAGES] + [
            folder / _BREADCRUMBS for folder in engine.config.agent_folders
        ]
        return bool(
            engine.index.db.value("SELECT 1 FROM sessions")
            or engine.index.get("memory version")
            or any(map(os.path.lexists, paths))
        )

    def step(self) -> bool | float:
        engine = self._engine
        if not engine.intake.comparisons:
            return False  # whether the roots are there is not known yet
        waits = self._prepare_folders()
        outcome = self._has_anything_to_write_up() and self.write_up.step(hurry=self.hurry)
        waits += self._keep_status()
        return outcome is True or min([*waits, *[outcome] * bool(outcome)], default=False)

    def _prepare_folders(self) -> list[float]:
        served = [place for place in self._engine.places if self._engine.serves(place.root)]
        return [
            wait
            for place in served
            for wait in self.attempt(f"Preparing {place.folder('')}", partial(self._prepare, place))
        ]

    def _keep_status(self) -> list[float]:
        return (
            self.attempt("Writing STATUS.md", self._write_status)
            if self._engine.may_write(self._engine.config.vault)
            else []
        )

    @property
    def may_have_appended(self) -> bool:
        return "write_up" in vars(self)

    def finish(self, *, status_only: bool = False, thoroughly: bool = False) -> None:
        """Write up all that there is, on this thread."""
        with self._engine.writing_up.lock:
            self.hurry, self.is_thorough = True, thoroughly
            try:
                if status_only:
                    self._prepare_folders()
                    self._keep_status()
                else:
                    self._engine.writing_up.drain(patience=1.0)
            finally:
                self.hurry = self.is_thorough = False

    def attempt(self, subject: str, write: Callable[[], float | None]) -> list[float]:
        """One output's failure holds up no other. Returns how long until it should be tried again, if at all."""
        wait: float | None = _RETRY_SECONDS
        with self._engine.health.guard(subject):
            try:
                wait = write()
            except files.BusyError:
                wait = 0.5
        return [wait] if wait else []

    def _prepare(self, place: Place) -> None:
        place.prepare()
        if place.root in claimable(self._engine.config):
            self._engine.machine.claim(place.root)

    def _write_status(self) -> float:
        """The vault may be synced, so a backlog is counted down slowly, and one that clears at once is not shown."""
        report = status.report(self._engine)
        last_time, last_problems = self._status_written
        problems = repr((report["problems"], report["skipped"], report["faults"]))
        wait = last_time + _STATUS_SECONDS - time.monotonic()
        is_working = report["pending"] > 0 and not report["embedder"]["problem"]
        if is_working and problems == last_problems and not self.hurry and (wait > 0 or report["pending"] < 100):
            return 2.0
        files.write_generated(
            self._engine.config.vault, STATUS_PATH, status.page(report, self._engine.machine.signature)
        )
        self._status_written = (time.monotonic(), problems)
        return 2.0 * is_working
