"""Holds the call of a background thread or task until the step in which the recorded run got its answer.

A call is recorded when it ends. While one that a timer or a rebalance listener began is under way, the service goes on
polling, so its record lies in a later step than the one in which the replay is asked. The caller then waits here.

It is released where the poller waits in its turn: at a sleep, a call or a delivery report, once all that was recorded
before the answer has been done, and at the latest when the step ends. If the replay stands still instead, this build's
poller is waiting for the caller, which is released without its answer.

Two kinds of call are left waiting for good, since their answers lie outside the window: a read of the start-up that was
answered before the snapshot, and the call of a unit of work that was still under way when the recording ended.

The methods that seams call are described in `core.interfaces.replaying.Background`.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ..core import first_calls, units, waiting, wire
from ..core.real import monotonic
from ..core.recorded import CallKey
from ..core.waiting import SETTLE, Waits, Wakeup
from .look_ahead import ANYONE, LookAhead, Wanted
from .step_queue import StepQueue
from .step_records import StepRecords

if TYPE_CHECKING:
    from ..core.interfaces.replaying import Replaying

_STALL_SECONDS = 0.25  # longer than sleepers and delivery reports wait, since those may be what the poller needs
_SHUTDOWN_SECONDS = 0.05
_RELEASES_MOST = 10_000  # at the end of one step; a released caller may come back at once
_CUT_OFF = "tasks and jobs that the end of the recording cut off"


class _Waiter(Wakeup):
    def __init__(self, wanted: Wanted, subject: str = "", is_outside_window: bool = False) -> None:
        super().__init__()
        self.wanted, self.since = wanted, monotonic()
        # Names a read of the start-up. Before a snapshot, its answer may lie in the part of the run that is left out.
        self.subject = subject
        self.is_outside_window = is_outside_window  # the answer is, so the caller waits for good
        self.absent_from: object = None  # the step's records, once they have been searched in vain


class Background:
    def __init__(self, player: Replaying, records: StepRecords, steps: StepQueue, is_threaded: bool) -> None:
        self._player, self._records, self._steps, self._is_threaded = player, records, steps, is_threaded
        self._look_ahead = LookAhead(steps, lambda: player.step_number)
        self.waiters: list[_Waiter] = []
        self._listeners: dict[int, int] = {}  # by unit: the number of the step in which it began
        self._awaited_by_poller: set[object] = set()  # kinds of request, so that each costs only one stall

    def add_listener(self, unit: int) -> None:
        self._listeners[unit] = self._player.step_number

    def may_wait(self) -> bool:
        player = self._player
        # Handlers that run behind the polls are better served by a pipelined replay, which has all answers at hand.
        if self._is_threaded and player.step_number:
            unit = _unit_number()
            if unit not in self._listeners and unit not in self._steps.unfinished:
                return False
        return not (player.scheduler.owns_the_clock() or player.scheduler.finished)

    # Waiting

    def await_answer(self, key: CallKey, subject: str = "") -> Waits[None]:
        if (waiter := self._waiter_for(key, subject)) is not None:
            yield from self._wait(waiter)

    async def await_answer_in_task(self, key: CallKey, subject: str = "") -> None:
        if (waiter := self._waiter_for(key, subject)) is None:
            return
        try:
            await waiting.run_async(self._wait(waiter))
        except sys.modules["asyncio"].CancelledError:
            if not (waiter.is_outside_window or waiter.subject) or self._is_to_come(waiter.wanted):
                raise
            # If polling goes on, this is the build's own time-out, which the real answer may have beaten. The caller
            # then finds no answer, and the replay is incomplete. If not, the build is shutting down.
            await waiting.run_async(self._wait(waiter := _Waiter(waiter.wanted), _SHUTDOWN_SECONDS))
            if not waiter.notified:
                raise

    def await_output(self, topic: str) -> Waits[None]:
        unit = _unit_number()
        if unit in self._listeners and not self._player.scheduler.finished:
            waiter = _Waiter(Wanted(topic, unit))
            is_first_step = self._listeners[unit] == self._player.step_number  # there its records have no mark yet
            if is_first_step and self._records.find(Wanted(topic, ANYONE)) is not None:
                return
            if not self._is_due(waiter) and (is_first_step or self._is_to_come(waiter.wanted)):
                yield from self._wait(waiter)

    def _waiter_for(self, key: CallKey, subject: str) -> _Waiter | None:
        wanted, calls = Wanted(key, _unit_number()), self._records.calls
        if self._records.find(wanted) is not None:
            return None
        if wanted.unit in self._steps.unfinished:
            return None if self._records.caller_has_more() else self._cut_off(wanted)
        is_answerable = calls.earlier(key) is not None or any(given.matches(*key) for given in calls.supplied)
        if subject and not is_answerable and self._was_made_in_start_up(key):
            return _Waiter(wanted, subject)
        return _Waiter(wanted) if self._look_ahead.finds(wanted) else None

    def _cut_off(self, wanted: Wanted) -> _Waiter:
        self._player.omit(units.OMISSION_KIND, _CUT_OFF, "each was left waiting at its last call")
        return _Waiter(wanted, is_outside_window=True)

    def _was_made_in_start_up(self, key: CallKey) -> bool:
        player = self._player
        if player.step_number:
            return False
        return self._records.calls.earlier(player.key_of(first_calls.marker(player, *key[:2]))) is not None

    def _wait(self, waiter: _Waiter, stall_seconds: float = _STALL_SECONDS) -> Waits[None]:
        request = waiter.wanted.request
        kind = request if isinstance(request, str) else request[:2], self._player.step_number == 0
        self.waiters.append(waiter)
        try:
            while not (waiter.notified or kind in self._awaited_by_poller):
                yield waiter, stall_seconds
                # The poller is most likely waiting for whoever came last.
                if self.waiters[-1:] == [waiter] and self._player.scheduler.is_stalled(waiter.since, stall_seconds):
                    self._awaited_by_poller.add(kind)
                    for other in self.waiters:
                        other.since = monotonic()
        finally:
            self._remove(waiter)

    # Releasing

    def serve(self) -> Waits[None]:
        while waiter := next((it for it in tuple(self.waiters) if self._is_due(it)), None):
            yield from self._release(waiter)

    def end_step(self) -> Waits[None]:
        """Release all those whom no later step will answer. The next plan, if there is one, has been loaded."""
        for _ in range(_RELEASES_MOST):
            yield from self.serve()
            if (waiter := next((it for it in tuple(self.waiters) if not self._goes_on_waiting(it)), None)) is None:
                return
            yield from self._release(waiter)

    def _goes_on_waiting(self, waiter: _Waiter) -> bool:
        if self._record_for(waiter) is not None:
            return False
        if waiter.is_outside_window or self._look_ahead.finds(waiter.wanted):
            return True
        if waiter.subject and self._steps.snapshot is not None:
            waiter.is_outside_window = True
            reason = "it came after the first poll and before the window; its thread or task was left waiting"
            self._player.omit("answer", f"the answer to {waiter.subject[:200]}", reason)
        return waiter.is_outside_window

    def _release(self, waiter: _Waiter) -> Waits[None]:
        self._remove(waiter)
        waiter.notify()
        yield SETTLE

    def _remove(self, waiter: _Waiter) -> None:
        with suppress(ValueError):  # both the waiter and whoever releases it remove it
            self.waiters.remove(waiter)

    def _record_for(self, waiter: _Waiter) -> wire.Record | None:
        """A pipelined replay has the same long list of records in every step, so a search in vain is not repeated."""
        if waiter.absent_from is self._records.current:
            return None
        if (record := self._records.find(waiter.wanted)) is None:
            waiter.absent_from = self._records.current
        return record

    def _is_due(self, waiter: _Waiter) -> bool:
        record = self._record_for(waiter)
        return record is not None and self._records.is_next(record)

    def _is_to_come(self, wanted: Wanted) -> bool:
        return self._records.find(wanted) is not None or self._look_ahead.finds(wanted)


def _unit_number() -> int:
    unit = units.current()
    return unit.number if unit and unit.number > 0 else ANYONE
