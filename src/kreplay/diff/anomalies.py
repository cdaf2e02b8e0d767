"""Finds what is unusual about a message, by comparing it with the healthy messages of its window.

A *trait* is one way in which a value can be unusual, such as being null or too long. The order of the numbered
variants follows from the weights here, so they must not change.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kreplay.diff.documents import HEADERS, KEY, MISSING, PARTITION, PAYLOAD, TIMESTAMP, TOPIC, Document, Slot, general

# How strongly each trait points to the cause, when no healthy message has it in that slot.
WEIGHTS = {
    "malformed": 10,
    "null": 9,
    "not UTF-8": 9,
    "not finite": 9,
    "type": 8,
    "missing": 8,
    "empty": 8,
    "zero": 7,
    "negative": 7,
    "long": 7,
    "huge": 6,
    "earlier": 6,
    "characters": 5,
    "symbol": 5,
    "shape": 4,
    "extra": 3,
    "out of range": 2,
}
# For these slots, any other trait is meaningless.
_ONLY_TRAITS = {HEADERS: ("null",), TIMESTAMP: ("earlier", "huge", "negative", "zero")}
_RARE = 0.1  # a trait that a larger share of the healthy messages has is not unusual
_RARE_WEIGHT = 0.4
_MOST_TEMPLATES = 3
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?|-?(NaN|nan|Infinity|inf)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


def as_number(value: Any) -> float | None:
    """The value as a number, or None. A number in a string counts, since amounts of money often come that way."""
    try:
        if isinstance(value, str):
            return float(value) if _NUMBER.fullmatch(value) else None
        return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None
    except OverflowError:
        return math.inf


def is_moment(value: Any) -> bool:
    """Whether the value is an ISO 8601 date, or looks like a Unix time in seconds, ms, µs or ns."""
    number = as_number(value) or 0
    is_epoch = any(1e9 < number / scale < 4e9 for scale in (1, 1e3, 1e6, 1e9))
    return is_epoch or (isinstance(value, str) and _MOMENT.fullmatch(value) is not None)


def plain_traits(value: Any) -> set[str]:
    """The traits that a value has by itself, without comparing it with others."""
    if value is MISSING or value is None:
        return {"missing" if value is MISSING else "null"}
    if (number := as_number(value)) is not None:
        tests = {"not finite": not math.isfinite(number), "zero": number == 0, "negative": number < 0}
        return {trait for trait, holds in tests.items() if holds}
    if isinstance(value, str) and re.search("[\udc80-\udcff]", value):
        return {"not UTF-8"}
    is_empty = isinstance(value, str | bytes | list | dict) and not (value.strip() if isinstance(value, str) else value)
    return {"empty"} if is_empty else set()


def marks(text: str) -> set[str]:
    """The punctuation in a text, with "A" for any capital, "a" for any small letter, and "é" for anything not ASCII."""
    found = {char if char.isascii() else "é" for char in set(text[:4000]) if not (char.isascii() and char.isalnum())}
    return found | {mark for mark, pattern in (("A", "[A-Z]"), ("a", "[a-z]")) if re.search(pattern, text[:4000])}


def template_of(text: Any) -> str:
    """The same for texts that differ only in their numbers."""
    return re.sub(r"\d+", "0", str(text)[:200])


def _shape(text: str) -> str:
    return re.sub(r"[^\W_]+", "x", text[:200])


def _identity(value: Any) -> Any:
    return type(value).__name__, repr(value)[:500]


@dataclass(frozen=True)
class Anomaly:
    slot: Slot
    value: Any
    trait: str
    weight: float


class Column:
    """What the healthy messages have in one slot."""

    def __init__(self, values: list[Any], messages: int, absent: int) -> None:
        self.values, self._messages = values, messages
        self.traits = Counter(trait for value in values for trait in plain_traits(value))
        self.traits["missing"] = absent
        self.counts = Counter(map(_identity, values))
        self.distinct = list({_identity(value): value for value in values}.values())

    @cached_property
    def numbers(self) -> list[float]:
        return [number for value in self.distinct if (number := as_number(value)) is not None and math.isfinite(number)]

    @property
    def is_categorical(self) -> bool:
        return 0 < len(self.distinct) <= 12 and 4 * len(self.distinct) <= 3 * len(self.values)

    @cached_property
    def holds_codes(self) -> bool:
        """Whether a program made the texts, as opposed to a person: "R28", "EUR" and "paid", but not "Oslo"."""
        texts = [value for value in self.distinct[:20] if isinstance(value, str)]
        is_one_word = all(re.fullmatch(r"[\w-]+", text) for text in texts)
        return bool(texts) and is_one_word and not any(text.istitle() and text.isalpha() for text in texts)

    @cached_property
    def usual(self) -> Any:
        """A value that nothing is unusual about; MISSING where the healthy messages have none."""
        ordinary = [value for value in self.values if not plain_traits(value)] or self.values
        return max(reversed(ordinary), key=lambda value: self.counts[_identity(value)], default=MISSING)

    @cached_property
    def _templates(self) -> set[str]:
        """Empty unless all the values are texts that follow a few patterns, as ids, dates and durations do."""
        templates = set(map(template_of, self._present.texts))
        are_few = len(templates) <= _MOST_TEMPLATES and len(self._present.texts) >= 3 * len(templates)
        return templates if are_few else set()

    @property
    def holds_figures(self) -> bool:
        """Whether the texts are several numbers in a fixed pattern, as times, versions and addresses are."""
        return (
            bool(self._templates)
            and all(it.startswith("0") and it.count("0") > 1 for it in self._templates)
            and not self.numbers
        )

    def breaks_the_template(self, value: Any) -> bool:
        return isinstance(value, str) and bool(self._templates) and template_of(value) not in self._templates

    def has(self, value: Any) -> bool:
        return self.traits["missing"] > 0 if value is MISSING else _identity(value) in self.counts

    def samples(self) -> list[Any]:
        """Every value if there are few; otherwise the lowest, the highest and the latest."""
        if self.is_categorical:
            return self.distinct
        ordered = sorted(
            self.distinct, key=lambda it: (as_number(it) or 0, len(it) if isinstance(it, str | list) else 0)
        )
        return [*ordered[:1], *ordered[-1:], *self.values[-1:]]

    def unusual_traits(self, value: Any, own_share: int = 0) -> dict[str, float]:
        """Each with its weight. `own_share` is 1 when the value's own message is among the healthy ones."""
        found: dict[str, float] = {}
        for trait in plain_traits(value):
            share = (self.traits[trait] - own_share) / max(len(self.values) + self.traits["missing"], 1)
            if share < _RARE:
                found[trait] = WEIGHTS[trait] * (1 if share <= 0 else _RARE_WEIGHT)
        identity = _identity(value)
        if value is not MISSING and value is not None and self.counts[identity] <= own_share:
            others = self._present
            if identity in self.counts:
                others = _Values([other for other in others.values if _identity(other) != identity])
            found |= {trait: WEIGHTS[trait] for trait in self._differences(value, others)}
        return found

    @cached_property
    def _present(self) -> "_Values":
        return _Values([value for value in self.distinct if value is not None])

    def _differences(self, value: Any, others: "_Values") -> set[str]:
        """The traits that a new value has in comparison with the others."""
        if not others.values:
            return {"extra"} if self._messages else set()
        if type(value) not in others.longest:
            return {"type"}
        tests = {"symbol": self.is_categorical and not isinstance(value, dict | list)}
        number, numbers = as_number(value), others.numbers
        if is_moment(value) and all(map(is_moment, others.values[:20])):
            is_earlier = number < max(numbers) if number and numbers else str(value) < max(map(str, others.values))
            tests["earlier"] = is_earlier and others.mostly_rise
            tests["huge"] = bool(number and numbers and number > 1.5 * max(numbers))
        elif number is not None and numbers:
            tests["huge"] = abs(number) > 10 * max(map(abs, numbers))
            tests["out of range"] = not min(numbers) <= number <= max(numbers)
        elif number is None and len(numbers) == len(others.values):
            tests["type"] = True  # words, where the field usually has a number in a string
        if isinstance(value, str | bytes | list):
            tests["long"] = len(value) > 3 * others.longest[type(value)] + 8
        if isinstance(value, str):
            tests["characters"] = bool(marks(value) - others.marks)
            tests["shape"] = len(others.shapes) <= 2 and len(others.texts) > 2 and _shape(value) not in others.shapes
        return {trait for trait, holds in tests.items() if holds}


class _Values:
    """Distinct values in the order of the window, and what they have in common."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self.texts = [value for value in values if isinstance(value, str)]
        self.numbers = [number for number in map(as_number, values) if number is not None]
        self.longest: dict[type, int] = {}  # has every type; 0 for one without a length
        for value in values:
            length = len(value) if isinstance(value, str | bytes | list) else 0
            self.longest[type(value)] = max(length, self.longest.get(type(value), 0))

    @cached_property
    def marks(self) -> set[str]:
        return set().union(*map(marks, self.texts))

    @cached_property
    def shapes(self) -> set[str]:
        return set(map(_shape, self.texts))

    @cached_property
    def mostly_rise(self) -> bool:
        keys = [(as_number(value) or 0, str(value)) for value in self.values]
        return 10 * sum(map(tuple.__le__, keys, keys[1:])) >= 8 * (len(keys) - 1)


class Population:
    """The healthy messages of one topic, or the healthy answers to one operation."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.documents = documents
        self._values: dict[Slot, list[Any]] = {}
        self._holders: Counter[Slot] = Counter()
        for document in documents:
            for slot, value in document.slots.items():
                self._values.setdefault(general(slot), []).append(value)
            self._holders.update({general(slot) for slot in document.slots})
        self._formats = Counter(document.format for document in documents)
        self._columns: dict[Slot, Column] = {}

    @property
    def slots(self) -> list[Slot]:
        return list(self._values)

    def has_format(self, name: str | None) -> bool:
        return name in self._formats or not self._formats

    def column(self, slot: Slot) -> Column:
        slot = general(slot)
        if slot not in self._columns:
            count = len(self.documents)
            parents = self._holders[slot[:-1]] if slot[0] == "value" and len(slot) > 1 else count
            self._columns[slot] = Column(self._values.get(slot, []), count, max(0, parents - self._holders[slot]))
        return self._columns[slot]

    def suspects(self, document: Document, own_share: int = 0) -> list[Anomaly]:
        """The anomalies of a document: at most one for each slot, and the most unusual first."""
        has_fields = document.format not in (None, "bytes")
        if len(self.documents) > own_share and self._formats[document.format] <= own_share:
            payload = document.get(PAYLOAD)
            trait = next(iter(plain_traits(payload) & {"null", "empty", "not UTF-8"}), "malformed")
            found, skipped = [Anomaly(PAYLOAD, payload, trait, WEIGHTS["malformed"])], ["payload", "value"]
        else:
            found, skipped = [], ["payload"] * has_fields
        for slot in dict.fromkeys([*document.slots, *self.expected_in(document)]):
            if slot[0] in skipped or slot in (PARTITION, TOPIC):
                continue
            value = document.get(slot)
            weights = self.column(slot).unusual_traits(value, own_share)
            if slot in _ONLY_TRAITS:
                weights = {
                    it: weight * (0.5 if slot == TIMESTAMP else 1)
                    for it, weight in weights.items()
                    if it in _ONLY_TRAITS[slot]
                }
            if weights:
                trait = max(weights, key=lambda it: (weights[it], it))
                found.append(Anomaly(slot, value, trait, weights[trait] - 0.1 * (slot == KEY)))
        return sorted(found, key=lambda suspect: -suspect.weight)

    def expected_in(self, document: Document) -> list[Slot]:
        """The slots that healthy messages have in the objects and headers that this one has. It may lack them."""
        lacking = [slot for slot in self._values if slot[0] == "header" and document.get(HEADERS)]
        for parent, value in document.slots.items():
            if isinstance(value, dict):
                lacking += [(*parent, slot[-1]) for slot in self._children.get(general(parent), ())]
        return lacking

    @cached_property
    def _children(self) -> dict[Slot, list[Slot]]:
        children: dict[Slot, list[Slot]] = {}
        for slot in self._values:
            if slot[0] == "value" and isinstance(slot[-1], str):
                children.setdefault(slot[:-1], []).append(slot)
        return children
