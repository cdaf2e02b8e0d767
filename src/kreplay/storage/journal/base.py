"""What a journal holds, and what each kind of journal can do."""

from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec

FORMAT = 1


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A compressed stretch of one lane of a ring. Only cutting looks inside."""

    number: int  # rises through the run
    kind: Literal["prologue", "steps", "snapshot", "redacted"]  # the last holds a whole window, as a fixture file
    position: int  # where it begins in its lane; for a snapshot, where in the steps it was taken
    size: int  # before compression
    time: float
    data: bytes
    whole: bool = True  # it begins with a record, not in the middle of one
    messages: int = 0  # for a snapshot: how many came before it,
    empty_polls: int = 0
    noted_at: int = 0  # and, as for the prologue, where its note ended in the notes lane


class RunInfo(msgspec.Struct, frozen=True):
    run: str
    service: str
    hostname: str
    started: float
    heartbeat: float  # by the sidecar's clock, so only its changing means anything
    ended: bool = False
    format: int = FORMAT


class Window(msgspec.Struct, frozen=True):
    info: RunInfo
    entries: list[Entry]  # the prologue's first


class Journal(Protocol):
    """Every method may block, and raises Unreachable when the journal cannot be used."""

    def describe(self, info: RunInfo) -> None:
        """Announce a run, or renew its heartbeat."""

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        """Add entries in the order of their numbers. Adding one again changes nothing."""

    def trim(self, run: str, first_kept: int) -> None:
        """Let go of the steps and snapshots before this number. The prologue stays."""

    def read(self, run: str) -> Window | None: ...

    def runs(self) -> list[RunInfo]: ...

    def remove(self, run: str) -> None: ...
