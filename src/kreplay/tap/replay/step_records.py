"""Sorts the records of the step that is being played into the places that they are served from."""

from __future__ import annotations

from collections.abc import Sequence

from ..core import wire
from ..core.recorded import ERROR, TOPIC, Call, Callback, Delivery, Failure, Record, parse
from .call_matching import Calls
from .deliveries import Deliveries
from .look_ahead import ANYONE, Wanted
from .reads import Reads
from .step_queue import SplitRecords
from .unit_order import UnitOrder


class StepRecords:
    def __init__(self, reads: Reads, deliveries: Deliveries, prologue: Sequence[Record]) -> None:
        self.reads, self.deliveries = reads, deliveries
        self.calls = Calls([record for record in prologue if isinstance(record, Call)], reads.owners)
        self.units = UnitOrder(reads.owners, reads.take)
        reads.await_turn = lambda read: self.units.await_turn(lambda record: record is read)
        self.survived: set[str] = set()  # the kinds of failure that the recorded run had in this step, and outlived
        self.callbacks: list[Callback] = []  # these stay until they are served, also into later steps
        self.current = first = SplitRecords(prologue)
        self._has_units = False  # of work, in any step so far
        self._sort_others(in_order=True)
        self.reads.begin("prologue", None, first.reads)

    def begin(self, seed: object, time: float | None, records: SplitRecords, in_order: bool = True) -> None:
        """Replace the last step's records. Unless they are `in_order`, delivery reports do not wait for outputs."""
        if self._has_units or records.has_units:
            self._begin_with_units(seed, time, parse(records.all), in_order)
            return
        last, self.current = self.current, records
        if records.others or last.others or self.calls.history:
            self.calls.begin(self._sort_others(in_order))
        self.reads.begin(seed, time, records.reads)

    def _begin_with_units(self, seed: object, time: float | None, records: list[Record], in_order: bool) -> None:
        """A unit owns its records by identity, so all of them have their names before they are sorted."""
        self.current = SplitRecords(records)
        self.calls.begin(self._sort_others(in_order))
        self.reads.begin(seed, time, self.current.reads)
        self.reads.ignore_order()
        self.units.begin(records, pipelined=not in_order)

    def _sort_others(self, in_order: bool) -> list[Call]:
        """Keeps deliveries, callbacks and failures, and returns the calls."""
        calls: list[Call] = []
        self._has_units |= self.current.has_units
        self.survived.clear()
        self.deliveries.begin()
        for outputs_before, record in self.current.others:
            if type(record) is Call:
                calls.append(record)
            elif type(record) is Delivery:
                self.deliveries.add(outputs_before if in_order else 0, record)
            elif type(record) is Callback:
                self.callbacks.append(record)
            elif type(record) is Failure:
                self.survived.add(record.kind)
        return calls

    def take_output(self, topic: str) -> wire.Record | None:
        """It has the fields of an `Output`."""
        self.deliveries.outputs_made += 1
        outputs = self.current.outputs
        if self._has_units and self.reads.owners.numbers:
            own = self.reads.owners.own(output for output in outputs if output[TOPIC] == topic)
            if own is not None:
                return outputs.pop(next(index for index, output in enumerate(outputs) if output is own))
        if outputs and outputs[0][TOPIC] == topic:
            return outputs.pop(0)
        return next((outputs.pop(index) for index, output in enumerate(outputs) if output[TOPIC] == topic), None)

    def take_refusal(self, topic: str) -> str | None:
        error: str | None = next((output[ERROR] for output in self.current.outputs if output[TOPIC] == topic), None)
        if error is not None:
            self.take_output(topic)
        return error

    def find(self, wanted: Wanted) -> wire.Record | None:
        """This step's first such call or output that is still unused."""
        if isinstance(wanted.request, str):
            outputs = (output for output in self.current.outputs if output[TOPIC] == wanted.request)
            owner_of = self.reads.owners.numbers.get
            return next((output for output in outputs if wanted.unit in (ANYONE, owner_of(id(output)))), None)
        return next((call for call in self.calls.unused if call.key == wanted.request), None)

    def caller_has_more(self) -> bool:
        """Whether the calling unit of work has calls or outputs that the build has yet to make."""
        return self.reads.owners.own([*self.calls.unused, *self.current.outputs]) is not None

    def is_next(self, record: wire.Record) -> bool:
        """Whether the build has made the outputs before this one, or the calls and outputs before this call."""
        if not isinstance(record, Call):
            return record is self.current.outputs[0]
        outputs_before = next((count for count, other in self.current.others if other is record), 0)
        return record is self.calls.unused[0] and outputs_before <= self.deliveries.outputs_made

    def take_callback(self, client: int) -> Callback | None:
        for index, callback in enumerate(self.callbacks):
            if callback.client == client:
                return self.callbacks.pop(index)
        return None

    def unused(self) -> list[Record]:
        return [*self.reads.unused(), *self.calls.unused, *parse(self.current.outputs), *self.callbacks]

    def replace_unused(self, records: Sequence[Record]) -> None:
        """Make these the only unused records, as if they were left over from the last step."""
        self.callbacks.clear()
        self.begin("", None, SplitRecords(records))
