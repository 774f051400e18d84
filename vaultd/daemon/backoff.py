"""When to try again for a model that could not be had."""

import time

FIRST_SECONDS = 5
LAST_SECONDS = 1800


class Backoff:
    def __init__(self) -> None:
        self._failures = 0
        self._retry_at = 0.0

    @property
    def wait(self) -> float:
        """Seconds until the next try; 0 if it is due."""
        return max(self._retry_at - time.monotonic(), 0.0)

    def fail(self, longest: float = LAST_SECONDS) -> None:
        self._retry_at = time.monotonic() + min(FIRST_SECONDS * 2 ** min(self._failures, 10), longest)
        self._failures += 1

    def succeed(self) -> None:
        self._failures = 0

    def retry_now(self) -> None:
        self._retry_at = 0.0
