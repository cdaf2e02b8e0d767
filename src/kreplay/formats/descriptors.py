"""Protobuf messages with their fields' names and types, from the descriptor that a Schema Registry served."""

import base64
import struct
from collections.abc import Iterator
from typing import Any

from kreplay.formats.protobuf import read_varint
from kreplay.model import limits
from kreplay.model.registry import RecordedSchema

Fields = dict[int, list[Any]]
# The numbers that descriptor.proto gives to types.
_DOUBLE, _FLOAT, _UINT64, _FIXED64, _FIXED32, _BOOL, _STRING, _MESSAGE, _BYTES = 1, 2, 4, 6, 7, 8, 9, 11, 12
_FIXED = {_DOUBLE: "<d", _FLOAT: "<f", _FIXED64: "<Q", _FIXED32: "<I", 15: "<i", 16: "<q"}
_ZIGZAG, _REPEATED = (17, 18), 3


def _fields(data: bytes) -> Fields:
    """Each field's varints and runs of bytes, by number."""
    found: Fields = {}
    at = 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value: int | bytes
        if tag & 7 == 0:
            value, at = read_varint(data, at)
        else:
            size, at = read_varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
            if (at := at + size) > len(data):
                raise ValueError("a field is cut short")
            value = data[at - size : at]
        found.setdefault(tag >> 3, []).append(value)
    return found


def _last(fields: Fields, number: int, default: Any = b"") -> Any:
    return fields.get(number, [default])[-1]


def _signed(value: int) -> int:
    return value - ((value >> 63) << 64)


def _unzigzag(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


class Descriptor:
    """Raises ValueError or LookupError for what is not a descriptor, and `read` for what does not fit it."""

    def __init__(self, schema: RecordedSchema) -> None:
        self._messages: dict[bytes, Fields] = {}
        self._enums: dict[bytes, dict[int, str]] = {}
        self._seen: set[int] = set()
        self._file = self._take_in(schema)

    def _take_in(self, schema: RecordedSchema) -> Fields:
        self._seen.add(id(schema))
        for _, other in schema.references:
            if id(other) not in self._seen:
                self._take_in(other)
        file = _fields(base64.b64decode(schema.text, validate=True))
        self._declare(b"." + _last(file, 2) if 2 in file else b"", file.get(4, []), file.get(5, []))
        return file

    def _declare(self, scope: bytes, messages: list[bytes], enums: list[bytes]) -> None:
        for enum in map(_fields, enums):
            symbols = {_last(it, 2, 0): _last(it, 1).decode() for it in map(_fields, enum.get(2, []))}
            self._enums[b"%b.%b" % (scope, _last(enum, 1))] = symbols
        for message in map(_fields, messages):
            self._messages[name := b"%b.%b" % (scope, _last(message, 1))] = message
            self._declare(name, message.get(3, []), message.get(4, []))

    def read(self, body: bytes) -> dict[str, Any]:
        """`body` starts with the indexes by which Confluent's serializers say which message of the file it is."""
        count, at = read_varint(body, 0)
        indexes = []
        for _ in range(_unzigzag(count)):
            index, at = read_varint(body, at)
            indexes.append(_unzigzag(index))
        message = self._file
        for depth, index in enumerate(indexes or [0]):
            message = _fields(message[3 if depth else 4][index])
        return self._message(message, body[at:], limits.NESTING)

    def _message(self, message: Fields, data: bytes, depth: int) -> dict[str, Any]:
        declared = {_last(field, 3): field for field in map(_fields, message.get(2, []))}
        named = {}
        for number, raw in _fields(data).items():
            field = declared.get(number, {})
            values = [value for item in raw for value in self._values(field, item, depth)]
            several = _last(field, 4, _REPEATED * (len(values) > 1)) == _REPEATED
            named[_last(field, 1).decode() or f"field {number}"] = values if several else values[-1]
        return named

    def _values(self, field: Fields, raw: int | bytes, depth: int) -> Iterator[Any]:
        kind, name = _last(field, 5, 0), _last(field, 6)
        if isinstance(raw, int):
            if kind in _ZIGZAG or kind in (_BOOL, _UINT64):
                yield _unzigzag(raw) if kind in _ZIGZAG else bool(raw) if kind == _BOOL else raw
            else:
                yield self._enums.get(name, {}).get(raw, _signed(raw))
        elif kind == _MESSAGE and depth:
            yield self._message(self._messages.get(name, {}), raw, depth - 1)
        elif kind in _FIXED:
            yield from (value for (value,) in struct.iter_unpack(_FIXED[kind], raw))
        elif kind in (0, _STRING, _BYTES, _MESSAGE):
            yield raw.decode(errors="replace") if kind == _STRING else raw
        else:  # packed
            at = 0
            while at < len(raw):
                value, at = read_varint(raw, at)
                yield from self._values(field, value, depth)
