"""Sorts the records of the step that is being played into the places that they are served from."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.recorded import Call, Callback, Delivery, Failure, Output, Read, Record
from .call_matching import Calls
from .deliveries import Deliveries
from .reads import Reads


class StepRecords:
    def __init__(self, reads: Reads, deliveries: Deliveries, prologue: Sequence[Record]) -> None:
        self.reads, self.deliveries = reads, deliveries
        self.calls = Calls([record for record in prologue if isinstance(record, Call)])
        self.survived: set[str] = set()  # the kinds of failure that the recorded run had in this step, and outlived
        self._outputs: list[Output] = []
        self._callbacks: list[Callback] = []  # these stay until they are served, also into later steps
        self.reads.begin("prologue", None, self._sort(prologue, in_order=True)[0])

    def begin(self, seed: object, time: float | None, records: Sequence[Record], in_order: bool = True) -> None:
        """Replace the last step's records. Unless they are `in_order`, delivery reports do not wait for outputs."""
        reads, calls = self._sort(records, in_order)
        self.reads.begin(seed, time, reads)
        self.calls.begin(calls)

    def _sort(self, records: Sequence[Record], in_order: bool) -> tuple[list[Read], list[Call]]:
        """Keeps outputs, deliveries, callbacks and failures, and returns the rest."""
        reads: list[Read] = []
        calls: list[Call] = []
        due: list[tuple[int, Delivery]] = []
        self._outputs, self.survived = [], set()
        for record in records:
            if type(record) is Read:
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
