"""Protobuf with field names and enum symbols, from the descriptor that a Schema Registry served.

This module needs the `protobuf` extra. A field that the descriptor does not declare goes by its number, as it does in
`protobuf.py`. A map is a list of entries, as it is on the wire.
"""

import base64
import importlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor

from kreplay.formats.base import Decoded, Framing, Headers
from kreplay.formats.protobuf import DESCRIBED, NUMBERED_FIELD, WireFormat, read_indexes
from kreplay.model.payloads import Path
from kreplay.model.registry import RecordedSchema

# A registry does not list these as references. `google.protobuf.Any` is omitted, so its content is decoded.
_WELL_KNOWN = {
    f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2"
    for name in ("duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
}
_UNDECLARED = "kreplay_undeclared"
_EXAMPLES = {
    FieldDescriptor.CPPTYPE_BOOL: True,
    FieldDescriptor.CPPTYPE_DOUBLE: 2.5,
    FieldDescriptor.CPPTYPE_FLOAT: 2.5,
    FieldDescriptor.CPPTYPE_STRING: "example",
}
_FILLED_LEVELS = 2


class Descriptor:
    """The message types of one recorded schema. A schema that is no valid descriptor raises any Exception."""

    def __init__(self, schema: RecordedSchema) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._types: set[str] = set()
        self._files = [f"{_UNDECLARED}.proto"]
        empty = descriptor_pb2.FileDescriptorProto(name=self._files[0])
        empty.message_type.add(name=_UNDECLARED)
        self._pool.Add(empty)
        self._file = self._add_schema("kreplay_recorded.proto", schema)

    def _add_schema(self, name: str, schema: RecordedSchema) -> Any:
        for other_name, other in schema.references:
            if other_name not in self._files:
                self._add_schema(other_name, other)
        return self._add_file(name, base64.b64decode(schema.text, validate=True))

    def _add_file(self, name: str, serialized: bytes) -> Any:
        """The pool wants every import, but a recording may lack some. What only those declare is left undeclared."""
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
        for imported in file.dependency:
            if imported in _WELL_KNOWN and imported not in self._files:
                self._add_file(imported, importlib.import_module(_WELL_KNOWN[imported]).DESCRIPTOR.serialized_pb)
        for unused in ("dependency", "public_dependency", "weak_dependency", "extension", "service"):
            file.ClearField(unused)
        file.name = name
        file.dependency.extend(self._files)
        scope = f".{file.package}" if file.package else ""
        messages = dict(_messages_in(scope, file.message_type))
        for owner_name, owner in {scope: file, **messages}.items():
            self._types.update([owner_name], (f"{owner_name}.{enum.name}" for enum in owner.enum_type))
        for message in messages.values():
            message.ClearField("extension")
            message.options.ClearField("map_entry")
            for field in message.field:
                if field.type_name.startswith(".") and field.type_name not in self._types:
                    _without_its_type(field)
        self._pool.Add(file)
        self._files.append(name)
        return file

    def decode(self, indexes: Sequence[int], prefix: bytes, body: bytes) -> Decoded:
        """`indexes` say which message of the file it is, and which nested one."""
        declared = self._file.message_type[indexes[0]]
        names = [self._file.package, declared.name]
        for index in indexes[1:]:
            declared = declared.nested_type[index]
            names.append(declared.name)
        message_type = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        message_class, undeclared = message_factory.GetMessageClass(message_type), WireFormat()
        data = _plain(message_class.FromString(body), undeclared, ())

        def encode(changed: Any) -> bytes:
            message = message_class()
            _fill(message, changed, undeclared, ())
            return prefix + message.SerializePartialToString()

        choices, examples = partial(_choices, message_type), partial(_examples, message_type)
        return Decoded(DESCRIBED, data, encode, choices, examples, partial(_unset_paths, message_type, data, ()))


def _messages_in(scope: str, messages: Any) -> Iterator[tuple[str, Any]]:
    for message in messages:
        yield f"{scope}.{message.name}", message
        yield from _messages_in(f"{scope}.{message.name}", message.nested_type)


def _without_its_type(field: Any) -> None:
    if field.type == field.TYPE_ENUM:
        field.type = field.TYPE_INT32
        field.ClearField("type_name")
        field.ClearField("default_value")
    else:
        field.type_name = f".{_UNDECLARED}"


def _plain(message: Any, undeclared: WireFormat, path: Path) -> dict[str, Any]:
    """A proto3 field with its default value is not on the wire. It is included, since the service sees it."""

    def plain_value(field: Any, value: Any) -> Any:
        if field.message_type:
            return _plain(value, undeclared, (*path, field.name))
        symbol = field.enum_type and field.enum_type.values_by_number.get(value)
        return symbol.name if symbol else value

    data = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.is_repeated:
            if value:
                data[field.name] = [plain_value(field, item) for item in value]
        elif not field.has_presence or message.HasField(field.name):
            data[field.name] = plain_value(field, value)
        message.ClearField(field.name)
    return data | undeclared.read(message.SerializePartialToString(), path)


def _fill(message: Any, data: dict[str, Any], undeclared: WireFormat, path: Path) -> None:
    """Null is the same as absent."""
    for name, value in data.items():
        if NUMBERED_FIELD.fullmatch(name):
            message.MergeFromString(undeclared.write({name: value}, path))
            continue
        field = message.DESCRIPTOR.fields_by_name[name]
        if value is None:
            continue
        if field.is_repeated != isinstance(value, list):
            raise TypeError(f"{name} cannot hold a {type(value).__name__}")
        for item in value if field.is_repeated else [value]:
            if field.message_type:
                inner = getattr(message, name).add() if field.is_repeated else getattr(message, name)
                inner.SetInParent()
                _fill(inner, item, undeclared, (*path, name))
                continue
            number = field.enum_type.values_by_name[item].number if field.enum_type and isinstance(item, str) else item
            if field.is_repeated:
                getattr(message, name).append(number)
            else:
                setattr(message, name, number)


def _field_at(message_type: Any, path: Path) -> Any:
    field = None
    for name in (part for part in path if isinstance(part, str)):
        field = message_type and message_type.fields_by_name.get(name)
        message_type = field and field.message_type
    return field


def _choices(message_type: Any, path: Path) -> list[Any]:
    field = _field_at(message_type, path)
    return [symbol.name for symbol in field.enum_type.values] if field and field.enum_type else []


def _example(field: Any, levels: int) -> Any:
    if field.message_type:
        fields = field.message_type.fields if levels else ()
        return {inner.name: _as_declared(inner, _example(inner, levels - 1)) for inner in fields}
    if field.enum_type:
        return field.enum_type.values[-1].name
    return b"\1\xff" if field.type == field.TYPE_BYTES else _EXAMPLES.get(field.cpp_type, 7)


def _as_declared(field: Any, value: Any) -> Any:
    return [value] if field.is_repeated else value


def _examples(message_type: Any, path: Path) -> list[Any]:
    field = _field_at(message_type, path)
    if field is None or isinstance(path[-1], int):
        return []
    return [
        _as_declared(field, _example(field, levels)) for levels in ((_FILLED_LEVELS, 0) if field.message_type else (0,))
    ]


def _unset_paths(message_type: Any, data: dict[str, Any], path: Path) -> Iterator[Path]:
    """Fields that are absent, and those that have their default value, which proto3 does not tell from absent."""
    for field in message_type.fields:
        value = data.get(field.name)
        if not value:
            yield (*path, field.name)
        elif field.message_type and field.is_repeated:
            yield from _unset_paths(field.message_type, value[0], (*path, field.name, 0))
        elif field.message_type:
            yield from _unset_paths(field.message_type, value, (*path, field.name))


class DescribedProtobuf:
    def __init__(self, registered: Mapping[int | str, Descriptor]) -> None:
        self._registered = registered

    def decode(self, payload: bytes, headers: Headers) -> Decoded | None:
        framing = Framing.of(payload, headers)
        if framing is None or framing.schema not in self._registered:
            return None
        indexes, prefix, body = read_indexes(framing, headers)
        return self._registered[framing.schema].decode(indexes, prefix, body)
