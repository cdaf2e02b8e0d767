"""The threads and tasks that sleep on the replay's clock, which only steps and pollers move."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from ..core.waiting import SETTLE, Waits, Wakeup, whoever
from .reads import Reads

_ROUNDS = 1_000  # of waking in one go; a short timer may always be due again


class Sleep(Wakeup):
    def __init__(self, deadline_ns: int) -> None:
        super().__init__()
        self.deadline_ns, self.sleeper = deadline_ns, whoever()


class Sleepers:
    def __init__(self) -> None:
        self._asleep: list[Sleep] = []
        self._horizon_ns = 0
        # When each one was due that the latest `wake_until` woke. Its next sleep counts from there, so that a timer
        # fires as often as it did, and a worker gets through its backlog.
        self._due_ns: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    def add(self, now_ns: int, seconds: float) -> Sleep | None:
        """None when the sleep is over already."""
        me = whoever()
        deadline = self._due_ns.get(me, now_ns) + int(seconds * 1e9)
        if me in self._due_ns and deadline <= self._horizon_ns:
            self._due_ns[me] = deadline
            return None
        self._asleep.append(sleep := Sleep(deadline))
        return sleep

    def remove(self, sleep: Sleep) -> None:
        try:
            self._asleep.remove(sleep)
        except ValueError:
            pass

    def first(self) -> Sleep | None:
        return min(tuple(self._asleep), key=lambda sleep: sleep.deadline_ns, default=None)

    def wake_until(self, horizon_ns: int, clock: Reads) -> Waits[None]:
        """One at a time, so that every replay has them in the same order."""
        self._horizon_ns = horizon_ns
        if self._due_ns:
            self._due_ns.clear()
        for _ in range(_ROUNDS if self._asleep else 0):
            sleep = self.first()
            if sleep is None or sleep.deadline_ns > horizon_ns:
                return
            self.remove(sleep)
            self._due_ns[sleep.sleeper] = sleep.deadline_ns
            clock.advance_to(sleep.deadline_ns)
            sleep.notify()
            yield SETTLE

    def postpone(self, nanoseconds: int) -> None:
        for sleep in tuple(self._asleep):
            sleep.deadline_ns += nanoseconds
