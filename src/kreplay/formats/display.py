"""Shows binary and compressed payloads as JSON, for `inspect` and for reports."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from kreplay.formats.base import SCHEMA_HEADER, Framing
from kreplay.formats.calls import kind_of
from kreplay.formats.known import Formats
from kreplay.formats.protobuf import NUMBERED
from kreplay.formats.text import COLUMNS, OPAQUE, is_one_line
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
    def __init__(self, fixture: Fixture, build: Path, named: Sequence[Path] = ()) -> None:
        """It uses the recorded schemas, the `named` files, and the files in the build's folder that the run read."""
        self._fixture, self._schemas = fixture, recorded_schemas(fixture)
        read = (build / name for name, _ in fixture.code.files if name.endswith(".avsc") and is_relative(name))
        found = [path for path in read if os.path.isfile(path)]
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

    def annotated(self, row: dict[str, Any], record: object) -> dict[str, Any]:
        """A record's JSON form, with `format`, `schema` and `json` beside the bytes of each such key and value."""
        if isinstance(record, Poll):
            for message, described in zip(record.messages, row["messages"], strict=True):
                self.annotated(described, message)
        elif isinstance(record, Message | Output):
            for part in self._parts(record):
                data = json.loads(part.json, parse_constant=str)
                row[part.name] |= {"format": part.format, "schema": part.schema, "json": data}
        return row

    def _parts(self, item: Message | Output) -> Iterator[_DecodedPart]:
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
            is_plain_or_a_guess = schema is None and decoded.format in ("JSON", COLUMNS, NUMBERED)
            if decoded.format != OPAQUE and not is_plain_or_a_guess:
                shown = json.dumps(decoded.data, default=_as_json)
                yield _DecodedPart(name, shown.encode(), decoded.format, schema)


def _as_json(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
