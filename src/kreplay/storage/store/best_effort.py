"""Store requests that long work repeats and can do without, such as a report of its progress."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kreplay.storage.store.objects import StoreUnreachable

REWRITE_SECONDS = 2.0  # between two writes of one object; GCS allows about one a second
_MOST_SHARE = 0.2  # of the work's time, however slow the store is


class BestEffort:
    def __init__(self, every_seconds: float) -> None:
        self._every_seconds, self._due = every_seconds, -math.inf
        self._lock = threading.Lock()

    def run_if_due(self, request: Callable[[], object]) -> None:
        """Skips the request if the last one was too recent or is still under way. Ignores a failure of the store."""
        with self._lock:
            if (began := time.monotonic()) < self._due:
                return
            self._due = math.inf
        try:
            with suppress(StoreUnreachable):
                request()
        finally:
            ended = time.monotonic()
            self._due = ended + max(self._every_seconds, (ended - began) * (1 / _MOST_SHARE - 1))
