"""Is this the message that the service was given? Compares one from a file with a recorded input, by hash."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kreplay.infra.files import decode_text
from kreplay.model import limits
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.records import Message, Poll, opens_step
from kreplay.storage.inspect.verification import Scan
from kreplay.storage.store.catalog import Source
from kreplay.tap.core.masking import MASK

_PLACE = ("topic", "partition", "offset")
_FORM = 'Write it as text, as null, or as {"base64": "…"}.'


class Mismatch(NotReplayable):
    code = "hash_mismatch"


@dataclass(frozen=True)
class Reading:
    """One way to read the file, and the parts of a message that it then gives."""

    form: str
    parts: dict[str, Any]

    def names(self, message: Message) -> bool:
        return "offset" in self.parts and all(
            self.parts[it] == getattr(message, it) for it in _PLACE if it in self.parts
        )

    def compare(self, message: Message) -> tuple[list[str], list[str]]:
        """The parts that differ, and those that nothing can be said of."""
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
    """The file may be the value itself, or JSON with the message's parts, as `kcat -J` prints them."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.MESSAGE_FILE_BYTES + 1)
    except OSError as error:
        raise NotFound(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(data) > limits.MESSAGE_FILE_BYTES:
        raise UsageError(f"{path} is larger than {limits.MESSAGE_FILE_BYTES // limits.MIB} MiB", "Give one message.")
    readings = [Reading("value", {"value": data})]
    try:
        text = decode_text(data)
        readings += [Reading("text", {"value": it.encode()}) for it in (text, text.rstrip("\n"))]
        document = json.loads(text)
    except (ValueError, RecursionError):
        return readings
    if isinstance(document, dict):
        fields = {name.strip().lower(): value for name, value in document.items()}
        if "payload" in fields:
            fields.setdefault("value", fields["payload"])
        # A value can have a field called "value" too, so an envelope is known by holding bytes there.
        if "value" in fields and _is_bytes(fields["value"]):
            readings.append(Reading("envelope", _parts(fields)))
    return readings


def _is_bytes(value: object) -> bool:
    return value is None or isinstance(value, str) or (isinstance(value, dict) and "base64" in value)


def _bytes(value: Any) -> Any:
    """What is malformed comes back as it is, and so matches nothing."""
    try:
        return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"], validate=True)
    except (ValueError, TypeError, KeyError):
        return value


def _parts(fields: dict[str, Any]) -> dict[str, Any]:
    parts = {name: fields[name] for name in _PLACE if name in fields}
    for name in ("partition", "offset"):
        if isinstance(number := parts.get(name), str) and re.fullmatch(r"\s*[0-9]{1,19}\s*", number):
            parts[name] = int(number)
    parts |= {name: _bytes(fields[name]) for name in ("key", "value") if name in fields}
    if "headers" in fields:
        parts["headers"] = [(str(name), _bytes(value)) for name, value in _pairs(fields["headers"] or [])]
    return parts


def _pairs(headers: Any) -> list[tuple[Any, Any]]:
    if isinstance(headers, dict):
        return list(headers.items())
    if not isinstance(headers, list):
        return [(headers, None)]
    if all(isinstance(it, dict) for it in headers):
        return [(it.get("name"), it.get("value")) for it in headers]
    if all(isinstance(it, list) and len(it) == 2 for it in headers):
        return [(name, value) for name, value in headers]
    return list(zip(headers[::2], [*headers[1::2], None], strict=False))  # kcat: name, value, name, value


def _hash(value: object) -> str | None:
    return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else None


def check_envelope(
    source: Source, readings: list[Reading], at: int | None = None, force: bool = False
) -> dict[str, Any]:
    """The input is the one in the step at `at`; else the one at the envelope's offset; else the failing one.

    Raises Mismatch.
    """
    scan, likeliest = Scan(source), readings[-1]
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
                named = [*named, *(it for it in messages if likeliest.names(it[1]))][-100:]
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
                facts = {"sha256": _hash(message.value), "read_as": reading.form, "unchecked": unchecked}
                return {"matches": True, "at": place, **facts, "partial": bool(found.diagnostics)}
    seq, message = min(candidates, key=lambda it: len(likeliest.compare(it[1])[0]))
    differing = likeliest.compare(message)[0]
    hashes = f" (sha256 {_hash(likeliest.parts['value'])}, recorded {_hash(message.value)})" * ("value" in differing)
    hint = "This fixture was made from another, so its inputs may have been changed."
    if not (found.header and found.header.origin):
        hint = f"Check --at. In an envelope, a key or value must be the exact bytes. {_FORM}"
        if likeliest.form != "envelope":
            hint = 'Check --at. The whole file was taken for the value, since it is not JSON with "value" or "payload".'
    raise Mismatch(f"the message differs from the input at seq {seq} in its {' and '.join(differing)}{hashes}", hint)
