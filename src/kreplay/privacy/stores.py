"""Takes a visitor through the entries of a Quix Streams store, which the tap packs as `LENGTH:KEYLENGTH:VALUE…`."""

import re

from kreplay.privacy.locations import Location
from kreplay.privacy.payloads import Payloads

_LENGTH = re.compile(rb"(\d{1,9}):")
_NAME = re.compile(rb'"(\w+)"$')


def _parts(data: bytes) -> list[bytes]:
    parts, at = [], 0
    while length := _LENGTH.match(data, at):
        at = length.end() + int(length[1])
        parts.append(data[length.end() : at])
    return parts if at == len(data) and len(parts) % 2 == 0 else []


def entries(payloads: Payloads, data: bytes, location: Location) -> bytes | None:
    """None if the data is not packed entries. A key is the message key, `|`, and a JSON name or a window's times."""
    parts, changed = _parts(data), []
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        owner, mark, rest = key.partition(b"|")
        name = _NAME.search(rest)
        inner = payloads.inside(location, name[1].decode()) if name else location
        owner = payloads.blob(owner, payloads.inside(location, "#key")) if mark else payloads.blob(owner, location)
        rest = payloads.blob(rest, location) if rest.isascii() and rest.decode().isprintable() else rest
        changed += [owner + mark + rest, payloads.payload(value, inner, {}, strict=False) or b""]
    return b"".join(b"%d:%b" % (len(part), part) for part in changed) if parts else None
