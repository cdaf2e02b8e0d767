"""All the formats, in the order that they are tried."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kreplay.formats.avro import Avro, Schema
from kreplay.formats.base import Decoded, Format, Headers
from kreplay.formats.protobuf import Protobuf
from kreplay.formats.text import Delimited, Json, opaque
from kreplay.infra.files import read_text
from kreplay.model import limits, payloads
from kreplay.model.errors import KreplayError, UsageError, one_line
from kreplay.model.fixture import Fixture
from kreplay.model.registry import RecordedSchema, recorded_schemas


class Formats:
    def __init__(self, fixture: Fixture, named: Iterable[Path] = (), found: Iterable[Path] = ()) -> None:
        """Avro schemas come from the fixture, from files that the user `named`, and from those `found` in a build."""
        others = [_read_schema(path) for path in named]
        for path in found:
            try:
                others.append(_read_schema(path))
            except KreplayError:  # such as one that refers to another file
                continue
        registered = {}
        for key, schema in recorded_schemas(fixture).items():
            try:
                if schema.kind == "AVRO":
                    registered[key] = Schema(schema.text, dict.fromkeys(_referenced(schema, set())))
            except ValueError:
                continue
        self._formats: list[Format] = [*_plug_ins(), Json(), Avro(registered, others), Protobuf(), Delimited()]

    def decode(self, payload: bytes, headers: Headers) -> Decoded:
        """A payload past the limits of size or nesting, like one that no format knows, is one opaque value."""
        for candidate in self._formats if 0 < len(payload) <= limits.DECODED_PAYLOAD_BYTES else ():
            try:
                decoded = candidate.decode(payload, headers)
            except Exception:
                continue
            if decoded is not None and payloads.depth(decoded.data) <= limits.NESTING:
                return decoded
        return opaque(payload)


def _referenced(schema: RecordedSchema, seen: set[int]) -> Iterator[str]:
    """What it refers to, each once, and after all that that refers to."""
    for _, other in schema.references:
        if id(other) not in seen:
            seen.add(id(other))
            yield from _referenced(other, seen)
            yield other.text


def _read_schema(path: Path) -> Schema:
    try:
        return Schema(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not an Avro schema: {one_line(error, 100)}", "Give an .avsc file.") from None


def _plug_ins() -> list[Format]:
    from importlib.metadata import entry_points  # slow to import, and most commands decode nothing

    formats = []
    for entry in sorted(entry_points(group="kreplay.formats"), key=lambda entry: entry.name):
        try:
            formats.append(entry.load()())
        except Exception as error:
            raise UsageError(
                f"the format {entry.name} does not load: {one_line(error)}", "Mend or uninstall it."
            ) from None
    return formats
