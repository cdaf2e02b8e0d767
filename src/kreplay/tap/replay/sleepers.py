"""The threads and tasks that are asleep on the replay's clock. Steps and polling threads move that clock."""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakKeyDictionary

from ..core import waiting
from ..core.waiting import SETTLE, Waits, Wakeup
from .reads import Reads

_MOST_WAKEUPS = 1_000  # in one call of `wake_until`; a short timer may be due again and again


class Sleep(Wakeup):
    def __init__(self, deadline_ns: int) -> None:
        super().__init__()
        self.deadline_ns, self.sleeper = deadline_ns, waiting.current_task_or_thread()

    @property
    def name(self) -> str:
        """The sleeper's name. Python numbers threads and tasks in the order in which they are made."""
        return waiting.name_of(self.sleeper)


class Sleepers:
    def __init__(self, clock: Reads) -> None:
        self._clock = clock
        self.are_in_use = False  # most builds never sleep outside their polling thread
        self._asleep: list[Sleep] = []
        self._until_ns = 0  # of the latest `wake_until`
        # The deadline of each sleeper that the latest `wake_until` woke. Its next sleep counts from there, so that
        # a timer fires as often as it did in the recorded run, and a worker gets through its backlog.
        self._woken_at_ns: WeakKeyDictionary[object, int] = WeakKeyDictionary()

    def add(self, seconds: float) -> Sleep | None:
        """Put the calling thread or task on the list. Returns None if its deadline has passed already."""
        self.are_in_use = True
        sleeper = waiting.current_task_or_thread()
        deadline_ns = self._woken_at_ns.get(sleeper, self._clock.now_ns) + int(seconds * 1e9)
        if sleeper in self._woken_at_ns and deadline_ns <= self._until_ns:
            self._woken_at_ns[sleeper] = deadline_ns
            return None
        self._asleep.append(sleep := Sleep(deadline_ns))
        return sleep

    def remove(self, sleep: Sleep) -> None:
        with suppress(ValueError):  # both the sleeper and whoever wakes it remove it
            self._asleep.remove(sleep)

    def first(self) -> Sleep | None:
        return min(tuple(self._asleep), key=lambda sleep: sleep.deadline_ns, default=None)

    def wake_until(self, until_ns: int) -> Waits[None]:
        """Wake those that are due by then, one at a time, so that they run in the same order in every replay."""
        self._until_ns = until_ns
        if self._woken_at_ns:
            self._woken_at_ns.clear()
        if not self._asleep:
            return
        for _ in range(_MOST_WAKEUPS):
            sleep = self.first()
            if sleep is None or sleep.deadline_ns > until_ns:
                return
            self.remove(sleep)
            self._woken_at_ns[sleep.sleeper] = sleep.deadline_ns
            self._clock.advance_to(sleep.deadline_ns)
            sleep.notify()
            yield SETTLE

    def shift(self, nanoseconds: int) -> None:
        """Move all deadlines, when the clock jumps without any time passing."""
        for sleep in tuple(self._asleep):
            sleep.deadline_ns += nanoseconds

    def deadlines(self) -> dict[str, int]:
        return {sleep.name: sleep.deadline_ns for sleep in tuple(self._asleep)}

    def set_deadlines(self, deadlines: dict[str, int]) -> None:
        for sleep in tuple(self._asleep):
            sleep.deadline_ns = deadlines.get(sleep.name, sleep.deadline_ns)
