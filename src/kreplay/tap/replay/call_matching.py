"""Finds the recorded answer to a call."""

from __future__ import annotations

from collections.abc import Callable

from ..core.recorded import Call


class Calls:
    def __init__(self, prologue: list[Call]) -> None:
        recorded = prologue
        self.lasting = [call for call in recorded if call.lasting]
        self._unused_lasting = list(self.lasting)
        self._waiting = [call for call in recorded if not call.lasting]
        self._latest = {call.key: call for call in recorded}
        # What is known of the outside, oldest first: the calls that were answered, and those that the build left out.
        self.history: list[Call] = []
        self._step_began = 0
        self.in_variant = False

    def begin(self, records: list[Call]) -> None:
        if not (records or self._waiting):
            self._step_began = len(self.history)
            return
        # The build's own writes come last, for they outdate the reads that it left out.
        self.history[self._step_began : self._step_began] = self._waiting
        self._step_began = len(self.history)
        self._waiting = records
        self._latest.update((call.key, call) for call in self._waiting)

    def exact(self, seam: str, operation: str, request: str, sent: bytes | None) -> Call | None:
        """The step's next answer to this very request, or one that lasts."""
        key = seam, operation, request, sent
        for calls in (self._waiting, self._unused_lasting):
            for index, call in enumerate(calls):
                if call.key == key:
                    return calls.pop(index)
        latest = self._latest.get(key)
        return latest if latest and latest.lasting else None

    def similar(self, seam: str, operation: str) -> Call | None:
        """The step's next answer to this operation, whatever its arguments were."""
        return self.claim(lambda call: (call.seam, call.operation) == (seam, operation))

    def claim(self, fits: Callable[[Call], bool]) -> Call | None:
        """Take the first of the step's unused calls that fits."""
        for index, call in enumerate(self._waiting):
            if fits(call):
                return self._waiting.pop(index)
        return None

    def awaits(self, seam: str, operation: str) -> bool:
        return any((call.seam, call.operation) == (seam, operation) for call in self._waiting)

    def ahead_of(self, wanted: Call) -> list[Call]:
        """The seam's unused calls that ended before the answer to this request came."""
        ahead: list[Call] = []
        for call in self._waiting:
            if call.key == wanted.key:
                return ahead
            if call.seam == wanted.seam and not call.lasting:
                ahead.append(call)
        return []

    def next_write(self, seam: str) -> Call | None:
        return next((call for call in self._waiting if call.effect and call.seam == seam), None)

    def served_in_step(self) -> list[Call]:
        """Latest first."""
        return self.history[self._step_began :][::-1]

    def earlier(self, seam: str, operation: str, request: str, sent: bytes | None) -> Call | None:
        """The last answer to this request up to now, for one that does not depend on when it is asked."""
        return self._latest.get((seam, operation, request, sent))
