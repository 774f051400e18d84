"""SQLite files shared by threads: a connection for each thread, and one writer at a time."""

import errno
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

Error = apsw.Error
DAMAGE = (apsw.CorruptError, apsw.NotADBError)
FullError = apsw.FullError
Connection = apsw.Connection
Row = tuple[Any, ...]

BUSY_TIMEOUT_MS = 30_000
_PAGE_BYTES = 8192
# Every batch of an import rewrites the same pages of the B-trees, and a checkpoint copies only their last state.
_CHECKPOINT_BYTES = 32 << 20
_NEARLY_FULL_BYTES = 1 << 20

_open_inodes: dict[Path, int] = {}


class Database:
    """One SQLite file in WAL mode, readable by its owner alone.

    `durable` makes each commit survive a power cut. Without it a cut can lose the last commits, never the file.
    """

    def __init__(self, path: Path, *, durable: bool = False, prepare: Callable[[Connection], None] | None = None):
        self.path = path
        self._durable = durable
        self._prepare = prepare
        self._local = threading.local()
        self._write_lock = threading.RLock()
        self._connections: list[Connection] = []
        if not path.exists():
            # SQLite gives its side files the mode of the main one. An existing file must not be opened here:
            # closing any descriptor of it would drop the locks that this process's connections hold.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        _open_inodes[path] = path.stat().st_ino

    @property
    def connection(self) -> Connection:
        connection: Connection | None = getattr(self._local, "connection", None)
        if connection is None:
            # A file that was deleted must not come back empty, beside the log of the one that is still open.
            connection = apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)
            connection.set_busy_timeout(BUSY_TIMEOUT_MS)
            connection.pragma("page_size", _PAGE_BYTES)
            connection.pragma("journal_mode", "wal")
            connection.pragma("wal_autocheckpoint", _CHECKPOINT_BYTES // _PAGE_BYTES)
            connection.pragma("journal_size_limit", 2 * _CHECKPOINT_BYTES)
            connection.pragma("synchronous", "full" if self._durable else "normal")
            if self._prepare:
                self._prepare(connection)
            self._local.connection = connection
            self._connections.append(connection)
        return connection

    @property
    def version(self) -> int:
        return int(self.connection.pragma("user_version"))

    def create(self, schema: str, version: int) -> None:
        """Lay out an empty file. One that already has a version is left alone."""
        if self.version == 0:
            with self.transaction():
                if self.version == 0:
                    self.execute(f"{schema}; PRAGMA user_version = {version}")

    def execute(self, sql: str, *values: Any) -> list[Row]:
        return self.connection.execute(sql, values).fetchall()

    def stream(self, sql: str, *values: Any) -> Iterator[Row]:
        return self.connection.execute(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self.connection.executemany(sql, rows)

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.execute(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all or nothing. Nests."""
        with self._write_lock, self._enclosed("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one consistent state, whatever is committed meanwhile. Nests."""
        with self._enclosed("BEGIN"):
            yield

    @contextmanager
    def _enclosed(self, begin: str) -> Iterator[None]:
        connection = self.connection
        if connection.in_transaction:
            yield
            return
        connection.execute(begin)
        try:
            yield
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")

    def wipe_free_space(self) -> None:
        """Leave no trace of deleted rows in the file or its write-ahead log."""
        with self._write_lock:
            self.execute("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        _open_inodes.pop(self.path, None)
        self._local = threading.local()
        while self._connections:
            self._connections.pop().close(force=True)


def is_any_replaced() -> bool:
    """Whether someone deleted or replaced a file that is open, so that what is written to it would be lost."""
    return any(_inode(path) != inode for path, inode in _open_inodes.copy().items())


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """With no room for its side files, SQLite only says "disk I/O error"."""
    try:
        yield
    except (apsw.IOError, apsw.CantOpenError, FullError) as error:
        disk = os.statvfs(folder)
        if disk.f_bavail * disk.f_frsize < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) from error
        raise


def is_sound(path: Path) -> bool:
    try:
        with closing(apsw.Connection(str(path))) as connection:
            connection.set_busy_timeout(BUSY_TIMEOUT_MS)
            return bool(connection.pragma("quick_check", 1) == "ok")
    except DAMAGE:
        return False


def remove(path: Path) -> None:
    """Delete a database with its side files."""
    _open_inodes.pop(path, None)
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
