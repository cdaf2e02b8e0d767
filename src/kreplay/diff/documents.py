"""A message as a flat mapping from slots to values, so that all its parts are read and changed in the same way.

A slot is the address of one part: `("key",)`, `("header", "tenant")`, `("value", "lines", 0, "price")`.
"""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec import structs

from kreplay.formats.base import Decoded, as_bytes, as_text
from kreplay.formats.known import Formats
from kreplay.formats.text import OPAQUE
from kreplay.model import limits, payloads
from kreplay.model.payload_text import as_hex
from kreplay.model.records import Message, MessageHeader

Slot = tuple[str | int, ...]
Edit = tuple[Slot, Any]  # a slot and its new value
KEY: Slot = ("key",)
HEADERS: Slot = ("headers",)  # all of them; one is ("header", name)
PAYLOAD: Slot = ("payload",)  # the value's bytes; what they decode to is ("value", *path)
TIMESTAMP: Slot = ("timestamp",)
PARTITION: Slot = ("partition",)
TOPIC: Slot = ("topic",)
_SHOWN = 40  # characters of a value in a description


class _Missing:
    def __repr__(self) -> str:
        return "missing"


MISSING: Any = _Missing()


def general(slot: Slot) -> Slot:
    """The slot with each list index set to 0, so that all elements of a list count as one field."""
    return tuple(0 if isinstance(part, int) else part for part in slot)


def name_of(slot: Slot) -> str:
    if slot[0] == "header":
        return f'header "{slot[1]}"'
    if len(slot) > limits.NESTING + 1:
        return f'"{payloads.path_text(slot[1:4])} … {payloads.path_text(slot[-3:])}" (level {len(slot) - 1})'
    return f'"{payloads.path_text(slot[1:])}"' if len(slot) > 1 else "value" if slot == PAYLOAD else str(slot[0])


def words_for(value: Any) -> str:
    if value is MISSING:
        return "missing"
    if isinstance(value, str):
        if any("\udc80" <= char <= "\udcff" for char in value[:1000]):  # these stand for bytes that are not UTF-8
            with contextlib.suppress(UnicodeEncodeError):
                return _words_for_bytes(as_bytes(value))
        if len(value) > _SHOWN:
            return f"{payloads.show(value, _SHOWN)} ({len(value):,} characters)"
    return _words_for_bytes(value) if isinstance(value, bytes) else payloads.show(value, _SHOWN)


def _words_for_bytes(value: bytes) -> str:
    """Not as payloads are shown elsewhere: users' rules quote a variant's description, so it must not change."""
    data = payloads.parse_json(value)
    try:
        return payloads.show(value.decode() if data is payloads.NOT_JSON else data, _SHOWN)
    except UnicodeDecodeError:
        return as_hex(value, _SHOWN)


def describe_edit(slot: Slot, before: Any, after: Any) -> str:
    if after is MISSING:
        return f"{name_of(slot)} removed"
    return f"{name_of(slot)} {words_for(before)} → {words_for(after)}"


def is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and True, and takes NaN to be NaN."""
    return one is other or (type(one) is type(other) and repr(one) == repr(other))


class Document:
    def __init__(self, message: Message, formats: Formats) -> None:
        self.message, self._formats = message, formats

    @cached_property
    def decoded(self) -> Decoded | None:
        headers = {header.name: header.value for header in self.message.headers or ()}
        return None if self.message.value is None else self._formats.decode(self.message.value, headers)

    @cached_property
    def slots(self) -> dict[Slot, Any]:
        message = self.message
        found: dict[Slot, Any] = {KEY: as_text(message.key), PAYLOAD: as_text(message.value)}
        found[HEADERS] = [header.name for header in message.headers] if message.headers else None
        found |= {("header", header.name): as_text(header.value) for header in message.headers or ()}
        found |= {TIMESTAMP: message.timestamp, PARTITION: message.partition, TOPIC: message.topic}
        if self.decoded is not None and self.decoded.format != OPAQUE:
            found |= itertools.islice(walk(self.decoded.data, ("value",)), limits.VARIED_FIELDS)
        return found

    @property
    def format(self) -> str | None:
        return self.decoded.format if self.decoded else None

    @property
    def problem(self) -> str | None:
        """Why the value could not be decoded into fields, as a clause. None if it could, or if it is null or empty."""
        return (self.decoded.problem or None) if self.decoded and self.message.value else None

    def get(self, slot: Slot) -> Any:
        return self.slots.get(slot, MISSING)

    def holding(self, name: str | int) -> list[Slot]:
        """The slots that have this identifier. The key is bytes, so it has a number as its digits."""
        fields = (slot for slot, value in self.slots.items() if type(value) is type(name) and value == name)
        key = [KEY] if self.get(KEY) == str(name) else []
        return key + [slot for slot in fields if slot[0] in ("value", "header")]

    def choices(self, slot: Slot) -> list[Any]:
        """The values that the schema lists for the slot: an enum's symbols, and null if it is allowed."""
        return list(self.decoded.choices(slot[1:])) if self.decoded and slot[0] == "value" else []

    def examples(self, slot: Slot) -> list[Any]:
        """Values made from the schema for the slot, at least one for each type that it allows."""
        return list(self.decoded.examples(slot[1:])) if self.decoded and slot[0] == "value" else []

    def open_slots(self) -> list[Slot]:
        """The slots where the schema allows more than this message has: unset and empty fields, and unions."""
        paths = self.decoded.open_paths() if self.decoded else ()
        return [("value", *path) for path in itertools.islice(paths, limits.VARIED_FIELDS)]

    def changed(self, *edits: Edit) -> "Document | None":
        """A copy with these edits, where MISSING removes a field. None if the message cannot hold the values."""
        document = self
        for slot, value in edits:
            try:
                document = Document(document._with(slot, value), self._formats)
            except Exception:  # a format may refuse in any way
                return None
        return document

    def _with(self, slot: Slot, value: Any) -> Message:
        message = self.message
        if slot[0] == "value":
            assert self.decoded is not None
            return structs.replace(message, value=self.decoded.encode(replaced(self.decoded.data, slot[1:], value)))
        if slot in (TIMESTAMP, PARTITION, TOPIC):
            if type(value) is not type(self.slots[slot]) or (isinstance(value, int) and not -1 <= value < 1 << 62):
                raise TypeError
            return structs.replace(message, **{str(slot[0]): value})
        raw = None if value is None or value is MISSING else as_bytes(str(as_text(value)))
        if slot in (KEY, PAYLOAD):
            return structs.replace(message, **{"key" if slot == KEY else "value": raw})
        if slot == HEADERS:
            return structs.replace(message, headers=None, unreadable_json=None)
        headers = [MessageHeader(it.name, raw) if it.name == slot[1] else it for it in message.headers or ()]
        if value is MISSING:
            headers = [header for header in headers if header.name != slot[1]]
        elif slot not in self.slots:
            headers.append(MessageHeader(str(slot[1]), raw))
        return structs.replace(message, headers=tuple(headers) or None)


def walk(data: Any, root: Slot = ()) -> Iterator[tuple[Slot, Any]]:
    """The data and every value in it, each with its path. Breadth first, so that a limit cuts off the deepest."""
    level: list[tuple[Slot, Any]] = [(root, data)]
    while level:
        yield from level
        level = [
            ((*slot, key), child)
            for slot, value in level
            for key, child in (
                value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
            )
        ]


def replaced(data: Any, path: Slot, value: Any) -> Any:
    """A copy of the data with another value at the path, or with none for MISSING."""
    if not path:
        if value is MISSING:
            raise ValueError("the whole value cannot be missing")
        return value
    if not isinstance(data, dict | list) or isinstance(data, list) != isinstance(path[0], int):
        raise TypeError("no such field")
    copy: Any = data.copy()
    if len(path) == 1 and value is MISSING:
        del copy[path[0]]
    else:
        copy[path[0]] = replaced(copy[path[0]], path[1:], value) if len(path) > 1 else value
    return copy
