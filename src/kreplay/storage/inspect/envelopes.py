"""`kreplay show --verify-envelope`: checks that a message in a file is the one that the service was given."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec

from kreplay.infra.files import decode_text
from kreplay.model import limits
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.records import Message, Poll, opens_step
from kreplay.model.text import encode_exactly
from kreplay.storage.inspect.verification import Scan
from kreplay.storage.store.catalog import Source
from kreplay.tap.core.masking import MASK

_PLACE = ("topic", "partition", "offset")
_BYTES_HINT = 'Write it as text, as null, or as {"base64": "…"}.'
Parts = dict[str, Any]  # any of topic, partition, offset, key, value and headers


class Mismatch(NotReplayable):
    code = "hash_mismatch"


@dataclass(frozen=True)
class Reading:
    """The parts of a message that the file gives, when it is read in one of the `_FILE_LAYOUTS`."""

    layout: str
    parts: Parts

    def has_offset_of(self, message: Message) -> bool:
        return "offset" in self.parts and all(
            self.parts[it] == getattr(message, it) for it in _PLACE if it in self.parts
        )

    def compare(self, message: Message) -> tuple[list[str], list[str]]:
        """The parts that differ, and the parts that could not be compared."""
        recorded = {name: getattr(message, name) for name in (*_PLACE, "key", "value")}
        recorded["headers"] = [(header.name, header.value) for header in message.headers or ()]
        given = dict(self.parts)
        unchecked = [name for name in recorded if name not in given]
        if "headers" in given:
            masked = {name for name, value in recorded["headers"] if value == MASK.encode()}
            given["headers"] = [(name, MASK.encode() if name in masked else value) for name, value in given["headers"]]
            unchecked += [f"the masked header {name}" for name in sorted(masked)]
        return [name for name in given if given[name] != recorded[name]], unchecked


def read_envelope(path: Path) -> list[Reading]:
    """Reads the file in each layout that fits it: the value itself, or JSON with the message's parts."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.MESSAGE_FILE_BYTES + 1)
    except OSError as error:
        raise NotFound(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > limits.MESSAGE_FILE_BYTES:
        raise UsageError(f"{path} is larger than {limits.MESSAGE_FILE_BYTES // limits.MIB} MiB", "Give one message.")
    readings = []
    for layout, read in _FILE_LAYOUTS:
        with suppress(ValueError, RecursionError):
            readings.append(Reading(layout, read(data)))
    return readings


def _read_as_envelope(data: bytes) -> Parts:
    document = json.loads(decode_text(data))
    fields = {name.strip().lower(): value for name, value in document.items()} if isinstance(document, dict) else {}
    if "payload" in fields:
        fields.setdefault("value", fields["payload"])
    # A message's value can have a field called "value" too, but that seldom holds text or base64.
    if "value" not in fields or not _is_bytes(fields["value"]):
        raise ValueError("not an envelope")
    parts = {name: fields[name] for name in _PLACE if name in fields}
    for name in ("partition", "offset"):
        if isinstance(number := parts.get(name), str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", number):
            parts[name] = int(number)
    parts |= {name: _bytes(fields[name]) for name in ("key", "value") if name in fields}
    if "headers" in fields:
        parts["headers"] = [(str(name), _bytes(value)) for name, value in _header_pairs(fields["headers"] or [])]
    return parts


# By the name that the answer gives as `read_as`, from the most literal to the most specific. Each raises ValueError
# for a file that is not in its layout.
_FILE_LAYOUTS: tuple[tuple[str, Callable[[bytes], Parts]], ...] = (
    ("value", lambda data: {"value": data}),
    ("text", lambda data: {"value": decode_text(data).encode()}),
    ("text", lambda data: {"value": decode_text(data).rstrip("\n").encode()}),
    ("envelope", _read_as_envelope),
)


class _Header(msgspec.Struct):
    name: Any = None
    value: Any = None


# How JSON may hold the headers: the type that it must have, and how to get pairs of name and value from that.
_HEADER_LAYOUTS: dict[str, tuple[Any, Callable[[Any], Iterable[tuple[Any, Any]]]]] = {
    "object of name and value": (dict, dict.items),
    "list of objects, as in `kreplay export`": (list[_Header], lambda items: [(it.name, it.value) for it in items]),
    "list of pairs": (list[tuple[Any, Any]], list),
    "names and values in turn, as in `kcat -J`": (list, lambda items: zip_longest(items[::2], items[1::2])),
}


def _header_pairs(headers: object) -> Iterable[tuple[Any, Any]]:
    for shape, pairs_of in _HEADER_LAYOUTS.values():
        with suppress(msgspec.ValidationError):
            return pairs_of(msgspec.convert(headers, shape))
    return [(headers, None)]  # which matches no message


def _is_bytes(value: object) -> bool:
    return value is None or isinstance(value, str) or (isinstance(value, dict) and "base64" in value)


def _bytes(value: Any) -> Any:
    """Text or `{"base64": …}` as bytes. Anything else is returned unchanged: null matches null, the rest nothing."""
    try:
        return encode_exactly(value) if isinstance(value, str) else base64.b64decode(value["base64"], validate=True)
    except (ValueError, TypeError, KeyError):
        return value


def _hash(value: object) -> str | None:
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else None


def check_envelope(
    source: Source, readings: list[Reading], at: int | None = None, force: bool = False
) -> dict[str, Any]:
    """Compares with the input in the step at `at`; else the one at the envelope's offset; else the failing one.

    Raises Mismatch.
    """
    scan, most_specific = Scan(source), readings[-1]
    chosen: list[tuple[int, Message]] = []
    named: list[tuple[int, Message]] = []
    index = -1
    for seq, record in scan:
        if opens_step(record) and scan.verification.header is not None:
            index += 1
            messages = [(seq, it) for it in record.messages] if isinstance(record, Poll) else []
            if index == scan.verification.header.failing_step if at is None else seq <= at:
                chosen = messages
            if at is None:
                named = [*named, *(it for it in messages if most_specific.has_offset_of(it[1]))][-100:]
    found = scan.verification
    found.require(source.name, force)
    candidates = named or chosen
    if not candidates or (at or 0) > (found.last_verified_seq or 0):
        raise NotFound("there is no verified input to compare it with there", "Name a step that has one with --at.")
    for seq, message in candidates:
        for reading in readings:
            differing, unchecked = reading.compare(message)
            if not differing:
                place = {"seq": seq, **{name: getattr(message, name) for name in _PLACE}}
                facts = {"sha256": _hash(message.value), "read_as": reading.layout, "unchecked": unchecked}
                return {"matches": True, "at": place, **facts, "partial": bool(found.diagnostics)}
    seq, message = min(candidates, key=lambda it: len(most_specific.compare(it[1])[0]))
    differing = most_specific.compare(message)[0]
    hashes = ""
    if "value" in differing:
        hashes = f" (sha256 {_hash(most_specific.parts['value'])}, recorded {_hash(message.value)})"
    hint = "This fixture was made from another, so its inputs may have been changed."
    if not (found.header and found.header.origin):
        hint = f"Check --at. In an envelope, a key or value must be the exact bytes. {_BYTES_HINT}"
        if most_specific.layout != "envelope":
            hint = 'Check --at. The whole file was taken for the value, since it is not JSON with "value" or "payload".'
    raise Mismatch(f"the message differs from the input at seq {seq} in its {' and '.join(differing)}{hashes}", hint)
