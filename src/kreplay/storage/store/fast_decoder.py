"""A quick Avro decoder for polls, outputs, reads, calls and deliveries, which make up nearly all of a fixture.

It exists for the speed of long replays. With fastavro alone, which builds a dict for each record, reading a fixture of
the thin loop takes three times as long.

Any other entry, and anything malformed, is left to fastavro. A property test checks that the two agree. Each private
function takes the data and a position, and returns a value and the position after it.
"""

from collections.abc import Callable
from functools import lru_cache
from struct import Struct

import msgspec

from kreplay.model.records import Call, Delivery, Message, MessageHeader, Output, Poll, Read, Record
from kreplay.model.repeated_fields import remembered

_POLL, _OUTPUT, _READ, _CALL, _NOTE = 0, 2, 4, 6, 8  # their places in the schema's union, as Avro writes a number
_LONG, _DOUBLE, _BYTES = 0, 2, 4  # the same, for a read's value
_NULL, _PRESENT, _ONE = 0, 2, 2
_LONG_SIZE = 129  # with either of these bits, a size is negative or has more than one byte
_PLAIN_OUTPUT_END = b"\0\1\0\0\0"  # no headers, any partition, no timestamp, no ticket and no error
_BOOLEANS = False, True
_DELIVERY = b"\x10Delivery"  # with its size
_decode_delivery = msgspec.json.Decoder(Delivery).decode
_double = Struct("<d").unpack_from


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


def _timestamp(data: bytes, at: int) -> tuple[int, int]:
    """Milliseconds take six bytes, of which the last four change only every eight seconds."""
    low, middle = data[at], data[at + 1]
    if low & _LONG_SIZE == 128 and middle > 127 and (high := _four_bytes(data[at + 2 : at + 6])):
        return high + ((middle - 128) << 6) + ((low - 128) >> 1), at + 6
    return _long(data, at)


@lru_cache(256)
def _four_bytes(data: bytes) -> int:
    """What they add to a number that has two bytes before them. 0 unless it ends with them."""
    if len(data) != 4 or min(data[:3]) < 128 or data[3] > 127:
        return 0
    return _long(b"\x80\x80" + data, 0)[0]


def _bytes(data: bytes, at: int) -> tuple[bytes, int]:
    size = data[at]
    size, at = _long(data, at) if size & _LONG_SIZE else (size >> 1, at + 1)
    if len(value := data[at : at + size]) != size:
        raise ValueError
    return value, at + size


def _maybe_bytes(data: bytes, at: int) -> tuple[bytes | None, int]:
    """It repeats `_bytes`, to save calls for every key and value. If the data ends early, the next field raises."""
    if data[at] != _PRESENT:
        return None, _expect(_NULL, data, at)
    low = data[at + 1]
    if not low & _LONG_SIZE:
        return data[at + 2 : (end := at + 2 + (low >> 1))], end
    if not low & 1 and (high := data[at + 2]) < 128:
        return data[at + 3 : (end := at + 3 + ((low - 128) >> 1) + (high << 6))], end
    return _bytes(data, at + 1)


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
    end = at + 5 + (data[at + 1] >> 1)
    topic, partition, size = _remembered_place(data[at:end]) or _place(data, at)
    offset, at = _long(data, at + size)
    stamp_type, at = (1, at + 1) if data[at] == _ONE else _long(data, at)
    stamp, at = _timestamp(data, at)
    key, at = _maybe_bytes(data, at)
    value, at = _maybe_bytes(data, at)
    headers, at = (None, at + 1) if data[at] == _NULL else _headers(data, at)
    epoch, at = _long(data, at + 1) if data[at] == _PRESENT else (None, _expect(_NULL, data, at))
    if data[at] or data[at + 1]:  # it has an error
        raise ValueError
    return Message(topic, partition, offset, stamp_type, stamp, key, value, headers, epoch), at + 2


def _place(data: bytes, start: int) -> tuple[str, int, int]:
    """A message's topic and partition, and how many bytes come before its offset."""
    topic, at = _bytes(data, _expect(_PRESENT, data, start))
    partition, at = _long(data, _expect(_PRESENT, data, at))
    return topic.decode(), partition, _expect(_PRESENT, data, at) - start


def _poll(data: bytes, at: int) -> tuple[Record, int]:
    client, at = (data[at] >> 1, at + 1) if not data[at] & _LONG_SIZE else _long(data, at)
    [time] = _double(data, at)
    if data[at + 8] == _ONE:
        message, at = _message(data, at + 9)
        if data[at] or data[at + 1]:  # more messages, or an error
            raise ValueError
        return Poll(client, time, (message,)), at + 2
    count, at = _long(data, at + 8)
    messages = []
    for _ in range(count):
        message, at = _message(data, at)
        messages.append(message)
    return Poll(client, time, tuple(messages)), _expect(_NULL, data, _end_of_array(count, data, at))


def _output(data: bytes, at: int) -> tuple[Record, int]:
    client, topic, size = _remembered_destination(data[at : at + 2 + (data[at + 1] >> 1)]) or _destination(data, at)
    key, at = _maybe_bytes(data, at + size)
    value, at = _maybe_bytes(data, at)
    if data[at : at + 5] == _PLAIN_OUTPUT_END:
        return Output(client, topic, key, value), at + 5
    headers, at = _headers(data, at)
    partition, at = _long(data, at)
    stamp, at = _long(data, at)
    ticket, at = _long(data, at)
    return Output(client, topic, key, value, headers, partition, stamp, ticket), _expect(_NULL, data, at)


def _destination(data: bytes, start: int) -> tuple[int, str, int]:
    """An output's client and topic, and how many bytes they take."""
    client, at = _long(data, start)
    topic, at = _bytes(data, at)
    return client, topic.decode(), at - start


def _read(data: bytes, at: int) -> tuple[Record, int]:
    site_at = at + 1 + (data[at] >> 1)
    source, site, size = _remembered_names(data[at : site_at + 1 + (data[site_at] >> 1)]) or _names(data, at)
    at += size
    if data[at] == _DOUBLE:
        return Read(source, site, _double(data, at + 1)[0]), at + 9
    value, at = _bytes(data, at + 1) if data[at] == _BYTES else _long(data, _expect(_LONG, data, at))
    return Read(source, site, value), at


def _names(data: bytes, start: int) -> tuple[str, str, int]:
    """A read's source and site, and how many bytes they take."""
    source, at = _bytes(data, start)
    site, at = _bytes(data, at)
    return source.decode(), site.decode(), at - start


def _call(data: bytes, at: int) -> tuple[Record, int]:
    seam, at = _bytes(data, at)
    operation, at = _bytes(data, at)
    request, at = _bytes(data, at)
    answer, at = _bytes(data, at)
    error, at = _maybe_bytes(data, at)
    effect, lasting = _BOOLEANS[data[at]], _BOOLEANS[data[at + 1]]
    sent, at = _maybe_bytes(data, at + 2)
    received, at = _maybe_bytes(data, at)
    if at > len(data):
        raise ValueError
    texts = seam.decode(), operation.decode(), request.decode(), answer.decode()
    return Call(*texts, None if error is None else error.decode(), effect, lasting, sent, received), at


def _delivery(data: bytes, at: int) -> tuple[Record, int]:
    """The one kind of `Note` that may be in every step."""
    if not data.startswith(_DELIVERY, at):
        raise ValueError
    as_json, at = _bytes(data, at + len(_DELIVERY))
    return _decode_delivery(as_json.decode()), at


_remembered_place = remembered(_place)
_remembered_destination = remembered(_destination)
_remembered_names = remembered(_names)

# By the byte after an entry's seq. Each gets the position after that, and returns the record and where its link begins.
READERS: dict[int, Callable[[bytes, int], tuple[Record, int]]] = {
    _POLL: _poll,
    _OUTPUT: _output,
    _READ: _read,
    _CALL: _call,
    _NOTE: _delivery,
}
