"""From a file on disk to the rows that stand for it in the index."""

import errno
from collections.abc import Callable
from datetime import datetime, time

import msgspec

from vaultd import files
from vaultd.errors import VaultdError
from vaultd.index.store import TAG, Entry, digest, passage
from vaultd.index.terms import fold
from vaultd.notes.chunks import Chunk, ChunkKind
from vaultd.notes.formats import PDF, format_of, note_name
from vaultd.notes.note import Note, parse_note
from vaultd.vault.walk import OFFLINE

_FACET_LIMIT = 300
_LINK_LIMIT = 20_000


class Parsed(msgspec.Struct, array_like=True, gc=False):
    entry: Entry
    digest: int  # equal for copies
    title: str
    day: str
    verified: str
    links: list[tuple[str, str, str, str, bool, int]]
    facets: list[tuple[str, str]]
    warning: str


class Prepared(msgspec.Struct, array_like=True, gc=False):
    hash: int = 0
    original: bytes | None = None  # for the note's history
    parsed: Parsed | None = None  # None if the file is as it was, or is skipped
    skipped: str = ""
    out_of_reach: bool = False
    gone: bool = False


def link_name(path: str) -> str:
    """The last part of a path or link target, as Obsidian compares it."""
    return fold(path.rpartition("/")[2]).removesuffix(".md")


def prepare(path: str, location: str, known_hash: int, clean: Callable[[str], str]) -> Prepared:
    """Read and parse one note. `clean` takes secrets out of its text. Whatever is wrong with it is in the result."""
    kind = format_of(path)
    assert kind
    try:
        data = files.read_checked(location, kind.size_limit)
    except FileNotFoundError:
        return Prepared(gone=True)
    except OSError as error:
        reason = OFFLINE if error.errno == errno.EDEADLK else f"It cannot be read: {error.strerror}."
        return Prepared(skipped=reason, out_of_reach=True)
    except VaultdError as error:
        return Prepared(skipped=str(error))
    content_hash = digest(data)
    if content_hash == known_hash:
        return Prepared(content_hash)
    original = None if kind is PDF else data
    try:
        text = clean(kind.to_text(data))
        return Prepared(content_hash, original, _rows(path, parse_note(note_name(path), text)))
    except VaultdError as error:
        return Prepared(0, original, skipped=str(error))
    except Exception as error:  # A parser's fault on one note must not hold up all the others.
        return Prepared(0, original, skipped=f"It could not be parsed ({type(error).__name__}).")


def _rows(path: str, note: Note) -> Parsed:
    passages = [passage(note.data, chunk, chunk.context) for chunk in note.chunks]
    if folder := path.rpartition("/")[0]:
        passages.append(passage(b"", Chunk(ChunkKind.DATA, 0, 0), folder))
    links, line, position = [], 1, 0
    for link in note.links[:_LINK_LIMIT]:
        line += note.data.count(b"\n", position, link.start)
        position = max(position, link.start)
        links.append((link_name(link.target), link.target, link.subpath, link.label, link.embed, line))
    facets = {(TAG, tag) for tag in note.tags}
    for key, values in note.properties.values.items():
        facets.update((key, value[:_FACET_LIMIT]) for value in values or [""])
    noon = datetime.combine(note.day, time(12)).timestamp() if note.day else 0.0
    return Parsed(
        entry=Entry(note.data, passages, time=noon),
        digest=digest(note.data) if any(chunk.kind is ChunkKind.PROSE for chunk in note.chunks) else 0,
        title=note.title,
        day=note.day.isoformat() if note.day else "",
        verified=note.verified.isoformat() if note.verified else "",
        links=links,
        facets=list(facets),
        warning=note.properties.problem,
    )
