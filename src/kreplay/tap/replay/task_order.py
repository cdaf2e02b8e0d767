"""Keeps the asyncio tasks that are units of work (see `core.units`) in the recorded order of one step.

A task can be held only where it awaits anyway: after a sleep, and before a call. There it lets those tasks go first
whose records come before its own next one.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ..core import units
from ..core.recorded import Record
from ..core.units import IN_TASK, Unit

if TYPE_CHECKING:
    from asyncio import Future

_WAITED_TURNS = 100  # of the event loop, for a task that is neither asleep nor getting anywhere


class TaskOrder:
    def __init__(self) -> None:
        self._pending: dict[int, deque[Record]] = {}  # by unit: its records to come
        self._order: deque[tuple[int, Record]] = deque()  # the same records, each with its unit
        self._sleeps: dict[int, Future[None]] = {}  # by unit: done when it has woken

    def begin(self, records: list[tuple[int, Record]]) -> None:
        self._order, self._pending = deque(records), {}
        for number, record in records:
            self._pending.setdefault(number, deque()).append(record)

    def made(self, unit: Unit, fits: Callable[[Record], bool]) -> None:
        """The unit is making its first record that fits. This build does not make those before it."""
        pending = self._pending.get(unit.number, deque())
        for _ in range(next((count for count, record in enumerate(pending, 1) if fits(record)), 0)):
            pending.popleft()

    async def sleep(self, sleeping: Awaitable[None]) -> None:
        if (unit := _task_unit()) is None:
            await sleeping
            return
        woken = self._sleeps[unit.number] = sys.modules["asyncio"].get_running_loop().create_future()
        try:
            await sleeping
        finally:
            self._sleeps.pop(unit.number, None)
            woken.set_result(None)
        await self.await_turn()

    async def await_turn(self) -> None:
        unit, asyncio = _task_unit(), sys.modules["asyncio"]
        turns, awaited = 0, None
        while unit and self._pending.get(unit.number) and (head := self._head()) and head[0] != unit.number:
            turns, awaited = turns + 1 if head is awaited else 0, head
            woken = self._sleeps.get(head[0])
            if woken is not None and woken.get_loop() is asyncio.get_running_loop():
                await asyncio.shield(woken)  # the clock moves on only while the loop is idle
            elif turns > _WAITED_TURNS:
                del self._pending[head[0]]
            else:
                await asyncio.sleep(0)

    def _head(self) -> tuple[int, Record] | None:
        while self._order:
            number, record = self._order[0]
            if (pending := self._pending.get(number)) and pending[0] is record:
                return self._order[0]
            self._order.popleft()
        return None


def _task_unit() -> Unit | None:
    unit = units.current()
    return unit if unit and unit.place == IN_TASK else None
