"""Follows one run: moves its ring into the journal, reports its failures, and judges how its process ended.

The sidecar may be killed between any two lines. So a part of the ring is released only after it is in the journal or
the outbox, and adding the same thing twice to either does no harm.
"""

import itertools
import time
from typing import Any, Protocol

import zstandard

from kreplay.infra import metrics as table
from kreplay.infra.metrics import Metrics
from kreplay.model import failures, limits
from kreplay.model.records import Failure, Process
from kreplay.sidecar import notes
from kreplay.sidecar.endings import failure_at_end
from kreplay.sidecar.faults import TapFaults
from kreplay.sidecar.notes import Note
from kreplay.sidecar.outbox import Outbox
from kreplay.sidecar.rings import BadRing, RingReader
from kreplay.sidecar.spill import SpillingJournal
from kreplay.sidecar.window import WindowIndex
from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.journal.cut import Mark, read_prologue
from kreplay.tap.core import ring, wire

_BATCH_BYTES = 64 * limits.KIB  # less than this waits a while, so that an idle run makes few entries
_BATCH_SECONDS = 0.5
_STATUS_SECONDS = 0.7  # how long a dead process's parent gets to say how it ended


class Listener(Protocol):
    """Is told of each change to the journal. The sidecar passes that on to the Redis mirror and the archive."""

    def appended(self, info: RunInfo, entries: list[Entry], first_kept: int | None) -> None: ...


class Run:
    def __init__(
        self, reader: RingReader, journal: SpillingJournal, outbox: Outbox, metrics: Metrics, faults: TapFaults
    ) -> None:
        self.ring, self.id = reader, reader.path.stem
        self.index = WindowIndex()
        self._journal, self._outbox, self._metrics, self._faults = journal, outbox, metrics, faults
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._drained_at = 0.0
        self._dead_since: float | None = None
        self._in_gap = self._end_reported = False
        self._frozen = 0
        self._noted_to = reader.tail(ring.NOTES)
        self.fill = 0.0
        self.process: Process | None = None
        if window := journal.read(self.id):
            for entry in sorted(window.entries, key=lambda entry: entry.kind != "steps"):
                self.index.add(entry)
            if self.index.prologue_bytes:
                self.process = read_prologue(window)[0]
        self._at_record = not self.index.position and not reader.tail(ring.STEPS)

    @property
    def info(self) -> RunInfo:
        assert self.process is not None
        return RunInfo(self.id, self.process.service, self.process.hostname, self.process.started, time.time())

    def drain(self, listener: Listener) -> bool:
        """Move what is new into the journal. True once the run is over and nothing is left to do."""
        now = time.monotonic()
        if self._dead_since is None and not self.ring.is_alive():
            self._dead_since = now
        self.ring.refresh()
        size = max(0, self.ring.head(ring.NOTES) - self._noted_to)
        new = notes.parse(self.ring.read(ring.NOTES, self._noted_to, size), self._noted_to)
        if self.process is None:
            if not new:
                return self._dead_since is not None
            self._begin(new[0])
        self.ring.refresh()  # after the notes, so that we see every step that they refer to
        self._update_counters()
        frozen = self.ring.fields[ring.FROZEN] != self._frozen
        urgent = bool(new) or frozen or self._dead_since is not None or now - self._drained_at > _BATCH_SECONDS
        self._drain_steps(listener, urgent, now)
        self._journal_notes(listener, [note for note in new if note.end > self.index.noted_at])
        self._report_failures(new)
        if frozen:
            self._frozen = self.ring.fields[ring.FROZEN]
            message = f"no poll for {self.ring.fields[ring.HANG_AFTER_MS] / 1000:g} s"
            self._report_after_last_step(
                f"frozen-{self._frozen}", failures.hung(message, self.ring.stacks(), self._root)
            )
        assert self.process is not None
        if (first_kept := self.index.trim(self.process.window)) is not None:
            self._journal.trim(self.id, first_kept)
            listener.appended(self.info, [], first_kept)
        return self._dead_since is not None and self._finish(now - self._dead_since)

    @property
    def _root(self) -> str:
        return self.process.root if self.process else ""

    def _begin(self, note: Note) -> None:
        if not isinstance(first := note.as_record(), Process):
            raise BadRing("the start of the run has been lost")
        self.process = first
        self._journal.describe(self.info)

    def _drain_steps(self, listener: Listener, urgent: bool, now: float) -> None:
        start, head = max(self.ring.tail(ring.STEPS), self.index.position), self.ring.head(ring.STEPS)
        self.fill = self.ring.fill(ring.STEPS)
        if self.ring.tail(ring.STEPS) < start <= head:  # the last sidecar was killed before it released these
            self.ring.release(ring.STEPS, start)
        if head <= start or (not urgent and head - start < _BATCH_BYTES and self.fill < 0.25):
            return
        self._drained_at = now
        for position in range(start, head, limits.CHUNK_BYTES):
            data = self.ring.read(ring.STEPS, position, min(limits.CHUNK_BYTES, head - position))
            self._append(listener, self._entry("steps", position, data, whole=self._at_record))
            self._at_record = position + len(data) == head
            self.ring.release(ring.STEPS, position + len(data))
            self._metrics.of(table.BYTES, self.info.service).inc(len(data))

    def _entry(self, kind: Any, position: int, data: bytes, **labels: Any) -> Entry:
        packed = self._compressor.compress(data)
        return Entry(self.index.number + 1, kind, position, len(data), time.time(), packed, **labels)

    def _append(self, listener: Listener, entry: Entry) -> None:
        self._journal.append(self.id, [entry])
        self.index.add(entry)
        listener.appended(self.info, [entry], None)

    def _journal_notes(self, listener: Listener, new: list[Note]) -> None:
        kept = (note for note in new if note.tag != wire.FAILURE_NOTE)
        for are_snapshots, group in itertools.groupby(kept, lambda note: note.tag == wire.SNAPSHOT_NOTE):
            consecutive = list(group)
            if are_snapshots:
                for note in consecutive:
                    self._journal_snapshot(listener, note)
                continue
            data = b"".join(note.data for note in consecutive)
            if self.index.prologue_bytes + len(data) > limits.NOTES_BYTES:
                raise BadRing("its start-up records are larger than the tap ever writes")
            self._append(listener, self._entry("prologue", 0, data, noted_at=consecutive[-1].end))
            self._faults.count(self.info.service, self.id, consecutive)

    def _journal_snapshot(self, listener: Listener, note: Note) -> None:
        position, messages, empty_polls, body = note.as_snapshot()
        in_file = isinstance(body, str)
        if data := self.ring.read_companion(body, limits.SNAPSHOT_BYTES + limits.MIB) if in_file else wire.encode(body):
            labels = {"messages": messages, "empty_polls": empty_polls, "noted_at": note.end}
            self._append(listener, self._entry("snapshot", position, data, **labels))
            self._metrics.of(table.SNAPSHOTS, self.info.service).inc()
        if in_file:
            self.ring.remove_companion(body)

    def _report_failures(self, new: list[Note]) -> None:
        for note in new:
            if note.tag == wire.FAILURE_NOTE:
                (mark, repeats), key = note.as_failure(), f"{self.id}-{note.end}"
                if repeats:
                    self._outbox.add_repeats(self.info, key, mark.failure, mark.time, repeats)
                else:
                    self._outbox.add_failure(self.info, key, mark, lambda: self._journal.read(self.id))
            self._noted_to = note.end
            if note.tag == wire.FAILURE_NOTE:
                self._release_notes()
        if self._noted_to > self.ring.tail(ring.NOTES):
            self._release_notes()

    def _release_notes(self) -> None:
        """Notes stay in the ring while the disk is full: there they survive a restart of the sidecar."""
        if self._journal.has_saved_prologue(self.id) and self._outbox.has_saved_failures():
            self.ring.release(ring.NOTES, self._noted_to)

    def _report_after_last_step(self, key: str, failure: Failure) -> None:
        # With an end position, steps that an earlier sidecar held only in memory show up as a gap.
        end = max(self.ring.tail(ring.STEPS), self.index.position)
        mark = Mark(failure, time.time(), end=end, lost=min(self.ring.fields[ring.STEPS + ring.GAP], 1 << 62))
        self._outbox.add_failure(self.info, f"{self.id}-{key}", mark, lambda: self._journal.read(self.id))

    def _update_counters(self) -> None:
        fields, service = self.ring.fields, self.info.service
        dropped = min(fields[ring.STEPS + ring.DROPPED] + fields[ring.NOTES + ring.DROPPED], 1 << 62)
        for metric, total, counted in (
            (table.MESSAGES, fields[ring.MESSAGES], ring.COUNTED_MESSAGES),
            (table.DROPPED, dropped, ring.COUNTED_DROPPED),
        ):
            if total > fields[counted]:
                self._metrics.of(metric, service).inc(total - fields[counted])
                self.ring.set(counted, total)
                if metric is table.DROPPED and not self._in_gap:
                    self._metrics.of(table.GAPS, service).inc()
        self._in_gap = fields[ring.STEPS + ring.GAP] + fields[ring.NOTES + ring.GAP] > 0

    def _finish(self, dead_seconds: float) -> bool:
        """Reports the end of a dead process if that is a failure. True once the ring can be removed."""
        fields = self.ring.fields
        if not fields[ring.STATUS] and dead_seconds < _STATUS_SECONDS:
            return False
        if not self._end_reported:
            status = (fields[ring.STATUS] - 1) & 0xFFFF if fields[ring.STATUS] else None
            ended, stopping = bool(fields[ring.ENDED]), bool(fields[ring.STOPPING])
            reported = bool(fields[ring.FAILED]) and not fields[ring.NOTES + ring.GAP]  # unless its note was dropped
            if failure := failure_at_end(status, ended, stopping, reported, self.ring.stacks(), self._root):
                self._report_after_last_step("end", failure)
            self._end_reported = True
        return self._outbox.has_saved_failures()
