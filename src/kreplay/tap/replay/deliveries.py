"""Decides when a replayed producer gets the delivery report of an output: at the recorded place in the step.

A *ticket* is the number that pairs an output with its report. The methods that seams call are described in
`core.interfaces.replaying.Deliveries`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from ..core.host_protocol import STEPS_SEARCHED
from ..core.recorded import Delivery
from .step_queue import Step

Report = Callable[[Delivery | None], None]


class Deliveries:
    """Each dict is by ticket."""

    def __init__(self, later_steps: Callable[[], Iterator[Step]]) -> None:
        self._later_steps = later_steps
        self._awaited: dict[int, tuple[object, Report]] = {}  # the producer, and how to tell it
        self._due: dict[int, tuple[int, Delivery | None]] = {}  # after how many outputs of this step, and the report
        self._found_ahead: dict[int, Delivery | None] = {}  # None where the later steps were searched in vain
        self._last_invented = 0  # outputs that the recording does not have get the tickets -1, -2, …
        self.outputs_made = 0  # in this step

    def begin(self) -> None:
        """Start a step. Reports that the build did not poll for in the last one are due at once."""
        if self._due:
            self._due = {ticket: (0, report) for ticket, (_, report) in self._due.items() if ticket in self._awaited}
        self.outputs_made = 0

    def add(self, outputs_before: int, report: Delivery) -> None:
        """A report of this step, which is due once the build has made so many outputs."""
        self._due[report.ticket] = outputs_before, report

    def expect(self, producer: object, ticket: int, report: Report) -> int:
        if ticket <= 0 or ticket in self._awaited:
            ticket = self._last_invented = self._last_invented - 1
            self._due[ticket] = 0, None
        self._awaited[ticket] = producer, report
        return ticket

    def count(self, producer: object) -> int:
        return sum(owner is producer for owner, _ in tuple(self._awaited.values()))

    def serve(self, producer: object, blocking: bool, everything: bool = False) -> int:
        count = 0
        while (ticket := self._next_ticket(producer, blocking, everything)) is not None:
            count += 1
            self.hasten(ticket)
        return count

    def _next_ticket(self, producer: object, blocking: bool, everything: bool) -> int | None:
        for ticket, (outputs_before, _) in tuple(self._due.items()):
            awaited = self._awaited.get(ticket)
            if awaited is not None and awaited[0] is producer and (blocking or outputs_before <= self.outputs_made):
                return ticket
        if not everything:
            return None
        return next((ticket for ticket, (owner, _) in tuple(self._awaited.items()) if owner is producer), None)

    def hasten(self, ticket: int) -> None:
        if (awaited := self._awaited.pop(ticket, None)) is not None:
            _, report = awaited
            report(self._due.pop(ticket)[1] if ticket in self._due else self._look_ahead(ticket))

    def _look_ahead(self, ticket: int) -> Delivery | None:
        if ticket < 0:
            return None
        for step in islice(self._later_steps(), STEPS_SEARCHED):
            if ticket in self._found_ahead:
                break
            self._found_ahead.update((it.ticket, it) for it in step.records() if isinstance(it, Delivery))
        return self._found_ahead.setdefault(ticket, None)
