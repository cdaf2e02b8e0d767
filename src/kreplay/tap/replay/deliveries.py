"""Decides when a replayed producer gets the delivery report of an output: at the recorded place in the step.

A *ticket* is the number that pairs an output with its report. The methods that seams call are described in
`core.interfaces.replaying.Deliveries`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..core.recorded import Delivery
from .step_queue import Step

Report = Callable[[Delivery | None], None]


class _Due(NamedTuple):
    number: int  # rises in the order in which the reports are to be given
    outputs_before: int  # in this step
    report: Delivery | None


class Deliveries:
    """Each dict is by ticket."""

    def __init__(self, later_steps: Callable[[], Iterator[Step]]) -> None:
        self._later_steps = later_steps
        self._awaited: dict[int, tuple[object, Report]] = {}  # the producer, and how to tell it
        self._due: dict[int, _Due] = {}
        self._numbers = itertools.count()
        self._found_ahead: dict[int, Delivery | None] = {}  # None where the later steps were searched in vain
        self._last_invented = 0  # outputs that the recording does not have get the tickets -1, -2, …
        self.outputs_made = 0  # in this step

    def begin(self) -> None:
        """Start a step. Reports that the build did not poll for in the last one are due at once."""
        if self._due:
            left = ((ticket, due) for ticket, due in self._due.items() if ticket in self._awaited)
            self._due = {ticket: _Due(due.number, 0, due.report) for ticket, due in left}
        self.outputs_made = 0

    def add(self, outputs_before: int, report: Delivery) -> None:
        """A report of this step, which is due once the build has made so many outputs."""
        self._due[report.ticket] = _Due(next(self._numbers), outputs_before, report)

    def expect(self, producer: object, ticket: int, report: Report) -> int:
        if ticket <= 0 or ticket in self._awaited:
            ticket = self._last_invented = self._last_invented - 1
            self._due[ticket] = _Due(next(self._numbers), 0, None)
        self._awaited[ticket] = producer, report
        return ticket

    def count(self, producer: object) -> int:
        return sum(owner is producer for owner, _ in tuple(self._awaited.values()))

    def serve(self, producer: object, blocking: bool, everything: bool = False) -> int:
        count = 0
        while self._awaited:
            tickets = self._due_tickets(producer, blocking) or (self._first_awaited(producer) if everything else [])
            if not tickets:
                break
            for ticket in tickets:
                count += ticket in self._awaited  # a report's callback may have polled too
                self.hasten(ticket)
        return count

    def _due_tickets(self, producer: object, blocking: bool) -> list[int]:
        """In their recorded order. In a pipelined replay `_due` has those of all steps, so it is not gone through."""
        found = []
        for ticket in self._due.keys() & self._awaited.keys():
            due, awaited = self._due.get(ticket), self._awaited.get(ticket)  # another thread may be serving too
            if due and awaited and awaited[0] is producer and (blocking or due.outputs_before <= self.outputs_made):
                found.append((due.number, ticket))
        return [ticket for _, ticket in sorted(found)]

    def _first_awaited(self, producer: object) -> list[int]:
        """Its ticket, if there is one."""
        return [
            *itertools.islice((ticket for ticket, (owner, _) in tuple(self._awaited.items()) if owner is producer), 1)
        ]

    def hasten(self, ticket: int) -> None:
        if (awaited := self._awaited.pop(ticket, None)) is not None:
            _, report = awaited
            report(self._due.pop(ticket).report if ticket in self._due else self._look_ahead(ticket))

    def _look_ahead(self, ticket: int) -> Delivery | None:
        if ticket < 0:
            return None
        for step in self._later_steps():
            if ticket in self._found_ahead:
                break
            self._found_ahead.update((it.ticket, it) for it in step.records() if isinstance(it, Delivery))
        return self._found_ahead.setdefault(ticket, None)
