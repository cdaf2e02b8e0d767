"""Records as the tap writes them: tuples that start with a tag, in the layout of marshal version 2.

`marshal.dumps` is the only serializer in the standard library that is quick enough for the hot path. Its reader
is not safe on untrusted bytes, so what comes from a ring or a replayed build is read by `decode`, which accepts plain
data only. `records.py` has a constructor for each record.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from struct import Struct
from struct import error as StructError
from typing import Any

from . import limits
from .tracebacks import raise_if_from_a_signal_handler

Record = tuple[Any, ...]

POLL, OUTPUT, READ, CALL, CALLBACK, DELIVERY, FAILURE, OMISSION, GAP, SNAPSHOT, PROCESS, CODE = range(1, 13)
THREAD = 20  # (THREAD, thread id, record): a record from another thread than the main one

# Notes: what the sidecar must learn without decoding the steps.
SNAPSHOT_NOTE = 30
FAILURE_NOTE = 31

# Events: what a host reports to the controller. `host_protocol.py` has their constructors.
STARTED, STEP, FINISHED, INCOMPLETE, BLOCKED, IMPROVISED, AT = range(40, 47)
STOPPED = 47  # (tag, what): the sandbox refused native code something that it needs, so no later event counts
BORROWED = 55
ARCS, RESUME_POINT, RESUMED = range(60, 63)

_INT, _FLOAT = Struct("<i").unpack_from, Struct("<d").unpack_from
_CONSTANTS = {ord("N"): None, ord("T"): True, ord("F"): False}


class WireError(ValueError):
    """The bytes are not records."""


class CutShort(WireError):
    """The bytes stop inside a record."""


def encode(record: object) -> bytes:
    try:
        return marshal.dumps(record, 2)  # type: ignore[arg-type]
    except ValueError as error:
        raise_if_from_a_signal_handler(error)
        return marshal.dumps(_plain(record), 2)


def opening(*fields: object) -> bytes:
    """The encoded start of a record with these fields and one more. Append the last field's bytes to complete it."""
    return encode((*fields, None))[:-1]


def tag_of(data: bytes) -> int:
    """The tag of an encoded record."""
    return data[6]


def _plain(value: object) -> Any:
    """Convert subclasses to their base types. A Kafka client takes a StrEnum for a topic; marshal does not."""
    if value is None or type(value) is bool:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, bytes):
        return value[:]
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return f"<{type(value).__name__}>"


def decode(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yield each record with the offset at which it ends. Bad bytes raise WireError, and nothing else."""
    at = 0
    while at < len(data):
        record, at = value_at(data, at)
        yield at, record


def value_at(data: bytes, at: int) -> tuple[Any, int]:
    """The one record or field that begins at this offset, and the offset at which it ends. Raises WireError."""
    try:
        (value,), end = _values(data, at, 1, 4 * limits.NESTING)
    except (IndexError, StructError):
        raise CutShort("the last record is cut short") from None
    except (TypeError, UnicodeDecodeError) as error:
        raise WireError(f"damaged record at byte {at}") from error
    return value, end


def _values(data: bytes, at: int, count: int, depth: int) -> tuple[list[Any], int]:
    # One loop, with the commonest codes first: this is most of the cost of cutting a fixture.
    if depth < 0:
        raise WireError("a record is nested too deeply")
    values: list[Any] = []
    for _ in range(count):
        code = data[at]
        value: Any
        if code == 105:  # i
            value = _INT(data, at + 1)[0]
            at += 5
        elif code in _CONSTANTS:
            value = _CONSTANTS[code]
            at += 1
        elif code == 115 or code == 117:  # s, u
            size = _INT(data, at + 1)[0]
            if size < 0:
                raise WireError(f"negative length at byte {at}")
            value = data[at + 5 : at + 5 + size]
            if len(value) != size:
                raise IndexError
            if code == 117:
                value = value.decode("utf-8", "surrogatepass")
            at += 5 + size
        elif code == 40 or code == 91:  # (, [
            value, at = _values(data, at + 5, _INT(data, at + 1)[0], depth - 1)
        elif code == 103:  # g
            value = _FLOAT(data, at + 1)[0]
            at += 9
        elif code == 108:  # l
            value, at = _long(data, at)
        elif code == 123:  # {
            value, at = {}, at + 1
            while data[at] != 48:
                (key, item), at = _values(data, at, 2, depth - 1)
                value[key] = item
            at += 1
        else:
            raise WireError(f"unknown type code at byte {at}")
        values.append(value)
    return values, at


def _long(data: bytes, at: int) -> tuple[int, int]:
    digits = _INT(data, at + 1)[0]
    if abs(digits) > 1024:
        raise WireError(f"oversized integer at byte {at}")
    end = at + 5 + 2 * abs(digits)
    value = 0
    for low in range(end - 2, at + 3, -2):
        value = value << 15 | data[low] | data[low + 1] << 8
    return -value if digits < 0 else value, end
