"""What was found in conversations, kept in the disposable index.

Whether one finding repeats or ends another is worked out once, when the later-stored of the two arrives, so neither
the order of import nor the length of the history matters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from vaultd.index.conversations import Conversation, message_ref
from vaultd.index.store import Index, digest
from vaultd.memory.extract import Ending, Item, Kind, ends, same, topic_words
from vaultd.text import local_day
from vaultd.transcripts.messages import Role

_SCHEMA = """
CREATE TABLE progress(
    doc INTEGER PRIMARY KEY, done INTEGER, turn INTEGER, title TEXT, refined INTEGER DEFAULT 0, stale INTEGER,
    rough INTEGER);  -- the first turn that was read without the encoder
CREATE INDEX rough_readings ON progress(doc) WHERE rough IS NOT NULL;
CREATE INDEX stale_logs ON progress(doc) WHERE stale;
CREATE TABLE turns(doc INTEGER, turn INTEGER, day TEXT, record BLOB, PRIMARY KEY(doc, turn)) WITHOUT ROWID;
CREATE INDEX turns_by_day ON turns(day);
CREATE TABLE stale_days(day TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE findings(
    id INTEGER PRIMARY KEY AUTOINCREMENT, doc INTEGER, turn INTEGER, is_ending INTEGER, key TEXT, kind TEXT, text TEXT,
    message INTEGER, time REAL, by_agent INTEGER, support BLOB, sure INTEGER, scope TEXT, by_model INTEGER);
CREATE INDEX findings_by_doc ON findings(doc, turn);
CREATE INDEX findings_by_kind ON findings(kind, is_ending);
CREATE INDEX findings_by_time ON findings(time);
CREATE TABLE finding_words(word TEXT, finding INTEGER, PRIMARY KEY(word, finding)) WITHOUT ROWID;
CREATE INDEX words_by_finding ON finding_words(finding);
CREATE TABLE echoes(later INTEGER, earlier INTEGER, PRIMARY KEY(later, earlier)) WITHOUT ROWID;
CREATE INDEX echoes_by_earlier ON echoes(earlier);
CREATE TABLE closures(item INTEGER, ending INTEGER, PRIMARY KEY(item, ending)) WITHOUT ROWID;
CREATE INDEX closures_by_ending ON closures(ending);
CREATE TRIGGER forget_finding BEFORE DELETE ON findings BEGIN
    UPDATE progress SET stale = 1 WHERE doc IN (SELECT doc FROM findings WHERE id IN
        (SELECT item FROM closures WHERE ending = old.id UNION SELECT later FROM echoes WHERE earlier = old.id));
    INSERT OR IGNORE INTO stale_days SELECT date(time, 'unixepoch', 'localtime') FROM findings WHERE id IN
        (SELECT item FROM closures WHERE ending = old.id UNION SELECT later FROM echoes WHERE earlier = old.id
         UNION SELECT old.id);
    DELETE FROM finding_words WHERE finding = old.id;
    DELETE FROM echoes WHERE later = old.id OR earlier = old.id;
    DELETE FROM closures WHERE item = old.id OR ending = old.id;
END;
CREATE TABLE failures(
    doc INTEGER, turn INTEGER, message INTEGER, time REAL, class TEXT, pattern TEXT, tool TEXT, text TEXT,
    count INTEGER);
CREATE INDEX failures_by_doc ON failures(doc, turn);
CREATE INDEX failures_by_pattern ON failures(pattern, time);
CREATE TABLE summaries(doc INTEGER, first INTEGER, last INTEGER, lines BLOB, PRIMARY KEY(doc, first, last))
WITHOUT ROWID
"""
_BY_DOC = ("progress", "turns", "findings", "failures", "summaries")
_VERSION = "memory version"
_FINDINGS_VERSION = "findings version"
_CANDIDATES = 40
_RECENT_HOLDERS = 200  # of one word: a common one must not make each new finding cost more than the last
BY_MODEL = -1  # the turn of what a writer model found, which re-reading a turn must leave alone

_SELECT = """
SELECT f.id, f.key, f.kind, f.text, f.doc, c.session, c.project, f.message, f.time, f.by_agent, f.support, f.sure,
    f.scope, f.by_model,
    (SELECT max(e.time) FROM closures JOIN findings e ON e.id = ending WHERE item = f.id),
    (SELECT json_group_array(json_array(e.id, e.doc, e.time,
            (SELECT max(x.time) FROM closures JOIN findings x ON x.id = ending WHERE item = e.id)))
        FROM echoes JOIN findings e ON e.id = earlier WHERE later = f.id)
FROM findings f JOIN conversations c ON c.doc = f.doc WHERE NOT f.is_ending AND ({})
ORDER BY f.time, c.started, f.message, f.id
"""


@dataclass(frozen=True)
class Finding:
    id: int
    key: str  # outlives the index, and changes of wording by a later extractor
    kind: Kind
    text: str
    doc: int
    session: str
    project: str
    message: int
    time: float
    by_agent: bool
    support: Sequence[int]
    sure: bool
    scope: str
    by_model: bool
    ended: float | None  # when later words superseded, closed or lifted it
    earlier: Sequence[tuple[int, int, float, float | None]]  # id, doc, time and end of those that said the same

    @property
    def ref(self) -> str:
        return message_ref(self.session, self.message)

    @cached_property
    def said_before_in(self) -> set[int]:
        """The conversations in which it had been said, and was still standing."""
        return {doc for _, doc, _, ended in self.earlier if ended is None or ended > self.time}

    @property
    def is_retold(self) -> bool:
        """The agent said again what another conversation had decided, which is likely to be where it read it."""
        return self.by_agent and self.kind is Kind.DECISION and any(doc != self.doc for _, doc, *_ in self.earlier)

    @property
    def times(self) -> int:
        """Which time this was said. A fork's copy has its original's time, and does not count."""
        return len({self.time, *(time for _, _, time, _ in self.earlier)})


class _Stored(NamedTuple):
    id: int
    doc: int
    project: str
    started: float  # its conversation
    by_agent: bool
    found: Item | Ending

    @property
    def order(self) -> tuple[float, float, int]:
        """A fork's copy of a message has the original's time, and comes after it."""
        return self.found.time, self.started, self.found.message


class MemoryStore:
    def __init__(self, index: Index, is_general: Callable[[str], bool]):
        """`is_general` says whether a working directory belongs to no one project."""
        self.index = index
        self.db = index.db
        self._is_general = is_general
        if not self.version:
            with self.db.transaction():
                if not self.version:
                    self.db.execute(_SCHEMA)
                    self.touch()

    @property
    def version(self) -> int:
        """Rises with every change to what is remembered."""
        return int(self.index.get(_VERSION))

    @property
    def findings_version(self) -> int:
        """Rises only when findings, or the owner's word on them, change. Most messages leave it alone."""
        return int(self.index.get(_FINDINGS_VERSION))

    def touch(self, *, findings: bool = True) -> None:
        with self.db.transaction():
            self.index.take(_VERSION)
            self.index.take(_FINDINGS_VERSION, int(findings))

    def mark_day(self, day: str) -> None:
        """That day's digest is out of date."""
        with self.db.transaction():
            self.db.execute("INSERT OR IGNORE INTO stale_days VALUES(?)", day)

    def findings(self, where: str, *values: Any) -> list[Finding]:
        """In order of time. The table is `f`, and its conversation's is `c`."""
        found = []
        for row in map(list, self.db.execute(_SELECT.format(where), *values)):
            row[2], row[10], row[15] = Kind(row[2]), orjson.loads(row[10]), orjson.loads(row[15])
            found.append(Finding(*row))
        return found

    def repeated_in(self, doc: int, docs: Sequence[int]) -> set[int]:
        """The ids of a conversation's corrections that had to be given again in one of `docs`."""
        rows = self.db.execute(
            """SELECT f.id FROM findings f JOIN echoes ON earlier = f.id JOIN findings again ON again.id = later
               WHERE f.doc = ? AND +f.kind = ? AND again.time > f.time
               AND +again.doc IN (SELECT value FROM json_each(?))""",
            *(doc, Kind.CORRECTION.value, orjson.dumps(docs).decode()),
        )
        return {finding for (finding,) in rows}

    def drop_removed(self) -> None:
        """Forget what came from conversations that have left the index."""
        if gone := self.db.execute("SELECT doc FROM progress WHERE doc NOT IN (SELECT doc FROM conversations)"):
            with self.db.transaction():
                self.db.execute_many("INSERT OR IGNORE INTO stale_days SELECT day FROM turns WHERE doc = ?", gone)
                for table in _BY_DOC:
                    self.db.execute_many(f"DELETE FROM {table} WHERE doc = ?", gone)
                self.touch()

    def replace_turn(self, conversation: Conversation, turn: int, found: Sequence[Item | Ending]) -> bool:
        """Says whether anything changed."""
        stored = self.db.execute(
            "SELECT kind, text, message, sure, scope FROM findings WHERE doc = ? AND turn = ? ORDER BY id",
            conversation.doc,
            turn,
        )
        wanted = [(f.kind, f.text, f.message, *((f.sure, f.scope) if isinstance(f, Item) else (0, ""))) for f in found]
        if stored != wanted:
            self.db.execute("DELETE FROM findings WHERE doc = ? AND turn = ?", conversation.doc, turn)
            for finding in found:
                self.add(conversation, turn, finding)
        return stored != wanted

    def add(self, conversation: Conversation, turn: int, found: Item | Ending) -> None:
        is_ending = isinstance(found, Ending)
        place = self.db.value(
            "SELECT count(*) FROM findings WHERE doc = ? AND turn = ? AND message = ? AND kind = ? AND is_ending = ?",
            *(conversation.doc, turn, found.message, found.kind.value, is_ending),
        )
        key = digest(f"{conversation.session} {found.message} {found.kind} {place} {turn == BY_MODEL}".encode())
        details: tuple[object, ...]
        if isinstance(found, Item):
            by_agent = found.by_agent
            details = (by_agent, orjson.dumps(found.support), found.sure, found.scope)
        else:
            role = self.db.value(
                "SELECT role FROM entries WHERE doc = ? AND number = ?", conversation.doc, found.message
            )
            by_agent = role != Role.USER
            details = (by_agent, b"[]", False, "")
        finding_id = self.db.value(
            "INSERT INTO findings VALUES(NULL,?,?,?,?,?,?,?,?,?,?,?,?,?) RETURNING id",
            *(conversation.doc, turn, is_ending, f"{key:016x}"[4:14], found.kind.value, found.text, found.message),
            *(found.time, *details, turn == BY_MODEL),
        )
        words = [f"{found.kind.value[0]} {word}" for word in sorted(topic_words(found.text))]
        new = _Stored(finding_id, conversation.doc, conversation.project, conversation.started, by_agent, found)
        for other in self._candidates(found.kind, words):
            self._relate(*((other, new) if new.order >= other.order else (new, other)))
        self.db.execute_many("INSERT INTO finding_words VALUES(?, ?)", [(word, finding_id) for word in words])
        if not is_ending:
            self.mark_day(local_day(found.time))

    def _candidates(self, kind: Kind, words: list[str]) -> list[_Stored]:
        """The findings of a kind that share most of some words, rare ones counting for more."""
        shared: dict[int, float] = {}
        for word in words:
            sql = f"SELECT finding FROM finding_words WHERE word = ? ORDER BY finding DESC LIMIT {_RECENT_HOLDERS}"
            holders = self.db.execute(sql, word)
            weight = max(len(holders), 1) ** -0.25
            for (finding,) in holders:
                shared[finding] = shared.get(finding, 0) + weight
        nearest = sorted(shared, key=lambda finding: (-shared[finding], finding))[:_CANDIDATES]
        rows = self.db.execute(
            """SELECT id, f.doc, project, started, by_agent, is_ending, text, message, time, sure, scope
               FROM findings f JOIN conversations c ON c.doc = f.doc WHERE id IN (SELECT value FROM json_each(?))""",
            orjson.dumps(nearest).decode(),
        )
        return [
            _Stored(
                other,
                doc,
                project,
                started,
                by_agent,
                Ending(kind, text, message, time)
                if is_ending
                else Item(kind, text, message, time, by_agent, (), sure, scope),
            )
            for other, doc, project, started, by_agent, is_ending, text, message, time, sure, scope in rows
        ]

    def _relate(self, earlier: _Stored, later: _Stored) -> None:
        item, words = earlier.found, later.found
        if isinstance(item, Ending):
            return
        same_session = earlier.doc == later.doc
        in_reach = earlier.project == later.project or any(map(self._is_general, (earlier.project, later.project)))
        if isinstance(words, Ending):
            is_own_message = (words.message, words.time) == (item.message, item.time)
            reaches = same_session or item.scope == "global" or (in_reach and item.scope != "session")
            # An agent may finish the human's task. It may not take back what the human settled somewhere else.
            overrules = later.by_agent and not earlier.by_agent and item.kind is not Kind.OPEN and not same_session
            if is_own_message or overrules or not reaches or not ends(words, item, same_session):
                return
            self.db.execute("INSERT INTO closures VALUES(?, ?)", earlier.id, later.id)
            changed = earlier
        else:
            # Each session's "wait until I say so" is its own: a go-ahead in one must not release another.
            is_apart = not same_session and "session" in (item.scope, words.scope)
            reaches = in_reach or item.kind in (Kind.RULE, Kind.CORRECTION)
            if is_apart or not reaches or not same(item.text, words.text):
                return
            self.db.execute("INSERT INTO echoes VALUES(?, ?)", later.id, earlier.id)
            changed = later
        self.db.execute("UPDATE progress SET stale = 1 WHERE doc = ?", changed.doc)
        self.mark_day(local_day(changed.found.time))
