"""What Redis gets when there are redaction rules: each run's whole window, redacted afresh every few seconds.

Chunks cannot be redacted one by one. A value may appear in an early chunk and be recognised as personal only in a
later one. Also, decoding every record would make the sidecar's cost grow with the service's throughput.
"""

import itertools
import threading
import time
from collections.abc import Callable

from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError
from kreplay.model.records import Failure
from kreplay.privacy.settings import Redactor
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.store import fixtures

_ROUND_SECONDS = 1.0
_CPU_SHARE = 0.1


class RedactedWindows(threading.Thread):
    def __init__(self, local: LocalJournal, redact: Redactor, publish: Callable[[str, Entry], None]) -> None:
        super().__init__(name="redaction", daemon=True)
        self._local, self._redact, self._publish = local, redact, publish
        self._lock = threading.Lock()
        self._latest: dict[str, Window] = {}
        self._stale: set[str] = set()
        self._failing: set[str] = set()
        self._numbers = itertools.count(1)
        self.stop = threading.Event()

    def changed(self, info: RunInfo) -> None:
        with self._lock:
            self._latest.setdefault(info.run, Window(info, []))
            self._stale.add(info.run)

    def forget(self, run: str) -> None:
        with self._lock:
            self._latest.pop(run, None)
            self._failing.discard(run)

    def read(self, run: str) -> Window | None:
        return self._latest.get(run)

    def run(self) -> None:
        pause = _ROUND_SECONDS
        while not self.stop.wait(pause):
            began = time.thread_time()
            with self._lock:
                stale, self._stale = self._stale & self._latest.keys(), set()
            for run in stale:
                self._renew(run)
            pause = max(_ROUND_SECONDS, (time.thread_time() - began) * (1 / _CPU_SHARE - 1))

    def _renew(self, run: str) -> None:
        try:
            if (window := self._local.read(run)) is None:
                return
            now = time.time()
            data = fixtures.encode(self._redact(cut(window, Mark(Failure("manual"), now), packed=True)))[1]
        except Exception as error:  # Redis keeps the last good window
            if run in self._latest and run not in self._failing:
                self._failing.add(run)
                cause = error.message if isinstance(error, KreplayError) else type(error).__name__
                log.error("a window could not be redacted, so it stays in the spool", run=run, cause=cause)
            return
        entry = Entry(next(self._numbers), "redacted", 0, len(data), now, data)
        with self._lock:
            if run not in self._latest:
                return
            self._latest[run] = Window(window.info, [entry])
        self._publish(run, entry)
