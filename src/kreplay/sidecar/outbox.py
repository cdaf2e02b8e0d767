"""Failures and triggers on their way out. They wait in the spool, so they outlast an outage and a restart."""

import shutil
import threading
from collections.abc import Callable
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

CASE, TRIGGER = ".case", ".trigger"
_COUNTS = "counts.json"
_REMEMBERED_KEYS = 256


class PendingFailure(msgspec.Struct):
    """A failure with its window. The same case always gives the same fixture."""

    occurrence: Occurrence
    mark: Mark
    window: Window
    format: int = 1


class _Counts(msgspec.Struct):
    """Failures that need no fixture."""

    growing: dict[str, Occurrence] = {}  # by incident
    sealed: Occurrence | None = None  # the store may have it already, so it is only ever sent again as it is
    taken_in: list[str] = []  # the latest keys, since a sidecar that was killed reads its last note again
    format: int = 1


class Outbox:
    def __init__(self, folder: Path, metrics: Metrics) -> None:
        folder.mkdir(0o770, exist_ok=True)
        for torn in folder.glob(".*.new"):
            torn.unlink()
        self._folder, self._metrics = folder, metrics
        self.has_news = threading.Event()
        self._lock = threading.RLock()
        try:
            self._counts = msgspec.json.decode((folder / _COUNTS).read_bytes(), type=_Counts)
        except (FileNotFoundError, msgspec.MsgspecError):
            self._counts = _Counts()
        self._count_is_out = False
        self._unwritten: dict[Path, bytes] = {}  # while the spool's disk is full
        self.sated: set[tuple[str, str]] = set()  # incident and run, where the store has fixtures enough
        metrics.of(table.OUTBOX).set_function(lambda: len(self.waiting(CASE) + self.waiting(TRIGGER)))

    def add_failure(self, info: RunInfo, key: str, mark: Mark, read_window: Callable[[], Window | None]) -> None:
        incident = failures.signature(info.service, mark.failure)
        name, cases = f"{incident}-{key}{CASE}", self.waiting(CASE)
        if key in self._counts.taken_in or self._folder / name in cases:
            return
        alike = [path for path in cases if path.name.startswith(incident)]
        # Repeats get half of the room, so that they cannot crowd out a new incident.
        share = 2 if alike else 1
        wanted = len(alike) < limits.FIXTURES_PER_BUILD and (incident, info.run) not in self.sated
        window = read_window() if wanted and len(cases) < limits.OUTBOX_CASES // share else None
        if window is not None:
            size = sum(map(self._size, cases)) + sum(len(entry.data) for entry in window.entries)
            if size > limits.OUTBOX_BYTES // share:
                log.warning("the outbox is full; keeping a failure without its steps", run=info.run)
                window = None if alike else Window(window.info, [it for it in window.entries if it.kind == "prologue"])
        if window is None:
            self.add_repeats(info, key, mark.failure, mark.time, 1)
            return
        self._metrics.of(table.FAILURES, info.service, mark.failure.kind).inc()
        case = PendingFailure(Occurrence(incident, info.service, key, mark.time), mark, window)
        if self._write(name, msgspec.msgpack.encode(case)):
            self._take_in(key)
        self.has_news.set()

    def add_repeats(self, info: RunInfo, key: str, failure: Failure, when: float, count: int) -> None:
        incident = failures.signature(info.service, failure)
        with self._lock:
            if key in self._counts.taken_in:
                return
            self._metrics.of(table.FAILURES, info.service, failure.kind).inc(count)
            growing = self._counts.growing
            if incident in growing:
                growing[incident] = replace(growing[incident], time=when, count=growing[incident].count + count)
            elif len(growing) < limits.OUTBOX_COUNTS:
                growing[incident] = Occurrence(incident, info.service, key, when, count)
            self._take_in(key)

    def _take_in(self, key: str) -> None:
        with self._lock:
            self._counts.taken_in = [*self._counts.taken_in, key][-_REMEMBERED_KEYS:]
            self._write(_COUNTS, msgspec.json.encode(self._counts))

    def take_count(self) -> Occurrence | None:
        """The next count to deliver. Asking says that the store has the last one, unless that was put back."""
        with self._lock:
            counts = self._counts
            if self._count_is_out or (counts.sealed is None and counts.growing):
                counts.sealed = counts.growing.pop(next(iter(counts.growing))) if counts.growing else None
                self._write(_COUNTS, msgspec.json.encode(counts))
            self._count_is_out = counts.sealed is not None
            return counts.sealed

    def add_count(self, occurrence: Occurrence) -> None:
        """Put back what `take_count` gave."""
        with self._lock:
            self._counts.sealed, self._count_is_out = occurrence, False

    def add_trigger(self, trigger: Trigger) -> None:
        if not self._write(trigger.fixture + TRIGGER, msgspec.json.encode(trigger)):
            with suppress(OSError):  # an empty file fits on a full disk, and its name is enough to go on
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

    def has_saved_cases(self) -> bool:
        """Whether a kill would lose no case. Tries the disk again for what is only in memory."""
        with self._lock:
            free = shutil.disk_usage(self._folder).free if self._unwritten else 0
            waiting = list(self._unwritten.items())
            saved = {path: len(data) <= free and self._write(path.name, data) for path, data in waiting}
        return all(done for path, done in saved.items() if path.suffix == CASE)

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
