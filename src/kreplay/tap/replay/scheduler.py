"""Hands out the steps of a plan in their recorded order, whichever threads, tasks and consumers come for them.

A poll ends its caller's step and waits until the next one is its own. It then lets everything else come to rest,
wakes the sleepers that were due in between, and begins the step. So each step happens alone, and a replay of
threads and tasks comes out the same each time.
"""

from __future__ import annotations

import marshal
import threading
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..core import recorded, threads, waiting, wire
from ..core.real import monotonic
from ..core.waiting import SETTLE, Waits, Wakeup
from .sleepers import Sleepers

if TYPE_CHECKING:
    from .player import Player

# After the last step come empty polls this many seconds apart, so that timers fire.
_TRAILING_SECONDS = (1, 2, 4, 8, 16, 32)
_MISSED_TURNS = 1_000
_ABSENT_SECONDS = 0.25  # how long a poller is waited for that may never come
# How long nothing must have happened for a sleeper to move the clock: at first, and when it keeps doing so.
_GLANCE_SECONDS, _STALL_SECONDS, _GLANCES = 0.004, 0.05, 8


class StepScheduler:
    def __init__(self, player: Player) -> None:
        self._player = player
        self._steps: deque[bytes] = deque()
        self._upcoming: list[Any] | None = None
        self._snapshot: Any = None
        self._hold = False
        self._trailing = list(_TRAILING_SECONDS)
        self._lock = threading.RLock()
        self._pollers: dict[int, tuple[threading.Thread, Any]] = {}  # client → the thread and task that last polled
        self._open: int | None = None  # the client whose step is under way, or about to be
        self._overtaken: set[int] = set()  # clients whose step had to give way, and that have not polled since
        self._handing_over = False
        self._missed = self._stalls = 0
        self._moved_at, self._slept = monotonic(), 0.0
        self._bells: list[Wakeup] = []
        self._sleepers = Sleepers()
        self.subscribed: set[int] = set()  # clients that hang if they stop polling
        self.loop_skew = 0.0  # by how many seconds event loops' clocks have been put forward
        self.started = self.finished = False

    def load(self, steps: list[bytes], snapshot: Any, hold: bool) -> None:
        self._steps, self._snapshot, self._hold = deque(steps), snapshot, hold

    @property
    def steps_left(self) -> int:
        return len(self._steps)

    @property
    def waits_for_a_start(self) -> bool:
        """Whether the plan only asks to hold where later plans will begin."""
        return self._hold and not (self.started or self._steps or self._snapshot)

    def awaited(self, client: int) -> tuple[int, bool]:
        """Which consumer is to poll next, and whether the snapshot comes first. The client is about to poll."""
        with self._lock:
            return self._whose_turn(client) if self._open is None else self._open, self._snapshot is not None

    def later_steps(self) -> Iterator[list[Any]]:
        if self._upcoming is not None:
            yield self._upcoming
        yield from (recorded.parse(marshal.loads(step)) for step in tuple(self._steps))

    def wakeup(self) -> Wakeup:
        """One that rings when a step begins or ends, or at `ring`."""
        with self._lock:
            self._bells = [*self._bells[-100:], wakeup := Wakeup()]
        return wakeup

    def notify(self) -> None:
        with self._lock:
            bells, self._bells = self._bells, []
        for wakeup in bells:
            wakeup.notify()

    # Polling

    def next(self, client: int, in_task: bool = False, subscribed: bool = False) -> Waits[Any]:
        """End the caller's step and begin its next. Gives the POLL or CALLBACK record, or None for nothing.

        `in_task` says that other tasks of the caller's loop run while it waits.
        """
        me = threading.current_thread(), waiting.current_task()
        self._pollers[client] = me
        if subscribed:
            self.subscribed.add(client)
        self._overtaken.discard(client)
        if self._open is not None and not self._handing_over and self._pollers[self._open] == me:
            self._player.end_step()
            self._release()
        since = monotonic()
        while True:
            with self._lock:
                owner = self._whose_turn(client) if self._open is None else self._open
                if self._open is None and owner == client:
                    self._open, self._handing_over = client, True
                    break
                wakeup = self.wakeup()
            patience = self._patience_with(owner, me, in_task)
            if self._handing_over or monotonic() - max(since, self._moved_at) < patience:
                if patience:
                    yield wakeup, _STALL_SECONDS
                    continue
            elif patience:
                yield SETTLE
            if not wakeup.notified and not self._give_up_on(owner, client, waited=patience > 0):
                return None
        record = None
        try:
            record = yield from self._take()
        finally:
            self._handing_over, self._moved_at = False, monotonic()
            self.notify() if record is not None else self._release()
        return record

    def leave(self, client: int) -> None:
        """The consumer has been closed. Its step goes on until another one polls, but none waits for it."""
        self.subscribed.discard(client)
        self._overtaken.discard(client)
        if self._open == client and not self._handing_over:
            self._release()

    def _release(self) -> None:
        self._open, self._moved_at = None, monotonic()
        self.notify()

    def _whose_turn(self, client: int) -> int:
        if not self.started:
            self.started = True
            self._player.first_poll()
        while self._snapshot is None and self._upcoming is None:
            if self._steps:
                self._upcoming = recorded.parse(marshal.loads(self._steps.popleft()))
            elif self._hold:
                self._player.checkpoint()
            else:
                return min(self._overtaken, default=client)
        return int(self._snapshot[0] if self._snapshot is not None else self._upcoming[0][1])  # type: ignore[index]

    def _patience_with(self, owner: int, me: tuple[threading.Thread, Any], in_task: bool) -> float:
        """For how many seconds without progress to wait for another consumer's poll."""
        if owner not in self._pollers:
            return _ABSENT_SECONDS if in_task or threads.others() else 0
        thread, task = self._pollers[owner]
        if (thread, task) == me or (thread is me[0] and not in_task) or not thread.is_alive():
            return 0
        is_last = self._upcoming is None and self._snapshot is None and not self._steps and not self._hold
        is_gone = task is not None and task.done()  # though `wait_for` makes a new one for each poll
        # A replay must not end well while a handler is stuck. The server will call that a hang.
        return float("inf") if is_last and owner in self.subscribed and not is_gone else _ABSENT_SECONDS

    def _give_up_on(self, owner: int, client: int, waited: bool) -> bool:
        """Returns whether it may now be the client's turn."""
        with self._lock:
            if self._open == owner and not self._handing_over:
                if waited and owner in self.subscribed:  # its handler may be waiting for what this one is to poll
                    self._overtaken.add(owner)
                self._release()
                return True
            if self._upcoming is None and owner in self._overtaken:
                self._overtaken.remove(owner)
                return True
        self._missed += _MISSED_TURNS // 20 if waited else 1
        if self._missed > _MISSED_TURNS:
            self._player.incomplete(f"a poll of consumer {owner}, which the recording has next")
        return False

    def _take(self) -> Waits[Any]:
        player, reads = self._player, self._player.reads
        yield SETTLE
        if self._snapshot is not None:
            snapshot, self._snapshot = self._snapshot, None
            began_ns = reads.now_ns
            if (time := next((it[0][2] for it in self.later_steps() if it[0][0] == wire.POLL), None)) is not None:
                reads.advance(time - began_ns / 1e9)
                self._sleepers.postpone(reads.now_ns - began_ns)  # they did not sleep through all before the window
            player.restore(snapshot[1])
            if self._whose_turn(snapshot[0]) != snapshot[0]:
                return None
        elif self._upcoming is not None and self._upcoming[0][0] == wire.POLL:
            yield from self._sleepers.wake_until(int(self._upcoming[0][2] * 1e9), reads)
        step, self._upcoming = self._upcoming, None
        self._missed, self._stalls, self._slept = 0, 0, 0.0
        if step is not None:
            player.begin(step)
            return step[0]
        seconds = self._trailing.pop(0) if self._trailing else None
        player.idle(seconds, first=not self.finished)
        self.finished = True
        self.loop_skew += seconds or 0
        self.notify()
        yield from self._pass(seconds or 0)
        return None

    # Sleeping

    def _pass(self, seconds: float) -> Waits[None]:
        reads = self._player.reads
        horizon_ns = reads.now_ns + int(seconds * 1e9)
        yield from self._sleepers.wake_until(horizon_ns, reads)
        reads.advance_to(horizon_ns)

    def owns_the_clock(self) -> bool:
        me = threading.current_thread(), waiting.current_task()
        return me in self._pollers.values() or not (self.started or me[1] or threads.others())

    def sleep(self, seconds: float, interruptions: list[Wakeup] | None = None) -> Waits[None]:
        """Who polls owns the clock and just moves it on. Any other thread or task waits until it has been moved past
        its deadline, or until one of `interruptions` is rung."""
        reads = self._player.reads
        if self.owns_the_clock():
            self._slept += seconds
            if self.started and not self.finished and self._slept > self._player.hang_after:
                self._player.hang()
            yield from self._pass(seconds)
        elif (sleep := self._sleepers.add(reads.now_ns, seconds)) is not None:
            if interruptions is not None:
                interruptions.append(sleep)
            began = monotonic()
            try:
                while not sleep.notified:
                    patience = _GLANCE_SECONDS if self.started and self._stalls < _GLANCES else _STALL_SECONDS
                    yield sleep, patience if self._sleepers.first() is sleep else 2 * patience
                    if not sleep.notified and self._sleepers.first() is sleep and self.is_stalled(began, patience):
                        self._stalls, self._moved_at = self._stalls + 1, monotonic()
                        reads.advance_to(sleep.deadline_ns)
                        return
            finally:
                self._sleepers.remove(sleep)

    def is_stalled(self, since: float, seconds: float = _STALL_SECONDS) -> bool:
        """Whether nothing polls and nothing runs: then the poller is waiting for the caller."""

        def is_quiet() -> bool:
            return not self._handing_over and monotonic() - max(since, self._moved_at) >= seconds

        is_loop_idle = not getattr(waiting.running_loop(), "_ready", None)
        return is_quiet() and is_loop_idle and threads.are_at_rest() and is_quiet()
