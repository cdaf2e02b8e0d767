"""When two values, two fields or two failures are alike enough that one mistake in the code explains both."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from kreplay.diff.anomalies import as_number, plain_traits, template_of
from kreplay.diff.cause import CauseField
from kreplay.model import failures
from kreplay.model.records import Failure
from kreplay.model.text import encode_exactly

# Texts, numbers, and names that are not called: what differs between a line and its copy for another field.
_OPERANDS = re.compile(r"""(["']).*?\1|\b\w+\b(?!\()""")
_OPERATOR = re.compile(r"unsupported operand type\(s\) for ([^:=\s]+)|has no attribute '(\w+)'")
_OPERATOR_FAMILIES = {"-": "+", "/": "*", "//": "*"}
_ISO_DATE = re.compile(r"(\d{4,9})-(\d{1,3})-(\d{1,3})(?:[T ](\d{1,3}):(\d{1,3})(?::(\d{1,3}))?)?")
_EXAMINED = 200
_YEARS = 50


def type_of(value: Any) -> object:
    return "number" if type(value) in (int, float) else type(value)


def decimals_of(value: Any) -> int:
    return len(f"{value:.12f}".rstrip("0").partition(".")[2]) if type(value) is float else 0


def has_the_same_structure(one: Any, other: Any) -> bool:
    """For two objects: the same keys. For two lists: the same types of element."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys()
    if isinstance(one, list) and isinstance(other, list):
        return set(map(type_of, one)) <= set(map(type_of, other))
    return True


def is_damaged_alike(payload: str, cause: CauseField) -> bool:
    """Whether the fault that damaged the incident's payload could have made this one: a healthy payload cut short, or
    in a binary format any other damage."""
    healthy = [encode_exactly(it) for it in cause.column.distinct if isinstance(it, str)]
    is_binary = "not UTF-8" in plain_traits(cause.column.usual) or "\0" in str(cause.column.usual)
    if cause.trait not in ("malformed", "not UTF-8") or not payload:
        return False
    if is_binary:
        return any(it[:2] == encode_exactly(payload)[:2] for it in healthy)
    return any(it.startswith(encode_exactly(payload)) for it in healthy)


def is_impossible_date(value: Any) -> bool:
    """Whether the value is written like an ISO 8601 date or time, but has a month 13, say."""
    found = _ISO_DATE.match(value) if isinstance(value, str) else None
    try:
        if found is not None:
            datetime(*(int(part) for part in found.groups("0")))  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return True
    return False


def is_garbled(value: Any, known: list[Any]) -> bool:
    """Whether a text with the pattern of the known ones has numbers that no producer of those would write: a month 13,
    a year that is centuries away, or a digit more or less where they all have the same width."""
    if not isinstance(value, str) or is_impossible_date(value):
        return isinstance(value, str)
    alike = [it for it in known[-_EXAMINED:] if isinstance(it, str) and template_of(it) == template_of(value)]
    if not alike or not re.match(r"\d+[-:/]\d", value):
        return False
    date, years = _ISO_DATE.match(value), [int(it[1]) for it in map(_ISO_DATE.match, alike) if it]
    if date and years and not min(years) - _YEARS <= int(date[1]) <= max(years) + _YEARS:
        return True
    widths = {re.sub(r"\d", "0", it) for it in alike}
    return len(widths) == 1 and re.sub(r"\d", "0", value) not in widths


def is_respelling(text: Any, symbols: Iterable[Any]) -> bool:
    """Whether the text is one of the symbols in another case, or with other spaces, dashes or underscores."""

    def letters(symbol: str) -> str:
        return re.sub(r"[\s_-]", "", symbol[:_EXAMINED]).casefold()

    known = (symbol for symbol in symbols if isinstance(symbol, str) and as_number(symbol) is None)
    return isinstance(text, str) and any(letters(text) == letters(symbol) and text != symbol for symbol in known)


def same_words(one: Failure, other: Failure) -> bool:
    """The same exception with the same message, but for numbers and ids."""
    is_alike = failures.same_kind(one, other) and one.type == other.type
    return is_alike and failures.stable_message(one) == failures.stable_message(other)


def same_operation(one: Failure, other: Failure) -> bool:
    """False for two errors of one line from different operators or methods, as in `price * count - discount`."""
    operators = (_OPERATOR.search(failure.message) for failure in (one, other))
    return len({_OPERATOR_FAMILIES.get(found[1], found[1] or found[2]) for found in operators if found}) < 2


def on_copied_lines(one: Failure, other: Failure) -> bool:
    """Whether the same error came from lines that differ only in their variables and keys."""
    lines = [failures.source_line(failure).partition("  #")[0].rstrip(", ") for failure in (one, other)]
    return all(lines) and same_words(one, other) and _OPERANDS.sub("_", lines[0]) == _OPERANDS.sub("_", lines[1])
