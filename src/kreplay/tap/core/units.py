"""Units of work: a function of the build that is given to a thread pool, or a coroutine of it that becomes a task.

Units run side by side, so the order of records does not say whose they are. The recorder therefore numbers each unit,
and writes these READ records, whose value is that number:

- source SUBMIT, in whoever submits the unit. Its site is the unit's function. A replay gets the number from it.
- source UNIT and site IN_THREAD or IN_TASK, just before each read, call and output of the unit.
- source UNIT and site START or END, when a thread of the pool begins and finishes it.
- source OVER, when any unit has ended or reports a failure; its site is SUCCEEDED, FAILED or CANCELLED. A unit
  that lacks this record was cut off by the recording's end.

Only work that is submitted after the first poll is a unit, and it stops being one if it polls a consumer itself.

An async rebalance listener becomes a unit when a poll overtakes it, which a CALL record named LISTENER_OVERTAKEN says.
Its number is FIRST_LISTENER plus its consumer's.
"""

from __future__ import annotations

from contextvars import ContextVar

from . import records, wire
from .real import get_ident

# These are stored in fixtures.
SUBMIT, UNIT, OVER = "submit", "unit", "unit over"
IN_THREAD, IN_TASK, START, END = "in a thread", "in a task", "start", "end"
SUCCEEDED, FAILED, CANCELLED = "succeeded", "failed", "cancelled"
LISTENER_OVERTAKEN = "listener overtaken"
FIRST_LISTENER = 1 << 48
OMISSION_KIND = "work"


class Unit:
    __slots__ = ("is_over", "number", "place")

    def __init__(self, number: int, place: str) -> None:
        self.number = number  # negative in replay if the recording does not have this unit
        self.place = place  # IN_THREAD or IN_TASK
        self.is_over = False


# Tasks that a library starts for a unit, as `asyncio.wait_for` does, inherit it. So may a thread, through `to_thread`.
of_task: ContextVar[Unit | None] = ContextVar("kreplay_unit", default=None)
of_thread: dict[int, Unit] = {}


def over_record(unit: Unit, outcome: str) -> wire.Record:
    return records.read(OVER.encode(), outcome.encode(), unit.number)


def current() -> Unit | None:
    unit = of_thread.get(get_ident()) or of_task.get()
    return None if unit is None or unit.is_over else unit
