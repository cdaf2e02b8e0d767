"""Avro schemas, generated from the classes that they describe. A test checks the files in `schemas/` against these."""

import types
import typing
from typing import Any

from msgspec import NODEFAULT, Struct, structs

from kreplay.model import records

_PRIMITIVES = {type(None): "null", bool: "boolean", int: "long", float: "double", bytes: "bytes", str: "string"}


class Note(Struct):
    """Any other record, as JSON. These are few, and can gain fields without a new schema."""

    kind: str
    json: str


class Entry(Struct):
    seq: int
    record: records.Poll | records.Output | records.Read | records.Call | Note
    link: bytes  # the first bytes of the hash chain up to and including this record


def schema_of(cls: type[Struct], defaults: bool = False) -> dict[str, Any]:
    named: set[type] = set()

    def describe(hint: Any) -> Any:
        if hint in _PRIMITIVES:
            return _PRIMITIVES[hint]
        if isinstance(hint, types.UnionType):
            return [describe(choice) for choice in sorted(typing.get_args(hint), key=lambda it: it is not type(None))]
        if typing.get_origin(hint) is tuple:
            return {"type": "array", "items": describe(typing.get_args(hint)[0])}
        if hint in named:
            return hint.__name__
        named.add(hint)
        fields = [
            {"name": field.name, "type": describe(field.type)}
            | ({"default": field.default} if defaults and field.default is not NODEFAULT else {})
            for field in structs.fields(hint)
        ]
        return {"type": "record", "name": hint.__name__, "fields": fields}

    return {"namespace": "kreplay", **describe(cls)}
