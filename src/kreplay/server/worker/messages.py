"""Decodes triggers and encodes results. Both are JSON, or Avro in Avro's single-object encoding."""

import difflib
import io
import json
from typing import Any

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from kreplay.infra.files import decode_text
from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.model.payloads import printable, shorten
from kreplay.model.triggers import AVRO_FIELDS, Result, Trigger
from kreplay.storage.store import catalog
from kreplay.storage.store.schemas import schema_of

_AVRO_TRIGGER_FIELDS = [
    (field.name, field.type, field.default) for field in msgspec.structs.fields(Trigger) if field.name in AVRO_FIELDS
]
TRIGGER_SCHEMA, RESULT_SCHEMA = (
    schema_of(msgspec.defstruct("Trigger", _AVRO_TRIGGER_FIELDS), defaults=True),
    schema_of(Result),
)
_NAMED_UNKNOWN_FIELDS = 20
_AVRO_MARKER = b"\xc3\x01"
_EXAMPLE = 'Send {"fixture": "ID", "build": "NAME"}.'


def _prefix(schema: dict[str, Any]) -> bytes:
    return _AVRO_MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def to_avro(schema: dict[str, Any], record: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, record)
    return _prefix(schema) + buffer.getvalue()


def _fields(data: bytes) -> Any:
    if not data.startswith(_AVRO_MARKER):
        try:
            return json.loads(decode_text(data))
        except (ValueError, RecursionError):
            raise UsageError("the trigger is not JSON", _EXAMPLE) from None
    if not data.startswith(_prefix(TRIGGER_SCHEMA)):
        raise UsageError("the trigger was written with another Avro schema", "Use schemas/trigger.avsc.")
    try:
        return fastavro.schemaless_reader(io.BytesIO(data[10:]), TRIGGER_SCHEMA, None)
    except Exception:
        raise UsageError("the trigger's Avro does not decode", "Use schemas/trigger.avsc.") from None


def parse_trigger(data: bytes | None) -> Trigger:
    """Raises UsageError. Its message quotes nothing from the trigger except field names."""
    if len(data or b"") > limits.TRIGGER_BYTES:
        raise UsageError(f"the trigger is larger than {limits.TRIGGER_BYTES // limits.KIB} KiB", _EXAMPLE)
    return as_trigger(_fields(data or b""), "trigger")


def unknown_fields(data: bytes | None) -> list[dict[str, str | None]]:
    """The fields that `parse_trigger` ignores, each with the one that may have been meant.

    They are no error, since a later release may add fields.
    """
    try:
        fields = _fields(data) if data and len(data) <= limits.TRIGGER_BYTES else None
    except UsageError:
        return []
    names = [name for name in fields if field_named(name) is None] if isinstance(fields, dict) else []
    shown = [printable(shorten(name, 60)) for name in names[:_NAMED_UNKNOWN_FIELDS]]
    return [{"name": name, "did_you_mean": _closest_field(name)} for name in shown]


def _closest_field(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name.strip().lower(), Trigger.__struct_fields__, 1)), None)


def field_named(spelling: str) -> str | None:
    """The Trigger field with this name, ignoring letter case, dashes and underscores."""
    bare = spelling.strip().lower().replace("_", "").replace("-", "")
    return next((name for name in Trigger.__struct_fields__ if name.replace("_", "") == bare), None)


def _normalized(value: Any, depth: int = 0) -> Any:
    """Strips strings and turns integers into strings, in a value or in the items of a flat list or object."""
    if isinstance(value, dict) and not depth:
        return {_normalized(name, 1): _normalized(item, 1) for name, item in value.items()}
    if isinstance(value, list | tuple) and not depth:
        return [_normalized(item, 1) for item in value]
    text = str(value) if type(value) is int else value
    return text.encode(errors="replace").decode().strip() if isinstance(text, str) else text


def as_trigger(fields: Any, what: str = "request") -> Trigger:
    """Validates decoded fields. `what` names the input in error messages."""
    if not isinstance(fields, dict):
        raise UsageError(f"the {what} is not a JSON object", _EXAMPLE)
    normalized = {known: _normalized(value) for name, value in fields.items() if (known := field_named(name))}
    try:
        request = msgspec.convert(
            {name: value for name, value in normalized.items() if value not in (None, "")}, Trigger
        )
    except msgspec.ValidationError as error:
        raise UsageError(f"the {what} is malformed: {error}", _EXAMPLE) from None
    if (fixture := catalog.as_id(request.fixture)) is None:
        raise UsageError(f"the {what}'s fixture is not an id", "Use an id from `kreplay list`, never a path or a URL.")
    return msgspec.structs.replace(request, fixture=fixture)


def encode_result(result: dict[str, Any], as_avro: bool) -> bytes:
    text = json.dumps(result)
    if not as_avro:
        return text.encode()
    return to_avro(RESULT_SCHEMA, {name: result.get(name) for name in Result.__struct_fields__} | {"json": text})
