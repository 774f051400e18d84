"""The one view of what is remembered, for every page, answer and prompt that shows it."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vaultd import places
from vaultd.archive.ledger import Ledger
from vaultd.config import Config
from vaultd.index import conversations
from vaultd.index.conversations import SPOKEN, Conversation
from vaultd.index.store import Index
from vaultd.memory import rule_lines
from vaultd.memory.extract import Kind, title
from vaultd.memory.failures import PATTERNS
from vaultd.memory.standing import Standing, State, consolidate
from vaultd.memory.store import Finding, MemoryStore
from vaultd.memory.turns import Model, TurnReader, TurnRecord, decode_record
from vaultd.notes.chunks import CITATION_MARK
from vaultd.notes.writing import file_name, inline, wikilink
from vaultd.text import local_day, one_line, ordinal
from vaultd.transcripts.messages import SessionKind

LOG_PATHS = "log path"  # kinds in the ledger
LOG_PATHS_TAKEN = "log path taken"
DECISIONS = "rule decision"
REPEATED_CORRECTION = "REPEATED_CORRECTION"
RECENT = 20
_KEPT_FOR_A_PROJECT = 2
_PROJECTS_KEPT = 5
_PATTERN_SECONDS = 30 * 86_400  # how far back a pattern is counted
_POOL = 1000
_CONVERSATIONS_HELD = 64


@dataclass
class _WorkedOut:
    """What follows from one version of the findings, kept so that a message which adds none costs little."""

    version: int
    standing: list[Standing] | None = None
    standing_of: dict[int, Standing] | None = None
    findings: dict[int, list[Finding]] = field(default_factory=dict)


class Memory:
    def __init__(self, index: Index, ledger: Ledger, config: Config, clean: Callable[[str], str], model: Model):
        self.index = index
        self.ledger = ledger
        self.config = config
        self.clean = clean
        self._general = {"", "/", os.path.expanduser("~"), str(config.vault), *map(str, config.agent_folders)}
        self.store = MemoryStore(index, self.is_general)
        self.reader = TurnReader(self.store, model)
        self._worked_out = _WorkedOut(0)
        self._log_names: dict[int, str] = {}  # by document, whose ids are never used twice
        self._naming = threading.Lock()

    def is_general(self, project: str) -> bool:
        """Whether a working directory is an assistant's own, where talk is of anything, rather than one project's."""
        return project in self._general or "/.openclaw/" in project

    def workspace_of(self, conversation: Conversation) -> Path:
        folders = self.config.agent_folders
        holding = [folder for folder in folders if places.is_within(conversation.project, str(folder))]
        named = [
            folder for folder in folders if conversation.agent in (folder.name, folder.name.removeprefix("workspace-"))
        ]
        return max(holding, key=lambda folder: len(folder.parts), default=(named or folders)[0])

    def conversation(self, doc: int) -> Conversation:
        return conversations.select(self.index, "doc = ?", doc)[0]

    def with_humans(self, limit: int = -1) -> list[Conversation]:
        """Conversations that have been read, newest first."""
        where = "kind IN (?, ?) AND doc IN (SELECT doc FROM progress) ORDER BY ended DESC, session LIMIT ?"
        return conversations.select(self.index, where, SessionKind.DIRECT.value, SessionKind.GROUP.value, limit)

    def recent(self, wanted: Callable[[Conversation], bool] = lambda _: True) -> list[Conversation]:
        """The last sessions, newest first. Each of the last few projects keeps a place, however busy another is."""
        pool = [conversation for conversation in self.with_humans(_POOL) if wanted(conversation)]
        seen: Counter[str] = Counter()
        reserved = []
        for conversation in pool:
            if conversation.project in seen or len(seen) < _PROJECTS_KEPT:
                seen[conversation.project] += 1
                reserved += [conversation.doc] * (seen[conversation.project] <= _KEPT_FOR_A_PROJECT)
        others = [conversation.doc for conversation in pool if conversation.doc not in reserved]
        chosen = {*reserved, *others[: RECENT - len(reserved)]}
        return [conversation for conversation in pool if conversation.doc in chosen]

    def title(self, conversation: Conversation) -> str:
        found = self.store.db.value("SELECT title FROM progress WHERE doc = ?", conversation.doc)
        if not (found or conversation.label) and conversation.kind == SessionKind.SUBAGENT:
            found = title(list(conversations.messages(self.store.index, conversation.doc, roles=SPOKEN, limit=1)))
        fallback = self.store.db.value("SELECT title FROM docs WHERE id = ?", conversation.doc)
        return one_line(conversation.label or found or fallback or "Session", 60)

    def origin(self, conversation: Conversation) -> str:
        """The agent and the project, as Markdown."""
        project = "" if self.is_general(conversation.project) else conversation.project
        return inline(conversation.agent) + rule_lines.project_label(project)

    def log_path(self, conversation: Conversation, reusable: str = "") -> str:
        """Given once and kept, since lines appended to other notes link to it. No file but `reusable` is taken."""
        if path := self.ledger.get(LOG_PATHS, conversation.name):
            return str(path)
        with self._naming:
            if not (path := self.ledger.get(LOG_PATHS, conversation.name)):
                day = local_day(conversation.started)
                stem = (
                    f"{places.OWN_FOLDER}/Sessions/{day[:4]}/{day} {file_name(self.title(conversation)) or 'Session'}"
                )
                path, copy = f"{stem}.md", 1
                while self.ledger.get(LOG_PATHS_TAKEN, path.casefold()) or (
                    path != reusable and os.path.lexists(self.config.vault / path)
                ):
                    path = f"{stem} {(copy := copy + 1)}.md"
                self.ledger.put(LOG_PATHS_TAKEN, path.casefold(), conversation.name)
                self.ledger.put(LOG_PATHS, conversation.name, path)
        return str(path)

    def link(self, conversation: Conversation, message: int = 0, label: str = CITATION_MARK) -> str:
        if conversation.doc not in self._log_names:
            self._log_names[conversation.doc] = self.log_path(conversation).rpartition("/")[2]
        return wikilink(self._log_names[conversation.doc], f"^m{message}" if message else "", label)

    def cite(self, finding: Finding) -> str:
        if name := self._log_names.get(finding.doc):
            return wikilink(name, f"^m{finding.message}", CITATION_MARK)
        return self.link(self.conversation(finding.doc), finding.message)

    def words(self, finding: Finding) -> str:
        """A finding as Markdown, marked if the words are not the human's."""
        whose = " (writer model)" if finding.by_model else rule_lines.AGENTS_WORDS * finding.by_agent
        again = f" ({ordinal(finding.times)} time)" if finding.kind is Kind.CORRECTION and finding.times > 1 else ""
        return f"{inline(finding.text)}{whose}{again}"

    def bullet(self, finding: Finding) -> str:
        return f"- {self.words(finding)} {self.cite(finding)}"

    def findings(self, conversation: Conversation) -> list[Finding]:
        """All of a conversation's, ended ones too, each once. A correction that had to be repeated shows each time."""
        held, doc = self._fresh().findings, conversation.doc
        if (found := held.get(doc)) is None:
            if len(held) >= _CONVERSATIONS_HELD:
                held.clear()
            # A reset splits a session into parts, and the agent carries its list over from one to the next.
            sql = "SELECT doc FROM conversations WHERE session = ?"
            parts = {part for (part,) in self.store.db.execute(sql, conversation.session)}
            found = held[doc] = [
                finding
                for finding in self.store.findings("f.doc = ?", doc)
                if finding.kind is Kind.CORRECTION
                or not (finding.said_before_in & (parts if finding.by_agent else {doc}) or finding.is_retold)
            ]
        return list(found)

    def _fresh(self) -> _WorkedOut:
        if self._worked_out.version != (version := self.store.findings_version):
            self._worked_out = _WorkedOut(version)
        return self._worked_out

    def standing_of(self) -> dict[int, Standing]:
        """The rule or open item that each finding states, by the finding's id."""
        known = self._fresh()
        if known.standing_of is None:
            known.standing_of = {finding.id: item for item in self.standing() for finding in item.statements}
        return known.standing_of

    def current(self, conversation: Conversation) -> dict[Kind, list[Finding]]:
        """What still stands, by later words and by the owner's ticks."""
        over = (State.RETIRED, State.DONE, State.DISMISSED)
        standing = self.standing_of()
        by_kind: dict[Kind, list[Finding]] = {kind: [] for kind in Kind}
        for finding in self.findings(conversation):
            item = standing.get(finding.id)
            if item.state not in over if item else finding.ended is None and finding.kind not in (Kind.RULE, Kind.OPEN):
                by_kind[finding.kind].append(finding)
        return by_kind

    def standing(self) -> list[Standing]:
        """Every rule and open item, oldest first, and then the owner's own lines in Rules.md."""
        known = self._fresh()
        if known.standing is None:
            findings = self.store.findings("f.kind IN (?, ?)", Kind.RULE.value, Kind.OPEN.value)
            items = consolidate(findings, self.ledger.items(DECISIONS), self.is_general)
            known.standing = items + rule_lines.owners_own(self.ledger, self.clean)
        return known.standing

    def rules(self, project: str = "", session: str = "") -> list[Standing]:
        """The rules for a conversation: those in force there, and the doubtful ones that were said in it.

        An assistant that works on no one project is told every project's rules, each with its project.
        """
        return [
            rule
            for rule in self.standing()
            if (rule.state is State.IN_FORCE and (self.is_general(project) or rule.holds_in(project)))
            or (
                rule.state in (State.IN_FORCE, State.OFFERED)
                and any(said.session == session for said in rule.statements)
            )
        ]

    def rule_text(self, rule: Standing) -> str:
        """As Markdown, with its project and without its link."""
        return inline(rule.text) + rule_lines.project_label(*rule.projects)

    def rule_bullet(self, rule: Standing) -> str:
        return (
            f"- {self.rule_text(rule)} "
            f"{self.cite(rule.source) if rule.source else wikilink(rule_lines.PATH, label=CITATION_MARK)}"
        )

    def turns(self, conversation: Conversation) -> Sequence[TurnRecord]:
        rows = self.store.db.execute("SELECT record FROM turns WHERE doc = ? ORDER BY turn", conversation.doc)
        return [decode_record(record) for (record,) in rows]

    def patterns(self, conversation: Conversation) -> list[tuple[str, int]]:
        """The recurring failures that showed in a conversation: each as a line of Markdown, with its last message."""
        rows = self.store.db.execute(
            """SELECT pattern, max(message),
                   (SELECT count(DISTINCT time) FROM failures WHERE pattern = f.pattern AND time BETWEEN ? AND ?)
               FROM failures f WHERE doc = ? AND pattern != '' GROUP BY pattern ORDER BY 3 DESC, 1""",
            conversation.ended - _PATTERN_SECONDS,
            conversation.ended,
            conversation.doc,
        )
        lines = [
            (f"{name}: {PATTERNS[name].meaning} ({ordinal(times)} time)", message)
            for name, message, times in rows
            if times >= (1 if name == "UNVERIFIED_COMPLETION" else 2)
        ]
        repeated = [f for f in self.findings(conversation) if f.kind is Kind.CORRECTION and f.times > 1]
        for finding in repeated[-1:]:
            line = f"{REPEATED_CORRECTION}: the human had to give a correction again ({ordinal(finding.times)} time)"
            lines.insert(0, (line, finding.message))
        return lines
