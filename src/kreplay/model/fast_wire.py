"""A quick decoder for the polls, outputs and reads that a tap writes, which are nearly all of a run.

It goes straight from the bytes to the record, where `wire.decode` and `from_tap` build and check lists in between. That
makes it about four times as quick, which the archive needs to keep up with a busy service.

Any other record, any unusual field and anything malformed is left to `wire.decode` and `from_tap`. A property test
checks that both ways agree. Each private function takes the data and a position, and returns a value and the position
after it.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from struct import Struct
from struct import error as StructError
from typing import Any

from kreplay.model.records import Message, MessageHeader, Output, Poll, Read, Record
from kreplay.tap.core import wire

# marshal's type codes
_NONE, _INT, _LONG, _FLOAT, _BYTES, _TEXT, _TUPLE, _LIST = b"Nilgsu(["
_int, _float, _three_digits = Struct("<i").unpack_from, Struct("<d").unpack_from, Struct("<HHH").unpack_from
_coded_size, _coded_int_and_float = Struct("<BI").unpack_from, Struct("<BiBd").unpack_from
_PLAIN_OUTPUT_END = wire.encode((None, -1, 0, 0))[5:]  # no headers, any partition, no timestamp and no ticket
_THREE_DIGITS = b"l\3\0\0\0"  # a timestamp in milliseconds has three digits of 15 bits
_OPENING_BYTES = 10  # a record's length and its tag
_MESSAGE, _PAIR, _NO_ERRORS = b"(\x0a\0\0\0", b"(\2\0\0\0", b"NN"
_SHARED_NAME_BYTES = 256


def _opening(tag: int, length: int) -> bytes:
    return wire.encode((tag, *[None] * (length - 1)))[:_OPENING_BYTES]


_THREAD_OPENING = _opening(wire.THREAD, 3)


def decode(data: bytes) -> Iterator[tuple[int, Any]]:
    """As `wire.decode`, but a common record comes as a `Record` and not as a list, also inside a thread's tag."""
    at, size = 0, len(data)
    while at < size:
        try:
            reader = _READERS.get(data[at : at + _OPENING_BYTES])
            found = None if reader is None else reader(data, at + _OPENING_BYTES)
        except (LookupError, ValueError, StructError):
            found = None
        record, at = found or wire.value_at(data, at)
        yield at, record


def _number(data: bytes, at: int) -> tuple[int, int]:
    if data[at] == _INT:
        return _int(data, at + 1)[0], at + 5
    if data[at : at + 5] == _THREE_DIGITS:
        low, middle, high = _three_digits(data, at + 5)
        return low | middle << 15 | high << 30, at + 11
    raise ValueError


def _payload(data: bytes, at: int) -> tuple[bytes | None, int]:
    if data[at] == _NONE:
        return None, at + 1
    code, size = _coded_size(data, at)
    value = data[at + 5 : (end := at + 5 + size)]
    if len(value) != size or (code != _BYTES and code != _TEXT):
        raise ValueError
    if code == _TEXT and not value.isascii():
        value.decode()  # raises for a lone surrogate
    return value, end


_shared_text = lru_cache(4096)(bytes.decode)  # the records of a window then share one string for a topic or a site


def _name(data: bytes, at: int, expected_code: int) -> tuple[str, int]:
    code, size = _coded_size(data, at)
    value = data[at + 5 : (end := at + 5 + size)]
    if code != expected_code or len(value) != size or size > _SHARED_NAME_BYTES:
        raise ValueError
    return _shared_text(value), end


def _count(data: bytes, at: int) -> tuple[int, int]:
    code, count = _coded_size(data, at)
    if (code != _TUPLE and code != _LIST) or count > len(data):
        raise ValueError
    return count, at + 5


def _after(expected: bytes, data: bytes, at: int) -> int:
    if not data.startswith(expected, at):
        raise ValueError
    return at + len(expected)


def _headers(data: bytes, at: int) -> tuple[tuple[MessageHeader, ...] | None, int]:
    if data[at] == _NONE:
        return None, at + 1
    count, at = _count(data, at)
    headers = []
    for _ in range(count):
        name, at = _name(data, _after(_PAIR, data, at), _TEXT)
        value, at = _payload(data, at)
        headers.append(MessageHeader(name, value))
    return tuple(headers), at


def _message(data: bytes, at: int) -> tuple[Message, int]:
    topic, at = _name(data, _after(_MESSAGE, data, at), _TEXT)
    partition, at = _number(data, at)
    offset, at = _number(data, at)
    stamp_type, at = _number(data, _after(_PAIR, data, at))
    stamp, at = _number(data, at)
    key, at = _payload(data, at)
    value, at = _payload(data, at)
    headers, at = _headers(data, at)
    epoch, at = (None, at + 1) if data[at] == _NONE else _number(data, at)
    message = Message(topic, partition, offset, stamp_type, stamp, key, value, headers, epoch)
    return message, _after(_NO_ERRORS, data, at)


def _poll(data: bytes, at: int) -> tuple[Record, int]:
    client, at = _number(data, at)
    if data[at] != _FLOAT:
        raise ValueError
    [time] = _float(data, at + 1)
    count, at = _count(data, at + 9)
    messages = []
    for _ in range(count):
        message, at = _message(data, at)
        messages.append(message)
    return Poll(client, time, tuple(messages)), at


def _short_output(data: bytes, at: int) -> tuple[Record, int]:
    """An output with no headers, partition, timestamp or delivery callback."""
    client, at = _number(data, at)
    topic, at = _name(data, at, _TEXT)
    key, at = _payload(data, at)
    value, at = _payload(data, at)
    return Output(client, topic, key, value), at


def _output(data: bytes, at: int) -> tuple[Record, int]:
    client, at = _number(data, at)
    topic, at = _name(data, at, _TEXT)
    key, at = _payload(data, at)
    value, at = _payload(data, at)
    if data.startswith(_PLAIN_OUTPUT_END, at):
        return Output(client, topic, key, value), at + len(_PLAIN_OUTPUT_END)
    headers, at = _headers(data, at)
    partition, at = _number(data, at)
    stamp, at = _number(data, at)
    ticket, at = _number(data, at)
    return Output(client, topic, key, value, headers, partition, stamp, ticket), at


def _read(data: bytes, at: int) -> tuple[Record, int]:
    source, at = _name(data, at, _BYTES)
    site, at = _name(data, at, _BYTES)
    if data[at] == _FLOAT:
        return Read(source, site, _float(data, at + 1)[0]), at + 9
    value, at = _payload(data, at) if data[at] == _BYTES else _number(data, at)
    assert value is not None
    return Read(source, site, value), at


def _step_began(data: bytes, at: int) -> tuple[list[Any], int]:
    """A replay reports this event for every step. It is no record, so it stays a list."""
    int_code, logged_bytes, float_code, cpu_seconds = _coded_int_and_float(data, at)
    if int_code != _INT or float_code != _FLOAT:
        raise ValueError
    return [wire.STEP, logged_bytes, cpu_seconds], at + 14


def _ending_in_none(reader: Callable[[bytes, int], tuple[Record, int]]) -> Callable[[bytes, int], tuple[Record, int]]:
    """The same record with its last field, the error, written out as None."""

    def read(data: bytes, at: int) -> tuple[Record, int]:
        record, at = reader(data, at)
        return record, _after(b"N", data, at)

    return read


def _tagged(data: bytes, at: int) -> tuple[list[Any], int]:
    if data[at] not in (_INT, _LONG) or data.startswith(_THREAD_OPENING, (found := wire.value_at(data, at))[1]):
        raise ValueError
    thread, at = found
    record, at = _READERS[data[at : at + _OPENING_BYTES]](data, at + _OPENING_BYTES)
    return [wire.THREAD, thread, record], at


_READERS: dict[bytes, Callable[[bytes, int], tuple[Any, int]]] = {
    _opening(wire.POLL, 4): _poll,
    _opening(wire.POLL, 5): _ending_in_none(_poll),
    _opening(wire.OUTPUT, 5): _short_output,
    _opening(wire.OUTPUT, 9): _output,
    _opening(wire.OUTPUT, 10): _ending_in_none(_output),
    _opening(wire.READ, 4): _read,
    _opening(wire.STEP, 3): _step_began,
    _THREAD_OPENING: _tagged,
}
