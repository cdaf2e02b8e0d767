"""The entries that a journal holds, and the interface that the local and the Redis journal share."""

from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec

FORMAT = 1


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A compressed run of bytes from one lane of a ring. `steps.py` and `cut.py` decode it."""

    number: int  # rises through the run
    kind: Literal["prologue", "steps", "snapshot", "redacted"]  # the last holds a whole window, as a fixture file
    position: int  # where it begins in its lane; for a snapshot, where in the steps it was taken
    size: int  # before compression
    time: float
    data: bytes
    whole: bool = True  # it begins with a record, not in the middle of one
    messages: int = 0  # for a snapshot: the messages before it
    empty_polls: int = 0  # for a snapshot: the empty polls before it
    noted_at: int = 0  # for a snapshot or the prologue: where its note ended in the notes lane


class RunInfo(msgspec.Struct, frozen=True):
    run: str
    service: str
    hostname: str
    started: float
    heartbeat: float  # by the sidecar's clock, so compare it only with earlier heartbeats
    ended: bool = False
    format: int = FORMAT


class Window(msgspec.Struct, frozen=True):
    info: RunInfo
    entries: list[Entry]  # those of the prologue come first


class Journal(Protocol):
    """Every method may block, and raises Unreachable when the journal cannot be used."""

    def describe(self, info: RunInfo) -> None:
        """Announce a run, or renew its heartbeat."""

    def append(self, run: str, entries: Sequence[Entry]) -> None:
        """Add entries in the order of their numbers. Adding one again changes nothing."""

    def trim(self, run: str, first_kept: int) -> None:
        """Drop the steps and snapshots before this number. The prologue stays."""

    def read(self, run: str) -> Window | None: ...

    def runs(self) -> list[RunInfo]: ...

    def remove(self, run: str) -> None: ...
