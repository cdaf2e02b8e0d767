"""Shows binary and compressed payloads as JSON, for the terminal, reports and Studio. `payload_text` does the rest."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from kreplay.formats import compression
from kreplay.formats.base import SCHEMA_HEADER, Framing, Headers
from kreplay.formats.calls import kind_of
from kreplay.formats.known import Formats
from kreplay.formats.protobuf import NUMBERED
from kreplay.formats.text import COLUMNS, OPAQUE, has_control_bytes, is_one_line
from kreplay.model import payload_text, payloads
from kreplay.model.fixture import Fixture, is_relative
from kreplay.model.records import Call, Message, Output, Poll
from kreplay.model.registry import recorded_schemas

Shown = TypeVar("Shown")


class _DecodedPart(NamedTuple):
    name: str  # "key" or "value"
    json: bytes
    format: str
    schema: int | str | None  # its id in the Schema Registry


class Display:
    def __init__(self, fixture: Fixture, build: Path | None = None, named: Sequence[Path] = ()) -> None:
        """It uses the recorded schemas, the `named` files, and the files in the build's folder that the run read."""
        self._fixture, self._schemas = fixture, recorded_schemas(fixture)
        read = (name for name, _ in fixture.code.files if name.endswith(".avsc") and is_relative(name))
        found = [build / name for name in read if os.path.isfile(build / name)] if build else []
        self._has_schemas = bool(self._schemas or named or found)
        # Loading the formats takes a moment, and plain text needs none. A wrong schema file is reported at once.
        self._formats = Formats(fixture, named, found) if self._has_schemas else None

    @property
    def warnings(self) -> list[str]:
        return self._formats.warnings if self._formats else []

    def readable(self, record: Shown) -> Shown:
        """The record with each such key and value as JSON text. It is for showing, never for replay."""
        changed: Any = record
        if isinstance(record, Poll):
            changed = structs.replace(record, messages=tuple(map(self.readable, record.messages)))
        elif isinstance(record, Message | Output):
            changed = structs.replace(record, **{part.name: part.json for part in self._parts(record)})
        elif isinstance(record, Call):
            changed = kind_of(record).readable(record)
        return changed  # type: ignore[no-any-return]

    def value_of(self, item: Message | Output) -> tuple[bytes | None, str]:
        """The value as `readable` has it, or else as Protobuf fields by number; and the format that it was in."""
        may_guess = not payload_text.is_text(item.value or b"") or has_control_bytes(item.value or b"")
        parts = (part for part in self._parts(item, may_guess) if part.name == "value")
        return next(((part.json, part.format) for part in parts), (item.value, ""))

    def annotated(self, row: dict[str, Any], record: object) -> dict[str, Any]:
        """A record's JSON form, with `format`, `schema` and `json` beside the bytes of each such key and value."""
        if isinstance(record, Poll):
            for message, described in zip(record.messages, row["messages"], strict=True):
                self.annotated(described, message)
        elif isinstance(record, Message | Output):
            for part in self._parts(record):
                data = json.loads(part.json, parse_constant=str, parse_float=_finite_or_text)
                row[part.name] |= {"format": part.format, "schema": part.schema, "json": data}
        return row

    def _parts(self, item: Message | Output, may_guess: bool = False) -> Iterator[_DecodedPart]:
        for name in ("key", "value"):
            payload = getattr(item, name)
            if not payload or (not self._has_schemas and is_one_line(payload)):
                continue
            headers = {header.name: header.value for header in item.headers or ()}
            if name == "key":
                headers = {SCHEMA_HEADER: headers.get("__key_schema_id")}
            framing = Framing.of(payload, headers)
            schema = framing.schema if framing and framing.schema in self._schemas else None
            if schema is None and name == "key":  # a short binary key often fits some format by chance
                continue
            self._formats = self._formats or Formats(self._fixture)
            decoded = self._formats.decode(payload, headers)
            is_plain = decoded.format in ("JSON", COLUMNS)
            is_a_guess = decoded.format == NUMBERED and not may_guess
            if decoded.format != OPAQUE and (schema is not None or not (is_plain or is_a_guess)):
                shown = _recorded_json(payload, headers, decoded.format)
                shown = shown or json.dumps(decoded.data, default=_as_json).encode()
                yield _DecodedPart(name, shown, decoded.format, schema)


def _recorded_json(payload: bytes, headers: Headers, format: str) -> bytes | None:
    """The JSON text inside a compressed or framed payload, so that its numbers and keys show as they were written."""
    if format.partition(" in ")[0] != "JSON":
        return None
    if format != "JSON" and (compressed := compression.decompressed(payload)):
        payload = compressed.content
    framing = Framing.of(payload, headers)
    text = framing.body if framing else payload
    return None if payloads.parse_json(text) is payloads.NOT_JSON else text


def _finite_or_text(text: str) -> float | str:
    return number if math.isfinite(number := float(text)) else text


def _as_json(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
