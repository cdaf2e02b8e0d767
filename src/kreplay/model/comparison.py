"""Compares effects (Kafka outputs, and writes to dependencies) byte for byte, and explains a difference by field."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from kreplay.model import payloads
from kreplay.model.records import Call, Effect, Output
from kreplay.model.rules import Rules

ABSENT = "(absent)"
_MISSING: Any = object()
_LISTED_FIELDS = 20
_SHOWN_EQUAL_BYTES = 40


def destination(effect: Effect) -> str:
    return effect.topic if isinstance(effect, Output) else f"{effect.seam} {effect.operation}"


def content(effect: Effect) -> tuple[Any, ...]:
    """The parts of an effect that are compared: all that the broker or the dependency would see."""
    if isinstance(effect, Call):
        return destination(effect), effect.request_json, effect.sent
    return effect.topic, effect.key, effect.value, effect.headers or (), effect.partition, effect.timestamp


def digest(effects: Iterable[Effect]) -> str:
    hashed = hashlib.sha256()
    for effect in effects:
        hashed.update(ascii(content(effect)).encode())
    return hashed.hexdigest()


def show(effect: Effect | None) -> str:
    if effect is None:
        return ABSENT
    if isinstance(effect, Call):
        return payloads.shorten(payloads.printable(effect.request_json), 200)
    return f"key {payloads.show(effect.key, 60)}, value {payloads.show(effect.value)}"


@dataclass(frozen=True)
class FieldDifference:
    field: str
    expected: str
    actual: str

    @property
    def rule(self) -> str | None:
        """The --allow rule for this field, or None if only a rule for the whole topic would allow it."""
        if self.field.startswith("header "):
            return f"header:{self.field.removeprefix('header ')}"
        path = re.fullmatch(r"(?:value|request|body)[.\[](.+)", self.field)
        return f"field:{path[1].replace('[', '.').replace(']', '')}" if path else None


@dataclass(frozen=True)
class Difference:
    step: int
    expected: Effect | None
    actual: Effect | None
    fields: tuple[FieldDifference, ...]

    @property
    def destination(self) -> str:
        effect = self.expected or self.actual
        assert effect is not None
        return destination(effect)

    def by_general_name(self) -> dict[str, FieldDifference]:
        """The first difference for each field's name, with `[*]` for every index, to add up over many outputs."""
        return {re.sub(r"\[\d+\]", "[*]", field.field): field for field in reversed(self.fields)}

    def as_json(self, seq: int) -> dict[str, Any]:
        return {"seq": seq, "destination": self.destination, "fields": [vars(field) for field in self.fields]}


@dataclass
class Comparison:
    """Counts and collects differences as steps are added."""

    rules: Rules
    compared: int = 0
    identical: int = 0
    allowed: int = 0
    differences: list[Difference] = field(default_factory=list)

    def add(self, step: int, expected: Sequence[Effect], actual: Sequence[Effect], by_key: bool = False) -> None:
        """Compares one step. Order matters within a topic, or with `by_key` within a key, and not between them."""
        if expected == actual:
            self.compared, self.identical = self.compared + len(actual), self.identical + len(actual)
            return
        for one, other in _pairs(expected, actual, by_key):
            self._compare(step, one, other)

    def add_common(self, step: int, expected: Sequence[Effect], actual: Sequence[Effect]) -> None:
        """Compares a step that was cut short on either side: an output that only one side has is ignored."""
        for one, other in _pairs(expected, actual, by_key=False):
            if one and other:
                self._compare(step, one, other)

    def _compare(self, step: int, expected: Effect | None, actual: Effect | None) -> None:
        self.compared += 1
        if expected and actual and content(expected) == content(actual):
            self.identical += 1
        elif fields := differing_fields(expected, actual, self.rules):
            self.differences.append(Difference(step, expected, actual, fields))
        else:
            self.allowed += 1


def differences_in_step(
    step: int, expected: Sequence[Effect], actual: Sequence[Effect], rules: Rules
) -> list[Difference]:
    """How two lists of outputs differ, for a caller that needs no counts."""
    comparison = Comparison(rules)
    comparison.add(step, expected, actual)
    return comparison.differences


def _pairs(expected: Sequence[Effect], actual: Sequence[Effect], by_key: bool) -> Iterable[Any]:
    if len(expected) == len(actual) and all(map(lambda a, b: content(a) == content(b), expected, actual)):
        return zip(expected, actual, strict=True)
    return (pair for sides in grouped(expected, actual, by_key) for pair in itertools.zip_longest(*sides))


def grouped(
    expected: Sequence[Effect], actual: Sequence[Effect], by_key: bool
) -> Iterable[tuple[list[Effect], list[Effect]]]:
    """Both sides' effects for each destination, or with `by_key` for each of its keys."""
    groups: dict[object, tuple[list[Effect], list[Effect]]] = {}
    for side, effects in enumerate((expected, actual)):
        for effect in effects:
            key = effect.key if by_key and isinstance(effect, Output) else None
            groups.setdefault((destination(effect), key), ([], []))[side].append(effect)
    return groups.values()


def differing_fields(expected: Effect | None, actual: Effect | None, rules: Rules) -> tuple[FieldDifference, ...]:
    """The first few fields that differ beyond what `rules` allow."""
    return tuple(itertools.islice(_all_differing_fields(expected, actual, rules), _LISTED_FIELDS))


def _all_differing_fields(expected: Effect | None, actual: Effect | None, rules: Rules) -> Iterator[FieldDifference]:
    either = expected or actual
    assert either is not None
    where = destination(either)
    if rules.allows_topic(where):
        return
    if isinstance(expected, Output) and isinstance(actual, Output):
        for name in ("key", "partition", "timestamp"):
            if getattr(expected, name) != getattr(actual, name):
                yield _field(name, getattr(expected, name), getattr(actual, name))
        yield from _differing_headers(expected, actual, rules)
        yield from _differing_payloads("value", where, expected.value, actual.value, rules)
    elif isinstance(expected, Call) and isinstance(actual, Call):
        requests = expected.request_json.encode(), actual.request_json.encode()
        yield from _differing_payloads("request", where, *requests, rules)
        yield from _differing_payloads("body", where, expected.sent, actual.sent, rules)
    else:
        yield FieldDifference("output", show(expected), show(actual))


def _field(name: str, expected: object, actual: object) -> FieldDifference:
    return FieldDifference(name, *(ABSENT if it is _MISSING else payloads.show(it) for it in (expected, actual)))


def _differing_bytes(name: str, expected: bytes | None, actual: bytes | None) -> FieldDifference:
    """Payloads are shortened for display, so a long equal start is skipped to keep the difference in view."""
    if expected is None or actual is None:
        return _field(name, expected, actual)
    equal = next((at for at, pair in enumerate(zip(expected, actual, strict=False)) if pair[0] != pair[1]), None)
    start = (min(len(expected), len(actual)) if equal is None else equal) - _SHOWN_EQUAL_BYTES
    if start <= _SHOWN_EQUAL_BYTES:
        return _field(name, expected, actual)
    start = next((at for at in range(start, start + 4) if expected[at] & 0xC0 != 0x80), start)  # not inside a character
    return FieldDifference(name, f"…{payloads.show(expected[start:])}", f"…{payloads.show(actual[start:])}")


def _differing_headers(expected: Output, actual: Output, rules: Rules) -> Iterator[FieldDifference]:
    sides = [[(header.name, header.value) for header in output.headers or ()] for output in (expected, actual)]
    allowed, found = set(), False
    for name in dict.fromkeys(name for side in sides for name, _ in side):
        one, other = ([value for key, value in side if key == name] for side in sides)
        if one != other and rules.allows_header(name):
            allowed.add(name)
        elif one != other:
            found = True
            yield _field(f"header {name}", *(it[0] if len(it) == 1 else it or _MISSING for it in (one, other)))
    order = [[name for name, _ in side if name not in allowed] for side in sides]
    if not found and order[0] != order[1]:
        yield _field("order of headers", *order)


def _differing_payloads(
    name: str, where: str, expected: bytes | None, actual: bytes | None, rules: Rules
) -> Iterator[FieldDifference]:
    if expected == actual:
        return
    parsed = payloads.parse_json(expected, payloads.Number), payloads.parse_json(actual, payloads.Number)
    if any(side is payloads.NOT_JSON for side in parsed):
        yield _differing_bytes(name, expected, actual)
        return
    leaves = [dict(payloads.leaves(side)) for side in parsed]
    one, other = ({path: json.dumps(leaf) for path, leaf in side.items()} for side in leaves)
    paths = [path for path in one | other if one.get(path) != other.get(path)]
    for path in paths:
        if not rules.allows_field(where, path):
            values = (side.get(path, _MISSING) for side in leaves)
            yield _field(f"{name}.{payloads.path_text(path)}".replace(".[", "["), *values)
    if not paths:
        texts = (payloads.shorten(payloads.printable((it or b"").decode()), 200) for it in (expected, actual))
        yield FieldDifference(f"{name} (the same fields, spelled or ordered otherwise)", *texts)
