"""Holds the call of a background thread or task until the step in which the recorded run got its answer.

A call is recorded when it ends. While one that a timer or a rebalance listener began is under way, the service goes on
polling, so its record lies in a later step than the one in which the replay is asked. The caller then waits here.

It is released where the poller waits in its turn: at a sleep, a call or a delivery report, once all that was recorded
before the answer has been done, and at the latest when the step ends. If the replay stands still instead, this build's
poller is waiting for the caller, which is released without its answer.

The methods that seams call are described in `core.interfaces.replaying.Background`.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from ..core import first_calls, units, waiting
from ..core.real import monotonic
from ..core.recorded import CallKey
from ..core.waiting import SETTLE, Waits, Wakeup
from .look_ahead import ANYONE, LookAhead, Wanted
from .step_queue import StepQueue
from .step_records import StepRecords

if TYPE_CHECKING:
    from ..core.interfaces.replaying import Replaying

_STALL_SECONDS = 0.25  # longer than sleepers and delivery reports wait, since those may be what the poller needs


class _Waiter(Wakeup):
    def __init__(self, wanted: Wanted, subject: str = "") -> None:
        super().__init__()
        self.wanted, self.since = wanted, monotonic()
        # Names a read of the start-up. Before a snapshot, its answer may lie in the part of the run that is left out.
        self.subject = subject
        self.was_answered_before_window = False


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
        # Handlers that run behind the polls are better served by a pipelined replay, which cannot help the start-up.
        if self._is_threaded and player.step_number and _unit_number() not in self._listeners:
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
            if not waiter.subject or self._is_to_come(waiter.wanted):
                raise
            # If polling goes on, this is the build's own time-out, which the real answer may have beaten. The caller
            # then finds no answer, and the replay is incomplete. If not, the build is shutting down.
            await waiting.run_async(self._wait(waiter := _Waiter(waiter.wanted)))
            if not waiter.notified:
                raise

    def await_output(self, topic: str) -> Waits[None]:
        unit = _unit_number()
        if unit in self._listeners and not self._player.scheduler.finished:
            wanted = Wanted(topic, unit)
            is_first_step = self._listeners[unit] == self._player.step_number  # there its records have no mark yet
            if is_first_step and self._records.find(Wanted(topic, ANYONE)) is not None:
                return
            if not self._is_due(wanted) and (is_first_step or self._is_to_come(wanted)):
                yield from self._wait(_Waiter(wanted))

    def _waiter_for(self, key: CallKey, subject: str) -> _Waiter | None:
        wanted, calls = Wanted(key, _unit_number()), self._records.calls
        if self._records.find(wanted) is not None:
            return None
        is_answerable = calls.earlier(key) is not None or any(given.matches(*key) for given in calls.supplied)
        if subject and not is_answerable and self._was_made_in_start_up(key):
            return _Waiter(wanted, subject)
        return _Waiter(wanted) if self._look_ahead.finds(wanted) else None

    def _was_made_in_start_up(self, key: CallKey) -> bool:
        player = self._player
        if player.step_number:
            return False
        return self._records.calls.earlier(player.key_of(first_calls.marker(player, *key[:2]))) is not None

    def _wait(self, waiter: _Waiter) -> Waits[None]:
        request = waiter.wanted.request
        kind = request if isinstance(request, str) else request[:2], self._player.step_number == 0
        if kind in self._awaited_by_poller:
            return
        self.waiters.append(waiter)
        try:
            while not waiter.notified:
                yield waiter, _STALL_SECONDS
                # The poller is most likely waiting for whoever came last.
                if self.waiters[-1:] == [waiter] and self._player.scheduler.is_stalled(waiter.since, _STALL_SECONDS):
                    self._awaited_by_poller.add(kind)
                    for other in self.waiters:
                        other.since = monotonic()
                    return
        finally:
            self._remove(waiter)

    # Releasing

    def serve(self) -> Waits[None]:
        while waiter := next((it for it in tuple(self.waiters) if self._is_due(it.wanted)), None):
            yield from self._release(waiter)

    def end_step(self) -> Waits[None]:
        """Release all those whom no later step will answer. The next plan, if there is one, has been loaded."""
        for _ in range(len(self.waiters) + len(self._records.unused())):  # a released caller may come back at once
            yield from self.serve()
            if (waiter := next((it for it in tuple(self.waiters) if not self._goes_on_waiting(it)), None)) is None:
                return
            yield from self._release(waiter)

    def _goes_on_waiting(self, waiter: _Waiter) -> bool:
        if self._records.find(waiter.wanted) is not None:
            return False
        if waiter.was_answered_before_window or self._look_ahead.finds(waiter.wanted):
            return True
        if waiter.subject and self._steps.snapshot is not None:
            waiter.was_answered_before_window = True
            reason = "it came after the first poll and before the window; its thread or task was left waiting"
            self._player.omit("answer", f"the answer to {waiter.subject[:200]}", reason)
        return waiter.was_answered_before_window

    def _release(self, waiter: _Waiter) -> Waits[None]:
        self._remove(waiter)
        waiter.notify()
        yield SETTLE

    def _remove(self, waiter: _Waiter) -> None:
        with suppress(ValueError):  # both the waiter and whoever releases it remove it
            self.waiters.remove(waiter)

    def _is_due(self, wanted: Wanted) -> bool:
        record = self._records.find(wanted)
        return record is not None and self._records.is_next(record)

    def _is_to_come(self, wanted: Wanted) -> bool:
        return self._records.find(wanted) is not None or self._look_ahead.finds(wanted)


def _unit_number() -> int:
    unit = units.current()
    return unit.number if unit and unit.number > 0 else ANYONE
