"""Stores the backlog as segments and gaps, on a thread of its own.

The sidecar may be killed between any two lines. So each stretch is noted in the run's cursor before it is stored, and
the next sidecar stores that same stretch again, under the same keys.
"""

import hashlib
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from kreplay.infra import metrics as table
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import KreplayError, Unreachable
from kreplay.model.records import is_effect
from kreplay.privacy.settings import Redactor
from kreplay.sidecar.archive.backlog import Backlog, WaitingRun
from kreplay.sidecar.archive.expirer import Expirer
from kreplay.sidecar.archive.planner import Cursor, RunEnd, Stretch, plan
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.storage.archive import segments
from kreplay.storage.archive.index import Index
from kreplay.storage.archive.messages import plausible_time
from kreplay.storage.journal.base import Entry, RunInfo
from kreplay.storage.store.objects import Store

_ROUND_SECONDS = 0.5
_CAUSES_OF_LOSS = ("dropped", "ring_full", "no_snapshot", "unreadable")


class Archiver:
    def __init__(
        self, folder: Path, store: Store, settings: ArchiveSettings, metrics: Metrics, redact: Redactor | None = None
    ) -> None:
        self._store, self._settings, self._metrics, self._redact = store, settings, metrics, redact
        self._backlog, self._expirer = Backlog(folder), Expirer(store, settings)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name="archive", daemon=True)
        self._found_idle_at: dict[str, float] = {}  # by run
        self._warned_at = -math.inf
        self._has_incident: Callable[[], bool] = lambda: False
        metrics.of(table.ARCHIVE_BACKLOG).set_function(lambda: self._backlog.bytes)

    # Called by the main loop. None of these waits for the store.

    def expect(self, service: str) -> None:
        for metric in (table.ARCHIVED_MESSAGES, table.ARCHIVED_BYTES):
            self._metrics.of(metric, service)
        for cause in _CAUSES_OF_LOSS:
            self._metrics.of(table.ARCHIVE_DROPPED, service, cause)
        self._expirer.add(service)

    def appended(self, info: RunInfo, entries: list[Entry]) -> None:
        for entry in entries:
            if not self._backlog.add(info, entry):
                self._count_loss(info, "dropped", entry.size)

    def ended(self, run: str, position: int, messages: int, lost_last_records: bool = False) -> None:
        self._backlog.end(run, RunEnd(position, messages, time.time(), lost_last_records))

    def end_all_but(self, live_runs: set[str]) -> None:
        """For the runs of an earlier sidecar whose rings are gone."""
        for run in self._backlog.runs():
            if run.info.run not in live_runs:
                chunks = [entry for entry in self._backlog.outlines(run) if not entry.is_snapshot]
                self.ended(run.info.run, chunks[-1].end if chunks else 0, 0)

    def start(self, has_incident: Callable[[], bool]) -> None:
        """While `has_incident()`, no segment is begun: the incident gets the processor and the memory."""
        self._has_incident = has_incident
        self._thread.start()
        self._expirer.start(self._stopping)

    def finish(self, seconds: float) -> None:
        """Stores all that waits, also of live runs. What is left after `seconds` stays for the next sidecar."""
        self._stopping.set()
        self._thread.join(seconds)
        if self._thread.is_alive():
            log.warning("stopping before all traffic is archived; the rest is in the spool", bytes=self._backlog.bytes)

    @property
    def is_empty(self) -> bool:
        return not self._backlog.runs()

    # The archiver's thread

    def _repeat(self) -> None:
        outage, is_last = Outage("the archive's store or backlog"), False
        while not is_last:
            is_last = self._stopping.wait(_ROUND_SECONDS)
            try:
                self.store_what_is_due(everything=is_last)
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
            except OSError as error:
                outage.note(str(error.strerror))

    def store_what_is_due(self, everything: bool = False) -> None:
        """The runs take turns. After it raises Unreachable or OSError, it is safe to call again."""
        runs = self._backlog.runs()
        while runs and (everything or not self._has_incident()):
            runs = [run for run in runs if self._store_next(run, everything)]

    def _store_next(self, run: WaitingRun, everything: bool) -> bool:
        """Returns whether the run may have more to store."""
        now, end = time.time(), run.end  # read before the entries, which are complete once it is set
        if end is None and not run.has_prologue:
            return False
        has_rested = now - self._found_idle_at.get(run.info.run, -math.inf) > limits.SEGMENT_SECONDS
        due_before = math.inf if everything else now - limits.SEGMENT_SECONDS if has_rested else -math.inf
        stretch = run.cursor.under_way or plan(run.cursor, self._backlog.outlines(run), end, due_before)
        if stretch is None:
            if end is not None:
                self._backlog.remove(run)
                self._found_idle_at.pop(run.info.run, None)
            return False
        before = replace(run.cursor, under_way=None)
        if run.cursor.under_way is None:
            stretch = replace(self._sampled(run, stretch), last_entry=run.last_saved)
            self._backlog.advance(run, replace(before, under_way=stretch))
        after = self._store_gap(run, stretch) if stretch.gap else self._store_segment(run, stretch)
        self._backlog.advance(run, after or before)
        if after is None:
            self._found_idle_at[run.info.run] = now
        return after is not None

    def _sampled(self, run: WaitingRun, stretch: Stretch) -> Stretch:
        """Only full segments are left out: a quiet service is kept whole."""
        digest = hashlib.sha256(f"{run.info.run} {run.cursor.position}".encode()).digest()
        is_full = stretch.end - run.cursor.position >= limits.SEGMENT_BYTES and not stretch.is_open_ended
        is_left_out = int.from_bytes(digest[:4], "big") / (1 << 32) >= self._settings.sample
        return replace(stretch, gap="sampled") if is_full and is_left_out and not stretch.gap else stretch

    def _store_gap(self, run: WaitingRun, stretch: Stretch) -> Cursor:
        cursor = run.cursor
        messages = max(cursor.messages, stretch.messages_at_end or 0)
        gap = replace(_outline(run, stretch), messages=messages - cursor.messages, gap=stretch.gap)
        segments.save_gap(self._store, gap)
        if stretch.gap not in ("dropped", "sampled"):  # the first was counted when it happened
            self._count_loss(run.info, stretch.gap, max(1, stretch.end - cursor.position))
        damage = {} if stretch.messages_at_end is not None else {"damaged_at": stretch.end - 1, "damage": stretch.gap}
        return replace(Cursor(position=stretch.end, messages=messages, time=gap.until), **damage)

    def _store_segment(self, run: WaitingRun, stretch: Stretch) -> Cursor | None:
        """Returns None, and stores nothing, if the service has only polled in vain and may yet get a message."""
        cursor = replace(run.cursor, under_way=None)
        try:
            cut = segments.cut(*self._backlog.read(run, stretch), cursor.position, stretch.end)
            fixture, is_whole = cut.fixture, cut.gap_at is None
            if not is_whole:
                cursor = replace(cursor, damaged_at=cut.gap_at, damage="ring_full")
            own_steps = fixture.steps[cut.first_step :] if fixture else ()
            is_idle = not any(step.messages or any(map(is_effect, step.records)) for step in own_steps)
            is_at_limit = stretch.end - stretch.snapshot.position >= limits.SEGMENT_BYTES_MOST
            has_more = any(entry.position > stretch.end for entry in self._backlog.outlines(run))
            if is_idle and is_whole and stretch.is_open_ended and not (run.end or is_at_limit or has_more):
                return None
            outline = replace(_outline(run, stretch), end=cut.end)
            if fixture is None:  # no step begins here; the index only keeps the stretch from looking deleted
                if cut.end > cursor.position:
                    segments.save_gap(self._store, replace(outline, until=outline.since))
                return replace(cursor, position=cut.end)
            if fixture.gap is not None:  # the ring dropped part of the prologue
                return replace(cursor, damaged_at=stretch.end - 1, damage="ring_full")
            messages = stretch.snapshot.messages + fixture.message_count
            outline = replace(outline, snapshot_at=stretch.snapshot.position, first_step=cut.first_step)
            outline = replace(outline, is_open_ended=stretch.is_open_ended and is_whole)
            index, size = segments.save(self._store, self._redact(fixture) if self._redact else fixture, outline)
        except Unreachable:
            raise
        except Exception as error:  # one bad stretch must not hold up the rest, or be retried for ever
            cause = error.message if isinstance(error, KreplayError) else type(error).__name__
            log.error("a stretch of traffic could not be archived", run=run.info.run, cause=cause)
            return replace(cursor, damaged_at=stretch.end - 1, damage="unreadable")
        self._metrics.of(table.ARCHIVED_MESSAGES, index.service).inc(index.messages)
        self._metrics.of(table.ARCHIVED_BYTES, index.service).inc(size)
        return replace(cursor, position=cut.end, messages=messages, time=index.until)

    def _count_loss(self, info: RunInfo, cause: str, size: int) -> None:
        self._metrics.of(table.ARCHIVE_DROPPED, info.service, cause).inc(size)
        if time.monotonic() - self._warned_at > limits.SEGMENT_SECONDS:
            self._warned_at = time.monotonic()
            log.warning("the archive has a gap", run=info.run, cause=cause)


def _outline(run: WaitingRun, stretch: Stretch) -> Index:
    """The index of a stretch, as far as it is known without its records."""
    info, until = run.info, plausible_time(stretch.time)
    return Index(
        service=info.service,
        run=info.run,
        hostname=info.hostname,
        start=run.cursor.position,
        end=stretch.end,
        since=min(plausible_time(run.cursor.time or info.started), until),
        until=until,
        messages=0,
    )
