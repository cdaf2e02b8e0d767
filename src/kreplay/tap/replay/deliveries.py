"""Decides when a replayed producer hears back about an output: at the recorded place, with the recorded result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from ..core import wire

Report = Callable[[Any], None]  # gets the DELIVERY record, or None for an output that the recording does not hold

_STEPS_AHEAD = 2_000


class Deliveries:
    def __init__(self, later_steps: Callable[[], Iterator[list[Any]]]) -> None:
        self._later_steps = later_steps
        self._waiting: dict[int, tuple[object, Report]] = {}  # ticket → producer, and how to tell it
        self._due: dict[int, tuple[int, Any]] = {}  # ticket → outputs of the step that came first, and the record
        self._ahead: dict[int, Any] = {}  # ticket → its record in a later step, or None where there is none
        self._invented = 0  # tickets for outputs that the recording does not hold count down
        self.outputs_made = 0

    def begin(self, due: list[tuple[int, Any]]) -> None:
        if due or self._due:
            overdue = {ticket: (0, record) for ticket, (_, record) in self._due.items() if ticket in self._waiting}
            self._due = overdue | {record[1]: (before, record) for before, record in due}
        self.outputs_made = 0

    def expect(self, producer: object, ticket: int, report: Report) -> int:
        if not ticket or ticket in self._waiting:
            ticket = self._invented = self._invented - 1
            self._due[ticket] = 0, None
        self._waiting[ticket] = producer, report
        return ticket

    def count(self, producer: object) -> int:
        return sum(owner is producer for owner, _ in tuple(self._waiting.values()))

    def serve(self, producer: object, blocking: bool, everything: bool = False) -> int:
        """Give the reports that are ready, and return how many. A blocking call gets all those of the step."""
        count = 0
        while (ticket := self._next(producer, blocking, everything)) is not None:
            count += 1
            self.hasten(ticket)
        return count

    def _next(self, producer: object, blocking: bool, everything: bool) -> int | None:
        for ticket, (before, _) in tuple(self._due.items()):
            if self._waiting.get(ticket, (None,))[0] is producer and (blocking or before <= self.outputs_made):
                return ticket
        late = tuple(self._waiting.items()) if everything else ()
        return next((ticket for ticket, (owner, _) in late if owner is producer), None)

    def hasten(self, ticket: int) -> None:
        """Give a report now, wherever the recording has it."""
        if (entry := self._waiting.pop(ticket, None)) is not None:
            entry[1](self._due.pop(ticket)[1] if ticket in self._due else self._look_ahead(ticket))

    def _look_ahead(self, ticket: int) -> Any:
        for step in islice(self._later_steps(), 0 if ticket < 0 else _STEPS_AHEAD):
            if ticket in self._ahead:
                break
            self._ahead.update((record[1], record) for record in step if record[0] == wire.DELIVERY)
        return self._ahead.setdefault(ticket, None)
