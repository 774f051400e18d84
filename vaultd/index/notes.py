"""Keeping the index equal to the notes on disk.

`compare` looks at the disk and queues what differs; `step` reads and stores one batch. They are apart so that a fresh
edit can get in ahead of a long import.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vaultd.errors import VaultdError, explain
from vaultd.index.prepare import Prepared, link_name, prepare
from vaultd.index.store import Entry, Index, Standing
from vaultd.notes.formats import format_of
from vaultd.vault.roots import VAULT, Root
from vaultd.vault.walk import Found, Walker

if TYPE_CHECKING:
    from vaultd.index.read_ahead import ReadAhead

READ_AHEAD_FROM = 1500  # files; fewer are parsed before a worker has paid for its start
BATCH_FILES = 500
BATCH_BYTES = 2 << 20
_CLOCK_TICK_NS = 20_000_000
_COARSE_CLOCK_TICK_NS = 2_000_000_000

Key = tuple[str, str]


class Change(NamedTuple):
    """A note's new bytes, or None if it is gone."""

    root: str
    path: str
    data: bytes | None
    modified: float
    was_indexed: bool
    moved_from: Key | None = None


class _Known(NamedTuple):
    stamp: int = 0
    hash: int = 0
    doc: int = 0
    skipped: str = ""
    warning: str = ""


_Batch = list[tuple[Key, Found | None, _Known, Prepared]]


def _stamp(status: os.stat_result) -> int:
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def _trusted_stamp(status: os.stat_result, read_at_ns: int) -> int:
    """A file read within a tick of its last change could change again and look the same, so it gets no stamp."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % 10_000_000 else _COARSE_CLOCK_TICK_NS
    return 0 if abs(read_at_ns - status.st_ctime_ns) < tick else _stamp(status)


class NoteIndexer:
    def __init__(
        self,
        index: Index,
        roots: dict[str, Root],
        follow_links: Sequence[Path],
        clean: Callable[[str], str],
        on_changes: Callable[[list[Change]], None],
        only_redacts: Callable[[], bool],
    ):
        """`on_changes` is told of each batch before it is stored, so a crash repeats a change and never skips one.

        `only_redacts` says whether `clean` has no forgotten strings to take out, so that workers can do its job.
        """
        self._index = index
        self._roots = roots
        self._follow_links = follow_links
        self._clean = clean
        self._on_changes = on_changes
        self._only_redacts = only_redacts
        self._ahead: ReadAhead | None = None
        self._walkers: dict[str, Walker] = {}
        self._fresh: dict[Key, Found | None] = {}
        self._backlog: dict[Key, Found | None] = {}
        self.unavailable: dict[str, str] = {}

    @property
    def pending(self) -> int:
        return len(self._fresh) + len(self._backlog)

    @property
    def has_fresh(self) -> bool:
        return bool(self._fresh)

    def walker(self, root: Root) -> Walker:
        return Walker(root, list(self._roots.values()), self._follow_links)

    def compare_all(self, *, reread: bool = False) -> None:
        for (name,) in self._index.db.execute("SELECT DISTINCT root FROM files"):
            if name not in self._roots:
                self._backlog |= dict.fromkeys((name, path) for path in self._known_below(name, ""))
        for root in self._roots.values():
            self.compare(root, reread=reread)

    def compare(self, root: Root, path: str = "", *, reread: bool = False) -> None:
        """Queue what differs at or below a path. With `reread`, a file's size and times are not trusted."""
        try:
            identity = os.stat(root.path).st_ino
            was_replaced = identity != self._index.get(f"root {root.name}")
            if was_replaced or root.name in self.unavailable or root.name not in self._walkers:
                path = ""
            if not path:
                self._walkers[root.name] = self.walker(root)
            found = {item.path: item for item in self._walkers[root.name].walk(path)}
            known = self._known_below(root.name, path)
            if "" in found:
                raise VaultdError(found[""].skipped)
            if was_replaced and not found and any(row.doc for row in known.values()):
                raise VaultdError("It is empty, and not the folder that was indexed (is a drive unmounted?).")
        except (OSError, VaultdError) as error:
            self.unavailable[root.name] = f"{root.path} is unavailable, and nothing was removed. {explain(error)}"
            for waiting in (self._fresh, self._backlog):
                for key in [key for key in waiting if key[0] == root.name]:
                    del waiting[key]
            return
        self.unavailable.pop(root.name, None)
        if was_replaced:
            self._index.set(f"root {root.name}", identity)
        queue = self._fresh if path and len(found) + len(known) < BATCH_FILES else self._backlog
        for name, item in self._differences(root, found, known, reread=reread or path in found):
            self._fresh.pop((root.name, name), None)
            self._backlog.pop((root.name, name), None)
            queue[root.name, name] = item

    def _differences(
        self, root: Root, found: dict[str, Found], known: dict[str, _Known], *, reread: bool
    ) -> Iterator[tuple[str, Found | None]]:
        for path, item in found.items():
            row = known.get(path)
            if item.status and format_of(path):
                if reread or not row or row.stamp != _stamp(item.status):
                    yield path, item
            # Attachments are listed only so that links to them resolve.
            elif (item.skipped or root.name == VAULT) and (not row or row.skipped != item.skipped):
                yield path, item
        closed = tuple(f"{path.rstrip('/')}/" for path, item in found.items() if item.out_of_reach)
        # Removals come last, so that a note which moved is still known at its old place when the new one is read.
        yield from ((path, None) for path in known if path not in found and not path.startswith(closed))

    def _known_below(self, root: str, path: str) -> dict[str, _Known]:
        sql = "SELECT path, stamp, hash, doc, skipped, warning FROM files WHERE root = ?"
        if path:
            below = f"{sql} AND path = ? UNION ALL {sql} AND path >= ? AND path < ?"
            rows = self._index.db.execute(below, root, path, root, f"{path}/", f"{path}0")
        else:
            rows = self._index.db.execute(sql, root)
        return {row[0]: _Known._make(row[1:]) for row in rows}

    def _known(self, key: Key) -> _Known:
        rows = self._index.db.execute(
            "SELECT stamp, hash, doc, skipped, warning FROM files WHERE root = ? AND path = ?", *key
        )
        return _Known._make(rows[0]) if rows else _Known()

    def step(self, give_way: Callable[[], bool] = lambda: False) -> int:
        """Store one batch, and say how many files it had. `give_way` is called between files, and may cut it short."""
        queue = self._fresh or self._backlog
        with self._index.db.snapshot():  # or each look-up would take and release the file's locks
            batch, read_at = self._read_batch(queue, give_way)
        # A file that vanished with its whole root was not deleted.
        lost_roots = {key[0] for key, item, _, prepared in batch if item and prepared.gone}
        if lost := [self._roots[name] for name in lost_roots if not self.is_in_place(self._roots[name])]:
            self.compare(lost[0])
            return 0
        self._store(batch, read_at)
        for key, *_ in batch:
            del queue[key]
        if not self._backlog:
            self._stop_reading_ahead()
        return len(batch)

    def _read_batch(self, queue: dict[Key, Found | None], give_way: Callable[[], bool]) -> tuple[_Batch, int]:
        """The first files of a queue, and a time before any of them was read."""
        batch: _Batch = []
        read_at, size = time.time_ns(), 0
        self._read_ahead()
        for key, item in queue.items():
            known = self._known(key)
            # A file that is not read would otherwise be listed though it went while it waited.
            if item is None or (item.location and not format_of(item.path) and not os.path.lexists(item.location)):
                prepared = Prepared(gone=True)
            elif item.status and format_of(item.path):
                if self._ahead and (taken := self._ahead.take(item)):
                    prepared, read_at = taken[0], min(read_at, taken[1])
                else:
                    prepared = prepare(item.path, item.location, known.hash, self._clean)
                size += item.status.st_size
            else:
                prepared = Prepared(skipped=item.skipped, out_of_reach=item.out_of_reach)
            batch.append((key, item, known, prepared))
            if len(batch) >= BATCH_FILES or size >= BATCH_BYTES or (give_way() and queue is self._backlog):
                break
        return batch, read_at

    def _read_ahead(self) -> None:
        if not self._only_redacts():
            self._stop_reading_ahead()
        elif self._ahead or len(self._backlog) >= READ_AHEAD_FROM:
            from vaultd.index.read_ahead import ReadAhead

            self._ahead = ahead = self._ahead or ReadAhead()
            wanted, size = [], 0
            for key, item in islice(self._backlog.items(), 3 * BATCH_FILES):
                if size >= 3 * BATCH_BYTES:
                    break
                if item and item.status and format_of(item.path):
                    size += item.status.st_size
                    if not ahead.has(item):
                        wanted.append((item, self._known(key).hash))
            ahead.ask(wanted)

    def _stop_reading_ahead(self) -> None:
        if ahead := self._ahead:
            self._ahead = None
            ahead.close()

    def is_in_place(self, root: Root) -> bool:
        """Whether it is the very folder that was last compared, and not one that has taken its place."""
        return os.path.isdir(root.path) and os.stat(root.path).st_ino == self._index.get(f"root {root.name}")

    def _moved_from(self, content_hash: int) -> Key | None:
        for root, path in self._index.db.execute(
            "SELECT root, path FROM files WHERE hash AND hash = ? LIMIT 8", content_hash
        ):
            is_reachable = root in self._roots and root not in self.unavailable
            if (
                is_reachable
                and not os.path.lexists(self._roots[root].path / path)
                and not self._known((root, path)).skipped
            ):
                return root, path
        return None

    def _changes(self, batch: _Batch) -> tuple[list[Change], dict[Key, int]]:
        """Also the files that are gone or have moved away, with their documents."""
        changes: list[Change] = []
        gone: dict[Key, int] = {}
        for key, item, known, prepared in batch:
            if prepared.gone and key not in gone:
                gone[key] = known.doc
                if known.doc and key[0] in self._roots:
                    changes.append(Change(*key, None, time.time(), was_indexed=True))
            elif prepared.original is not None and item and item.status:
                source = None if known.doc or not prepared.original else self._moved_from(prepared.hash)
                if source in gone:
                    source = None
                if source:
                    gone[source] = self._known(source).doc
                changes.append(Change(*key, prepared.original, item.status.st_mtime, bool(known.doc), source))
        return changes, gone

    def _store(self, batch: _Batch, read_at: int) -> None:
        with self._index.db.snapshot():
            changes, gone = self._changes(batch)
        self._on_changes(changes)
        with self._index.adding():
            self._index.db.execute_many("DELETE FROM files WHERE root = ? AND path = ?", gone)
            self._index.remove(filter(None, gone.values()))
            self._write(
                [(key, item, known, made) for key, item, known, made in batch if item and not made.gone], read_at
            )

    def _write(self, batch: list[tuple[Key, Found, _Known, Prepared]], read_at: int) -> None:
        index = self._index
        change = index.take("changes")
        next_doc = index.take("docs", sum(1 for *_, prepared in batch if prepared.parsed))
        entries: list[tuple[int, Entry]] = []
        replaced, touched, file_rows, doc_rows = [], [], [], []
        link_rows: list[tuple[object, ...]] = []
        facet_rows: list[tuple[int, str, str]] = []
        for key, item, known, prepared in batch:
            modified = item.status.st_mtime if item.status else 0.0
            stamp = _trusted_stamp(item.status, read_at) if item.status else 0
            row = _Known(stamp, prepared.hash, 0, prepared.skipped)
            if parsed := prepared.parsed:
                doc, next_doc = next_doc, next_doc + 1
                row = row._replace(doc=doc, warning=parsed.warning)
                described = (parsed.digest, *key, parsed.title, parsed.day, parsed.verified)
                doc_rows.append((doc, change, int(Standing.NOTE), modified, *described))
                entries.append((doc, parsed.entry))
                link_rows += [(doc, place, *link) for place, link in enumerate(parsed.links)]
                facet_rows += [(doc, *facet) for facet in parsed.facets]
            elif prepared.out_of_reach:
                row = known._replace(stamp=0, skipped=prepared.skipped)
            elif prepared.hash:
                row = known._replace(stamp=stamp, skipped="")
                touched.append((modified, change, known.doc, modified))
            if known.doc and row.doc != known.doc:
                replaced.append(known.doc)
            file_rows.append((*key, link_name(key[1]), *row))
        index.remove(replaced)
        index.db.execute_many("UPDATE docs SET modified = ?, change = ? WHERE id = ? AND modified != ?", touched)
        index.db.execute_many("INSERT OR REPLACE INTO files VALUES(?,?,?,?,?,?,?,?)", file_rows)
        index.db.execute_many("INSERT INTO docs VALUES(?,?,?,?,?,?,?,?,?,?)", doc_rows)
        index.db.execute_many("INSERT INTO links VALUES(?,?,?,?,?,?,?,?)", link_rows)
        index.db.execute_many("INSERT INTO facets VALUES(?,?,?)", facet_rows)
        index.add_entries(entries)

    def problems(self) -> list[tuple[str, str, str, str]]:
        """Root, path, why it is skipped, and what is wrong with it though it is indexed."""
        sql = "SELECT root, path, skipped, warning FROM files INDEXED BY files_with_problems"
        return self._index.db.execute(f"{sql} WHERE skipped != '' OR warning != ''")

    def count_skipped(self, besides: Sequence[str]) -> int:
        sql = "SELECT count(*) FROM files INDEXED BY files_with_problems WHERE (skipped != '' OR warning != '')"
        return int(self._index.db.value(f"{sql} AND skipped NOT IN (''{', ?' * len(besides)})", *besides))

    def drop(self, notes: Sequence[Key]) -> None:
        """Take notes out, so that the next comparison reads them anew."""
        self._stop_reading_ahead()
        with self._index.db.transaction():
            self._index.remove([self._known(key).doc for key in notes])
            self._index.db.execute_many("DELETE FROM files WHERE root = ? AND path = ?", notes)
