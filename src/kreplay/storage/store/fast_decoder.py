"""A quick Avro decoder for polls, outputs and reads, which make up nearly all of a fixture.

It exists for the speed of long replays. On a fixture of 40,000 records, reading takes 0.26 s of CPU with it and 0.41 s
with fastavro alone, and `verify` 0.20 s against 0.36 s. fastavro builds a dict for each record, and that alone takes as
long as all of reading does here.

Any other entry, and anything malformed, is left to fastavro. A property test checks that the two agree. Each private
function takes the data and a position, and returns a value and the position after it.
"""

from collections.abc import Callable
from functools import lru_cache
from struct import Struct
from struct import error as StructError

from kreplay.model.records import Message, MessageHeader, Output, Poll, Read, Record

_POLL, _OUTPUT, _READ = 0, 2, 4  # their places in the schema's union, as Avro writes a number
_NULL, _PRESENT, _ONE = 0, 2, 2
_NO_ERRORS = _END_AND_NO_ERROR = b"\0\0"
_PLAIN_OUTPUT_END = b"\0\1\0\0\0"  # no headers, any partition, no timestamp, no ticket and no error
_double = Struct("<d").unpack_from


def entry_at(data: bytes, at: int) -> tuple[int, Record, int] | None:
    """The entry's seq, its record and where its link begins; or None, to leave the entry to fastavro."""
    try:
        seq, at = _long(data, at)
        record, at = _READERS[data[at]](data, at + 1)
    except (LookupError, ValueError, StructError):
        return None
    return seq, record, at


def _long(data: bytes, at: int) -> tuple[int, int]:
    if (number := data[at]) < 128:
        return number >> 1 ^ -(number & 1), at + 1
    byte = data[at := at + 1]
    number, shift = number & 127 | (byte & 127) << 7, 14
    while byte > 127:
        at += 1
        byte = data[at]
        number |= (byte & 127) << shift
        shift += 7
        if shift > 70:
            raise ValueError
    if number >> 64:
        raise ValueError
    return number >> 1 ^ -(number & 1), at + 1


def _bytes(data: bytes, at: int) -> tuple[bytes, int]:
    size = data[at]
    size, at = _long(data, at) if size & 129 else (size >> 1, at + 1)
    if len(value := data[at : at + size]) != size:
        raise ValueError
    return value, at + size


def _maybe_bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    """It repeats `_bytes`, to save a call for every key and value."""
    if data[at] != _PRESENT:
        return None, _expect(_NULL, data, at)
    size = data[at + 1]
    size, at = _long(data, at + 1) if size & 129 else (size >> 1, at + 2)
    if len(value := data[at : at + size]) != size:
        raise ValueError
    return value, at + size


def _expect(expected: int, data: bytes, at: int) -> int:
    if data[at] != expected:
        raise ValueError
    return at + 1


def _headers(data: bytes, at: int) -> tuple[tuple[MessageHeader, ...] | None, int]:
    if data[at] == _NULL:
        return None, at + 1
    count, at = _long(data, _expect(_PRESENT, data, at))
    headers = []
    for _ in range(count):
        name, at = _bytes(data, at)
        value, at = _maybe_bytes(data, at)
        headers.append(MessageHeader(name.decode(), value))
    return tuple(headers), _end_of_array(count, data, at)


def _end_of_array(count: int, data: bytes, at: int) -> int:
    if count < 0:
        raise ValueError
    return _expect(0, data, at) if count else at


def _message(data: bytes, at: int) -> tuple[Message, int]:
    topic, at = _maybe_bytes(data, at)
    if topic is None or data[at] != _PRESENT:
        raise ValueError
    partition, at = _long(data, at + 1)
    if data[at] != _PRESENT:
        raise ValueError
    offset, at = _long(data, at + 1)
    stamp_type, at = _long(data, at)
    stamp, at = _long(data, at)
    key, at = _maybe_bytes(data, at)
    value, at = _maybe_bytes(data, at)
    headers, at = (None, at + 1) if data[at] == _NULL else _headers(data, at)
    epoch, at = (None, at + 1) if data[at] == _NULL else _long(data, _expect(_PRESENT, data, at))
    if data[at : at + 2] != _NO_ERRORS:
        raise ValueError
    return Message(topic.decode(), partition, offset, stamp_type, stamp, key, value, headers, epoch), at + 2


def _poll(data: bytes, at: int) -> tuple[Record, int]:
    client, at = _long(data, at)
    [time] = _double(data, at)
    if data[at + 8] == _ONE:
        message, at = _message(data, at + 9)
        if data[at : at + 2] != _END_AND_NO_ERROR:
            raise ValueError
        return Poll(client, time, (message,)), at + 2
    count, at = _long(data, at + 8)
    messages = []
    for _ in range(count):
        message, at = _message(data, at)
        messages.append(message)
    return Poll(client, time, tuple(messages)), _expect(_NULL, data, _end_of_array(count, data, at))


def _output(data: bytes, at: int) -> tuple[Record, int]:
    client, at = _long(data, at)
    topic, at = _bytes(data, at)
    key, at = _maybe_bytes(data, at)
    value, at = _maybe_bytes(data, at)
    if data[at : at + 5] == _PLAIN_OUTPUT_END:
        return Output(client, topic.decode(), key, value), at + 5
    headers, at = _headers(data, at)
    partition, at = _long(data, at)
    stamp, at = _long(data, at)
    ticket, at = _long(data, at)
    return Output(client, topic.decode(), key, value, headers, partition, stamp, ticket), _expect(_NULL, data, at)


def _read(data: bytes, at: int) -> tuple[Record, int]:
    site_at = at + 1 + (data[at] >> 1)
    if (data[at] | data[site_at]) & 129:  # a long name
        source, site, at = _names(data, at)
    else:
        end = site_at + 1 + (data[site_at] >> 1)
        source, site, _ = _remembered_names(data[at:end], 0)
        at = end
    value, at = _VALUES[data[at]](data, at + 1)
    return Read(source, site, value), at


def _names(data: bytes, at: int) -> tuple[str, str, int]:
    source, at = _bytes(data, at)
    site, at = _bytes(data, at)
    return source.decode(), site.decode(), at


_remembered_names = lru_cache(4096)(_names)


def _float(data: bytes, at: int) -> tuple[float, int]:
    return _double(data, at)[0], at + 8


_READERS = {_POLL: _poll, _OUTPUT: _output, _READ: _read}
_VALUES: dict[int, Callable[[bytes, int], tuple[int | float | bytes, int]]] = {0: _long, 2: _float, 4: _bytes}
