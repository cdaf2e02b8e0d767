"""Failures and triggers that have yet to be sent. They wait as files in the spool, so they survive a restart."""

import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from kreplay.infra import metrics as table
from kreplay.infra.files import write_atomically
from kreplay.infra.logs import log
from kreplay.infra.metrics import Metrics
from kreplay.model import failures, limits
from kreplay.model.records import Failure
from kreplay.model.triggers import Trigger
from kreplay.storage.journal.base import RunInfo, Window
from kreplay.storage.journal.cut import Mark
from kreplay.storage.store.incidents import Occurrence

FAILURE, TRIGGER = ".case", ".trigger"  # the suffixes of the files
_COUNTS = "counts.json"
_REMEMBERED_KEYS = 256


class PendingFailure(msgspec.Struct):
    """A failure with its window. It always gives the same fixture, so delivering it twice does no harm."""

    occurrence: Occurrence
    mark: Mark
    window: Window
    format: int = 1


class _Counts(msgspec.Struct, rename={"pending": "growing", "in_flight": "sealed", "seen_keys": "taken_in"}):
    """Failures that need only be counted, with no fixture. The file keeps its original field names."""

    pending: dict[str, Occurrence] = {}  # by incident
    in_flight: Occurrence | None = None  # the store may have it already, so a retry must send it unchanged
    seen_keys: list[str] = []  # the latest ones, since a sidecar that was killed reads its last note again
    format: int = 1


class Outbox:
    def __init__(self, folder: Path, metrics: Metrics) -> None:
        folder.mkdir(0o770, exist_ok=True)
        for torn in folder.glob(".*.new"):
            torn.unlink()
        self._folder, self._metrics = folder, metrics
        self.has_work = threading.Event()
        self._lock = threading.RLock()
        try:
            self._counts = msgspec.json.decode((folder / _COUNTS).read_bytes(), type=_Counts)
        except (FileNotFoundError, msgspec.MsgspecError):
            self._counts = _Counts()
        self._count_is_out = False
        self._unwritten: dict[Path, bytes] = {}  # while the spool's disk is full
        self.has_enough_fixtures: set[tuple[str, str]] = set()  # pairs of incident and run
        metrics.of(table.OUTBOX).set_function(lambda: len(self.waiting(FAILURE) + self.waiting(TRIGGER)))

    def add_failure(self, info: RunInfo, key: str, mark: Mark, read_window: Callable[[], Window | None]) -> None:
        incident = failures.signature(info.service, mark.failure)
        name, queued = f"{incident}-{key}{FAILURE}", self.waiting(FAILURE)
        if key in self._counts.seen_keys or self._folder / name in queued:
            return
        same_incident = [path for path in queued if path.name.startswith(incident)]
        # Repeats get half of the room, so that they cannot crowd out a new incident.
        share = 2 if same_incident else 1
        wanted = len(same_incident) < limits.FIXTURES_PER_BUILD and (incident, info.run) not in self.has_enough_fixtures
        window = read_window() if wanted and len(queued) < limits.OUTBOX_FAILURES // share else None
        if window is not None:
            size = sum(map(self._size, queued)) + sum(len(entry.data) for entry in window.entries)
            if size > limits.OUTBOX_BYTES // share:
                log.warning("the outbox is full; keeping a failure without its steps", run=info.run)
                prologue = [entry for entry in window.entries if entry.kind == "prologue"]
                window = None if same_incident else Window(window.info, prologue)
        if window is None:
            self.add_repeats(info, key, mark.failure, mark.time, 1)
            return
        self._metrics.of(table.FAILURES, info.service, mark.failure.kind).inc()
        pending = PendingFailure(Occurrence(incident, info.service, key, mark.time), mark, window)
        if self._write(name, msgspec.msgpack.encode(pending)):
            self._remember(key)
        self.has_work.set()

    def add_repeats(self, info: RunInfo, key: str, failure: Failure, when: float, count: int) -> None:
        incident = failures.signature(info.service, failure)
        with self._lock:
            if key in self._counts.seen_keys:
                return
            self._metrics.of(table.FAILURES, info.service, failure.kind).inc(count)
            pending = self._counts.pending
            if incident in pending:
                pending[incident] = replace(pending[incident], time=when, count=pending[incident].count + count)
            elif len(pending) < limits.OUTBOX_COUNTS:
                pending[incident] = Occurrence(incident, info.service, key, when, count)
            self._remember(key)

    def _remember(self, key: str) -> None:
        with self._lock:
            self._counts.seen_keys = [*self._counts.seen_keys, key][-_REMEMBERED_KEYS:]
            self._write(_COUNTS, msgspec.json.encode(self._counts))

    def take_counts(self) -> Iterator[Occurrence]:
        """The counts to deliver. Asking for the next confirms that the last one was stored, unless it was put back.

        Repeats that come in meanwhile wait for the next call. In a crash loop they would otherwise rewrite one tally
        without a pause, and keep new incidents waiting.
        """
        with self._lock:
            incidents = deque(self._counts.pending)
        while (occurrence := self._take_count(incidents)) is not None:
            yield occurrence

    def _take_count(self, incidents: deque[str]) -> Occurrence | None:
        with self._lock:
            counts = self._counts
            if self._count_is_out or (counts.in_flight is None and incidents):
                counts.in_flight = counts.pending.pop(incidents.popleft()) if incidents else None
                self._write(_COUNTS, msgspec.json.encode(counts))
            self._count_is_out = counts.in_flight is not None
            return counts.in_flight

    def add_count(self, occurrence: Occurrence) -> None:
        """Put back what `take_counts` gave."""
        with self._lock:
            self._counts.in_flight, self._count_is_out = occurrence, False

    def add_trigger(self, trigger: Trigger) -> None:
        if not self._write(trigger.fixture + TRIGGER, msgspec.json.encode(trigger)):
            with suppress(OSError):  # an empty file fits on a full disk, and the trigger can be rebuilt from its name
                (self._folder / (trigger.fixture + TRIGGER)).touch()

    def _write(self, name: str, data: bytes) -> bool:
        path = self._folder / name
        with self._lock:
            try:
                write_atomically(path, data)
                self._unwritten.pop(path, None)
            except OSError:
                self._unwritten[path] = data
            return path not in self._unwritten

    def has_saved_failures(self) -> bool:
        """Whether every waiting failure is on disk. First retries the writes that are held only in memory."""
        with self._lock:
            free = shutil.disk_usage(self._folder).free if self._unwritten else 0
            waiting = list(self._unwritten.items())
            saved = {path: len(data) <= free and self._write(path.name, data) for path, data in waiting}
        return all(done for path, done in saved.items() if path.suffix == FAILURE)

    def _size(self, path: Path) -> int:
        try:
            return len(self._unwritten.get(path, b"")) or path.stat().st_size
        except FileNotFoundError:
            return 0

    def waiting(self, suffix: str) -> list[Path]:
        """The oldest first."""
        with self._lock:
            dated = sorted((path.lstat().st_mtime_ns, path) for path in self._folder.glob(f"[!.]*{suffix}"))
            paths = [path for _, path in dated] + [path for path in self._unwritten if path.suffix == suffix]
        return list(dict.fromkeys(paths))

    def read(self, path: Path) -> bytes:
        data = self._unwritten.get(path) or path.read_bytes()
        return data if data or path.suffix != TRIGGER else msgspec.json.encode(Trigger.for_incident(path.stem))

    def remove(self, path: Path) -> None:
        with self._lock:
            self._unwritten.pop(path, None)
            path.unlink(missing_ok=True)
