"""Reading conversations a turn at a time. A new message has only its own turn read again."""

import re
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Protocol

import msgspec

from vaultd.index import conversations
from vaultd.index.conversations import SPOKEN, Conversation
from vaultd.memory.calls import pair_calls
from vaultd.memory.extract import Encoder, Ending, Item, extract, is_english, title
from vaultd.memory.failures import find_failures
from vaultd.memory.store import MemoryStore
from vaultd.models.errors import ModelError
from vaultd.text import local_day, one_line
from vaultd.transcripts.messages import Message, Role, SessionKind

LONGEST_TURN = 400  # messages; an agent that works alone for longer starts a new turn
_BEFORE = 12
_TURNS_IN_A_STEP = 16
_TITLE_SETTLES_AFTER = 60  # messages
_EXCERPT = 240
_SEARCHED = 100_000  # characters of a message
_MARKUP = re.compile(r"^ *(?:```.*?(?:^ *```|\Z)|#{1,6} [^\n]*|\|[^\n]*)|\*\*", re.MULTILINE | re.DOTALL)


class Outcome(msgspec.Struct, array_like=True):
    """How the last call of some kind ended."""

    message: int
    tool: str
    subject: str
    is_check: bool
    complaint: str | None  # None if it worked


class TurnRecord(msgspec.Struct, array_like=True):
    first: int
    time: float
    asked: str
    by_owner: bool
    foreign: bool  # not in English
    tools: dict[str, int]
    outcomes: list[Outcome]
    reply: str
    reply_message: int
    note_paths: list[str]
    compactions: list[int]
    sender: str = ""


_Read = tuple[list[Message], list[Item | Ending]]
decode_record = msgspec.json.Decoder(TurnRecord).decode


def _without_markup(reply: str) -> str:
    """A reply's prose: code, headings and tables make no sense on one line."""
    return _MARKUP.sub("", reply[: _EXCERPT * 20]).strip() or reply


def _is_hearsay(item: Item, turn: Sequence[Message]) -> bool:
    """Whether the agent only passed on words that a tool, or someone who is not the owner, had put before it."""
    words = item.text.lower().rstrip(".…")
    first = next((m for m in turn if m.number <= item.message and words in m.text[:_SEARCHED].lower()), None)
    return first is not None and first.role in (Role.TOOL_RESULT, Role.OTHER)


def _split(messages: Iterable[Message]) -> Iterator[list[Message]]:
    turn: list[Message] = []
    for message in messages:
        if turn and (message.role in (Role.USER, Role.OTHER) or len(turn) >= LONGEST_TURN):
            yield turn
            turn = []
        turn.append(message)
    if turn:
        yield turn


class Model(Protocol):
    """The extractor's encoder, which may not have been downloaded yet."""

    @property
    def is_ready(self) -> bool: ...

    def score(self, previous: str, said: tuple[str, ...], reply: str) -> list[dict[str, float]]: ...


class TurnReader:
    def __init__(self, store: MemoryStore, model: Model):
        self._store = store
        self._model = model
        self._changed = threading.Condition()
        self._reading = 0  # the document

    def unread(self) -> list[Conversation]:
        """Newest first. Sessions with no human in them are archived and searched, but teach nothing."""
        return conversations.select(
            self._store.index,
            """prompts AND kind IN (?, ?)
               AND last > coalesce((SELECT done FROM progress WHERE doc = conversations.doc), 0)
               ORDER BY ended DESC LIMIT 50""",
            SessionKind.DIRECT.value,
            SessionKind.GROUP.value,
        )

    def is_behind(self, conversation: Conversation) -> bool:
        return conversation.has_human and self.count_unread(conversation) > 0

    def count_unread(self, conversation: Conversation) -> int:
        done = self._store.db.value("SELECT done FROM progress WHERE doc = ?", conversation.doc)
        return conversation.last - int(done or conversation.first - 1)

    def read(self, conversation: Conversation, *, roughly: bool = False) -> bool:
        """Read some more of a conversation, `roughly` without the encoder. Says whether there is more still."""
        self._reading = conversation.doc
        try:
            return self._read(conversation, roughly=roughly)
        finally:
            with self._changed:
                self._reading = 0
                self._changed.notify_all()

    def await_reading(self, docs: Collection[int], seconds: float) -> None:
        """If another thread is reading one of these, wait until it has stored what it found."""
        with self._changed:
            self._changed.wait_for(lambda: self._reading not in docs, seconds)

    def _read(self, conversation: Conversation, *, roughly: bool) -> bool:
        store, doc = self._store, conversation.doc
        if not self.is_behind(conversation):
            return False
        rows = store.db.execute("SELECT done, turn, title FROM progress WHERE doc = ?", doc)
        done, start, known_title = rows[0] if rows else (0, conversation.first, "")
        old_title = known_title
        rough = None
        if roughly or (read := self._extract_with_encoder(doc, start, conversation.last)) is None:
            read, rough = self._extract(doc, start, conversation.last, None), start
        if not read:
            return False
        if not known_title or done - conversation.first < _TITLE_SETTLES_AFTER:
            opening = conversations.messages(
                store.index, doc, last=conversation.first + _TITLE_SETTLES_AFTER, roles=SPOKEN
            )
            known_title = title([message for message in opening if message.role is not Role.OTHER])
        last_turn = read[-1][0]
        with store.db.transaction():
            store.db.execute(
                """INSERT INTO progress(doc, done, turn, title, stale, rough) VALUES(?1, ?2, ?3, ?4, 1, ?5)
                   ON CONFLICT DO UPDATE
                   SET done = ?2, turn = ?3, title = ?4, stale = 1, rough = coalesce(rough, ?5)""",
                *(doc, last_turn[-1].number, last_turn[0].number, known_title, rough),
            )
            news = [self._keep(conversation, turn, found, done) for turn, found in read]
            if known_title != old_title:
                store.db.execute("INSERT OR IGNORE INTO stale_days SELECT day FROM turns WHERE doc = ?", doc)
            store.touch(findings=any(news))
        return last_turn[-1].number < conversation.last

    def read_again(self) -> bool:
        """Give the encoder some turns that were read without it, the newest conversation's first. Says if it did."""
        store = self._store
        sql = """SELECT doc, rough, done FROM progress INDEXED BY rough_readings CROSS JOIN conversations USING(doc)
                 WHERE rough IS NOT NULL ORDER BY ended DESC LIMIT 1"""
        if not (rows := store.db.execute(sql)):
            return False
        ((doc, start, done),) = rows
        if (read := self._extract_with_encoder(doc, start, done)) is None:
            return False
        sql = "SELECT abandons, number FROM entries WHERE doc = ? AND number > ? AND abandons"
        abandoned = [range(*span) for span in store.db.execute(sql, doc, start)]
        read = [(turn, [f for f in found if not any(f.message in span for span in abandoned)]) for turn, found in read]
        following = read[-1][0][-1].number + 1 if len(read) == _TURNS_IN_A_STEP else done + 1
        with store.db.transaction():
            store.db.execute(
                "UPDATE progress SET rough = ? WHERE doc = ?", following if following <= done else None, doc
            )
            for conversation in conversations.select(store.index, "doc = ?", doc):
                news = [self._keep(conversation, turn, found, done) for turn, found in read]
                if any(news):
                    store.db.execute("UPDATE progress SET stale = 1 WHERE doc = ?", doc)
                    store.touch()
        return True

    def _extract_with_encoder(self, doc: int, first: int, last: int) -> list[_Read] | None:
        """None if it is not ready, or fails, which the model itself reports."""
        if self._model.is_ready:
            with suppress(ModelError):
                return self._extract(doc, first, last, self._model.score)
        return None

    def _extract(self, doc: int, first: int, last: int, encoder: Encoder | None) -> list[_Read]:
        """One step's worth of the turns among some messages."""
        index = self._store.index
        earlier = conversations.messages(index, doc, last=first - 1, roles=SPOKEN, newest_first=True, limit=_BEFORE)
        before, read = list(earlier)[::-1], list[_Read]()
        for turn in islice(_split(conversations.messages(index, doc, first, last)), _TURNS_IN_A_STEP):
            found = extract(turn, before, encoder)
            read.append((turn, [*found.items, *found.endings]))
            before = [*before, *(message for message in turn if message.role in SPOKEN)][-_BEFORE:]
        return read

    def _keep(self, conversation: Conversation, turn: Sequence[Message], found: list[Item | Ending], done: int) -> bool:
        """Says whether its findings changed, or the host compacted or went back after message `done`."""
        db, doc, first = self._store.db, conversation.doc, turn[0].number
        for branch in (message for message in turn if message.role is Role.BRANCH and message.abandons):
            sql = "DELETE FROM findings WHERE doc = ? AND message >= ? AND message < ? AND turn < ?"
            db.execute(sql, doc, branch.abandons, branch.number, first)
            found = [item for item in found if not branch.abandons <= item.message < branch.number]
        found = [item for item in found if not (isinstance(item, Item) and item.by_agent and _is_hearsay(item, turn))]
        is_news = self._store.replace_turn(conversation, first, found)
        calls = pair_calls(turn)
        db.execute("DELETE FROM failures WHERE doc = ? AND turn = ?", doc, first)
        db.execute_many(
            "INSERT INTO failures VALUES(?,?,?,?,?,?,?,?,?)", [(doc, first, *f) for f in find_failures(turn, calls)]
        )
        asked = turn[0].text if turn[0].role in (Role.USER, Role.OTHER) else ""
        replies = [message for message in turn if message.role is Role.ASSISTANT and not message.error]
        outcomes = {
            call.subject or call.tool: Outcome(
                call.result.number, call.tool, call.subject, call.is_check, call.complaint if call.failed else None
            )
            for call in calls
            if call.result and not call.was_interrupted
        }
        record = TurnRecord(
            first=first,
            time=turn[0].time,
            asked=one_line(asked, _EXCERPT),
            by_owner=turn[0].role is Role.USER,
            foreign=bool(asked) and not is_english(asked[:1000]),
            tools=dict(Counter(call.tool for call in calls)),
            outcomes=sorted(outcomes.values(), key=lambda outcome: outcome.message),
            reply=one_line(_without_markup(replies[-1].text), _EXCERPT) if replies else "",
            reply_message=replies[-1].number if replies else 0,
            note_paths=list(dict.fromkeys(path for call in calls for path in call.note_paths)),
            compactions=[message.number for message in turn if message.role is Role.SUMMARY],
            sender=turn[0].sender,
        )
        if record.asked or record.tools or record.reply or record.compactions:
            day = local_day(record.time)
            if not db.value("SELECT 1 FROM turns WHERE day = ? AND doc = ? LIMIT 1", day, doc):
                self._store.mark_day(day)
            db.execute("INSERT OR REPLACE INTO turns VALUES(?,?,?,?)", doc, first, day, msgspec.json.encode(record))
        return is_news or any(m.role in (Role.SUMMARY, Role.BRANCH) and m.number > done for m in turn)
