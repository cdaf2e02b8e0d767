"""Marks the values of a record that were masked or not recorded, so that a reader does not take them for real."""

import json
import re
from typing import Any

from kreplay.model.records import Call, Message, Output, Poll, Record
from kreplay.tap.core.masking import MASK

Place = tuple[str | int, ...]
_MASK = MASK.encode()
_has_mask = re.compile(re.escape(_MASK)).search  # on export's hot path, and quicker than `in` is for bytes
_PARTLY = "a part of it is masked"


def mark(row: dict[str, Any], record: Record) -> dict[str, Any]:
    """Edits `row`, the JSON form of `record`. A value that is missing whole becomes `{"withheld": reason}`; one that
    is there in part gains that key."""
    for (*parents, name), reason, whole in _withheld(record):
        holder: Any = row
        for parent in parents:
            holder = holder[parent]
        holder[name] = {**({} if whole else holder[name]), "withheld": reason}
    return row


def _withheld(record: Record) -> list[tuple[Place, str, bool]]:
    """For each such value: its path in the JSON form, the reason, and whether all of it is missing."""
    if type(record) is Poll:
        return [it for nth, message in enumerate(record.messages) for it in _of_message(message, "messages", nth)]
    if type(record) is Output:
        return _of_message(record)
    return _of_call(record) if type(record) is Call else []


def _masked(payload: bytes | None, *place: str | int) -> list[tuple[Place, str, bool]]:
    if not payload or _MASK not in payload:
        return []
    return [(place, "it is masked" if payload == _MASK else _PARTLY, payload == _MASK)]


def _of_message(message: Message | Output, *place: str | int) -> list[tuple[Place, str, bool]]:
    found = []
    if _has_mask(message.key or b"") or _has_mask(message.value or b""):
        found += _masked(message.key, *place, "key") + _masked(message.value, *place, "value")
    for nth, header in enumerate(message.headers or ()):
        if _has_mask(header.value or b""):
            found += _masked(header.value, *place, "headers", nth, "value")
    if type(message) is Message and message.unreadable_json:
        found.append(((*place, "headers"), "the client could not read them", True))
    return found


def _of_call(call: Call) -> list[tuple[Place, str, bool]]:
    found = _masked(call.sent, "sent") + _masked(call.received, "received")
    if call.seam == "http" and call.sent is None and _has_key(call.request_json, "body"):
        found.append((("sent",), "it was streamed", True))
    if call.seam in ("http", "aws") and _has_key(call.answer_json, "cut"):
        found.append((("received",), "it was not kept whole", not call.received))
    return found


def _has_key(text: str, key: str) -> bool:
    try:
        return f'"{key}"' in text and key in json.loads(text)
    except (ValueError, RecursionError, TypeError):
        return False
