"""Turns the tap's notes about unsupported clients and runtimes into a metric. The notes are untrusted."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from kreplay.infra import metrics as table
from kreplay.infra.logs import log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.tap.core import ring
from kreplay.tap.seams.runtime.unsupported import NOTES_MOST, SUFFIX

_Label = Annotated[str, msgspec.Meta(max_length=256)]


class Note(msgspec.Struct, frozen=True):
    format: Literal[1]
    service: _Label
    client: _Label


def _read(path: Path) -> Note | None:
    """Returns None for a malformed note. Once the note's process has ended, also removes the file."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if ring.is_locked(file.fileno()):
                return msgspec.json.decode(file.read(8 * limits.KIB) or b"", type=Note)
        path.unlink()
    except (OSError, ValueError, msgspec.MsgspecError):
        pass
    return None


class UnsupportedClients:
    def __init__(self, spool: Path, metrics: Metrics) -> None:
        self._spool, self._metrics = spool, metrics
        self._exported: set[Note] = set()

    def measure(self) -> None:
        live = Counter(filter(None, map(_read, self._spool.glob(f"*{SUFFIX}"))))
        for note in live.keys() - self._exported:
            if len(self._exported) < NOTES_MOST:
                self._exported.add(note)
                log.warning("a client or runtime is not supported", service=note.service, client=note.client)
        for note in self._exported:
            self._metrics.of(table.UNSUPPORTED, note.service, note.client).set(live[note])
