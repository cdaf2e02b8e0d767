"""All the payload formats in the order that they are tried, and the reasons why a payload fits none of them."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kreplay.formats import compression, plug_ins
from kreplay.formats.avro import Avro, Schema
from kreplay.formats.base import Decoded, Format, Framing, Headers, as_text
from kreplay.formats.binary_json import Cbor, MessagePack
from kreplay.formats.json_text import Json
from kreplay.formats.protobuf import DESCRIBED, NUMBERED, Protobuf
from kreplay.formats.text import OPAQUE, Delimited, opaque
from kreplay.infra.files import read_text
from kreplay.model import limits, payloads
from kreplay.model.errors import KreplayError, UsageError, one_line
from kreplay.model.fixture import Fixture
from kreplay.model.registry import RecordedSchema, recorded_schemas

NEEDS_PROTOBUF = (
    "Protobuf fields go by number. For their names and enum symbols, run `pip install 'kreplay[protobuf]'`."
)


class Formats:
    def __init__(self, fixture: Fixture, named: Iterable[Path] = (), found: Iterable[Path] = ()) -> None:
        """Avro schemas come from the fixture, from files that the user `named`, and from those `found` in a build.

        Raises UsageError if a named file is no schema, or if a plug-in does not load.
        """
        self._warnings: list[str] = []
        self._unusable_files: list[str] = []
        self._recorded = recorded_schemas(fixture)
        self._plug_ins = plug_ins.load()
        self._from_files = [read_schema(path) for path in named]
        for path in found:
            try:
                self._from_files.append(read_schema(path))
            except KreplayError:  # such as one that refers to another file
                self._unusable_files.append(path.name)
        self._registered = self._registered_avro()
        self._formats: list[Format] = [
            *self._plug_ins,
            Json(),
            Avro(self._registered, self._from_files),
            *self._described_protobuf(),
            MessagePack(),
            Cbor(),
            Protobuf(),
            Delimited(),
        ]
        self._is_as_released = False

    def _registered_avro(self) -> dict[int | str, Schema]:
        registered = {}
        for key, schema in self._recorded.items():
            try:
                if schema.kind == "AVRO":
                    registered[key] = Schema(schema.text, dict.fromkeys(_referenced(schema, set())))
            except ValueError as error:
                self._warnings.append(f"The recorded Avro schema {key} cannot be used: {one_line(error, 100)}")
        return registered

    def _described_protobuf(self) -> list[Format]:
        schemas = {key: schema for key, schema in self._recorded.items() if schema.kind == "PROTOBUF"}
        if not schemas:
            return []
        try:
            from kreplay.formats.descriptors import DescribedProtobuf, Descriptor
        except ImportError:
            self._warnings.append(NEEDS_PROTOBUF)
            return []
        registered = {}
        for key, schema in schemas.items():
            try:
                registered[key] = Descriptor(schema)
            except Exception:  # the registry may have served the text of a .proto file
                self._warnings.append(f"The recorded Protobuf schema {key} is no descriptor, so fields go by number.")
        return [DescribedProtobuf(registered)]

    def as_released(self) -> "Formats":
        """The formats of release 0.1.0. Variants are numbered with these first, so that their numbers stay."""
        released = copy.copy(self)
        avro = Avro(self._registered, self._from_files, name_branches=False)
        released._formats = [*self._plug_ins, Json(), avro, Protobuf(), Delimited()]
        released._is_as_released = True
        return released

    @property
    def warnings(self) -> list[str]:
        """Sentences for the user about unusable schemas, a missing extra, and the plug-ins that have failed so far."""
        return [*self._warnings, *(plug_in.fault for plug_in in self._plug_ins if plug_in.fault)]

    def decode(self, payload: bytes, headers: Headers) -> Decoded:
        """A payload that fits no format, or is past a limit, is one opaque value whose `problem` says why."""
        # A plug-in may read compressed payloads itself. Protobuf without a schema is only a guess, so it comes after.
        decoded = self.decode_uncompressed(payload, headers)
        if decoded.format not in (OPAQUE, NUMBERED) or self._is_as_released:
            return decoded
        try:
            compressed = compression.decompressed(payload)
        except compression.NotDecompressed as error:
            return opaque(payload, str(error)) if decoded.format == OPAQUE else decoded
        if compressed is None:
            return decoded
        inner = self.decode_uncompressed(compressed.content, headers)
        if inner.format == OPAQUE:
            return opaque(payload, f"inside its {compressed.name} data, {inner.problem}")
        name = f"{inner.format} in {compressed.name}"
        return replace(inner, format=name, encode=lambda data: compressed.with_content(inner.encode(data)))

    def undecoded(self, payload: bytes | None, headers: Headers) -> str | None:
        """Why the payload has no fields, as a clause; None if it has, or if it is null or empty."""
        return (self.decode(payload, headers).problem or None) if payload else None

    def has_a_plug_in_for(self, payload: bytes, headers: Headers) -> bool:
        return any(plug_in.decode(payload, headers) for plug_in in self._plug_ins)

    def decode_uncompressed(self, payload: bytes, headers: Headers, protobuf_names: bool = True) -> Decoded:
        """With the first format that fits."""
        if not payload:
            return opaque(payload, "it is empty")
        if len(payload) > limits.DECODED_PAYLOAD_BYTES:
            return opaque(payload, f"it is larger than {limits.DECODED_PAYLOAD_BYTES:,} bytes")
        too_deep = None
        for candidate in self._formats:
            try:
                decoded = candidate.decode(payload, headers)
            except Exception:  # a format may raise to say that the payload is not its own
                continue
            if decoded is None or (decoded.format == DESCRIBED and not protobuf_names):
                continue
            cuts_off_deep_parts = isinstance(candidate, Json) and not self._is_as_released
            if cuts_off_deep_parts or payloads.depth(decoded.data) <= limits.NESTING:
                return decoded
            too_deep = f"it is {decoded.format} with more than {limits.NESTING} levels"
        return opaque(payload, too_deep or self._why_nothing_fits(payload, headers))

    def _why_nothing_fits(self, payload: bytes, headers: Headers) -> str:
        framing = Framing.of(payload, headers)
        if framing is not None and framing.schema in self._recorded:
            problem = f"it does not fit the recorded schema {framing.schema}"
        elif framing is not None:
            problem = f"it seems to name schema {framing.schema}, which the recording lacks (give it with --schema)"
        elif payload.lstrip()[:1] in (b"{", b"["):
            problem = "it is not valid JSON"
        elif "".join(as_text(payload[:1_000]).split()).isprintable():
            problem = "it is text with no fields"
        else:
            problem = "it is in no known format (for Avro, give the schema with --schema)"
            if self._unusable_files:
                problem += f"; {self._unusable_files[0]} is no complete schema"
        return "; ".join([problem, *(plug_in.refusal for plug_in in self._plug_ins if plug_in.refusal)])


def _referenced(schema: RecordedSchema, seen: set[int]) -> Iterator[str]:
    """The texts of the schemas that this one refers to, each once, and each after those that it refers to itself."""
    for _, other in schema.references:
        if id(other) not in seen:
            seen.add(id(other))
            yield from _referenced(other, seen)
            yield other.text


def read_schema(path: Path) -> Schema:
    try:
        return Schema(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path} is not an Avro schema: {one_line(error, 100)}", "Give an .avsc file.") from None
