"""The tap's only thread in the service. Ten times a second it does the work that the polling thread has no time for.

It looks for hangs and unreported crashes, collects the snapshot's child, prefaults the ring, and shows the launcher
that it is alive. It is a real thread even under gevent or eventlet. `threading` does not know of it, and it takes no
signals.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ..core import limits, procfs, real, ring, settings
from ..core.consumers import POLLING, TICK_SECONDS, ConsumerState
from . import libc
from .prefault import Prefaulter

if TYPE_CHECKING:
    import signal

    from ..core.failures import Failures
    from ..core.guard import Guard
    from .failure_reporter import FailureReporter
    from .handover import GilHandover
    from .schedule import SnapshotSchedule
    from .sink import RecordSink
    from .snapshots import Snapshots

    class Monitored(Protocol):
        """What the thread uses of the recorder."""

        consumers: list[ConsumerState]
        failures: Failures
        reporter: FailureReporter | None  # None once the recorder has stopped
        schedule: SnapshotSchedule
        sink: RecordSink
        snapshots: Snapshots | None

        def guard(self, seam: str) -> Guard: ...
        def notice_crash(self) -> None: ...
        def report_failed_tasks(self) -> None: ...
        def note_code(self) -> None: ...

else:  # gevent and eventlet patch `signal`, but not this
    import _signal as signal

_TICKS_PER_FLUSH = 5
_SNAPSHOTS_PER_WINDOW = 8  # when a window is limited by its bytes or empty polls


class MonitorThread:
    def __init__(self, recorder: Monitored, own: ring.Ring, handover: GilHandover) -> None:
        calls, self._handover = libc.load(), handover
        self._recorder, self._ring, self._prefaulter = recorder, own, Prefaulter(own, calls)
        self._last_request = 0, 0  # the position and the count of empty polls when a snapshot was last asked for
        is_launchers_child = str(real.getppid()) == settings.unrecorded(settings.LAUNCHER_PID)
        self._launcher = procfs.ProcessStatus(real.getppid(), calls.pread) if is_launchers_child else None

    def start(self) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the new thread inherits this
            real.start_new_thread(self._run, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self) -> None:
        """A job that fails is reported once, and tried again at the next tick. The other jobs do not depend on it."""
        fields, guard = self._ring.fields, self._recorder.guard
        jobs = (
            (self._stop_with_launcher, guard("monitor")),
            (self._report_failures, guard("failures")),
            (self._look_for_hangs, guard("monitor")),
            (self._note_new_code, guard("monitor")),
            (self._tend_snapshots, guard("snapshots")),
            (self._prefaulter.tick, guard("monitor")),
        )
        guard("monitor").run(self._prefaulter.tick)
        while True:
            self._handover.want_in(TICK_SECONDS)
            real.sleep(TICK_SECONDS)
            if fields[ring.ENDED]:
                return
            self._handover.want_in(0)  # a job may give up the GIL for a system call
            fields[ring.PULSE] += 1
            fields[ring.MESSAGES] = self._recorder.schedule.messages
            for job, job_guard in jobs:
                try:
                    job()
                except Exception as error:
                    job_guard.fault(error)

    def _stop_with_launcher(self) -> None:
        """The launcher cannot pass SIGSTOP on, so the service stops itself. SIGCONT is passed on as usual."""
        if self._launcher is not None and self._launcher.state() == procfs.STOPPED:
            self._ring.fields[ring.STOPPED_WITH_LAUNCHER] = 1
            signal.raise_signal(signal.SIGSTOP)  # at this thread, so that the next line waits for SIGCONT
            self._ring.fields[ring.STOPPED_WITH_LAUNCHER] = 0

    def _open_consumers(self) -> list[ConsumerState]:
        """Leaves out those whose seam is off, since their polls are no longer seen."""
        return [consumer for consumer in self._recorder.consumers if consumer.guard.on and not consumer.closed]

    def _report_failures(self) -> None:
        if (reporter := self._recorder.reporter) is None:
            return
        self._recorder.notice_crash()
        self._recorder.report_failed_tasks()
        if self._ring.fields[ring.PULSE] % _TICKS_PER_FLUSH == 0:
            reporter.flush(polling=any(consumer.ticks == POLLING for consumer in self._open_consumers()))

    def _note_new_code(self) -> None:
        if self._recorder.sink.polled and not self._recorder.sink.stopped:
            self._recorder.note_code()

    def _look_for_hangs(self) -> None:
        reporter, fields = self._recorder.reporter, self._ring.fields
        if reporter is None or not self._recorder.sink.polled:
            return
        consumers = self._open_consumers()
        for consumer in consumers:
            if consumer.ticks >= 0:
                consumer.ticks += 1
        # A consumer that was only used at start-up and left open is not hanging while another one polls.
        subscribed = [consumer for consumer in consumers if consumer.subscribed]
        expected_to_poll = subscribed or sorted(consumers, key=lambda consumer: consumer.ticks)[:1]
        fields[ring.HANG_AFTER_MS] = int(1000 * min((consumer.hang_after for consumer in expected_to_poll), default=0))
        for consumer in expected_to_poll:
            is_just_overdue = consumer.ticks == int(consumer.hang_after / TICK_SECONDS) + 2
            has_crashed = fields[ring.FAILED] and reporter.pending is None
            if is_just_overdue and not has_crashed and not fields[ring.STOPPING]:
                self._report_hang(reporter, consumer)

    def _report_hang(self, reporter: FailureReporter, consumer: ConsumerState) -> None:
        message = f"no poll for {consumer.hang_after:g} s"
        failure = self._recorder.failures.describe_hang(message, consumer.thread, real.get_ident())
        reporter.pending = None  # a hang is worse than an error that this step has logged
        reporter.send(failure, (self._ring.steps.position, 0), consumer.client)
        self._ring.fields[ring.FAILED] = 1
        self._recorder.schedule.wake()

    def _tend_snapshots(self) -> None:
        """The schedule counts messages. Large messages and long idle times need a snapshot sooner."""
        snapshots, schedule = self._recorder.snapshots, self._recorder.schedule
        if snapshots is None or self._recorder.sink.stopped or not self._recorder.sink.polled:
            return
        snapshots.collect_child()
        position, empty_polls = self._ring.steps.position, schedule.empty_polls
        last_position, last_empty_polls = self._last_request
        if (
            position - last_position > limits.WINDOW_BYTES // _SNAPSHOTS_PER_WINDOW
            or empty_polls - last_empty_polls > limits.WINDOW_EMPTY_POLLS // _SNAPSHOTS_PER_WINDOW
        ):
            self._last_request = position, empty_polls
            schedule.snapshot_at(0)
