"""Payloads that need a schema, decoded for readers."""

import json
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from kreplay.formats.base import Framing
from kreplay.formats.descriptors import Descriptor
from kreplay.formats.known import Formats
from kreplay.model import limits
from kreplay.model.fixture import Fixture, is_relative
from kreplay.model.records import Message, Output, Poll
from kreplay.model.registry import recorded_schemas

Shown = TypeVar("Shown")


class Display:
    def __init__(self, fixture: Fixture, build: Path, named: Sequence[Path] = ()) -> None:
        """With the recorded schemas, the `named` files, and those in the build's folder that the run had read."""
        self._schemas = recorded_schemas(fixture)
        read = (build / name for name, _ in fixture.code.files if name.endswith(".avsc") and is_relative(name))
        found = [path for path in read if os.path.isfile(path)]
        self._formats = Formats(fixture, named, found) if self._schemas or named or found else None

    def readable(self, record: Shown) -> Shown:
        """The record with each such key and value as JSON text. It is for showing, never for replay."""
        changed: Any = record
        if isinstance(record, Poll):
            changed = structs.replace(record, messages=tuple(map(self.readable, record.messages)))
        elif isinstance(record, Message | Output):
            changed = structs.replace(record, **{part: text for part, text, _ in self._parts(record)})
        return changed  # type: ignore[no-any-return]

    def annotated(self, row: dict[str, Any], record: object) -> dict[str, Any]:
        """A record's JSON form, with `schema` and `json` beside the exact bytes of each such key and value."""
        if isinstance(record, Poll):
            for message, described in zip(record.messages, row["messages"], strict=True):
                self.annotated(described, message)
        elif isinstance(record, Message | Output):
            for part, text, schema in self._parts(record):
                row[part] |= {"schema": schema, "json": json.loads(text, parse_constant=str)}
        return row

    def _parts(self, item: Message | Output) -> Iterator[tuple[str, bytes, int | str | None]]:
        for part in ("key", "value"):
            payload = getattr(item, part)
            if self._formats is None or not payload or len(payload) > limits.DECODED_PAYLOAD_BYTES:
                continue
            named = [it.value for it in item.headers or () if it.name == f"__{part}_schema_id"]
            headers = {"__value_schema_id": named[-1]} if named else {}
            framing = Framing.of(payload, headers)
            if framing is None or (schema := self._schemas.get(framing.schema)) is None:
                if part == "value" and (decoded := self._formats.decode(payload, headers)).format == "Avro":
                    yield part, json.dumps(decoded.data, default=_unusual).encode(), None
                continue
            try:
                if schema.kind == "PROTOBUF":
                    indexes = (named[-1] or b"")[5 if isinstance(framing.schema, int) else 17 :] if named else b""
                    data = Descriptor(schema).read(indexes + framing.body)
                elif schema.kind == "JSON":
                    data = json.loads(framing.body)
                elif (decoded := self._formats.decode(payload, headers)).format == "Avro":
                    data = decoded.data
                else:
                    continue
                yield part, json.dumps(data, default=_unusual).encode(), framing.schema
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error):
                continue  # a payload that does not fit its schema is shown as it is


def _unusual(value: object) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
