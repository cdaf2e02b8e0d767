"""Converts between records and the tuples that the tap writes and reads. What comes from a tap is validated."""

import json
from collections.abc import Callable
from typing import Any, cast

import msgspec
from msgspec.structs import astuple

from kreplay.model import records, text
from kreplay.model.records import Record
from kreplay.tap.core import wire
from kreplay.tap.core.wire import WireError

_CLASSES: dict[int, Any] = {
    wire.POLL: records.Poll,
    wire.OUTPUT: records.Output,
    wire.READ: records.Read,
    wire.CALL: records.Call,
    wire.CALLBACK: records.Callback,
    wire.DELIVERY: records.Delivery,
    wire.FAILURE: records.Failure,
    wire.OMISSION: records.Omission,
    wire.GAP: records.Gap,
    wire.SNAPSHOT: records.Snapshot,
    wire.PROCESS: records.Process,
    wire.CODE: records.Code,
}
_TAGS = {cls: tag for tag, cls in _CLASSES.items()}
_pack = msgspec.msgpack.Encoder().encode
as_text = json.JSONEncoder(separators=(",", ":")).encode


def _optional_text(data: object) -> str | None:
    return None if data is None else as_text(data)


def _as_bytes(value: Any) -> Any:
    return text.encode(value) if isinstance(value, str) else value


def _headers(pairs: Any) -> Any:
    return pairs and [{"name": name, "value": _as_bytes(value)} for name, value in pairs]


def _named(cls: Any, values: Any) -> dict[str, Any]:
    return dict(zip(cls.__struct_fields__, values, strict=False))


def _message(fields: Any) -> dict[str, Any]:
    topic, partition, offset, stamp, key, value, headers, epoch, error, unreadable = fields
    rest = _as_bytes(key), _as_bytes(value), _headers(headers), epoch, _optional_text(error), _optional_text(unreadable)
    return _named(records.Message, (topic, partition, offset, *stamp, *rest))


_ADAPTERS: dict[str, Callable[[Any], Any]] = {
    "messages": lambda messages: [_message(fields) for fields in messages],
    "key": _as_bytes,
    "value": _as_bytes,
    "headers": _headers,
    "error_json": _optional_text,
    "request_json": as_text,
    "answer_json": as_text,
    "arguments_json": as_text,
    "frames": lambda frames: [_named(records.Frame, frame) for frame in frames],
    "omissions": lambda omissions: [_named(records.Omission, omission[1:]) for omission in omissions],
}


def _read(source: bytes, site: bytes, value: object) -> records.Read:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        value = hex(value)
    if not isinstance(value, int | float | bytes | str):
        raise TypeError("a read of something that is not a number or text")
    return records.Read(text.decode(source), text.decode(site), text.well_formed(value))


def from_tap(data: Any) -> Record:
    """Raises WireError unless the data is a whole, well-typed record. Lone surrogates in its text are spelled out.

    A record that `fast_wire` has already built comes back as it is.
    """
    if type(data) in _TAGS:
        return cast(Record, data)
    try:
        tag = data[0]
        if tag == wire.READ:
            return _read(*data[1:])
        cls = _CLASSES[tag]
        fields = data[1] if tag == wire.PROCESS else _named(cls, data[1:])
        for name in fields.keys() & _ADAPTERS.keys():
            fields[name] = _ADAPTERS[name](fields[name])
        record: Record = msgspec.convert(fields, cls, builtin_types=(bytes,))
        try:
            _pack(record)  # quicker than a search of the record's strings
        except (UnicodeEncodeError, OverflowError):
            record = text.well_formed(record)
    except (msgspec.ValidationError, TypeError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise WireError(f"a malformed record ({type(error).__name__})") from error
    return record


def to_tap(record: Record) -> tuple[Any, ...]:
    """The tuple that the tap reads in a replay."""
    if type(record) is records.Read:
        return wire.READ, record.source, record.site, record.value
    if type(record) is records.Poll:
        return wire.POLL, record.client, record.time, [*map(_message_fields, record.messages)], record.error_json
    if type(record) is records.Output:  # the tap needs its topic and whether it was refused, not its content
        return wire.OUTPUT, record.client, record.topic, None, None, None, -1, 0, record.ticket, record.error_json
    if type(record) is records.Failure:
        return wire.FAILURE, record.kind
    return _TAGS[type(record)], *astuple(record)


def _message_fields(message: records.Message) -> tuple[Any, ...]:
    topic, partition, offset, stamp_type, stamp, key, value, headers, epoch, error, unreadable = astuple(message)
    pairs = headers and [(header.name, header.value) for header in headers]
    return topic, partition, offset, (stamp_type, stamp), key, value, pairs, epoch, error, unreadable
