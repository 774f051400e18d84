"""The engine's side of context: bringing memory up to the moment, and keeping a slow recall from holding a turn up."""

import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from vaultd import places
from vaultd.context.assembler import Assembled, Assembler, Sources
from vaultd.context.items import Item
from vaultd.context.turn import Event, Setting, Turn
from vaultd.errors import VaultdError
from vaultd.index.conversations import Conversation
from vaultd.memory import headers
from vaultd.memory.standing import Standing
from vaultd.text import BYTES_PER_TOKEN

if TYPE_CHECKING:
    from vaultd.context.recall import Recall
    from vaultd.daemon.engine import Engine

RECALL_SECONDS = 0.8  # it takes far less, unless a model or the index is still loading
_LOCK_SECONDS = 0.02
_ENCODER_SECONDS = 0.6  # enough to load it and read a turn or two
_JUST_SAID_SECONDS = 120
_JUST_SAID_MESSAGES = 60
_PRUNE_SECONDS = 86_400


class Injector:
    def __init__(self, engine: "Engine"):
        self._engine = engine
        self.recalls = True
        self.reading_seconds = 30.0  # for unread conversations, when no daemon is there to read them
        self._bullets: dict[object, str] = {}
        sources = Sources(
            engine.memory, engine.roots, engine.flags, self._recalled, self._owners_lines, self._bullet, engine.clock
        )
        self.assembler = Assembler(sources, engine.state)
        self._worker: ThreadPoolExecutor | None = None  # only in the daemon
        self._pruned = 0.0

    def warm(self) -> None:
        """Called by the daemon, so that no first prompt pays for loading."""
        self._worker = ThreadPoolExecutor(1, "recall")
        self._worker.submit(lambda: self._recall.warm())

    def forget(self) -> None:
        """Frozen headers quote conversations."""
        self.assembler.forget()
        self._bullets.clear()

    def budget(self, turn: Turn, asked: int | None) -> int:
        tokens, cap = asked or self._engine.config.context.budget, turn.delivery.cap
        return min(tokens, int(cap / BYTES_PER_TOKEN)) if cap else tokens

    def assemble(self, turn: Turn, tokens: int, *, consume: bool, deadline: float | None = None) -> Assembled:
        """An answer that comes after its `deadline` is not waited for, and so must not count as sent."""
        self._read_what_was_just_said(turn)
        if time.time() - self._pruned > _PRUNE_SECONDS:
            self._pruned = time.time()
            self.assembler.store.prune(self._pruned)
        return self.assembler.assemble(turn, tokens, lambda: consume and not (deadline and time.time() > deadline))

    def _read_what_was_just_said(self, turn: Turn) -> None:
        """A rule that ends one session must open the next, however soon that is."""
        engine = self._engine
        if not self._worker:
            if engine.is_writer and not engine.is_paused:
                write_up = engine.scribe.write_up
                if not write_up.read(self.reading_seconds, roughly=True) and not engine.intake.is_behind_archive:
                    with suppress(VaultdError):  # status tells what is wrong with the page
                        write_up.rules.update(may_write=False, hurry=True)
            return
        if turn.event is Event.PROMPT and turn.delivery.keeps_history:
            return
        reader = engine.memory.reader
        just_said = [conversation for conversation in reader.unread()[:3] if self._is_quick_news(conversation, turn)]
        if not just_said:
            return
        if not engine.writing_up.lock.acquire(timeout=_LOCK_SECONDS):
            reader.await_reading({conversation.doc for conversation in just_said}, _ENCODER_SECONDS)
            return
        try:
            for conversation in just_said:
                reader.read(conversation, roughly=True)
        finally:
            engine.writing_up.lock.release()
        engine.writing_up.wake()

    def _is_quick_news(self, conversation: Conversation, turn: Turn) -> bool:
        """A session knows what was just said in it, until it compacts."""
        return (
            (conversation.native_id != turn.session or turn.event is Event.COMPACT)
            and self._engine.memory.reader.count_unread(conversation) < _JUST_SAID_MESSAGES
            and abs(self._engine.clock() - conversation.ended) < _JUST_SAID_SECONDS
        )

    def _bullet(self, rule: Standing, is_cited: bool) -> str:
        """Kept, since every turn needs every rule's, and a citation takes two queries."""
        key = (rule.text, rule.projects, rule.source and rule.source.id, is_cited)
        if (bullet := self._bullets.get(key)) is None:
            memory = self._engine.memory
            bullet = self._bullets[key] = memory.rule_bullet(rule) if is_cited else f"- {memory.rule_text(rule)}"
        return bullet

    def _owners_lines(self, workspace: Path) -> str:
        try:
            return self._engine.scribe.write_up.pages.additions(workspace, places.HEADERS_NAME, headers.is_own_line)
        except (OSError, VaultdError):
            return ""

    @cached_property
    def _recall(self) -> "Recall":
        from vaultd.context.recall import Recall

        engine = self._engine
        return Recall(engine.memory, engine.roots, engine.searcher)

    def _recalled(self, setting: Setting, passed_over: Collection[str]) -> list[Item]:
        if not self.recalls:
            return []
        if not self._worker:
            return self._recall.find(setting, passed_over)
        found: Future[list[Item]] = self._worker.submit(lambda: self._recall.find(setting, passed_over))
        try:
            return found.result(RECALL_SECONDS)
        except TimeoutError:
            found.cancel()
            setting.warnings.append("Nothing was recalled, as search did not answer in time.")
        except Exception as error:  # the rules must get through whatever is wrong with search
            setting.warnings.append(f"Nothing was recalled. {self._engine.health.describe(error)}")
        return []
