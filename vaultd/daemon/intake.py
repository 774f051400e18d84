"""From changes on disk to the archive and the keyword index."""

import os
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vaultd import files, places
from vaultd.archive.follow import Follower
from vaultd.index.notes import Change, NoteIndexer
from vaultd.index.sessions import SessionIndexer
from vaultd.vault.ignore import RULE_FILES
from vaultd.vault.roots import locate, note_ref
from vaultd.watch import QUIET_SECONDS, Settler

if TYPE_CHECKING:
    from vaultd.daemon.engine import Engine

_ARCHIVE_SEEN = "archive change"
_SOURCES_IN_A_STEP = 50
_READ_BYTES = 2 << 20
_FRESH_SECONDS = 0.08
_COMMIT_VISIBLE_SECONDS = 2.1  # a host's commit can show to readers after its last file event


class Intake:
    def __init__(self, engine: "Engine"):
        self._engine = engine
        config = engine.config
        self.notes = NoteIndexer(
            engine.index,
            engine.roots,
            config.follow_links,
            engine.clean,
            self._keep_versions,
            lambda: not engine.archive.scrubber.strings,
        )
        self.sessions = SessionIndexer(engine.index, engine.clean, config.owners)
        self.on_note_changes: list[Callable[[list[Change]], None]] = []
        self._settler = Settler()
        self._fresh_sources: dict[Path, None] = {}
        self._sources: dict[Path, None] = {}
        self._look_again: dict[str, float] = {}
        self._compare_all, self._reread = True, False
        self._fresh_done = threading.Event()
        self.on_compared: Callable[[], None] = lambda: None
        self.files_read = 0
        self.comparisons, self.comparison_seconds = 0, 0.0

    @cached_property
    def follower(self) -> Follower:
        return Follower(self._engine.archive, self._engine.config.sessions)

    @property
    def pending(self) -> int:
        return (
            self.notes.pending + len(self._sources) + len(self._fresh_sources) + len(self._settler) + self._compare_all
        )

    @property
    def is_behind_archive(self) -> bool:
        return bool(self._engine.archive.sessions(changed_after=self._engine.index.get(_ARCHIVE_SEEN)))

    def notice(self, path: str) -> None:
        self._settler.add(path)
        self._fresh_done.clear()

    def compare_all(self, *, reread: bool = False) -> None:
        self._reread |= reread
        self._compare_all = True

    def await_fresh(self, seconds: float = _FRESH_SECONDS) -> None:
        """Lets a question see what was saved just before it was asked."""
        if not self._fresh_done.is_set() and not self._engine.is_paused:
            self._fresh_done.wait(seconds)

    def step(self) -> bool | float:
        had_events = bool(self._settler)
        try:
            worked = self._step()
        except Exception:
            self._compare_all = True  # the paths in hand are lost
            raise
        if worked or had_events:
            for stage in (self._engine.writing_up, self._engine.embedding, self._engine.getting_extractor):
                stage.wake()
        if not self._has_fresh_work():
            self._fresh_done.set()
        if worked or self._settler:
            return worked or QUIET_SECONDS / 2
        return max(min(self._look_again.values()) - time.monotonic(), QUIET_SECONDS) if self._look_again else False

    def _has_fresh_work(self) -> bool:
        return bool(self._settler or self._fresh_sources or self.notes.has_fresh)

    def _step(self) -> bool:
        paths = self._settler.take()
        compared = paths is None or self._compare_all
        if compared:
            reread, self._compare_all, self._reread = self._reread, False, False
            started = time.monotonic()
            self.notes.compare_all(reread=reread)
            self._sources |= dict.fromkeys(self.follower.changed() if self._engine.config.sessions else ())
            self.comparisons, self.comparison_seconds = self.comparisons + 1, time.monotonic() - started
            self.on_compared()
        for path in paths or ():
            self._compare(path)
        for path in [path for path, due in self._look_again.items() if due <= time.monotonic()]:
            del self._look_again[path]
            self._fresh_sources |= dict.fromkeys(self.follower.changed(Path(path)))
        for name in self._engine.roots:
            self._engine.health.report(f"root {name}", self.notes.unavailable.get(name, ""))
        if self.notes.pending and (self.notes.has_fresh or not self._fresh_sources):
            self.files_read += self.notes.step(self._give_way)
            return True
        self._archive(self._fresh_sources or self._sources)
        return self._index_messages() or bool(compared or self.pending > len(self._settler))

    def _give_way(self) -> bool:
        self._engine.questions.give_way()
        return 0 < len(self._settler) < 100

    def _compare(self, path: str) -> None:
        config = self._engine.config
        if any(places.is_within(path, str(folder)) or path == f"{folder}-wal" for folder in config.sessions):
            changed = self.follower.changed(Path(path))
            if path.endswith("-wal"):
                self._look_again[path] = time.monotonic() + _COMMIT_VISIBLE_SECONDS
            (self._fresh_sources if len(changed) < _SOURCES_IN_A_STEP else self._sources).update(dict.fromkeys(changed))
        if found := locate(self._engine.roots, path):
            root, relative = found
            folder, _, name = relative.rpartition("/")
            if name in RULE_FILES and files.is_hidden(relative):
                self.notes.compare(root)
            elif not files.is_hidden(relative := os.path.join(folder, files.stands_for(name))):
                self.notes.compare(root, relative)
        elif any(places.is_within(path, str(folder)) for folder in config.follow_links):
            self.notes.compare_all()

    def _archive(self, queue: dict[Path, None]) -> None:
        size = 0
        with self._engine.archive.db.transaction():
            for source in list(queue)[:_SOURCES_IN_A_STEP]:
                size += os.path.getsize(source) if os.path.exists(source) else 0
                has_more = self.follower.read(source, _READ_BYTES)
                self._fresh_sources.pop(source, None)
                if has_more:
                    self._sources = {source: None} | self._sources
                else:
                    self._sources.pop(source, None)
                if size > _READ_BYTES:
                    break

    def _index_messages(self) -> bool:
        """Index one step's worth of what the archive has gained. Says whether there was any."""
        index, archive = self._engine.index, self._engine.archive
        changed = archive.sessions(changed_after=index.get(_ARCHIVE_SEEN))
        if not changed:
            return False
        size = 0
        with index.adding():
            for session in changed:
                if session.forgotten:
                    self.sessions.drop(session.name)
                    index.set(_ARCHIVE_SEEN, session.change)
                    continue
                cursor = self.sessions.cursor(session)
                for batch, cursor_after in archive.messages(session, cursor):
                    self.sessions.add(session, batch, cursor := cursor_after)
                    if (size := size + sum(len(message.text) + 200 for message in batch)) > _READ_BYTES * 2:
                        return True
                    self._engine.questions.give_way()
                self.sessions.add(session, [], cursor)
                index.set(_ARCHIVE_SEEN, session.change)
        return True

    def _keep_versions(self, changes: list[Change]) -> None:
        archive = self._engine.archive
        with archive.db.transaction():
            for listener in self.on_note_changes:
                listener(changes)
            for change in changes:
                ref = note_ref(change.root, change.path)
                if change.moved_from:
                    archive.versions.rename(note_ref(*change.moved_from), ref)
                if change.data is not None:
                    archive.versions.record(ref, change.data, change.modified)
