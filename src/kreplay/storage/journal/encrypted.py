"""Encrypts journal entries for Redis. Each is bound to its run and position, so that entries cannot be swapped."""

from collections.abc import Sequence

from msgspec import structs

from kreplay.storage import encryption
from kreplay.storage.journal.base import Entry, Window


def _context(run: str, entry: Entry) -> bytes:
    return f"{run} {entry.number} {entry.kind} {entry.position}".encode()


def encrypted(run: str, entries: Sequence[Entry]) -> list[Entry]:
    return [structs.replace(it, data=encryption.encrypt(it.data, _context(run, it))) for it in entries]


def decrypted(window: Window) -> Window:
    run = window.info.run
    opened = (encryption.decrypt(it.data, f"the journal of run {run}", _context(run, it)) for it in window.entries)
    return Window(
        window.info, [structs.replace(it, data=data) for it, data in zip(window.entries, opened, strict=True)]
    )
