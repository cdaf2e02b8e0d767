"""Given an unusual value, others that are unusual in the same way: for a null, a missing field; for zero, -1.

The numbered variants use these values, so their order must not change.
"""

import math
import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from kreplay.diff.anomalies import Anomaly, Column, as_number, marks
from kreplay.diff.documents import HEADERS, MISSING, PAYLOAD
from kreplay.formats.base import as_text

_NOT_UTF8 = (
    b"\xff",
    bytes(range(0x80, 0x100)),
    b"caf\xe9",
    b"\xc3\x28",
    b"\xed\xa0\x80",
    b"\x00\x9f\x92\x96" * 8,
    b"\xf0\x9f\x98",
    b"\xff\xfeh\x00",
)
_SIMILAR_CHARACTERS = ("[]{}()<>", "\"'\\`", ",;|:", " \t\n\r\0", "é😀ß\u200b", "%&?#=+/@", ".-_*$")
_LONGEST = 1 << 20
_DAY_SECONDS = 86_400


def others_of_its_kind(anomaly: Anomaly, column: Column, choices: list[Any]) -> Iterator[Any]:
    """The most similar come first. The producer that sent the unusual value could have sent any of them."""
    value, usual, trait = anomaly.value, column.usual, anomaly.trait
    if anomaly.slot == HEADERS:
        return
    yield from (choice for choice in choices if choice not in column.distinct)
    if trait in ("null", "missing", "empty"):
        yield from (None, MISSING, type(usual)() if isinstance(usual, list | dict | bytes) else "")
        if isinstance(usual, str):
            yield " "
        if anomaly.slot == PAYLOAD:
            yield from ("null", "{}", "[]")
    elif trait == "malformed":
        yield from _broken_payloads(str(value), str(usual))
    elif trait == "not UTF-8":
        yield from map(as_text, _NOT_UTF8)
        yield from (value[:-1], value + value, *([_spliced(usual, "\udce9")] if isinstance(usual, str) else []))
    elif trait == "type":
        yield from _other_types(value, usual)
    elif trait == "earlier":
        yield from _earlier(value)
    elif trait == "long":
        yield from (value * times for times in (2, 8) if len(value) * times <= _LONGEST)
        yield from (value[: len(value) * quarters // 4] for quarters in (3, 2))
        if isinstance(value, str):
            yield from (char * len(value) for char in 'éx"')
    elif (number := as_number(value)) is not None:
        yield from (number_like(value, other) for other in _numbers(trait, number, column))
    elif isinstance(value, str):
        yield from _texts(trait, value, column)
    elif isinstance(value, bool):
        yield not value


def number_like(example: Any, number: float) -> Any:
    """The number with the type of `example`; if that is a string, with as many decimals."""
    if not math.isfinite(number):
        text = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(number)]
        return text if isinstance(example, str) else number
    if isinstance(example, str):
        return f"{number:.{len(example.partition('.')[2])}f}"
    return int(number) if isinstance(example, int) else float(number)


def _numbers(trait: str, number: float, column: Column) -> list[float]:
    usual = as_number(column.usual) or 1
    if trait == "not finite":
        return [math.inf, math.nan, -math.inf]
    if trait in ("zero", "negative"):
        return [-1, 0, -usual, number * 2, -1000 * abs(usual), 2**31]
    if trait == "huge":
        return [number + 1, number * 1000, number / 10, -number, 2**31, 2**63, number * 10]
    return [number - 1, number + 1, number - 2, number + 2, number + 10, number * 2]


def _spliced(text: str, addition: str) -> str:
    return text[: len(text) // 2] + addition + text[len(text) // 2 :]


def _texts(trait: str, value: str, column: Column) -> Iterator[str]:
    usual = column.usual if isinstance(column.usual, str) else "x"
    if trait == "characters":
        known = set().union(*(marks(it) for it in column.distinct if isinstance(it, str)))
        odd = [char for char in dict.fromkeys(value) if marks(char) - known and not char.isascii() | char.isalnum()]
        for char in odd[:2] or [char for char in dict.fromkeys(value) if marks(char) - known][:1]:
            group = next((group for group in _SIMILAR_CHARACTERS if char in group or marks(char) & set(group)), "")
            yield from (value.replace(char, other) for other in group.replace(char, "")[:4])
            yield from (value.replace(char, char * 2), _spliced(usual, char), char + usual, usual + char)
    if trait == "shape":  # a separator is missing, or there is one too many
        for mark in re.findall(r"[\W_]", usual)[:2]:
            yield from (
                usual + mark + usual.rpartition(mark)[2],
                usual.replace(mark, "", 1),
                usual.replace(mark, mark * 2),
            )
    yield re.sub(r"[^\W_]", lambda found: _next_character(found[0]), value, count=0 if len(value) < 12 else 3)
    yield from (value[:-1] + _next_character(value[-1:] or "a"), value.swapcase(), value + value[-1:], value[:-1])
    if trait == "symbol":
        yield from ("UNKNOWN" if value.isupper() else "unknown", usual.swapcase(), usual + " ", "")


def _next_character(char: str) -> str:
    return {"z": "a", "Z": "A", "9": "0"}.get(char) or (
        chr(ord(char) + 1) if char.isascii() and char.isalnum() else char
    )


def _other_types(value: Any, usual: Any) -> Iterator[Any]:
    if isinstance(value, str):
        yield re.sub(r"\d", lambda digit: _next_character(digit[0]), value)
        yield from (str(usual), "n/a", "1,5", "1.5", value + " ", "")
    if isinstance(value, int | float):
        yield from (value + 1, 0, 1.5, -1)
    if isinstance(value, list):
        yield from ([usual], [], [usual, usual])
    for other in (None, str(usual), 7, [usual], {"value": usual}):
        if type(other) is not type(usual):
            yield other


def _broken_payloads(broken: str, usual: str) -> Iterator[Any]:
    yield from (
        re.sub(r"\d", lambda digit: _next_character(digit[0]), broken),
        usual[: len(usual) // 2],
        usual[:-1],
        broken[:-1],
        broken + broken,
        "not what was expected",
        "",
    )
    yield from (usual + usual, "\ufeff" + usual, usual.replace('"', "'"), "\udcff" + usual, "[]", None)


def units_per_second(timestamp: float) -> int:
    """Tells seconds, milliseconds, microseconds and nanoseconds since 1970 apart by their size."""
    return next((scale for scale in (10**9, 10**6, 10**3) if timestamp > scale * 1e9), 1)


def _earlier(value: Any) -> Iterator[Any]:
    number = as_number(value)
    for seconds in (1, 3_600, _DAY_SECONDS, 30 * _DAY_SECONDS, 400 * _DAY_SECONDS):
        if number is not None:
            yield number_like(value, number - seconds * units_per_second(number))
        elif seconds >= _DAY_SECONDS:
            try:
                yield str(date.fromisoformat(value[:10]) - timedelta(seconds=seconds)) + value[10:]
            except (ValueError, OverflowError):
                return
