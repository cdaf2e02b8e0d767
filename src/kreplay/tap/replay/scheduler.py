"""Plays the steps of a plan in their recorded order, whichever threads, tasks and consumers poll for them.

A poll ends its caller's step, and waits until the next step is its own. It then lets all other threads and tasks come
to rest, wakes the sleepers that were due in between, and begins the step. So each step runs alone, and a build with
threads or tasks does the same in every replay.

`turns.py` decides whose turn it is. This module adds the locks, the waiting and the clocks. The methods that seams
call are described in `core.interfaces.replaying.Scheduler`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, Protocol, TypeVar

from ..core import tasks, threads, waiting
from ..core.real import monotonic
from ..core.recorded import Opener
from ..core.waiting import SETTLE, Waits, Wakeup
from . import turns
from .background import Background
from .reads import Reads
from .sleepers import Sleepers
from .step_queue import Step, StepQueue
from .turns import BEGAN, GRANTED, POLLED, STEP_ENDED, Turns

if TYPE_CHECKING:
    from asyncio import Task

    _Caller = tuple[threading.Thread, Task[object] | None]

# After the last step come empty polls this many seconds apart, so that the build's timers fire.
_TRAILING_SECONDS = (1, 2, 4, 8, 16, 32)
# The replay ends as incomplete after this many polls out of turn. A poll that had to wait counts as more.
_MISSED_POLLS, _WAITED_POLL_COUNTS_AS = 1_000, 50
# When nothing else happens for this long, the first sleeper moves the clock itself. It waits only briefly the first
# few times in a step, and then longer, so that a fast timer cannot run the clock ahead while the poller is just slow.
_BRIEF_STALL_SECONDS, _BRIEF_STALLS, _STALL_SECONDS = 0.004, 8, 0.05
_WAKEUPS_KEPT = 100

_Result = TypeVar("_Result")


class Listener(Protocol):
    """What the scheduler tells. The polling thread makes these calls; see `playback.py`."""

    def polls(self) -> None: ...
    def begin_step_at_once(self, client: int) -> Opener | None: ...
    def first_poll(self) -> None: ...
    def checkpoint(self) -> None: ...
    def restore(self, state: str) -> None: ...
    def between_steps(self, client: int) -> None: ...
    def begin_step(self, step: Step) -> None: ...
    def end_step(self) -> None: ...
    def trailing_poll(self, is_first: bool, is_last: bool) -> None: ...
    def hang(self) -> NoReturn: ...
    def incomplete(self, needed: str) -> NoReturn: ...


class StepScheduler:
    def __init__(
        self,
        state: Turns,
        steps: StepQueue,
        clock: Reads,
        sleepers: Sleepers,
        background: Background,
        listener: Listener,
        hang_after: float,
    ) -> None:
        self._turns, self._steps, self._clock, self._sleepers = state, steps, clock, sleepers
        self._background, self._listener, self._hang_after = background, listener, hang_after
        self._lock = threading.RLock()
        self._pollers: dict[int, _Caller] = {}  # client → the thread and task that last polled it
        self._subscribed: set[int] = set()
        # The client that has kept the turn since its last step, whether it has subscribed, and its thread.
        self._stepping: tuple[int, bool, threading.Thread] | None = None
        self._wakeups: list[Wakeup] = []
        self._trailing = list(_TRAILING_SECONDS)
        self._progress_at = monotonic()
        self._missed_polls, self._stalls, self._slept_seconds = 0, 0, 0.0  # each since the current step began
        self.loop_skew = 0.0

    @property
    def started(self) -> bool:
        return self._turns.phase != turns.STARTING

    @property
    def finished(self) -> bool:
        return self._turns.phase == turns.FINISHED

    def wakeup(self) -> Wakeup:
        with self._lock:
            self._wakeups = [*self._wakeups[-_WAKEUPS_KEPT:], wakeup := Wakeup()]
        return wakeup

    def notify(self) -> None:
        with self._lock:
            wakeups, self._wakeups = self._wakeups, []
        for wakeup in wakeups:
            wakeup.notify()

    def off_the_clock(self, action: Callable[[], _Result]) -> _Result:
        """Do something that may take long, such as standing at a checkpoint, without event loops' timers running."""
        began = monotonic()
        result = action()
        self._progress_at = monotonic()
        self.loop_skew -= self._progress_at - began
        return result

    # Polling

    def awaited(self, client: int) -> tuple[int, bool]:
        with self._lock:
            return self._whose_turn(client), self._steps.snapshot is not None

    def next(self, client: int, in_task: bool = False, subscribed: bool = False) -> Waits[Opener | None]:
        task, self._stepping = tasks.current_task(), None
        caller = self._pollers[client] = threading.current_thread(), task
        if subscribed:
            self._subscribed.add(client)
        self._listener.polls()
        holder = self._turns.holder
        if holder != client:
            self._apply(client, POLLED)
        if holder is not None and self._pollers[holder] == caller and not self._turns.is_beginning:
            self._listener.end_step()
            if task is None and self._keeps_the_turn(client):
                self._listener.between_steps(client)
                self._stepping = client, subscribed, caller[0]
                return self._begin_upcoming(client)
            self._apply(holder, STEP_ENDED)
        with self._lock:
            has_turn = self._whose_turn(client) == client and self._turns.apply(client, GRANTED)
        if not (has_turn or (yield from self._await_turn(client, caller, in_task))):
            return None
        opener = None
        try:
            if task or threading.active_count() > 1:
                yield SETTLE
            opener = yield from self._begin(client)
        finally:
            self._apply(client, turns.NO_STEP if opener is None else BEGAN)
        return opener

    def next_at_once(self, client: int, subscribed: bool) -> Opener | None:
        if self._stepping != (client, subscribed, threading.current_thread()) or self._sleepers.are_in_use:
            return None
        # `active_count` would take a lock, only to add threads that another thread is starting.
        if len(threading._active) > 1 or tasks.running_loop() is not None:  # type: ignore[attr-defined]
            return None
        self._missed_polls, self._stalls, self._slept_seconds = 0, 0, 0.0
        return self._listener.begin_step_at_once(client)

    def _keeps_the_turn(self, client: int) -> bool:
        """With no other thread, a consumer keeps the turn from one of its steps to the next."""
        if self._turns.holder != client or self._sleepers.are_in_use or self._steps.snapshot is not None:
            return False
        return threading.active_count() == 1 and self._steps.next_client() == client

    def leave(self, client: int) -> None:
        self._subscribed.discard(client)
        self._apply(client, turns.CLOSED)

    def _apply(self, client: int, event: turns.Event) -> bool:
        """Change a consumer's state, and tell those who wait. Returns whether it changed."""
        with self._lock:
            if not self._turns.apply(client, event):
                return False
            self._progress_at, self._stepping = monotonic(), None
            if self._wakeups:
                self.notify()
        return True

    def _whose_turn(self, asking: int) -> int:
        """Called with the lock held."""
        if self._turns.holder is not None:
            return self._turns.holder
        if self._turns.phase == turns.STARTING:
            self._turns.phase = turns.PLAYING
            self._steps.first_polled_by(asking)
            self._listener.first_poll()
        return self._next_client(asking)

    def _next_client(self, asking: int) -> int:
        while (client := self._steps.next_client()) is None:
            if not self._steps.ends_in_checkpoint:
                return self._turns.after_the_last_step(asking)
            self.off_the_clock(self._listener.checkpoint)  # which loads the next plan
        return client

    def _await_turn(self, client: int, caller: _Caller, in_task: bool) -> Waits[bool]:
        """Gives False if the poll is to come back empty, so that the caller can go on to poll another consumer."""
        since = monotonic()
        while True:
            with self._lock:
                owner = self._whose_turn(client)
                if owner == client and self._turns.apply(client, GRANTED):
                    return True
                wakeup = self.wakeup()
            steps_are_over = self._steps.is_empty and not self._steps.ends_in_checkpoint
            poller = self._poller_of(owner, caller, in_task)
            patience = turns.patience(poller, owner in self._subscribed, steps_are_over)
            if patience:
                if self._turns.is_beginning or monotonic() - max(since, self._progress_at) < patience:
                    yield wakeup, _STALL_SECONDS
                    continue
                yield SETTLE  # on a busy machine the other poller may only be waiting for a core
            if not wakeup.notified and not self._give_up_on(owner, waited=patience > 0):
                return False

    def _poller_of(self, owner: int, caller: _Caller, in_task: bool) -> turns.Poller:
        if owner not in self._pollers:
            return turns.UNKNOWN if in_task or threads.others() else turns.BLOCKED
        thread, task = self._pollers[owner]
        if (thread, task) == caller or (thread is caller[0] and not in_task) or not thread.is_alive():
            return turns.BLOCKED
        return turns.ENDED if task is not None and task.done() else turns.RUNNING

    def _give_up_on(self, owner: int, waited: bool) -> bool:
        """Returns whether the turn has moved on. It cannot while the next step is the owner's."""
        event: turns.Event = turns.TIMED_OUT if waited and owner in self._subscribed else turns.SKIPPED
        with self._lock:
            if (self._turns.holder == owner or self._steps.upcoming is None) and self._apply(owner, event):
                return True
        self._missed_polls += _WAITED_POLL_COUNTS_AS if waited else 1
        if self._missed_polls > _MISSED_POLLS:
            self._listener.incomplete(f"a poll of consumer {owner}, which the recording has next")
        return False

    def _begin(self, client: int) -> Waits[Opener | None]:
        steps = self._steps
        if self._background.waiters:
            yield from self._background.end_step()
        if (snapshot := steps.snapshot) is not None:
            steps.snapshot = None
            self.off_the_clock(lambda: self._listener.restore(snapshot.state))
            if self._next_client(client) != client:
                return None
        self._listener.between_steps(client)
        if self._sleepers.are_in_use and steps.upcoming is not None and steps.upcoming.time is not None:
            yield from self._sleepers.wake_until(int(steps.upcoming.time * 1e9))
        if (opener := self._begin_upcoming(client)) is None:
            yield from self._trailing_poll()
        return opener

    def _begin_upcoming(self, client: int) -> Opener | None:
        step = self._steps.take(client)
        self._missed_polls, self._stalls, self._slept_seconds = 0, 0, 0.0
        if step is None:
            return None
        self._listener.begin_step(step)
        return step.opener

    def _trailing_poll(self) -> Waits[None]:
        self._listener.trailing_poll(is_first=not self.finished, is_last=not self._trailing)
        self._turns.phase = turns.FINISHED
        seconds = self._trailing.pop(0)
        self.loop_skew += seconds
        self.notify()
        yield from self._advance_clock(seconds)

    # Sleeping

    def owns_the_clock(self) -> bool:
        task = tasks.current_task()
        is_alone_in_start_up = not (self.started or task or threads.others())
        return is_alone_in_start_up or (threading.current_thread(), task) in self._pollers.values()

    def sleep(self, seconds: float, interruptions: list[Wakeup] | None = None, blocking: bool = False) -> Waits[None]:
        blocks_a_poller = blocking and any(it is threading.current_thread() for it, _ in tuple(self._pollers.values()))
        if blocks_a_poller or self.owns_the_clock():
            self._slept_seconds += seconds
            if self._turns.phase == turns.PLAYING and self._slept_seconds > self._hang_after:
                self._listener.hang()
            yield from self._advance_clock(seconds)
            return
        if (sleep := self._sleepers.add(seconds)) is None:
            return
        if interruptions is not None:
            interruptions.append(sleep)
        began = monotonic()
        try:
            while not sleep.notified:
                patience = _BRIEF_STALL_SECONDS if self.started and self._stalls < _BRIEF_STALLS else _STALL_SECONDS
                yield sleep, patience if self._sleepers.first() is sleep else 2 * patience
                if not sleep.notified and self._sleepers.first() is sleep and self.is_stalled(began, patience):
                    self._stalls, self._progress_at = self._stalls + 1, monotonic()
                    self._clock.advance_to(sleep.deadline_ns)
                    return
        finally:
            self._sleepers.remove(sleep)

    def _advance_clock(self, seconds: float) -> Waits[None]:
        until_ns = self._clock.now_ns + int(seconds * 1e9)
        if self._background.waiters:
            yield from self._background.serve()
        yield from self._sleepers.wake_until(until_ns)
        self._clock.advance_to(until_ns)

    def is_stalled(self, since: float, seconds: float = _STALL_SECONDS) -> bool:
        def is_quiet() -> bool:
            return not self._turns.is_beginning and monotonic() - max(since, self._progress_at) >= seconds

        # Looking at the threads lets them run, and one of them may poll meanwhile.
        return is_quiet() and waiting.is_loop_idle() and threads.are_at_rest() and is_quiet()
