"""Gives each unit of work its own records, and runs the units of a thread pool one at a time, in the recorded order.

`core.units` says what a unit is. A pool's unit stops before each read, call and output, and at its start and end.
There its *position* is that of its next record among the step's records. Of the units that have stopped, the one with
the lowest position goes on, and runs alone until it stops again. It goes on at once if its record is the very next.
Otherwise it first lets all other threads come to rest, since one of them may yet stop at a lower position. So a build
that does other things than the recorded one cannot get stuck here, and still does the same in every replay. Units that
have no records left come last, in the order of their submission.

Tasks get their own records too, but cannot be stopped at a read; `task_order.py` keeps their order.

The methods that seams call are described in `core.interfaces.replaying.Units`.
"""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..core import threads, units, wire
from ..core.real import monotonic
from ..core.recorded import Read, Record
from ..core.units import END, IN_TASK, IN_THREAD, OVER, START, SUBMIT, UNIT, Unit
from .failed_units import FailedUnits
from .task_order import TaskOrder

Owned = TypeVar("Owned", bound=wire.Record)

_LAST = 1 << 62
_LOOK_SECONDS, _STALL_LOOK_SECONDS = 0.0005, 0.02
_RUNNING_SECONDS = 0.005
_SPINNING_SECONDS = 2.0  # a thread that does not come to rest for this long may never do so
_SLEEPS_SKIPPED = 32  # in a row; a unit that sleeps more often is waiting for something


class Owners:
    """Which unit made each record of the step."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}  # by the record's id
        self.records: Sequence[Record] = ()  # kept, so that those ids are not reused
        self._lock = threading.RLock()

    def own(self, records: Iterable[Owned]) -> Owned | None:
        """The first that the calling unit made. For a caller that is no recorded unit, the first that no unit made."""
        number = _recorded_number()
        return next((record for record in records if self.numbers.get(id(record), 0) == number), None)

    def take(self, reads: deque[Read]) -> Read | None:
        """Use up one of a site's reads. A recorded unit never gets another's; other callers get the earliest unit's."""
        with self._lock:
            read = self.own(reads) or min(reads, key=lambda it: self.numbers.get(id(it), 0), default=None)
            if read is None or (_recorded_number() and self.numbers.get(id(read), 0) not in (0, _recorded_number())):
                return None
            del reads[next(index for index, other in enumerate(reads) if other is read)]
            return read


class UnitOrder:
    def __init__(self, owners: Owners, take_read: Callable[[str, str], Read | None]) -> None:
        self._owners, self._take_read = owners, take_read
        self.is_stalled: Callable[[float], bool] = lambda since: True  # whether polling has stopped; the player sets it
        self.is_in_use = False  # the recording has units; older ones never do
        self.tasks, self.failed = TaskOrder(), FailedUnits()
        self._changed = threading.Condition()
        self._pending: dict[int, deque[tuple[int, Record]]] = {}  # by unit: its records to come, with their positions
        self._order: deque[tuple[int, int]] = deque()  # each position, and whose it is
        self._to_come: set[int] = set()  # units that a later step of a pipelined replay will submit
        self._stopped: dict[Unit, int] = {}
        self._running: Unit | None = None
        self._needs_rest = False  # a submission or a result may have given the submitting thread something to do
        self._is_ending = False
        self._sleeps_skipped = 0
        self._unrecorded_numbers = itertools.count(-1, -1)

    def begin(self, records: Sequence[Record], pipelined: bool) -> None:
        """Start a step that has, or follows one that had, records of units."""
        numbers: dict[int, int] = {}
        pending: dict[int, deque[tuple[int, Record]]] = {}
        order: deque[tuple[int, int]] = deque()
        to_come: set[int] = set()
        of_tasks: list[tuple[int, Record]] = []
        for position, (mark, following) in enumerate(itertools.zip_longest(records, records[1:])):
            if type(mark) is not Read or type(number := mark.value) is not int:
                continue
            if mark.source == SUBMIT and pipelined:
                to_come.add(number)
            record = mark if mark.site in (START, END) else following
            if mark.source != UNIT or record is None or (record is following and _is_mark(record)):
                continue  # a variant may have dropped the record
            numbers[id(record)] = number
            if mark.site == IN_TASK:
                of_tasks.append((number, record))
            else:
                pending.setdefault(number, deque()).append((position, record))
                order.append((position, number))
        self.failed.note_records(records)
        self.tasks.begin([] if pipelined else of_tasks)
        with self._changed:
            self._owners.numbers, self._owners.records = numbers, records
            self._pending, self._order, self._to_come, self.is_in_use = pending, order, to_come, True
            self._changed.notify_all()

    def submit(self, site: str, place: str) -> Unit | None:
        if not self.is_in_use:
            return None
        read = self._take_read(SUBMIT, site)
        number = read.value if read and type(read.value) is int else next(self._unrecorded_numbers)
        with self._changed:
            self._needs_rest = True
            if number in self._to_come:
                self._to_come.remove(number)
                self._changed.notify_all()
        self.failed.note_submission(site, unit := Unit(number, place))
        return unit

    def steps_are_over(self) -> None:
        with self._changed:
            self._to_come.clear()
            self._changed.notify_all()

    def has_records(self, unit: Unit) -> bool:
        return bool(self._pending.get(unit.number))

    def skips_sleep(self) -> bool:
        if (unit := self._pool_unit()) is None or not self.has_records(unit):
            return False
        self._sleeps_skipped += 1
        return self._sleeps_skipped <= _SLEEPS_SKIPPED

    def await_mark(self, site: str) -> None:
        self.await_turn(lambda record: type(record) is Read and (record.source, record.site) == (UNIT, site))

    def await_turn(self, fits: Callable[[Record], bool]) -> bool:
        if not self.is_in_use or (unit := units.current()) is None:
            return False
        if unit.place == IN_TASK:
            self.tasks.made(unit, fits)
            return False
        with self._changed:
            pending = self._pending.get(unit.number) or deque()
            found = next((index for index, (_, record) in enumerate(pending) if fits(record)), None)
            for _ in range(found or 0):  # this build does not make those
                pending.popleft()
            if self._running is not unit or found is not None:  # what a fix has added happens where the unit is
                self._stop(unit, pending[0][0] if pending else _LAST + _rank(unit))
            if found is not None:
                pending.popleft()
            self._sleeps_skipped = 0
        return True

    def leave(self) -> None:
        if not self.is_in_use or (unit := units.current()) is None:
            return
        with self._changed:
            unit.is_over = True
            self._pending.pop(unit.number, None)
            if self._running is unit:
                self._running, self._needs_rest = None, True
            self._changed.notify_all()

    def finish_recorded(self) -> None:
        """Called before a crash ends the replay. Units get as far as they did in the recorded run, and no further."""
        if self._order:
            self._is_ending = True
            self.steps_are_over()
            threads.settle()

    def _pool_unit(self) -> Unit | None:
        unit = units.current() if self.is_in_use else None
        return unit if unit and unit.place == IN_THREAD else None

    def _head(self) -> tuple[int, int] | None:
        """The lowest position that is still to come, and whose it is."""
        while self._order:
            position, number = self._order[0]
            if (pending := self._pending.get(number)) and pending[0][0] <= position:
                return position, number
            self._order.popleft()
        return None

    def _stop(self, unit: Unit, position: int) -> None:
        """Returns when it is this unit's turn. Called with the lock held."""
        self._stopped[unit] = position
        if self._running is unit:
            self._running = None
        self._changed.notify_all()
        while not self._may_go_on(unit, position):
            pass
        del self._stopped[unit]
        while self._order and self._order[0][0] < position < _LAST:  # those have been overtaken
            self._order.popleft()
        self._running, self._needs_rest = unit, False
        self._changed.notify_all()

    def _may_go_on(self, unit: Unit, position: int) -> bool:
        """Waits for a while, unless the answer is yes."""
        if not self._is_next(unit, position):
            self._changed.wait()
            return False
        began = monotonic()
        if self._awaits_later_step(position):
            while self._is_next(unit, position) and self._awaits_later_step(position):
                if not self._changed.wait(_STALL_LOOK_SECONDS) and self._unlocked(lambda: self.is_stalled(began)):
                    return self._is_next(unit, position)
            return False
        with threads.counted_as_busy():  # so that the next step does not begin meanwhile
            while self._is_next(unit, position) and not self._awaits_later_step(position):
                head = self._head()
                if self._running is None and not self._needs_rest and head is not None and position <= head[0]:
                    return True
                if self._running is not None and self._changed.wait(_RUNNING_SECONDS):
                    continue  # looking at the threads is slow, and the running unit seldom blocks
                if self._unlocked(threads.are_at_rest):
                    return self._is_next(unit, position)
                self._changed.wait(_LOOK_SECONDS)
                if monotonic() - began > _SPINNING_SECONDS:
                    self._unlocked(threads.settle)
        return False

    def _is_next(self, unit: Unit, position: int) -> bool:
        is_lowest = min(self._stopped, key=self._stopped.__getitem__) is unit
        return is_lowest and not (self._is_ending and position >= _LAST)

    def _awaits_later_step(self, position: int) -> bool:
        head = self._head()
        return head is not None and head[0] < position < _LAST and head[1] in self._to_come

    def _unlocked(self, look: Callable[[], object]) -> bool:
        """A thread that waits for the lock would seem to be at rest."""
        self._changed.release()
        try:
            return bool(look())
        finally:
            self._changed.acquire()


def _recorded_number() -> int:
    """The calling unit's number in the recording, or 0."""
    unit = units.current()
    return max(unit.number, 0) if unit else 0


def _is_mark(record: Record) -> bool:
    return type(record) is Read and record.source in (UNIT, OVER)


def _rank(unit: Unit) -> int:
    """The order of submission. Units that the recording does not have come after those that it has."""
    return unit.number if unit.number > 0 else _LAST - unit.number
