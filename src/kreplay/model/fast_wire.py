"""A quick decoder for the polls, outputs, reads, calls and deliveries that a tap writes, which are nearly all of a run.

It goes straight from the bytes to the record, where `wire.decode` and `from_tap` build and check lists in between. That
makes it several times as quick, which the archive needs to keep up with a busy service.

Any other record, any unusual field and anything malformed is left to `wire.decode` and `from_tap`. A property test
checks that both ways agree. Each private function takes the data and a position, and returns a value and the position
after it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from struct import Struct
from typing import Any

from kreplay.model.records import Call, Delivery, Message, MessageHeader, Output, Poll, Read, Record
from kreplay.model.repeated_fields import DECLINED, remembered
from kreplay.model.wire import as_text
from kreplay.tap.core import wire

# marshal's type codes
_NONE, _INT, _LONG, _FLOAT, _BYTES, _TEXT, _TUPLE, _LIST = b"Nilgsu(["
_int, _float, _three_digits = Struct("<i").unpack_from, Struct("<d").unpack_from, Struct("<HHH").unpack_from
_coded_size, _coded_int_and_float = Struct("<BI").unpack_from, Struct("<BiBd").unpack_from
_PLAIN_OUTPUT_END = wire.encode((None, -1, 0, 0))[5:]  # no headers, any partition, no timestamp and no ticket
_THREE_DIGITS = b"l\3\0\0\0"  # a timestamp in milliseconds has three digits of 15 bits
_BOOLEANS = {ord("F"): False, ord("T"): True}
_NAME_BYTES = 256  # names are remembered, so a longer one is declined
_OPENING_BYTES = 10  # a record's length and its tag
_MESSAGE, _PAIR = b"(\x0a\0\0\0", b"(\2\0\0\0"
_CREATE_TIME = _PAIR + wire.encode(1)  # how the usual timestamp begins


def _opening(tag: int, length: int) -> bytes:
    return wire.encode((tag, *[None] * (length - 1)))[:_OPENING_BYTES]


_shared = lru_cache(4096)(str)  # the records of a window then share one string for each name
_THREAD_OPENING = _opening(wire.THREAD, 3)


def decode(data: bytes) -> Iterator[tuple[int, Any]]:
    """As `wire.decode`, but a common record comes as a `Record` and not as a list, also inside a thread's tag."""
    at, size = 0, len(data)
    while at < size:
        try:
            record, at = _READERS[data[at : (start := at + _OPENING_BYTES)]](data, start)
        except DECLINED:
            record, at = wire.value_at(data, at)
        yield at, record


def decode_pieces(pieces: Iterable[bytes]) -> Iterator[Any]:
    """The records of data that comes piece by piece. A piece may end inside a record, but the last one may not."""
    unread = b""
    for piece in pieces:
        unread, at = unread + piece, 0
        with suppress(wire.CutShort):
            for at, record in decode(unread):  # noqa: B007 (`at` is used after the loop)
                yield record
        unread = unread[at:]
    yield from (record for _, record in decode(unread))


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


def _name(data: bytes, at: int, expected_code: int) -> tuple[str, int]:
    code, size = _coded_size(data, at)
    value = data[at + 5 : (end := at + 5 + size)]
    if code != expected_code or len(value) != size or size > _NAME_BYTES:
        raise ValueError
    return value.decode(), end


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
        headers.append(MessageHeader(_shared(name), value))
    return tuple(headers), at


def _timestamp(data: bytes, at: int) -> tuple[int, int, int]:
    """Its type, and its milliseconds."""
    if data.startswith(_CREATE_TIME, at):
        stamp_type, at = 1, at + len(_CREATE_TIME)
    else:
        stamp_type, at = _number(data, _after(_PAIR, data, at))
    return stamp_type, *_number(data, at)


def _message(data: bytes, at: int) -> tuple[Message, int]:
    topic, partition, size = _remembered_place(data[at : at + 15 + data[at + 6]]) or _place(data, at)
    offset, at = _number(data, at + size)
    stamp_type, stamp, at = _timestamp(data, at)
    key, at = _payload(data, at)
    value, at = _payload(data, at)
    headers, at = (None, at + 1) if data[at] == _NONE else _headers(data, at)
    epoch, at = (None, at + 1) if data[at] == _NONE else _number(data, at)
    if data[at] != _NONE or data[at + 1] != _NONE:  # it has an error
        raise ValueError
    return Message(topic, partition, offset, stamp_type, stamp, key, value, headers, epoch), at + 2


def _place(data: bytes, start: int) -> tuple[str, int, int]:
    """A message's topic and partition, and how many bytes come before its offset."""
    topic, at = _name(data, _after(_MESSAGE, data, start), _TEXT)
    partition, at = _number(data, at)
    return topic, partition, at - start


def _poll(data: bytes, at: int) -> tuple[Record, int]:
    int_code, client, float_code, time = _coded_int_and_float(data, at)
    if int_code != _INT or float_code != _FLOAT:
        raise ValueError
    count, at = _count(data, at + 14)
    if count == 1:
        message, at = _message(data, at)
        return Poll(client, time, (message,)), at
    messages = []
    for _ in range(count):
        message, at = _message(data, at)
        messages.append(message)
    return Poll(client, time, tuple(messages)), at


def _short_output(data: bytes, at: int) -> tuple[Output, int]:
    """An output with no headers, partition, timestamp or delivery callback."""
    client, topic, size = _remembered_destination(data[at : at + 10 + data[at + 6]]) or _destination(data, at)
    key, at = _payload(data, at + size)
    value, at = _payload(data, at)
    return Output(client, topic, key, value), at


def _destination(data: bytes, start: int) -> tuple[int, str, int]:
    """An output's client and topic, and how many bytes they take."""
    client, at = _number(data, start)
    topic, at = _name(data, at, _TEXT)
    return client, topic, at - start


def _output(data: bytes, at: int) -> tuple[Record, int]:
    output, at = _short_output(data, at)
    if data.startswith(_PLAIN_OUTPUT_END, at):
        return output, at + len(_PLAIN_OUTPUT_END)
    headers, at = _headers(data, at)
    partition, at = _number(data, at)
    stamp, at = _number(data, at)
    ticket, at = _number(data, at)
    return Output(output.client, output.topic, output.key, output.value, headers, partition, stamp, ticket), at


def _read(data: bytes, at: int) -> tuple[Record, int]:
    site_at = at + 5 + data[at + 1]
    source, site, size = _remembered_names(data[at : site_at + 5 + data[site_at + 1]]) or _names(data, at)
    at += size
    if data[at] == _FLOAT:
        return Read(source, site, _float(data, at + 1)[0]), at + 9
    value, at = _payload(data, at) if data[at] == _BYTES else _number(data, at)
    assert value is not None
    return Read(source, site, value), at


def _names(data: bytes, start: int) -> tuple[str, str, int]:
    """A read's source and site, and how many bytes they take."""
    source, at = _name(data, start, _BYTES)
    site, at = _name(data, at, _BYTES)
    return source, site, at - start


def _call(data: bytes, at: int) -> tuple[Record, int]:
    seam, at = _name(data, at, _TEXT)
    operation, at = _name(data, at, _TEXT)
    request, at = _json(data, at)
    answer, at = _json(data, at)
    error, at = (None, at + 1) if data[at] == _NONE else _json(data, at)
    effect, lasting = _BOOLEANS[data[at]], _BOOLEANS[data[at + 1]]
    sent, at = _body(data, at + 2)
    received, at = _body(data, at)
    return Call(_shared(seam), _shared(operation), request, answer, error, effect, lasting, sent, received), at


def _json(data: bytes, at: int) -> tuple[str, int]:
    if data[at] == _NONE:
        return "null", at + 1
    value, at = wire.value_at(data, at)
    try:
        return as_text(value), at
    except TypeError:
        raise ValueError from None


def _body(data: bytes, at: int) -> tuple[bytes | None, int]:
    if data[at] == _TEXT:
        raise ValueError
    return _payload(data, at)


def _delivery(data: bytes, at: int) -> tuple[Record, int]:
    """Of an output that the broker took."""
    ticket, at = _number(data, at)
    partition, at = _number(data, at)
    offset, at = _number(data, at)
    stamp_type, stamp, at = _timestamp(data, at)
    return Delivery(ticket, partition, offset, (stamp_type, stamp)), _after(b"N", data, at)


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


_remembered_place = remembered(_place)
_remembered_destination = remembered(_destination)
_remembered_names = remembered(_names)

_READERS: dict[bytes, Callable[[bytes, int], tuple[Any, int]]] = {
    _opening(wire.POLL, 4): _poll,
    _opening(wire.POLL, 5): _ending_in_none(_poll),
    _opening(wire.OUTPUT, 5): _short_output,
    _opening(wire.OUTPUT, 9): _output,
    _opening(wire.OUTPUT, 10): _ending_in_none(_output),
    _opening(wire.READ, 4): _read,
    _opening(wire.CALL, 10): _call,
    _opening(wire.DELIVERY, 6): _delivery,
    _opening(wire.STEP, 3): _step_began,
    _THREAD_OPENING: _tagged,
}
