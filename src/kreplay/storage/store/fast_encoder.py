"""Encodes a fixture's commonest entries as Avro, about four times as quickly as fastavro with its dicts and unions.

The archive needs that to keep up with a busy service. Any other record is left to fastavro, and a property test checks
that the two give the same bytes.
"""

from functools import lru_cache
from struct import Struct

from kreplay.model.records import Message, MessageHeader, Output, Poll, Read, Record

_POLL, _OUTPUT, _READ, _NOTE = b"\0", b"\2", b"\4", b"\x08"  # their places in the schema's union
_NULL, _PRESENT, _END_OF_ARRAY = b"\0", b"\2", b"\0"
_double = Struct("<d").pack
_SMALL = 1 << 13
_SMALL_LONGS = [bytes([2 * n] if n < 64 else [2 * n & 127 | 128, n >> 6]) for n in range(_SMALL)]


def record(record: Record) -> bytes | None:
    """The record with its place in the union; or None, to leave it to fastavro. Raises UnicodeEncodeError."""
    if type(record) is Read:
        return _read(record)
    if type(record) is Output:
        return None if record.error_json is not None else _output(record)
    if type(record) is Poll and record.error_json is None:
        messages = [_message(message) for message in record.messages]
        if all(messages):
            return b"".join((_POLL, long(record.client), _double(record.time), _array(messages), _NULL))
    return None


def note_start(kind: str, json_bytes: int) -> bytes:
    """All of a `Note` but its JSON, which follows."""
    return _NOTE + _text(kind) + long(json_bytes)


def long(number: int) -> bytes:
    if 0 <= number < _SMALL:
        return _SMALL_LONGS[number]
    if not -(1 << 63) <= number < 1 << 63:
        raise OverflowError("a number does not fit in 64 bits")
    rest, encoded = number << 1 ^ number >> 63, bytearray()
    while rest > 127:
        encoded.append(rest & 127 | 128)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


@lru_cache(4096)
def _text(text: str) -> bytes:
    """For names, which repeat."""
    data = text.encode()
    return long(len(data)) + data


def _maybe_bytes(data: bytes | None) -> bytes:
    return _NULL if data is None else _PRESENT + long(len(data)) + data


def _array(items: list[bytes]) -> bytes:
    return b"".join((long(len(items)), *items, _END_OF_ARRAY)) if items else _END_OF_ARRAY


def _headers(headers: tuple[MessageHeader, ...] | None) -> bytes:
    if headers is None:
        return _NULL
    return _PRESENT + _array([_text(header.name) + _maybe_bytes(header.value) for header in headers])


def _message(message: Message) -> bytes:
    """Empty for a message that stands for an error."""
    topic, partition, offset, epoch = message.topic, message.partition, message.offset, message.leader_epoch
    has_error = message.error_json is not None or message.unreadable_json is not None
    if has_error or topic is None or partition is None or offset is None:
        return b""
    place = _PRESENT, _text(topic), _PRESENT, long(partition), _PRESENT, long(offset)
    stamp = long(message.timestamp_type), long(message.timestamp)
    content = _maybe_bytes(message.key), _maybe_bytes(message.value), _headers(message.headers)
    return b"".join((*place, *stamp, *content, _NULL if epoch is None else _PRESENT + long(epoch), _NULL, _NULL))


def _output(output: Output) -> bytes:
    content = _maybe_bytes(output.key), _maybe_bytes(output.value), _headers(output.headers)
    numbers = long(output.partition), long(output.timestamp), long(output.ticket)
    return b"".join((_OUTPUT, long(output.client), _text(output.topic), *content, *numbers, _NULL))


def _read(read: Read) -> bytes | None:
    value = read.value
    if type(value) is float:
        encoded = b"\2" + _double(value)
    elif type(value) is bytes:
        encoded = b"\4" + long(len(value)) + value
    elif type(value) is int and -(1 << 63) <= value < 1 << 63:
        encoded = b"\0" + long(value)
    else:
        return None
    return b"".join((_READ, _text(read.source), _text(read.site), encoded))
