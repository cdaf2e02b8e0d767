"""BSON's own types: how they are stored, and the ids that a service makes with `ObjectId()`."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core.values import leaves

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

_ID_BYTES = 12


def _register_types(bson: ModuleType) -> None:
    register, raw_bson = leaves.register, "bson.raw_bson:RawBSONDocument"
    register("objectid", "bson.objectid:ObjectId", str, bson.ObjectId)
    register("int64", "bson.int64:Int64", int, bson.Int64)
    register("decimal128", "bson.decimal128:Decimal128", lambda number: number.to_decimal(), bson.Decimal128)
    register("bson_datetime", "bson.datetime_ms:DatetimeMS", int, bson.DatetimeMS)
    register("son", "bson.son:SON", dict, bson.SON)
    register(
        "raw_bson", raw_bson, lambda document: bytes(document.raw), lambda data: bson.raw_bson.RawBSONDocument(data)
    )
    for tag, cls, to_parts in (
        ("bson_binary", bson.Binary, lambda binary: [bytes(binary), binary.subtype]),
        ("bson_timestamp", bson.Timestamp, lambda timestamp: [timestamp.time, timestamp.inc]),
        ("bson_regex", bson.Regex, lambda regex: [regex.pattern, int(regex.flags)]),
        ("dbref", bson.DBRef, lambda reference: [reference.collection, reference.id, reference.database]),
    ):
        register(tag, f"{cls.__module__}:{cls.__name__}", to_parts, lambda parts, cls=cls: cls(*parts))  # type: ignore[misc]


def record(tap: Tap, bson: ModuleType) -> None:
    if not hasattr(bson, "DatetimeMS"):  # another package of the same name, or a pymongo before 4.3
        return
    _register_types(bson)
    real_class, real_init = bson.ObjectId, bson.ObjectId.__init__

    def generate(size: int) -> Any:
        real_init(real_id := real_class.__new__(real_class))
        return real_id.binary

    # A new id holds a counter of the process, which a snapshot does not. So the whole id is recorded as one draw.
    draw = tap.reader("urandom", generate, depth=2)

    def __init__(self: object, oid: object = None) -> None:
        real_init(self, draw(_ID_BYTES) if oid is None else oid)

    __init__.__doc__, __init__.__qualname__ = real_init.__doc__, real_init.__qualname__
    real_class.__init__ = __init__


replay = record
