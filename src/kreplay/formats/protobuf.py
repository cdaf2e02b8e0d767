"""Protobuf's wire format, with no schema: fields go by their numbers, and their types are what the bytes suggest."""

import re
import struct
from typing import Any

from kreplay.formats.base import SCHEMA_HEADER, Decoded, Framing, Headers, as_bytes, as_text
from kreplay.formats.text import is_one_line
from kreplay.model.payloads import Path

NUMBERED, DESCRIBED = "Protobuf", "Protobuf with a schema"  # the names of the two formats
NUMBERED_FIELD = re.compile(r"field \d+")
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
_FLOATS = {_FIXED64: struct.Struct("<d"), _FIXED32: struct.Struct("<f")}
_DEEPEST = 16


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("a varint is too long")


def read_indexes(framing: Framing, headers: Headers) -> tuple[list[int], bytes, bytes]:
    """The indexes that follow the schema's id and name the message's type; then the payload's prefix and its body."""
    id_bytes = 5 if isinstance(framing.schema, int) else 17
    source = framing.body if framing.prefix else (headers[SCHEMA_HEADER] or b"")[id_bytes:] or b"\0"
    count, at = _read_varint(source, 0)
    indexes = []
    for _ in range(count >> 1):  # these numbers are zigzag-encoded, and never negative
        index, at = _read_varint(source, at)
        indexes.append(index >> 1)
    skipped = at if framing.prefix else 0
    return indexes or [0], framing.prefix + framing.body[:skipped], framing.body[skipped:]


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


class WireFormat:
    """Reads and writes fields by number. It remembers each field's wire type, and writes a changed value with it."""

    def __init__(self) -> None:
        self._types: dict[Path, int] = {}

    def read(self, data: bytes, path: Path = ()) -> dict[str, Any]:
        fields: dict[str, list[Any]] = {}
        at = 0
        while at < len(data):
            tag, at = _read_varint(data, at)
            name, wire_type = f"field {tag >> 3}", tag & 7
            if not 0 < tag >> 3 < 10_000:
                raise ValueError("an unlikely field number")
            value: Any
            if wire_type == _VARINT:
                value, at = _read_varint(data, at)
                value -= (value >> 63) << 64
            elif wire_type == _BYTES:
                size, at = _read_varint(data, at)
                if (at := at + size) > len(data):
                    raise ValueError("a field is cut short")
                value = self._nested(data[at - size : at], (*path, name))
            else:
                (value,), at = _FLOATS[wire_type].unpack_from(data, at), at + _FLOATS[wire_type].size
            self._types[(*path, name)] = wire_type
            fields.setdefault(name, []).append(value)
        return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}

    def _nested(self, data: bytes, path: Path) -> Any:
        text = as_text(data)
        if not text.isprintable() and len(path) < _DEEPEST:
            try:
                if self.write(inner := self.read(data, path), path) == data:
                    return inner
            except (ValueError, LookupError, struct.error):
                pass
        return text

    def write(self, fields: dict[str, Any], path: Path = ()) -> bytes:
        parts = []
        for name, values in fields.items():
            for value in values if isinstance(values, list) else [values]:
                if value is not None:  # on the wire, null is absent
                    natural = _VARINT if isinstance(value, int) else _FIXED64 if isinstance(value, float) else _BYTES
                    wire_type = self._types.get((*path, name), natural)
                    parts.append(_varint(int(name.removeprefix("field ")) << 3 | wire_type))
                    parts.append(self._value(value, wire_type, (*path, name)))
        return b"".join(parts)

    def _value(self, value: Any, wire_type: int, path: Path) -> bytes:
        if wire_type == _VARINT:
            return _varint(value)
        if wire_type != _BYTES:
            return _FLOATS[wire_type].pack(value)
        data = self.write(value, path) if isinstance(value, dict) else as_bytes(value)
        return _varint(len(data)) + data


class Protobuf:
    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        prefix, body = b"", payload
        if (framing := Framing.of(payload, headers)) is not None and framing.prefix:
            _, prefix, body = read_indexes(framing, headers)
        elif is_one_line(payload):
            return None  # many short texts are valid Protobuf by chance
        message = WireFormat()
        data = message.read(body)
        if message.write(data) != body:
            return None
        return Decoded(NUMBERED, data, lambda changed: prefix + message.write(changed))
