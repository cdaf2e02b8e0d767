"""Finds the recorded answer to a call."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple


class Recorded(NamedTuple):
    """A CALL record. Request, answer and error are JSON text."""

    tag: int
    seam: str
    operation: str
    request: str
    answer: str
    error: str | None
    effect: bool
    lasting: bool
    sent: bytes | None
    received: bytes | None

    @property
    def key(self) -> tuple[str, str, str, bytes | None]:
        return self.seam, self.operation, self.request, self.sent


def as_text(data: Any) -> str:
    """The one spelling of JSON data, so that requests can be compared as text."""
    return json.dumps(data, separators=(",", ":"))


class Calls:
    def __init__(self, prologue: list[Any]) -> None:
        recorded = [Recorded(*record) for record in prologue]
        self.lasting = [call for call in recorded if call.lasting]
        self._unused_lasting = list(self.lasting)
        self._waiting = [call for call in recorded if not call.lasting]
        self._latest = {call.key: call for call in recorded}
        # What is known of the outside, oldest first: the calls that were answered, and those that the build left out.
        self.history: list[Recorded] = []
        self._step_began = 0
        self.in_variant = False

    def begin(self, records: list[Any]) -> None:
        if not (records or self._waiting):
            self._step_began = len(self.history)
            return
        # The build's own writes come last, for they outdate the reads that it left out.
        self.history[self._step_began : self._step_began] = self._waiting
        self._step_began = len(self.history)
        self._waiting = [Recorded(*record) for record in records]
        self._latest.update((call.key, call) for call in self._waiting)

    def exact(self, seam: str, operation: str, request: str, sent: bytes | None) -> Recorded | None:
        """The step's next answer to this very request, or one that lasts."""
        key = seam, operation, request, sent
        for calls in (self._waiting, self._unused_lasting):
            for index, call in enumerate(calls):
                if call.key == key:
                    return calls.pop(index)
        latest = self._latest.get(key)
        return latest if latest and latest.lasting else None

    def similar(self, seam: str, operation: str) -> Recorded | None:
        """The step's next answer to this operation, whatever its arguments were."""
        return self.claim(lambda call: (call.seam, call.operation) == (seam, operation))

    def claim(self, fits: Callable[[Recorded], bool]) -> Recorded | None:
        """Take the first of the step's unused calls that fits."""
        for index, call in enumerate(self._waiting):
            if fits(call):
                return self._waiting.pop(index)
        return None

    def awaits(self, seam: str, operation: str) -> bool:
        return any((call.seam, call.operation) == (seam, operation) for call in self._waiting)

    def ahead_of(self, wanted: Recorded) -> list[Recorded]:
        """The seam's unused calls that ended before the answer to this request came."""
        ahead: list[Recorded] = []
        for call in self._waiting:
            if call.key == wanted.key:
                return ahead
            if call.seam == wanted.seam and not call.lasting:
                ahead.append(call)
        return []

    def next_write(self, seam: str) -> Recorded | None:
        return next((call for call in self._waiting if call.effect and call.seam == seam), None)

    def served_in_step(self) -> list[Recorded]:
        """Latest first."""
        return self.history[self._step_began :][::-1]

    def earlier(self, seam: str, operation: str, request: str, sent: bytes | None) -> Recorded | None:
        """The last answer to this request up to now, for one that does not depend on when it is asked."""
        return self._latest.get((seam, operation, request, sent))
