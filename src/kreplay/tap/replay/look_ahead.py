"""Finds out whether the steps that have yet to begin hold a certain call or output."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..core.recorded import Call, CallKey, Output, Read
from ..core.units import UNIT
from .step_queue import Step, StepQueue

ANYONE = 0


class Wanted(NamedTuple):
    request: CallKey | str  # a call's key, or an output's topic
    unit: int  # the number of the unit of work that made it, or ANYONE


class LookAhead:
    """Each step is decoded for this at most once, however many requests are looked for."""

    def __init__(self, steps: StepQueue, step_number: Callable[[], int]) -> None:
        self._steps, self._step_number = steps, step_number
        self._last_seen: dict[int, int] = {}  # the hash of a `Wanted` → the number of the last step that has it
        self._searched = 0  # the number of the last step that was looked at
        self._loads = steps.loads

    def finds(self, wanted: Wanted) -> bool:
        if self._loads != self._steps.loads:
            self._last_seen, self._searched, self._loads = {}, 0, self._steps.loads
        now = self._step_number()
        skipped = max(self._searched - now, 0)
        for number, step in enumerate(self._steps.later_and_previewed(skipped), now + skipped + 1):
            self._last_seen.update(dict.fromkeys(map(hash, _requests_in(step)), number))
            self._searched = number
        return self._last_seen.get(hash(wanted), 0) > now


def _requests_in(step: Step) -> Iterator[Wanted]:
    for before, record in itertools.pairwise([None, *step.records()]):
        if isinstance(record, Call | Output):
            request = record.key if isinstance(record, Call) else record.topic
            yield Wanted(request, ANYONE)
            if isinstance(before, Read) and before.source == UNIT and isinstance(before.value, int):
                yield Wanted(request, before.value)
