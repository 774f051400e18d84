"""What the agent itself leaves on record in a turn: its choices, what it left undone, and what it finished."""

from collections.abc import Iterator, Sequence

from vaultd.memory.extract import prose
from vaultd.memory.extract.bullets import bullet
from vaultd.memory.extract.classifier import classify, probability
from vaultd.memory.extract.cues import cues, cues_of
from vaultd.memory.extract.features import agent_features
from vaultd.memory.extract.items import Ending, Findings, Item, Kind
from vaultd.memory.extract.markers import label
from vaultd.memory.extract.notes import Note, call_notes, is_todo_list, todo_notes, written_notes
from vaultd.memory.extract.words import is_english, topic_words
from vaultd.transcripts.messages import Message, Role

_UNDONE = frozenset({"pending", "unable", "needs", "defer", "owes", "blocked"})
_LIKELY_OPEN = 0.35
_LIKELY_OPEN_UNCUED = 0.65
_LONG_SENTENCE = 160  # characters; a longer one holds some cue by chance
_LONG_REPLY = 800  # characters; a longer reply is an explanation or a report, which offers more chances to be wrong
_LIKELY_OPEN_IN_LONG_REPLY = 0.8
_MOST_FINISHED = 8
_OWN_FILES = ("RECENT-HEADERS", "vaultd/Rules.md", "vaultd/Sessions/", "vaultd/outbox/", "<vaultd-context")
_READ_OF_CONTEXT = 40_000  # characters; twice what RECENT-HEADERS.md may hold


def agent_findings(turn: Sequence[Message], request: Sequence[str], about_a_paste: bool = False) -> Findings:
    """`request` is the human's sentences. Of a reply `about_a_paste`, only labelled lines count."""
    items, endings = [], []
    noted = list(_notes(turn, request, about_a_paste))
    remembered = _remembered(turn) if noted else []
    recalls = any("asks-recall" in cues(sentence) for sentence in request)
    for message, note in noted:
        topics = topic_words(note.text)
        if any(len(topics & line) >= 0.7 * len(topics) for line in remembered):
            continue
        if note.done:
            endings.append(Ending(note.kind, bullet(note.text), message.number, message.time))
        elif not (recalls and message.role is Role.ASSISTANT):
            items.append(Item(note.kind, bullet(note.text), message.number, message.time, by_agent=True))
    return Findings(items, endings)


def left_open(text: str, request: Sequence[str], closing: bool) -> list[str]:
    """What a reply says is undone or waited for, in at most two quotations."""
    least = _LIKELY_OPEN_IN_LONG_REPLY if len(text) > _LONG_REPLY else _LIKELY_OPEN
    sentences = prose.agent_sentences(text, lists=False)[-8:]
    runs: list[list[int]] = []
    for n, sentence in enumerate(sentences):
        found = cues(sentence)
        if (
            not found & {"asks", "working", "nothing-left", "not-needed"}
            and not sentence.endswith(":")
            and not label(sentence)[0]
            and probability(classify("agent", agent_features(sentences, n, request, closing))["open"])
            >= (least if found & _UNDONE and len(sentence) < _LONG_SENTENCE else max(least, _LIKELY_OPEN_UNCUED))
        ):
            if runs and runs[-1][-1] == n - 1:
                runs[-1].append(n)
            else:
                runs.append([n - 1, n] if n and ("pronoun" in found or len(topic_words(sentence)) < 3) else [n])
    quotes = (" ".join(sentences[n] for n in run) for run in runs[-2:])
    return [quote for quote in quotes if len(topic_words(quote)) > 1]


def _notes(turn: Sequence[Message], request: Sequence[str], about_a_paste: bool) -> Iterator[tuple[Message, Note]]:
    acts = [message for message in turn if message.role in (Role.ASSISTANT, Role.TOOL_CALL) and not message.error]
    lists = [message for message in acts if message.role is Role.TOOL_CALL and is_todo_list(message)]
    # Only the turn's last list says what is open, but an entry ticked in any of them is done.
    todos = {note.text: (call, note) for call in lists for note in todo_notes(call) if note.done or call is lists[-1]}
    yield from todos.values()
    for message in turn:
        if message.role is Role.SUMMARY:
            yield from ((message, note) for note in written_notes(message.text))
    for message in acts:
        if message.role is Role.TOOL_CALL:
            yield from ((message, note) for note in call_notes(message))
        else:
            closing = message is acts[-1] and not about_a_paste
            yield from ((message, note) for note in _said(message.text, request, closing))
    yield from _left_on_the_way([message for message in acts if message.role is Role.ASSISTANT][-3:], request)


def _left_on_the_way(last: Sequence[Message], request: Sequence[str]) -> Iterator[tuple[Message, Note]]:
    """What the agent reported as waiting shortly before its last word, and did not come back to."""
    for n, message in enumerate(last[:-1]):
        text = message.text.rstrip()
        if len(text) > _LONG_REPLY or text.endswith(":") or not is_english(text):
            continue
        afterwards = cues_of(sentence for later in last[n + 1 :] for sentence in prose.agent_sentences(later.text))
        for quote in left_open(text, request, closing=False):
            revisited = any(topic_words(quote) & topic_words(later.text) for later in last[n + 1 :])
            if not (revisited or cues(text) & {"own-next-step", "working"} or afterwards & {"finished", "pronoun"}):
                yield message, Note(Kind.OPEN, quote)


def _said(text: str, request: Sequence[str], closing: bool) -> list[Note]:
    """Between tool calls the agent thinks aloud, so only its labelled lines count; its last word is read in full."""
    notes = written_notes(text) if ":" in text[:-1] or "#" in text or "**" in text else []
    sentences = prose.agent_sentences(text)
    if any("recalled" in cues(sentence) for sentence in sentences[:3]):
        return []
    if sentences and {"offer", "proceed"} <= cues(sentences[-1]):
        # "Remaining: … Shall I continue?" is a progress report, and out of date as soon as the human says yes.
        notes = [note for note in notes if note.done or note.kind is not Kind.OPEN]
    if not closing:
        notes += [Note(Kind.OPEN, s, done=True) for s in sentences[:1] if "finished" in cues(s) and _is_finished(s)]
    elif is_english(text):
        notes += [Note(Kind.DECISION, sentence) for sentence in sentences[:30] if _is_choice(sentence)]
        notes += [Note(Kind.OPEN, quote) for quote in left_open(text, request, closing)]
        notes += [Note(Kind.OPEN, done, done=True) for done in filter(_is_finished, sentences[:_MOST_FINISHED])]
    return notes


def _is_choice(sentence: str) -> bool:
    found = cues(sentence)
    return (
        "agent-choice" in found and not found & {"asks", "hypothetical", "concede"} and len(topic_words(sentence)) > 2
    )


def _is_finished(sentence: str) -> bool:
    found = cues(sentence)
    return bool(found & {"finished", "did"} and not found & {"unfinished", "asks"} and topic_words(sentence))


def _remembered(turn: Sequence[Message]) -> list[frozenset[str]]:
    """The topics of each line that the agent was handed from vaultd's memory or by its host."""
    texts = []
    reads_memory = False
    for message in turn:
        if message.role is Role.TOOL_CALL:
            reads_memory |= "vaultd" in message.tool or any(name in message.text[:2000] for name in _OWN_FILES)
        elif message.role in (Role.INJECTED, Role.BOILERPLATE, Role.USER, Role.TOOL_RESULT):
            text = message.text[:_READ_OF_CONTEXT]
            if message.role in (Role.INJECTED, Role.BOILERPLATE) or (reads_memory and message.role is not Role.USER):
                texts += text.splitlines()
            elif "#^m" in text:
                texts += [line for line in text.splitlines() if "#^m" in line]
    return [topic_words(line) for line in texts[:1000] if line]
