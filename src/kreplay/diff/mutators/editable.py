"""One message or answer of a window, with the means to make variants in which its fields have other values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kreplay.diff.anomalies import Anomaly, Column, Population, as_number
from kreplay.diff.documents import Document, Edit, Slot, describe_edit, is_same
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators.candidate import KEEP, Candidate, Stream
from kreplay.model.records import Message

_ELEMENTS_OF_A_LIST = 2


@dataclass(frozen=True)
class EditableMessage:
    title: str
    document: Document
    healthy: Population  # the window's healthy messages of the same topic, or its answers to the same operation
    put: Callable[[Message], Steps | None]  # the window with another message in this place; None if it cannot be there
    failing_step: int
    at: Position | None  # None for a dependency's answer

    @cached_property
    def anomalies(self) -> list[Anomaly]:
        return self.healthy.suspects(self.document)

    @cached_property
    def fields(self) -> list[Slot]:
        """The value's fields, with only the first elements of each list. Unusual fields come first."""
        unusual = {anomaly.slot for anomaly in self.anomalies}
        slots = [
            slot
            for slot in self.document.slots
            if slot[0] == "value" and len(slot) > 1
            if slot in unusual or all(part < _ELEMENTS_OF_A_LIST for part in slot if isinstance(part, int))
        ]
        return sorted(slots, key=lambda slot: slot not in unusual)

    @cached_property
    def leaves(self) -> list[Slot]:
        """The fields that hold no other fields."""
        return [slot for slot in self.fields if not isinstance(self.document.get(slot), dict | list)]

    def column(self, slot: Slot) -> Column:
        return self.healthy.column(slot)

    def is_plausible(self, slot: Slot, value: Any) -> bool:
        """Whether the schema lists this value, or healthy messages have it or numbers on both sides of it."""
        column, number = self.column(slot), as_number(value)
        if column.has(value) or any(is_same(value, choice) for choice in self.document.choices(slot)):
            return True
        if number is None or not column.numbers or column.is_categorical or type(value) is not type(column.usual):
            return False
        return min(column.numbers) <= number <= max(column.numbers)

    def set(self, slot: Slot, value: Any, family: str = KEEP) -> Stream:
        """The variant with this value in the slot, if there is one. MISSING removes the field."""
        words = describe_edit(slot, self.document.get(slot), value)
        return self.change(words, (slot, value), family=family)

    def change(self, words: str, *edits: Edit, family: str = KEEP) -> Stream:
        """The variant with these edits; nothing if they change nothing, or if the format cannot hold them."""
        changed = self.document.changed(*edits)
        if changed is None or changed.message == self.document.message:
            return
        # Read the values back, since a format may round them, or put a default in place of a missing one.
        made = tuple((slot, changed.get(slot)) for slot, _ in edits)
        if all(is_same(value, self.document.get(slot)) for slot, value in made):
            return
        if (steps := self.put(changed.message)) is None:
            return
        words = f"{self.title}: {words}"
        yield Candidate(family, words, steps, self.failing_step, changed=self.at)
