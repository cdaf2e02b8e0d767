"""The tap's one thread. It does, ten times a second, what the hot path has no time for."""

from __future__ import annotations

import _thread
import signal
from typing import TYPE_CHECKING

from ..core import limits, ring, settings
from ..core.consumers import POLLING, ConsumerState
from ..core.real import sleep

if TYPE_CHECKING:
    from .recorder import Recorder

_TICK_SECONDS = 0.1


class MonitorThread:
    def __init__(self, recorder: Recorder, own: ring.Ring) -> None:
        self._recorder, self._ring = recorder, own
        self._asked_at = 0, 0  # the position and the count of empty polls when a snapshot was last asked for

    def start(self) -> None:
        # Not a `threading.Thread`: the service must not find it, join it or wait for it. It takes no signal.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._run, ())
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _run(self) -> None:
        warned = False
        while not self._ring.fields[ring.ENDED]:
            try:
                sleep(_TICK_SECONDS)
                self._tick()
            except Exception as error:
                if not warned:
                    warned = True
                    settings.warn(f"the watcher met an error and goes on: {error!r}")

    def _tick(self) -> None:
        recorder, fields = self._recorder, self._ring.fields
        fields[ring.PULSE] += 1
        fields[ring.MESSAGES] = recorder.schedule.messages
        if recorder.reporter is None or recorder.snapshots is None:
            return
        watches = [watch for watch in recorder.consumers if watch.guard.on and not watch.closed]
        recorder.notice_crash()
        recorder.report_failed_tasks()
        if fields[ring.PULSE] % 5 == 0:
            recorder.reporter.flush(polling=any(watch.ticks == POLLING for watch in watches))
        recorder.snapshots.reap()
        if recorder.sink.polled:
            recorder.note_code()
            self._look_for_hangs(watches)
            self._ask_for_snapshot()

    def _look_for_hangs(self, watches: list[ConsumerState]) -> None:
        recorder, fields = self._recorder, self._ring.fields
        for watch in watches:
            if watch.ticks >= 0:
                watch.ticks += 1
        # A consumer that was only used at start-up and left open is not hanging while another one polls.
        watches = [watch for watch in watches if watch.subscribed] or sorted(watches, key=lambda it: it.ticks)[:1]
        fields[ring.HANG_AFTER_MS] = int(1000 * min((watch.hang_after for watch in watches), default=0))
        for watch in watches:
            overdue = watch.ticks == int(watch.hang_after / _TICK_SECONDS) + 2
            crashed = fields[ring.FAILED] and recorder.reporter is not None and recorder.reporter.pending is None
            if overdue and not crashed and not fields[ring.STOPPING] and recorder.reporter is not None:
                message = f"no poll for {watch.hang_after:g} s"
                failure = recorder.failures.describe_hang(message, watch.thread, _thread.get_ident())
                recorder.reporter.pending = None
                recorder.reporter.send(failure, (self._ring.steps.position, 0), watch.client)
                fields[ring.FAILED] = 1
                recorder.schedule.wake()

    def _ask_for_snapshot(self) -> None:
        """Snapshots come by the count of messages; large messages and long idleness need them sooner."""
        position, empty_polls = self._ring.steps.position, self._recorder.schedule.empty_polls
        if (
            position - self._asked_at[0] > limits.WINDOW_BYTES // 8
            or empty_polls - self._asked_at[1] > limits.WINDOW_EMPTY_POLLS // 8
        ):
            self._asked_at = position, empty_polls
            self._recorder.schedule.snapshot_at(0)
