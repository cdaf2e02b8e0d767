"""Encodes a fixture's commonest entries as Avro, several times as quickly as fastavro with its dicts and unions.

The archive needs that to keep up with a busy service. Any other record is left to fastavro, and a property test checks
that the two give the same bytes.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from struct import Struct
from typing import Any

from kreplay.model.records import Call, Message, MessageHeader, Output, Poll, Read

_POLL, _OUTPUT, _READ, _CALL, _NOTE = b"\0", b"\2", b"\4", b"\6", b"\x08"  # their places in the schema's union
_NULL, _PRESENT, _END_OF_ARRAY = b"\0", b"\2", b"\0"
_BOOLEANS = b"\0", b"\1"
_double = Struct("<d").pack
_SMALL = 1 << 13
_SMALL_LONGS = [bytes([2 * n] if n < 64 else [2 * n & 127 | 128, n >> 6]) for n in range(_SMALL)]


def note_start(kind: str, json_bytes: int) -> bytes:
    """All of a `Note` but its JSON, which follows."""
    return _NOTE + _text(kind) + long(json_bytes)


def long(number: int) -> bytes:
    if 0 <= number < _SMALL:
        return _SMALL_LONGS[number]
    if not -(1 << 63) <= number < 1 << 63:
        raise OverflowError("a number does not fit in 64 bits")
    unsigned = number << 1 ^ number >> 63
    return bytes([unsigned]) if unsigned < 128 else bytes([unsigned & 127 | 128]) + _higher_bytes(unsigned >> 7)


@lru_cache(256)
def _higher_bytes(rest: int) -> bytes:
    """Offsets and timestamps rise slowly, so all but their first byte repeats."""
    encoded = bytearray()
    while rest > 127:
        encoded.append(rest & 127 | 128)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def counting() -> Iterator[bytes]:
    """`long` of 0, 1, 2 and so on."""
    starts = [bytes([128 + 2 * n]) for n in range(64)]
    rests = map(_higher_bytes, itertools.count(1))
    return itertools.chain(_SMALL_LONGS[:64], (start + rest for rest in rests for start in starts))


def _bytes(data: bytes) -> bytes:
    return long(len(data)) + data


@lru_cache(4096)
def _text(text: str) -> bytes:
    """For names, which repeat."""
    return _bytes(text.encode())


def _maybe_bytes(data: bytes | None) -> bytes:
    if data is None:
        return _NULL
    return _PRESENT + (_SMALL_LONGS[size] if (size := len(data)) < _SMALL else long(size)) + data


def _array(items: list[bytes]) -> bytes:
    return b"".join((long(len(items)), *items, _END_OF_ARRAY)) if items else _END_OF_ARRAY


def _headers(headers: tuple[MessageHeader, ...] | None) -> bytes:
    if headers is None:
        return _NULL
    return _PRESENT + _array([_text(header.name) + _maybe_bytes(header.value) for header in headers])


def _poll(poll: Poll) -> bytes | None:
    messages = [*map(_message, poll.messages)]
    if poll.error_json is not None or not all(messages):
        return None
    return b"".join((_POLL, long(poll.client), _double(poll.time), _array(messages), _NULL))


def _message(message: Message) -> bytes:
    """Empty for a message that stands for an error."""
    topic, partition, offset, epoch = message.topic, message.partition, message.offset, message.leader_epoch
    has_error = message.error_json is not None or message.unreadable_json is not None
    if has_error or topic is None or partition is None or offset is None:
        return b""
    return b"".join(
        (
            _place(topic, partition),
            long(offset),
            long(message.timestamp_type),
            long(message.timestamp),
            _maybe_bytes(message.key),
            _maybe_bytes(message.value),
            _headers(message.headers),
            _NULL if epoch is None else _PRESENT + long(epoch),
            _NULL + _NULL,
        )
    )


@lru_cache(4096)
def _place(topic: str, partition: int) -> bytes:
    """All of a message before its offset."""
    return b"".join((_PRESENT, _text(topic), _PRESENT, long(partition), _PRESENT))


def _output(output: Output) -> bytes | None:
    if output.error_json is not None:
        return None
    return b"".join(
        (
            _destination(output.client, output.topic),
            _maybe_bytes(output.key),
            _maybe_bytes(output.value),
            _headers(output.headers),
            _options(output.partition, output.timestamp),
            long(output.ticket),
            _NULL,
        )
    )


@lru_cache(4096)
def _destination(client: int, topic: str) -> bytes:
    return _OUTPUT + long(client) + _text(topic)


@lru_cache(256)
def _options(partition: int, timestamp: int) -> bytes:
    return long(partition) + long(timestamp)


def _read(read: Read) -> bytes | None:
    start, value = _names(read.source, read.site), read.value
    if type(value) is float:
        return start + b"\2" + _double(value)
    if type(value) is bytes:
        return start + b"\4" + long(len(value)) + value
    return start + b"\0" + long(value) if type(value) is int and -(1 << 63) <= value < 1 << 63 else None


@lru_cache(4096)
def _names(source: str, site: str) -> bytes:
    return _READ + _text(source) + _text(site)


def _call(call: Call) -> bytes | None:
    if call.lasting:  # a setting is stored as a `Note`
        return None
    return b"".join(
        (
            _CALL + _bytes(call.seam.encode()) + _bytes(call.operation.encode()),
            _bytes(call.request_json.encode()),
            _bytes(call.answer_json.encode()),
            _maybe_bytes(None if call.error_json is None else call.error_json.encode()),
            _BOOLEANS[call.effect] + _BOOLEANS[call.lasting],
            _maybe_bytes(call.sent),
            _maybe_bytes(call.received),
        )
    )


# Each gives the record with its place in the union, or None to leave it to fastavro. They raise UnicodeEncodeError.
WRITERS: dict[type, Callable[[Any], bytes | None]] = {Poll: _poll, Output: _output, Read: _read, Call: _call}
