"""Mutators that give a field another simple value: one that healthy messages have, a null, a bound, another hour."""

import itertools
import math
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import Any

from kreplay.diff.anomalies import Column, as_number, is_moment
from kreplay.diff.documents import MISSING, TIMESTAMP, Slot, name_of
from kreplay.diff.kinds import number_like, others_of_its_kind, units_per_second
from kreplay.diff.mutators.candidate import KIND, MOVE, Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage

_PAIRED_FIELDS = 24
_ANOMALIES = 3
_HOUR_SECONDS = 3_600


def _headers(message: EditableMessage) -> list[Slot]:
    return [slot for slot in dict.fromkeys([*message.document.slots, *message.healthy.slots]) if slot[0] == "header"]


def known_values(message: EditableMessage) -> Stream:
    """Each field and header takes the values that healthy messages have there, and those that the schema lists."""

    def of(slot: Slot) -> Stream:
        value = message.document.get(slot)
        others = [*message.column(slot).samples(), *message.document.choices(slot)]
        if isinstance(value, bool):
            others.append(not value)
        for other in {repr(other): other for other in others}.values():
            yield from message.set(slot, other)

    slots = sorted([*message.fields, *_headers(message)], key=lambda slot: not message.column(slot).is_categorical)
    return interleave(map(of, slots))


def no_value(message: EditableMessage) -> Stream:
    """Each field and header is null, missing, or empty (zero, for a number)."""

    def of(slot: Slot) -> Stream:
        value = message.document.get(slot)
        empty: list[Any] = [kind() for kind in (str, bytes, list, dict, int, float) if isinstance(value, kind)]
        for other in (None, MISSING, *([] if isinstance(value, bool) else empty)):
            yield from message.set(slot, other)

    return interleave(map(of, [*message.fields, *_headers(message)]))


def same_kind(message: EditableMessage) -> Stream:
    """Each unusual value gives way to others that are unusual in the same way."""

    def streams() -> Iterator[Stream]:
        for anomaly in message.anomalies[:_ANOMALIES]:
            others = others_of_its_kind(anomaly, message.column(anomaly.slot), message.document.choices(anomaly.slot))
            yield _each(message, anomaly.slot, others)

    return interleave(streams())


def _each(message: EditableMessage, slot: Slot, values: Iterator[Any]) -> Stream:
    for value in values:
        yield from message.set(slot, value, family=KIND)


def _comparable(one: Any, other: Any) -> bool:
    if type(one) in (int, float):
        return type(other) in (int, float) and is_moment(one) == is_moment(other)
    return isinstance(one, str) and isinstance(other, str) and (as_number(one) is None) == (as_number(other) is None)


def equal_or_swapped(message: EditableMessage) -> Stream:
    """Two fields of one type have the same value, or each has the other's: a start and an end, a sender and a payee."""
    get = message.document.get
    pairs = [
        (one, other)
        for one, other in itertools.combinations(message.leaves[:_PAIRED_FIELDS], 2)
        if _comparable(get(one), get(other)) and get(one) != get(other)
    ]

    def distance(pair: tuple[Slot, Slot]) -> tuple[bool, bool]:
        one, other = pair
        share_values = message.is_plausible(one, get(other)) or message.is_plausible(other, get(one))
        return not share_values, one[:-1] != other[:-1] and one[-1] != other[-1]

    for one, other in sorted(pairs, key=distance):
        first, second = name_of(one), name_of(other)
        yield from message.change(f"{second} is equal to {first}", (other, get(one)))
        yield from message.change(f"{first} is equal to {second}", (one, get(other)))
        swap = (one, get(other)), (other, get(one))
        yield from message.change(f"{first} and {second} are swapped", *swap, family=MOVE)


def _bounds(number: float, column: Column, step: float) -> Iterator[float]:
    """Numbers at and past the ends of the healthy range, starting with the end that is farther from `number`."""
    low, high = min(column.numbers, default=number), max(column.numbers, default=number)
    width = max(high - low, step)
    if number > high:
        yield from (low - (number - high), -number)
    elif number < low:
        yield high + (low - number)
    below = [low - step, low, low - width, 0, -step, -1000 * max(abs(low), 1)]
    above = [high + step, high, high + width, 10 * abs(high), 1000 * max(abs(high), 1), 2**31]
    for pair in zip(below, above, strict=True):
        yield from pair if number - low >= high - number else reversed(pair)


def opposite_bound(message: EditableMessage) -> Stream:
    """A number that is too high becomes too low, and the reverse. Other numbers go to both ends of their range."""

    def of(slot: Slot) -> Stream:
        value = message.document.get(slot)
        number = as_number(value)
        if number is None or not math.isfinite(number):
            return
        is_whole = isinstance(value, int) or (isinstance(value, str) and "." not in value)
        bounds = dict.fromkeys(_bounds(number, message.column(slot), 1 if is_whole else 0.01))
        yield from _each(message, slot, (number_like(value, round(bound, 9)) for bound in bounds))

    return interleave(map(of, message.leaves))


def _hours_later(value: Any, hours: int) -> tuple[Any, int]:
    """The time in the same notation, and its new hour of the day. Raises ValueError if it has no time of day."""
    if (number := as_number(value)) is not None:
        scale = units_per_second(number)
        shift = hours * _HOUR_SECONDS * scale
        hour = datetime.fromtimestamp((number + shift) / scale, timezone.utc).hour
        return value + shift if isinstance(value, int) else number_like(value, number + shift), hour
    later = datetime.strptime(f"{value[:10]} {value[11:13]}", "%Y-%m-%d %H") + timedelta(hours=hours)
    return f"{later:%Y-%m-%d}{value[10]}{later:%H}{value[13:]}", later.hour


def hour_in_the_message(message: EditableMessage) -> Stream:
    """Each time in the message, and its Kafka timestamp, falls in each other hour of the day."""

    def of(slot: Slot) -> Stream:
        for hours in range(1, 24):
            try:
                later, hour = _hours_later(message.document.get(slot), hours)
            except (ValueError, OverflowError):
                return
            words = f"{name_of(slot)} is {hours} h later, in hour {hour} of the day"
            yield from message.change(words, (slot, later))

    slots = [*message.leaves, *([TIMESTAMP] if message.at else [])]
    return interleave(of(slot) for slot in slots if is_moment(message.document.get(slot)))
