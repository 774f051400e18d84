"""The keyword index's file: its schema, and adding and removing documents.

A document is a note or a conversation. Its text is kept, redacted, in entries: one for a note, one for each message.
Chunks are byte ranges of entries. Ids are never used twice and chunks are never altered, so a reader that holds them
in memory can catch up from the highest id that it has seen.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import msgspec
import xxhash
from msgspec.structs import astuple

from vaultd import db
from vaultd.index import terms
from vaultd.notes.chunks import Chunk, ChunkKind

FILE_NAME = "index.db"
# Raise this with any change to the schema, parsing, chunking or redaction: the index is then built again.
VERSION = 3

_SCHEMA = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE files(
    root TEXT, path TEXT, name TEXT, stamp INTEGER, hash INTEGER, doc INTEGER,
    skipped TEXT, warning TEXT, PRIMARY KEY(root, path)) WITHOUT ROWID;
CREATE INDEX files_by_name ON files(name);
CREATE INDEX files_by_hash ON files(hash) WHERE hash;
CREATE INDEX files_with_problems ON files(root, path) WHERE skipped != '' OR warning != '';
CREATE TABLE docs(
    id INTEGER PRIMARY KEY, change INTEGER, standing INTEGER, modified REAL, digest INTEGER,
    root TEXT, path TEXT, title TEXT, day TEXT, verified TEXT);
CREATE INDEX docs_by_change ON docs(change);
CREATE INDEX docs_by_path ON docs(root, path);
CREATE TABLE entries(
    id INTEGER PRIMARY KEY, doc INTEGER, number INTEGER, role TEXT, time REAL,
    tool TEXT, error INTEGER, sender TEXT, abandons INTEGER, text TEXT);
CREATE INDEX entries_by_doc ON entries(doc, number);
CREATE TABLE chunks(
    id INTEGER PRIMARY KEY, doc INTEGER, entry INTEGER, role INTEGER, time INTEGER,
    kind INTEGER, start INTEGER, end INTEGER, context TEXT, key INTEGER, length INTEGER);
CREATE INDEX chunks_by_doc ON chunks(doc);
CREATE TABLE links(
    doc INTEGER, place INTEGER, name TEXT, target TEXT, subpath TEXT, label TEXT, embed INTEGER, line INTEGER,
    PRIMARY KEY(doc, place)) WITHOUT ROWID;
CREATE INDEX links_by_name ON links(name);
CREATE TABLE facets(doc INTEGER, key TEXT, value TEXT, PRIMARY KEY(doc, key, value)) WITHOUT ROWID;
CREATE INDEX facets_by_key ON facets(key);
CREATE TABLE sessions(name TEXT PRIMARY KEY, change INTEGER, revision INTEGER, cursor TEXT) WITHOUT ROWID;
CREATE TABLE conversations(
    doc INTEGER PRIMARY KEY, session TEXT, part INTEGER, native_id TEXT, host TEXT, agent TEXT, project TEXT,
    topic TEXT, kind TEXT, label TEXT, started REAL, ended REAL, first INTEGER, last INTEGER, prompts INTEGER);
CREATE INDEX conversations_by_session ON conversations(session, part);
CREATE INDEX conversations_by_native_id ON conversations(native_id);
CREATE VIRTUAL TABLE words USING fts5(text, content='', contentless_delete=1, tokenize="{terms.TOKENIZE}");
INSERT INTO words(words, rank) VALUES('hashsize', 16777216), ('automerge', 16), ('crisismerge', 32);
CREATE VIRTUAL TABLE word_places USING fts5vocab(words, instance);
CREATE VIRTUAL TABLE word_counts USING fts5vocab(words, row)
"""
TAG = "#"  # the facet key of tags, which no property can have
_CACHE_KIB = 8_000
_SHORTEST_EMBEDDED = 3


class Standing(IntEnum):
    """What a document is. Later ones are embedded later, and the last also ranks lower."""

    NOTE = 0
    CONVERSATION = 1
    BACKGROUND = 2  # a sub-agent, cron or heartbeat session


class Passage(msgspec.Struct, array_like=True, gc=False):
    """A chunk, ready to be stored."""

    kind: int
    start: int
    end: int
    context: str
    key: int  # names its vector by what would be embedded; 0 for none
    length: int
    words: bytes  # as FTS5 should tokenise them


class Entry(msgspec.Struct, array_like=True, gc=False):
    text: bytes  # UTF-8, as SQLite stores it
    passages: list[Passage]
    number: int = 0
    role: str = ""
    role_code: int = 0
    time: float = 0.0
    tool: str = ""
    error: bool = False
    sender: str = ""
    abandons: int = 0


def digest(data: bytes) -> int:
    """A positive 63-bit hash."""
    return xxhash.xxh3_64_intdigest(data) >> 1 | 1


def passage(data: bytes, chunk: Chunk, extra_words: str = "") -> Passage:
    kind, start, end, context = chunk
    piece = data[start:end]
    words = b"%b %b" % (extra_words.encode(), piece) if extra_words else piece
    if not words.isascii() or b"\x1b" in words:
        words = terms.searchable(words.decode()).encode()
    if kind is ChunkKind.NAME:
        embedded = sum(map(str.isalpha, context[:20])) >= (_SHORTEST_EMBEDDED if context.isascii() else 1)
    else:
        embedded = kind is ChunkKind.PROSE
    key = digest(b"%b\0%b" % (context.encode(), piece)) if embedded else 0
    return Passage(int(kind), start, end, context, key, words.count(b" ") + words.count(b"\n") + 1, words)


class Index:
    def __init__(self, state: Path):
        self.db = db.Database(
            state / FILE_NAME, prepare=lambda connection: connection.pragma("cache_size", -_CACHE_KIB)
        )
        self.db.create(_SCHEMA, VERSION)
        self._words: list[tuple[int, bytes]] = []
        self._is_adding = False

    def get(self, key: str, default: Any = 0) -> Any:
        value = self.db.value("SELECT value FROM meta WHERE key = ?", key)
        return default if value is None else value

    def set(self, key: str, value: str | float) -> None:
        with self.db.transaction():
            self.db.execute("INSERT OR REPLACE INTO meta VALUES(?, ?)", key, value)

    def take(self, counter: str, count: int = 1) -> int:
        """The first of `count` new numbers. Call it inside a transaction, like everything below."""
        last = int(self.get(counter))
        self.set(counter, last + count)
        return last + 1

    @contextmanager
    def adding(self) -> Iterator[None]:
        """A transaction that may add entries, and indexes their words at its end. Nests.

        FTS5 writes a segment whenever another table's row is replaced, and would have to merge them all later.
        """
        with self.db.transaction():
            was_adding, self._is_adding = self._is_adding, True
            try:
                yield
                if not was_adding:
                    self._index_words()
            finally:
                self._is_adding = was_adding
                if not was_adding:
                    self._words.clear()

    def _index_words(self) -> None:
        self.db.execute_many("INSERT INTO words(rowid, text) VALUES(?, CAST(? AS TEXT))", self._words)
        self._words.clear()

    def add_entries(self, entries: list[tuple[int, Entry]]) -> None:
        """Each entry with the id of its document. Call it inside `adding`."""
        assert self._is_adding
        first_entry = self.take("entries", len(entries))
        chunk_id = self.take("chunks", sum(len(entry.passages) for _, entry in entries))
        entry_rows, chunk_rows = [], []
        for entry_id, (doc, entry) in enumerate(entries, first_entry):
            text, passages, number, role, role_code, time, tool, error, sender, abandons = astuple(entry)
            entry_rows.append((entry_id, doc, number, role, time, tool, error, sender, abandons, text))
            second = int(time)
            for stored in passages:
                kind, start, end, context, key, length, words = astuple(stored)
                chunk_rows.append((chunk_id, doc, entry_id, role_code, second, kind, start, end, context, key, length))
                self._words.append((chunk_id, words))
                chunk_id += 1
        self.db.execute_many("INSERT INTO entries VALUES(?,?,?,?,?,?,?,?,?,CAST(? AS TEXT))", entry_rows)
        self.db.execute_many("INSERT INTO chunks VALUES(?,?,?,?,?,?,?,?,?,?,?)", chunk_rows)

    def remove(self, docs: Iterable[int]) -> None:
        if not (rows := [(doc,) for doc in docs]):
            return
        self.take("removals")
        self._index_words()
        chunks = [chunk for (doc,) in rows for chunk in self.db.execute("SELECT id FROM chunks WHERE doc = ?", doc)]
        self.db.execute_many("DELETE FROM words WHERE rowid = ?", sorted(chunks))
        for table in ("chunks", "entries", "links", "facets", "conversations"):
            self.db.execute_many(f"DELETE FROM {table} WHERE doc = ?", rows)
        self.db.execute_many("DELETE FROM docs WHERE id = ?", rows)

    def note_text(self, root: str, path: str) -> str | None:
        sql = "SELECT text FROM docs JOIN entries ON entries.doc = docs.id WHERE root = ? AND path = ? AND number = 0"
        text: str | None = self.db.value(sql, root, path)
        return text

    def chunk_text(self, chunk: int) -> tuple[str, str]:
        """A chunk's context and text."""
        entry, start, end, context = self.db.execute(
            "SELECT entry, start, end, context FROM chunks WHERE id = ?", chunk
        )[0]
        return context, self.entry_bytes(entry, start, end).decode()

    def entry_bytes(self, entry: int, start: int, end: int) -> bytes:
        """Part of an entry's text, without loading the rest."""
        with closing(self.db.connection.blob_open("main", "entries", "text", entry, False)) as blob:
            blob.seek(start)
            return blob.read(end - start)

    def wipe_removed(self) -> None:
        """Leave no trace of removed documents, which FTS5 only marks as such until it merges."""
        with self.db.transaction():
            self.db.execute("INSERT INTO words(words) VALUES('optimize')")
        self.db.wipe_free_space()
