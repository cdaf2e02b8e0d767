"""The scale of how likely an input is to turn up in production, and how a single value is placed on it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from kreplay.diff.anomalies import Column, as_number, is_moment, template_of
from kreplay.diff.documents import (
    KEY,
    PAYLOAD,
    Slot,
)


class Plausibility(IntEnum):
    """Of one value. A variant is as plausible as its least plausible value."""

    SEEN = 0  # the window has it in this field, or others just like it
    SUGGESTED = 1  # the schema or the source code names it, or it is a number near those of the window
    RELATED = 2  # wrong in the way that the cause is: another value of its kind, or the cause in a similar field
    ODD = 3  # of the right type, but nothing suggests it
    MALFORMED = 4  # null, missing, of the wrong type or absurd, and unrelated to the cause


@dataclass
class Assessment:
    plausibility: Plausibility = Plausibility.SEEN
    replaces_the_cause: bool = False  # with another wrong value in the cause's own field
    moves_the_cause: bool = False  # to a similar field
    move_is_to_be_expected: bool = False  # the schema allows it, or the producer would treat both fields alike
    is_wrong_otherwise: bool = False  # the related value is, say, negative where the cause is zero
    is_damaged_alike: bool = False  # the cause is a damaged payload, and the variant's is another such
    has_other_characters: bool = False  # the cause is a special character in a text, and the variant has others
    has_another_notation: bool = False  # of the cause's text, which a real producer may use
    notations_are_known: bool = False  # the code lists others for the cause's text, whether or not the variant has one
    changes_an_answer: bool = False  # a dependency or the Kafka client answers otherwise
    has_an_outage: bool = False
    edited_steps: set[int] = field(default_factory=set)  # those with an input that the window does not have
    wrong_fields: set[Slot] = field(default_factory=set)  # those that are wrong in the way that the cause is
    has_a_reshaped_text: bool = False  # in the cause's field, and it differs from the cause in more than its numbers
    other_bad_fields: set[str] = field(default_factory=set)  # the names of absent or unusual fields, but the cause's
    lacks_for_the_patch: set[str] = field(default_factory=set)  # absent fields of the incident that only the fix reads

    @property
    def is_made_up(self) -> bool:
        return self.has_a_reshaped_text and not (self.has_another_notation or self.is_damaged_alike)


def by_its_looks(slot: Slot, value: Any, usual: Any, column: Column) -> Plausibility:
    """Of a value of the right type that nothing names."""
    unusual = set(column.unusual_traits(value))
    if isinstance(value, dict | list):  # what it holds is judged field by field
        return Plausibility.ODD if "long" in unusual else Plausibility.SEEN
    if as_number(value) is not None and as_number(usual) is not None:
        if not is_within_reach(value, column):
            return Plausibility.MALFORMED
        if "huge" in unusual or (type(value) is float and "type" in unusual):
            return Plausibility.ODD
        return Plausibility.SUGGESTED if unusual else Plausibility.SEEN
    if slot != KEY and column.breaks_the_template(value):
        return Plausibility.ODD
    is_another_name = isinstance(value, str) and (slot == KEY or template_of(value) == template_of(usual))
    if unusual <= {"earlier"} or (unusual == {"symbol"} and is_another_name):
        return Plausibility.SEEN
    return Plausibility.ODD


def is_within_reach(value: Any, column: Column, cause: Any = None) -> bool:
    """Whether a number is near the healthy range or zero, or else on the side of that range where the cause is."""
    number, beyond = as_number(value), as_number(cause)
    if number is None or not column.numbers:
        return True
    if not math.isfinite(number):
        return beyond is not None and not math.isfinite(beyond)
    low, high = min(column.numbers), max(column.numbers)
    width = 1 if is_moment(high) else max(high - low, 1)
    if beyond is not None and ((beyond > high and number > high) or (beyond < low and number < low)):
        return True
    if beyond is not None and low < 0 < high and abs(number) <= abs(beyond):
        return True  # a field with both signs can be as far out on the other side
    return min(low, 0) - width <= number <= 10 * max(abs(high), 1)


def typed_like(example: Any, constants: list[Any]) -> Iterator[Any]:
    """The constants that a field with this example value can hold, each number with its two neighbours."""
    numbers = [it + step for it in constants if not isinstance(it, str) and math.isfinite(it) for step in (0, 1, -1)]
    if isinstance(example, str):
        yield from (it for it in constants if isinstance(it, str))
        if as_number(example) is not None:
            yield from (f"{it:.{len(example.partition('.')[2])}f}" for it in numbers)
    elif type(example) in (int, float):
        yield from dict.fromkeys(map(type(example), numbers))


def field_name(slot: Slot) -> str:
    return "value" if slot == PAYLOAD else next(part for part in reversed(slot) if isinstance(part, str))


def names_one_of(message: str, fields: set[str]) -> bool:
    """Whether an error's message names one of the fields, as KeyError and validation libraries do."""
    return any(re.search(rf"""(?:['"`]|^|\.){re.escape(name)}(?:['"`]|$)""", message, re.MULTILINE) for name in fields)
