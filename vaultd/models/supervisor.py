"""Runs a program from `vaultd.models.workers` in a child process, and replaces it when it dies or hangs.

Requests and replies are pickles on the child's standard input and output. `workers.channel` is the other end.
"""

import contextlib
import itertools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from vaultd.models.errors import ModelError
from vaultd.models.workers.channel import DONE, EVERY_CALL, FAILED, PART


class Call:
    """A request in flight. Its worker counts as hung when `patience` seconds pass without a reply to it."""

    def __init__(self, child: "_Child", patience: float) -> None:
        self._child = child
        self._patience = patience
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.hung_at = time.monotonic() + patience

    def deliver(self, kind: str, payload: Any) -> None:
        self.hung_at = time.monotonic() + self._patience
        self._replies.put((kind, payload))

    def parts(self, until: float = float("inf")) -> Iterator[Any]:
        """The reply's parts as they arrive, up to its end or to `until` on the monotonic clock."""
        while True:
            try:
                kind, payload = self._replies.get(timeout=max(0.0, min(until, self.hung_at) - time.monotonic()))
            except queue.Empty:
                if time.monotonic() >= until:
                    return
                if time.monotonic() < self.hung_at:
                    continue
                kind, payload = FAILED, f"{self._child.label} timed out after {self._patience:g} seconds."
                self._child.stop(payload)
            if kind == DONE:
                return
            if kind == FAILED:
                raise ModelError(payload)
            yield payload


class Worker:
    """A child process that starts on first use, and again on the use after its end. Thread-safe."""

    def __init__(self, program: str, label: str, *arguments: str, idle_seconds: float | None = None) -> None:
        """`program` may be a whole module name. `label` starts error sentences. `idle_seconds` ends an unused child."""
        # -P keeps the current folder, which may be a vault that anyone can write to, off the import path.
        module = program if "." in program else f"vaultd.models.workers.{program}"
        self._command = [sys.executable, "-P", "-m", module, *arguments]
        self._label = label
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._closed = False

    def submit(self, request: object, patience: float) -> Call:
        """Sends a request without waiting, even if the child is still loading or is stuck."""
        with self._lock:
            if self._closed:
                raise ModelError(f"{self._label} was stopped.")
            call = self._child.submit(request, patience) if self._child else None
            if call is None:
                self._child = _Child(self._command, self._label, self._idle_seconds)
                call = self._child.begin(request, patience)
            return call

    def close(self) -> None:
        """Ends the child for good, and fails the calls in flight."""
        with self._lock:
            self._closed = True
            child = self._child
        if child:
            child.stop(f"{self._label} was stopped.")
            child.wait()


class _Child:
    """One life of a worker, with a thread for each pipe so that no caller ever blocks on one."""

    def __init__(self, command: list[str], label: str, idle_seconds: float | None) -> None:
        self.label = label
        self._idle_seconds = idle_seconds
        self._lock = threading.RLock()
        self._calls: dict[int, Call] = {}
        self._numbers = itertools.count(EVERY_CALL + 1)
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._stopped = False
        self._receiver = threading.Thread(target=self._receive, name="model-replies", daemon=True)
        try:
            # A group of its own spares it the terminal's Ctrl-C, and lets one signal end all that it started.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, process_group=0
            )
        except OSError as error:
            raise ModelError(f"{label} could not start: {error.strerror}.") from error

    def begin(self, request: object, patience: float) -> Call:
        """Takes the first request. It is queued before anything is read, so that it learns of a failure to load."""
        call = self._enqueue(request, patience)
        self._receiver.start()
        threading.Thread(target=self._send, name="model-requests", daemon=True).start()
        return call

    def submit(self, request: object, patience: float) -> Call | None:
        """Takes a further request, unless this life is over."""
        with self._lock:
            self._stop_if_hung()
            return None if self._stopped else self._enqueue(request, patience)

    def stop(self, reason: str) -> None:
        with self._lock:
            self._kill()
            for call in self._calls.values():
                call.deliver(FAILED, reason)
            self._calls.clear()

    def wait(self) -> None:
        self._receiver.join(timeout=2)

    def _kill(self) -> None:
        # Once only, and before the child is reaped: afterwards its number may be another process's.
        with self._lock:
            if not self._stopped:
                self._stopped = True
                self._outgoing.put(None)
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    def _enqueue(self, request: object, patience: float) -> Call:
        number = next(self._numbers)
        self._calls[number] = call = Call(self, patience)
        self._outgoing.put(pickle.dumps((number, request)))
        return call

    def _stop_if_hung(self) -> None:
        """Notices a hang in a call that nobody waits for any more."""
        if any(call.hung_at < time.monotonic() for call in self._calls.values()):
            self.stop(f"{self.label} timed out.")

    def _send(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
            while not self._stopped:
                try:
                    pipe.write(self._outgoing.get(timeout=self._idle_seconds) or b"")
                    pipe.flush()
                except queue.Empty:
                    with self._lock:
                        self._stop_if_hung()
                        if not self._calls:
                            self._kill()

    def _receive(self) -> None:
        assert self._process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError), self._process.stdout as pipe:
            while True:
                number, kind, payload = pickle.load(pipe)
                with self._lock:
                    if number == EVERY_CALL:
                        self.stop(payload)
                    elif call := self._calls.get(number):
                        call.deliver(kind, payload)
                        if kind != PART:
                            del self._calls[number]
        self._kill()
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self.stop(f"{self.label} crashed ({cause}).")
