"""Which memory pages are out of date, and the order in which they are brought up to date."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vaultd import places
from vaultd.errors import VaultdError
from vaultd.index import conversations
from vaultd.index.conversations import Conversation
from vaultd.memory import agent_notes, breadcrumbs, digests, headers, logs, written
from vaultd.memory.pages import Pages
from vaultd.memory.rules_page import QUIET_SECONDS, RulesPage
from vaultd.memory.tree import Tree
from vaultd.text import local_day
from vaultd.vault.roots import VAULT, locate, note_ref

if TYPE_CHECKING:
    from vaultd.daemon.engine import Engine

_STEP_SECONDS = 1.0  # of reading, and then of logs, before the headers get their turn
_MORE = 1e-6  # as a wait: there is more to do at once
_RECENT_SECONDS, _RECENT_MESSAGES = 2 * 86_400, 400
_RENDERED_AGAIN = 100
# A log that has only grown waits this long between rewrites, since the vault may be synced, or so many times what it
# took to write, so that a long session costs no more than a short one.
_LOG_REST_SECONDS = 3.0
_LOG_REST_FACTOR = 100
_RULES_REST_SECONDS = 30.0
_READ_THROUGH = "history read through"  # or as far as any page shows it


class WriteUp:
    def __init__(self, engine: "Engine"):
        self._engine = engine
        self._memory = engine.memory
        self._db = engine.index.db
        self._vault = engine.config.vault
        self.pages = Pages(engine.archive.ledger)
        self.rules = RulesPage(self._memory, self._keep_version)
        self._written_for: dict[str, object] = {}
        self._log_rests: dict[int, tuple[float, object]] = {}  # by document: until when, and which findings it shows
        self._rules_rest_until = 0.0
        self._failed_logs: set[int] = set()  # they are tried last, so that they hold up no others
        # Headers that were made from a deleted index stay until the new one has caught up with them.
        self._is_rebuilding = not engine.index.get(_READ_THROUGH) and any(
            self.pages.has_written(folder, places.HEADERS_NAME) for folder in engine.config.agent_folders
        )

    def _keep_version(self, path: str, data: bytes, reason: str) -> None:
        self._engine.archive.versions.record(note_ref(VAULT, path), data, self._engine.clock(), reason)

    def record_changed_notes(self, by_day: Mapping[str, list[str]]) -> None:
        agents_own = tuple(f"{folder}/memory/" for folder in self._engine.config.agent_folders)
        for day, paths in by_day.items():
            ignored = digests.daily_note_on(self._memory.ledger, day)
            notes = [path for path in paths if path != ignored and not f"{self._vault}/{path}".startswith(agents_own)]
            if digests.record_changes(self._memory.ledger, day, notes):
                self._memory.store.mark_day(day)

    def start_over(self, *, logs_too: bool, everything: bool = False) -> None:
        """Render again at the next step, whether or not anything is known to have changed.

        Of years of logs and digests, only the newest are rendered again, and those that are missing, unless
        `everything` is asked for.
        """
        self._written_for.clear()
        if not logs_too:
            return
        memory, newest = self._memory, math.inf if everything else _RENDERED_AGAIN
        docs = [
            (conversation.doc,)
            for place, conversation in enumerate(memory.with_humans())
            if place < newest or not os.path.lexists(self._vault / memory.log_path(conversation))
        ]
        active = {day for (day,) in self._db.execute("SELECT DISTINCT day FROM turns")}
        days = [
            (day,)
            for place, day in enumerate(sorted({*active, *memory.ledger.items(breadcrumbs.BY_DAY)}, reverse=True))
            if place < newest or not os.path.lexists(self._vault / digests.path_of(day))
        ]
        with self._db.transaction():
            self._db.execute_many("UPDATE progress SET stale = 1 WHERE doc = ?", docs)
            self._db.execute_many("INSERT OR IGNORE INTO stale_days VALUES(?)", days)

    def read(self, seconds: float = float("inf"), *, roughly: bool = False) -> bool:
        """Extract from what is new, `roughly` without the encoder. Says whether there is more."""
        memory, deadline = self._memory, time.monotonic() + seconds
        memory.store.drop_removed()
        long_ago = self._engine.clock() - _RECENT_SECONDS
        while unread := memory.reader.unread():
            for conversation in unread:
                self._engine.questions.give_way()
                # A long history is first read the quick way, so that all its rules are soon known.
                is_history = (
                    conversation.ended < long_ago or memory.reader.count_unread(conversation) > _RECENT_MESSAGES
                )
                can_wait = is_history and not self._engine.scribe.is_thorough
                if not memory.reader.read(conversation, roughly=roughly or can_wait):
                    written.replay(memory.store, memory.ledger, conversation)
                if time.monotonic() > deadline:
                    return True
            self._engine.refining.wake()
        return False

    def _read_again(self) -> bool:
        """Says whether there may be more."""
        deadline = time.monotonic() + _STEP_SECONDS
        while self._memory.reader.read_again():
            self._engine.questions.give_way()
            if time.monotonic() > deadline:
                return True
        return False

    def step(self, *, hurry: bool) -> bool | float:
        engine, attempt = self._engine, self._engine.scribe.attempt
        self.pages.quiet_seconds = 0.0 if hurry else QUIET_SECONDS
        has_more = self.read(_STEP_SECONDS)
        # After the index is deleted, pages must not shrink to the part of the history that has been read again.
        is_partial = has_more or engine.intake.is_behind_archive
        if not is_partial and (engine.scribe.is_thorough or not hurry):
            has_more = self._read_again()
        if not (is_partial and self._is_rebuilding) and not engine.index.get(_READ_THROUGH):
            engine.index.set(_READ_THROUGH, 1)
            self._is_rebuilding = False
        in_vault = engine.may_write(self._vault)
        workspaces = list(filter(self._may_write, engine.config.agent_folders))
        waits: list[float] = []
        for workspace in workspaces:
            waits += attempt(f"Reading {workspace / breadcrumbs.PATH}", partial(self._read_breadcrumbs, workspace))
        if in_vault:
            waits += attempt("Writing session logs", partial(self._write_logs, hurry=hurry))
        if self._vault.is_dir():
            update = partial(self._update_rules, may_write=in_vault, is_partial=is_partial, hurry=hurry)
            waits += attempt("Updating Rules.md", update)
        for workspace in () if self._is_rebuilding else workspaces:
            waits += attempt(f"Writing {workspace / places.HEADERS_NAME}", partial(self._write_headers, workspace))
        if not is_partial:
            waits += attempt("Appending to the agent's daily note", partial(self._append_news, workspaces, hurry=hurry))
        if in_vault and not is_partial:
            waits += attempt("Writing digests", self._write_digests)
            waits += attempt("Writing the session index", self._write_index)
            now = datetime.fromtimestamp(engine.clock())
            waits += attempt(
                "Embedding the digest in the daily note", partial(digests.embed, self._memory, now, hurry=hurry)
            )
        return has_more or _MORE in waits or min(waits, default=False)

    def _may_write(self, workspace: Path) -> bool:
        with suppress(OSError, VaultdError):  # preparing its folder reports the cause, and it holds up no other
            return self._engine.may_write(workspace)
        return False

    def _update_rules(self, *, may_write: bool, is_partial: bool, hurry: bool) -> float:
        """During an import the owner's ticks count at once, but the page is rewritten only now and then."""
        if is_partial:
            if self._is_rebuilding or not self.rules.knows_every_line():
                return 0.0
            may_write = may_write and time.monotonic() >= self._rules_rest_until
            if may_write:
                self._rules_rest_until = time.monotonic() + _RULES_REST_SECONDS
        return self.rules.update(may_write=may_write, hurry=hurry)

    def _read_breadcrumbs(self, workspace: Path) -> float:
        found, has_more = breadcrumbs.consume(self._memory.ledger, workspace, self._engine.clean)
        if found:
            owners = [(c.doc,) for c in self._memory.with_humans() if any(logs.owns(c, crumb) for crumb in found)]
            with self._db.transaction():
                self._db.execute_many("UPDATE progress SET stale = 1 WHERE doc = ?", owners)
                for day in {local_day(crumb.time) for crumb in found}:
                    self._memory.store.mark_day(day)
            self._log_rests.clear()
        return _MORE * has_more

    def _vault_note(self, path: str) -> str | None:
        found = None if "\0" in path else locate(self._engine.roots, os.path.realpath(path))
        is_note = (
            found
            and found[0].name == VAULT
            and self._db.value("SELECT doc FROM files WHERE root = ? AND path = ?", VAULT, found[1])
        )
        return found[1] if found and is_note else None

    def _write_logs(self, *, hurry: bool) -> float:
        memory, now = self._memory, time.monotonic()
        self._log_rests = {doc: rest for doc, rest in self._log_rests.items() if rest[0] > now and not hurry}
        waits: list[float] = []
        rests: list[float] = []
        where = "doc IN (SELECT doc FROM progress WHERE stale AND done >= conversations.last) ORDER BY ended DESC"
        for conversation in sorted(conversations.select(memory.index, where), key=lambda c: c.doc in self._failed_logs):
            if time.monotonic() > now + _STEP_SECONDS and not waits:
                return _MORE
            # A new finding does not wait, since other pages are about to link to it.
            (shown,) = self._db.execute("SELECT count(*), max(id) FROM findings WHERE doc = ?", conversation.doc)
            if (rest := self._log_rests.get(conversation.doc)) and rest[1] == shown:
                rests.append(rest[0] - now)
                continue
            self._engine.questions.give_way()
            waits += self._engine.scribe.attempt(
                f"Writing the log of {conversation.name}", partial(self._write_log, conversation, shown)
            )
            if len(waits) > 3:
                break  # the trouble is not with one file
        return min([*waits, *rests], default=0.0)

    def _write_log(self, conversation: Conversation, shown: object) -> None:
        memory, version, began = self._memory, self._memory.store.version, time.thread_time()
        self._failed_logs.add(conversation.doc)
        if conversation.has_human:
            Tree(memory, conversation).build()
            self.pages.write(
                self._vault, memory.log_path(conversation), logs.render(memory, conversation, self._vault_note)
            )
        with self._db.transaction():
            if memory.store.version == version:  # else a writer model has added to it meanwhile
                self._db.execute("UPDATE progress SET stale = 0 WHERE doc = ?", conversation.doc)
        self._failed_logs.discard(conversation.doc)
        rest = max(_LOG_REST_SECONDS, min((time.thread_time() - began) * _LOG_REST_FACTOR, 60))
        self._log_rests[conversation.doc] = (time.monotonic() + rest, shown)

    def _write_headers(self, workspace: Path) -> None:
        memory, path = self._memory, workspace / places.HEADERS_NAME
        version = memory.store.version
        if self._written_for.get(str(path)) == (version, os.path.lexists(path)):
            return
        is_apart = "agent" in self._engine.config.context.separate

        def is_wanted(conversation: Conversation) -> bool:
            return not is_apart or memory.workspace_of(conversation) == workspace

        if (recent := memory.recent(is_wanted)) or memory.standing():
            total = sum(map(is_wanted, memory.with_humans())) if is_apart else self._count_sessions()
            added = self.pages.additions(workspace, places.HEADERS_NAME, headers.is_own_line)
            room = headers.FILE_LIMIT - min(len(added) + added.count("\n") + 4, headers.FILE_LIMIT // 2)
            text = headers.page(memory, recent, total - len(recent), room)
            self.pages.write(workspace, places.HEADERS_NAME, text, headers.is_own_line)
        else:
            self.pages.remove(workspace, places.HEADERS_NAME, headers.is_own_line)
        self._written_for[str(path)] = (version, os.path.lexists(path))

    def _count_sessions(self) -> int:
        return int(self._db.value("SELECT count(*) FROM progress"))

    def _append_news(self, workspaces: list[Path], *, hurry: bool) -> float:
        state = (self._memory.store.findings_version, workspaces)
        if self._written_for.get("news") == state:
            return 0.0
        if not (wait := agent_notes.append_news(self._memory, self._engine.clock(), workspaces, hurry=hurry)):
            self._written_for["news"] = state
        return wait

    def _write_digests(self) -> float:
        deadline = time.monotonic() + _STEP_SECONDS
        for (day,) in self._db.execute("SELECT day FROM stale_days ORDER BY day DESC"):
            if time.monotonic() > deadline:
                return _MORE
            with self._db.transaction():
                self._db.execute("DELETE FROM stale_days WHERE day = ?", day)
            try:
                if text := digests.render(self._memory, day):
                    self.pages.write(self._vault, digests.path_of(day), text)
                else:
                    self.pages.remove(self._vault, digests.path_of(day))
            except Exception:
                self._memory.store.mark_day(day)
                raise
        return 0.0

    def _write_index(self) -> None:
        """Only once there are more sessions than surely fit in the headers."""
        count = self._count_sessions()
        if self._written_for.get("index") != count:
            if count > headers.SURELY_SHOWN:
                self.pages.write(
                    self._vault, headers.INDEX_PATH, headers.index_page(self._memory, self._memory.with_humans())
                )
            else:
                self.pages.remove(self._vault, headers.INDEX_PATH)
            self._written_for["index"] = count
