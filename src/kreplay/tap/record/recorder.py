"""The tap's recording side, as seams see it. Nothing here may raise into the service or wait for anything.

The recorder joins four parts. The sink takes records, the schedule says when there is work between steps,
`Snapshots` saves the service's state, and the failure reporter tells the sidecar about failures. The last two exist
only once the service has made a consumer.
"""

from __future__ import annotations

import atexit
import sys
from _thread import get_ident
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..core import build, first_calls, guard, records, ring, settings, units
from ..core.base import BaseTap, Request
from ..core.consumers import ConsumerState
from ..core.guard import Guard
from ..core.real import getpid, urandom
from ..core.records import Mark
from .failure_reporter import FailureReporter
from .handover import GilHandover
from .hidden_fork import ForkHooks
from .monitor import MonitorThread
from .process import describe_process, own_packages
from .reads import Readers
from .schedule import SnapshotSchedule
from .sink import RecordSink
from .snapshots import Snapshots
from .stack_dumps import StackDumps

if TYPE_CHECKING:
    from ..core.interfaces.recording import Recording, UnfinishedCall

    def _implements(recorder: Recorder) -> Recording:
        return recorder


class Recorder(BaseTap):
    """Implements `interfaces.recording.Recording`, where the seams' fields and methods are explained."""

    def __init__(self, given: settings.Settings) -> None:
        self.settings, self._packages = given, own_packages(given)
        code = build.OwnCode(build.find_root(given.arguments), self._packages)
        super().__init__(code, given.unmasked, given.dead_letter)
        self.sink = RecordSink()
        self.schedule = SnapshotSchedule(given.window)
        self.ring: ring.Ring | None = None
        self.snapshots: Snapshots | None = None
        self.reporter: FailureReporter | None = None
        self.consumers: list[ConsumerState] = []
        self.lineage: list[tuple[str, int]] = []
        self.unfinished: dict[UnfinishedCall, int] = {}
        self.background: set[int] = set()
        self.on_unsaved_state: Callable[[str, str], object] = lambda subject, reason: None
        self.on_unrecorded: Callable[[str, str, str], object] = lambda client, subject, advice: None
        self._guards: dict[str, Guard] = {}
        self._readers = Readers(self.sites, self.sink, self.guard("reads"))
        self._handover = GilHandover()
        self._stack_dumps: StackDumps | None = None
        self._fork_hooks = ForkHooks(self._after_fork)
        atexit.register(self.end)

    # Faults in the tap

    def guard(self, seam: str) -> Guard:
        if seam not in self._guards:
            self._guards[seam] = Guard(seam, self._report_fault, self.settings.faults_raise)
        return self._guards[seam]

    def _report_fault(self, seam: str, fault: str) -> None:
        settings.warn(f"no longer recording {seam}, after an error in kreplay itself ({fault}). The service goes on.")
        self.sink.write_fault(records.omission(guard.OMISSION_KIND, seam, f"kreplay stopped recording it: {fault}"))

    # The life of the run

    @property
    def has_ring(self) -> bool:
        return self.ring is not None

    def add_consumer(self, client: int, max_poll_seconds: float, seam_guard: Guard) -> ConsumerState:
        consumer = ConsumerState(client, self.settings.hang_after or max_poll_seconds, seam_guard)
        self.consumers = [*(other for other in self.consumers if not other.closed), consumer]
        if self.ring is None and not self.sink.stopped:
            try:
                self._open_ring(consumer.hang_after)
            except Exception as error:
                self.stop(f"cannot make a ring in {self.settings.spool}: {getattr(error, 'strerror', None) or error}")
        return consumer

    def _open_ring(self, hang_after: float) -> None:
        given = self.settings
        own = ring.Ring(given.spool, f"{given.launch}-{getpid()}-{urandom(2).hex()}", given.ring_bytes)
        own.notes.put(describe_process(given, self.code.root, self._packages, self.lineage, hang_after, self.masker))
        self.sink.attach(own)
        own.steps.on_gap = lambda: self.schedule.snapshot_at(0)
        self.ring, self.reporter = own, FailureReporter(own, self.failures)
        self.snapshots = Snapshots(
            own, self.code, self.masker, self.find_scopes, given.snapshot_share, self._fork_hooks, self.on_unsaved_state
        )
        self._stack_dumps = StackDumps(own.path)
        MonitorThread(self, own, self._handover).start()

    def stop(self, reason: str = "") -> None:
        if reason:
            settings.warn(f"not recording: {reason}")
        self.reporter = None
        self.schedule.stop()
        self.sink.stop()

    def _after_fork(self) -> None:
        """Called in every child, a snapshot's included. The ring stays the parent's."""
        if self._stack_dumps is not None:
            self._stack_dumps.after_fork()
        self.ring = self.snapshots = self.reporter = self._stack_dumps = None
        self.consumers = []
        self.sink.after_fork()
        # A child that is forked after the first poll has no start that a replay could repeat.
        if self.sink.polled:
            self.stop()

    def end(self) -> None:
        """The process is ending in good order, which may still be after a crash."""
        if self.ring is not None:
            self.guard("failures").run(self._report_last_failures)
            self.ring.fields[ring.MESSAGES], self.ring.fields[ring.ENDED] = self.schedule.messages, 1
        self.guard("exit").run(self.code.release_modules)

    def _report_last_failures(self) -> None:
        self.notice_crash()
        self.report_failed_tasks(now=True)
        if self.reporter is not None:
            self.reporter.flush(everything=True)

    # Between steps

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        super().add_invariant(name, check)
        self.schedule.wake()

    def snapshot_is_next(self) -> bool:
        return self.schedule.snapshot_is_due and self.snapshots is not None and self.snapshots.allowed()

    def between_steps(self, client: int, may_snapshot: bool = True) -> None:
        own, snapshots, reporter = self.ring, self.snapshots, self.reporter
        if own is None or snapshots is None or reporter is None:
            self.schedule.stop()
            return
        self._settle_calls()
        if not self.sink.polled:
            self._end_prologue(own, snapshots)
        elif self.invariants:
            self.check_invariants()
        reporter.step_over()
        if may_snapshot and self.schedule.snapshot_is_due:
            self._snapshot(snapshots, client)
        if self.invariants or reporter.pending or self.unfinished:
            self.schedule.wake()
        else:
            self.schedule.rest()
        self._handover.offer()

    def _settle_calls(self) -> None:
        """A call belongs to its step, also when the service has not read the answer to its end."""
        for call, thread in tuple(self.unfinished.items()):
            if thread == get_ident():
                call.settle()

    def _end_prologue(self, own: ring.Ring, snapshots: Snapshots) -> None:
        self.note_code()
        # Set now, since native code may take the GIL for good before the monitor thread first runs.
        own.fields[ring.HANG_AFTER_MS] = int(1000 * min(consumer.hang_after for consumer in self.consumers))
        self.sink.end_prologue(own)
        self.background = first_calls.other_callers(self.tasks)
        self.schedule.snapshot_taken()
        self.guard("snapshots").run(snapshots.take_baseline)

    def _snapshot(self, snapshots: Snapshots, client: int) -> None:
        schedule = self.schedule
        if snapshots.allowed():
            schedule.snapshot_taken()
            self.guard("snapshots").run(snapshots.take, client, schedule.messages, schedule.empty_polls)
        else:
            schedule.snapshot_refused()

    # The build's files

    def note_code(self) -> None:
        if (record := self.code.describe_new()) is not None:
            self.sink.write_prologue(record)

    def note_written(self, path: str) -> None:
        if self.code.disregard(path):
            self.sink.write_prologue(records.code([(self.code.name_of(path) or path, "")]))

    # Reads and calls

    def enable_thread_tagging(self) -> None:
        self.sink.enable_thread_tagging()

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1, size: int = 0) -> Callable[..., Any]:
        return self._readers.make(source, real, depth, size)

    def note_call(
        self, request: Request, answer: object = None, error: BaseException | None = None, received: bytes | None = None
    ) -> None:
        encode = self.encoder.encode
        record = records.call(
            request.seam,
            request.operation,
            self.masker.data(encode(request.arguments)),
            encode(answer),
            None if error is None else encode(error),
            request.effect,
            request.lasting,
            request.sent,
            received,
        )
        if request.lasting:
            self.sink.write_prologue(record)
        else:
            self.sink.put(record)

    def omit(self, kind: str, subject: str, reason: str) -> None:
        self.sink.write_prologue(records.omission(kind, subject, reason))

    # Failures

    def mark(self) -> Mark:
        return (self.ring.steps.position if self.ring else 0), self.sink.thread

    def fail(
        self,
        kind: str,
        error: BaseException | None = None,
        subject: str = "",
        message: str = "",
        at: Mark | None = None,
    ) -> None:
        reporter = self.reporter
        if reporter is None or (kind == "logged_error" and (not self.sink.polled or self.sink.inside_call)):
            return
        # Tried even after an earlier fault: the next failure may be the incident that matters.
        try:
            if kind == "logged_error" and any(task._exception is error for task in tuple(self.tasks.crashed)):
                return  # the service has come upon a crash that is already reported
            if kind == "crash":
                self._settle_calls()
                self.note_code()
            if (unit := units.current()) is not None:
                self.sink.put(units.over_record(unit, units.FAILED))
            if (brief := reporter.add(kind, error, subject, message, at or self.mark())) is not None:
                self.sink.put(records.failure(brief))
            self.schedule.wake()
        except Exception as fault:
            self.guard("failures").fault(fault)

    def notice_crash(self) -> None:
        """The service may have replaced `sys.excepthook`, but the interpreter sets `sys.last_value` in any case."""
        error = getattr(sys, "last_value", None)
        if isinstance(error, Exception):
            position, _ = self.mark()
            self.fail("crash", error, at=(position, 0))
