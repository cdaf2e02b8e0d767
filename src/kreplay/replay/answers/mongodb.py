"""Supplied answers to pymongo's calls, and the stubs for them."""

import re
from typing import Annotated, Any

import msgspec

from kreplay.replay.answers.values import BLANK, RecordedForm, as_stored, tag_of

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_CURSORS = ("find", "get_more", "aggregate", "list_indexes", "list_collections")
_INSERTS = {
    "insert_one": {"$mongodb_InsertOneResult": [None, True]},
    "insert_many": {"$mongodb_InsertManyResult": [[], True]},
}
_COUNTED = ("update_one", "update_many", "replace_one", "delete_one", "delete_many")
_TYPES = 'Other types are written {"$oid": "…"}, {"$datetime": "2030-01-31T10:00:00"} and {"$numberDecimal": "1.50"}.'


class _Inserted(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Matched(msgspec.Struct, forbid_unknown_fields=True):
    count: _Count


class _Bulk(msgspec.Struct, forbid_unknown_fields=True):
    inserted: _Count = 0
    matched: _Count = 0
    deleted: _Count = 0


def recorded_form(operation: str, given: object) -> RecordedForm:
    if operation in _CURSORS:
        return RecordedForm({"documents": _stored(msgspec.convert(given, list[dict[str, Any]])), "more": False})
    if operation.startswith("find_one"):
        return RecordedForm(_stored(msgspec.convert(given, dict[str, Any] | None)))
    if operation in _INSERTS:
        msgspec.convert(given, _Inserted)
        return RecordedForm(_INSERTS[operation])  # without ids, which the replay makes up
    if operation in _COUNTED:
        count = msgspec.convert(given, _Matched).count
        tag = "$mongodb_DeleteResult" if operation.startswith("delete") else "$mongodb_UpdateResult"
        return RecordedForm({tag: [{"n": count, "nModified": count, "ok": 1.0}, True]})
    if operation == "bulk_write":
        bulk = msgspec.convert(given, _Bulk)
        counts = {"nInserted": bulk.inserted, "nMatched": bulk.matched, "nModified": bulk.matched}
        counts |= {"nRemoved": bulk.deleted, "nUpserted": 0}
        lists: dict[str, object] = {"upserted": [], "writeErrors": [], "writeConcernErrors": []}
        return RecordedForm({"$mongodb_BulkWriteResult": [counts | lists, True]})
    return RecordedForm(_stored(given))


def stub(operation: str) -> tuple[object, str]:
    """The answer with its blanks, and a note on how to fill them in."""
    if operation in _CURSORS:
        return [BLANK], f"The documents; write [] for none. {_TYPES}"
    if operation.startswith("find_one"):
        return BLANK, f"The document, or null for none. {_TYPES}"
    if operation in _INSERTS:
        return BLANK, "Write {} to say that the server takes it."
    if operation in _COUNTED:
        return {"count": BLANK}, "How many documents match."
    if operation == "bulk_write":
        return dict.fromkeys(_Bulk.__struct_fields__, BLANK), "How many documents of each kind."
    return BLANK, f"The value that the method returns. {_TYPES}"


def _stored(value: Any) -> object:
    """`$oid` and `$numberDecimal` are spelled as MongoDB's own tools export them."""
    match tag := tag_of(value), value:
        case "$oid", _:
            if not re.fullmatch(r"[0-9a-fA-F]{24}", str(value[tag])):
                raise ValueError("an $oid is 24 hexadecimal digits")
            return {"$objectid": str(value[tag])}
        case "$numberDecimal", _:
            return {"$decimal128": {"$decimal": str(value[tag])}}
        case "$datetime" | "$bytes" | "$base64" | "$uuid", _:
            return as_stored(value)
        case None, dict():
            return {name: _stored(item) for name, item in value.items()}
        case None, list():
            return [_stored(item) for item in value]
        case None, _:
            return value
    raise ValueError(f"{tag} is not known. {_TYPES}")
