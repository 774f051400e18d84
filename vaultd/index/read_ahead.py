"""Parsing a large backlog of notes in other processes, while this one stores what they parsed."""

import gc
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

import msgspec

from vaultd.index.prepare import Prepared, prepare
from vaultd.models.errors import ModelError
from vaultd.models.supervisor import Call, Worker
from vaultd.models.workers.channel import Send, serve
from vaultd.models.workers.cores import fast_cores, yield_to_others
from vaultd.vault.walk import Found

MOST_WORKERS = 3  # more would parse faster than SQLite stores
_FILES_IN_A_CALL = 100
_BYTES_IN_A_CALL = 1 << 20
_PATIENCE = 120.0
_IDLE_SECONDS = 2.0
_UNPACK = msgspec.msgpack.Decoder(list[Prepared])  # pickle takes five times as long


class _Asked(NamedTuple):
    item: Found
    place: int
    asked_at: int
    call: Call
    results: list[Prepared]  # shared by the files of a call


class ReadAhead:
    """Workers take credentials out of a text, but know nothing of what was forgotten."""

    def __init__(self) -> None:
        count = min(fast_cores(), MOST_WORKERS)
        self._workers = [Worker(__name__, "A parser", idle_seconds=_IDLE_SECONDS) for _ in range(count)]
        self._turns = cycle(self._workers)
        self._asked: dict[str, _Asked] = {}

    def has(self, item: Found) -> bool:
        """A file that changed since it was asked for is queued as another item."""
        return item.location in self._asked and self._asked[item.location].item is item

    def ask(self, files: Iterable[tuple[Found, int]]) -> None:
        """Each file with the hash that the index has of it."""
        group: list[tuple[Found, int]] = []
        size = 0
        for item, known_hash in files:
            group.append((item, known_hash))
            size += item.status.st_size if item.status else 0
            if len(group) == _FILES_IN_A_CALL or size > _BYTES_IN_A_CALL:
                self._submit(group)
                group, size = [], 0
        if group:
            self._submit(group)

    def _submit(self, group: list[tuple[Found, int]]) -> None:
        asked_at, results = time.time_ns(), list[Prepared]()
        with suppress(ModelError):
            call = next(self._turns).submit([(item.path, item.location, known) for item, known in group], _PATIENCE)
            for place, (item, _) in enumerate(group):
                self._asked[item.location] = _Asked(item, place, asked_at, call, results)

    def take(self, item: Found) -> tuple[Prepared, int] | None:
        """The file, and a time before it was read. None if it was not asked for, or its worker failed."""
        if not self.has(item):
            return None
        asked = self._asked.pop(item.location)
        try:
            if not asked.results:
                (packed,) = asked.call.parts()
                asked.results[:] = _UNPACK.decode(packed)
        except ModelError:
            self._asked = {location: other for location, other in self._asked.items() if other.call is not asked.call}
            return None
        return asked.results[asked.place], asked.asked_at

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _parse(request: list[tuple[str, str, int]], send: Send) -> None:
    from vaultd.redact import redact

    yield_to_others()
    send(msgspec.msgpack.encode([prepare(*file, redact) for file in request]))


if __name__ == "__main__":
    gc.set_threshold(50_000)
    serve(lambda: _parse)
