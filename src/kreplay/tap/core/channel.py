"""Length-prefixed messages between the kreplay command and the process that replays a build, over a socket."""

from __future__ import annotations

import os

from . import wire


def send(file: int, message: object) -> None:
    data = wire.encode(message)
    view = memoryview(len(data).to_bytes(8, "big") + data)
    while view:
        view = view[os.write(file, view) :]


def receive(file: int, most_bytes: int) -> bytes:
    """The next message, still encoded. Raises EOFError when the other side has gone."""
    size = int.from_bytes(_read(file, 8), "big")
    if size > most_bytes:
        raise EOFError("oversized message")
    return _read(file, size)


def _read(file: int, size: int) -> bytes:
    parts = []
    while size:
        part = os.read(file, min(size, 1 << 20))
        if not part:
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
