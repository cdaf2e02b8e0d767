"""Copies the spool's journal to Redis, and copies a window again after an outage, a flush or an eviction.

Nothing else writes records to Redis, so this is where they are redacted and encrypted.
"""

import threading
import time
from dataclasses import dataclass, field

from msgspec import structs

from kreplay.infra import metrics as table
from kreplay.infra.logs import Outage
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.privacy.settings import Redactor
from kreplay.sidecar.redacted import RedactedWindows
from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.journal.encrypted import encrypted
from kreplay.storage.journal.local import LocalJournal
from kreplay.storage.journal.streams import RedisJournal

HEARTBEAT_SECONDS = 1.0
_QUEUED_BYTES = 16 * limits.MIB
_ENDED_RUNS = 1_000


@dataclass
class _Copy:
    """The state of one run's copy in Redis."""

    info: RunInfo
    entries: list[Entry] = field(default_factory=list)  # not sent yet
    first_kept: int | None = None
    in_sync: bool = False  # Redis has everything but `entries`
    has_steps: bool = False
    heartbeat_at: float = 0.0


class Mirror(threading.Thread):
    def __init__(
        self, local: LocalJournal, redis: RedisJournal | None, metrics: Metrics, redact: Redactor | None = None
    ) -> None:
        super().__init__(name="mirror", daemon=True)
        self._local, self._redis, self._lag = local, redis, metrics.of(table.JOURNAL_LAG)
        self._redacted = RedactedWindows(local, redact, self._replace_window) if redact and redis else None
        self._copies: dict[str, _Copy] = {}
        self._changed = threading.Condition()
        self._has_work = self._stopping = False
        self._outage = Outage("Redis")
        self._in_sync_at = time.monotonic()
        self._lag.set_function(lambda: time.monotonic() - self._in_sync_at if self._copies else 0)

    def appended(self, info: RunInfo, entries: list[Entry], first_kept: int | None) -> None:
        if self._redis is None:
            return
        if self._redacted is not None:
            self._redacted.changed(info)
            entries, first_kept = [], None
        with self._changed:
            if not self._copies:
                self._in_sync_at = time.monotonic()
            copy = self._copies.setdefault(info.run, _Copy(info))
            copy.entries += entries
            copy.first_kept = first_kept or copy.first_kept
            if self._outage.ongoing or sum(len(entry.data) for entry in copy.entries) > _QUEUED_BYTES:
                copy.entries, copy.in_sync = [], False
            self._has_work = True
            self._changed.notify()

    def _replace_window(self, run: str, entry: Entry) -> None:
        with self._changed:
            if copy := self._copies.get(run):
                copy.entries, copy.first_kept, self._has_work = [entry], entry.number, True
                self._changed.notify()

    def ended(self, info: RunInfo) -> None:
        """Marks a run as ended. Call it also when only the sidecar stops, or a worker reports the run as lost."""
        if self._redacted is not None:
            self._redacted.forget(info.run)
        with self._changed:
            if copy := self._copies.get(info.run):
                copy.info, copy.heartbeat_at = structs.replace(info, ended=True), 0.0
            if len(self._copies) > _ENDED_RUNS:
                self._copies.pop(info.run, None)
            self._has_work = True
            self._changed.notify()

    def finish(self, seconds: float) -> None:
        if self._redacted is not None:
            self._redacted.stop.set()
        with self._changed:
            self._stopping = self._has_work = True
            self._changed.notify()
        self.join(seconds)

    def run(self) -> None:
        if self._redacted is not None:
            self._redacted.start()
        while self._redis is not None:
            with self._changed:
                self._changed.wait_for(lambda: self._has_work, HEARTBEAT_SECONDS)
                copies, self._has_work, stopping = list(self._copies.values()), False, self._stopping
            began = time.monotonic()
            try:
                for copy in copies:
                    self._send(self._redis, copy)
            except Unreachable as error:
                self._outage.note(error.message)
                copy.in_sync = False
                time.sleep(0 if stopping else HEARTBEAT_SECONDS / 2)
            else:
                self._in_sync_at = began
                if copies:
                    self._outage.over()
            if stopping:
                return

    def _send(self, redis: RedisJournal, copy: _Copy) -> None:
        info, heartbeat_due = copy.info, time.monotonic() - copy.heartbeat_at >= HEARTBEAT_SECONDS
        if heartbeat_due and copy.in_sync:
            prologue, steps = redis.lengths(info.run)
            copy.in_sync = (prologue > 0 or self._redacted is not None) and (steps > 0 or not copy.has_steps)
        with self._changed:
            entries, first_kept, in_sync = copy.entries, copy.first_kept, copy.in_sync
            copy.entries, copy.first_kept, copy.in_sync = [], None, True
        if not in_sync:
            redis.remove(info.run)
            window = (self._redacted or self._local).read(info.run)
            entries, heartbeat_due = window.entries if window else entries, True
        for start in range(0, len(entries), 64):
            redis.append(info.run, encrypted(info.run, entries[start : start + 64]))
        copy.has_steps |= any(entry.kind != "prologue" for entry in entries)
        if first_kept is not None:
            redis.trim(info.run, first_kept)
        if heartbeat_due or info.ended:
            redis.describe(structs.replace(info, heartbeat=time.time()))
            copy.heartbeat_at = time.monotonic()
        if info.ended:
            with self._changed:
                self._copies.pop(info.run, None)
