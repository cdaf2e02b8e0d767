"""Sorts the records of the step that is being played into the places that they are served from."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.recorded import Call, Callback, Delivery, Failure, Output, Read, Record
from ..core.units import SUBMIT, UNIT
from .call_matching import Calls
from .deliveries import Deliveries
from .reads import Reads
from .unit_order import UnitOrder

_OF_UNITS = SUBMIT, UNIT


class StepRecords:
    def __init__(self, reads: Reads, deliveries: Deliveries, prologue: Sequence[Record]) -> None:
        self.reads, self.deliveries = reads, deliveries
        self.calls = Calls([record for record in prologue if isinstance(record, Call)], reads.owners)
        self.units = UnitOrder(reads.owners, reads.take)
        reads.await_turn = lambda read: self.units.await_turn(lambda record: record is read)
        self._has_units = False  # of work, in any step so far
        self.survived: set[str] = set()  # the kinds of failure that the recorded run had in this step, and outlived
        self._outputs: list[Output] = []
        self._callbacks: list[Callback] = []  # these stay until they are served, also into later steps
        self.reads.begin("prologue", None, self._sort(prologue, in_order=True)[0])

    def begin(self, seed: object, time: float | None, records: Sequence[Record], in_order: bool = True) -> None:
        """Replace the last step's records. Unless they are `in_order`, delivery reports do not wait for outputs."""
        reads, calls = self._sort(records, in_order)
        self.reads.begin(seed, time, reads)
        self.calls.begin(calls)
        if self._has_units:
            self.units.begin(records, pipelined=not in_order)

    def _sort(self, records: Sequence[Record], in_order: bool) -> tuple[list[Read], list[Call]]:
        """Keeps outputs, deliveries, callbacks and failures, and returns the rest."""
        reads: list[Read] = []
        calls: list[Call] = []
        due: list[tuple[int, Delivery]] = []
        self._outputs, self.survived = [], set()
        for record in records:
            if type(record) is Read:
                if record.source not in _OF_UNITS:
                    reads.append(record)
                    continue
                self._has_units = True
                if record.source == SUBMIT:
                    reads.append(record)
            elif type(record) is Output:
                self._outputs.append(record)
            elif type(record) is Delivery:
                due.append((len(self._outputs) if in_order else 0, record))
            elif type(record) is Call:
                calls.append(record)
            elif type(record) is Callback:
                self._callbacks.append(record)
            elif type(record) is Failure:
                self.survived.add(record.kind)
        self.deliveries.begin(due)
        return reads, calls

    def take_output(self, topic: str) -> Output | None:
        self.deliveries.outputs_made += 1
        if self.reads.owners.numbers:
            own = self.reads.owners.own(output for output in self._outputs if output.topic == topic)
            if own is not None:
                return self._outputs.pop(next(index for index, output in enumerate(self._outputs) if output is own))
        for index, output in enumerate(self._outputs):
            if output.topic == topic:
                return self._outputs.pop(index)
        return None

    def take_refusal(self, topic: str) -> str | None:
        error = next((output.error for output in self._outputs if output.topic == topic), None)
        if error is not None:
            self.take_output(topic)
        return error

    def take_callback(self, client: int) -> Callback | None:
        for index, callback in enumerate(self._callbacks):
            if callback.client == client:
                return self._callbacks.pop(index)
        return None

    def unused(self) -> list[Record]:
        return [*self.reads.unused(), *self.calls.unused, *self._outputs, *self._callbacks]

    def replace_unused(self, records: Sequence[Record]) -> None:
        """Make these the only unused records, as if they were left over from the last step."""
        self._callbacks = []
        self.begin("", None, records)
