"""Decodes a run's chunks, and groups the records into steps. Positions are byte offsets in the ring's lane of steps.

A record belongs to the latest step of the consumer that its thread polled last, or else to the latest step of all.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kreplay.model import fast_wire, limits, records
from kreplay.model.fixture import Step
from kreplay.model.records import Gap, Opener, Output, Process, Read, Record, Snapshot
from kreplay.model.wire import from_tap
from kreplay.storage.journal.base import Entry
from kreplay.storage.store.container import decompress
from kreplay.tap.core import wire

_MAIN_THREAD = 0


@dataclass(slots=True)
class OpenStep:
    """A step whose records are still being collected."""

    position: int
    opener_end: int  # the position just after its first record
    opener: Opener
    records: list[Record] = field(default_factory=list)


def closed(steps: list[OpenStep]) -> tuple[Step, ...]:
    """Empties the list as it goes, so that a long window is not in memory twice."""
    backwards = [Step(step.opener, tuple(step.records)) for step in (steps.pop() for _ in range(len(steps)))]
    return tuple(reversed(backwards))


class StepAssembler:
    def __init__(self) -> None:
        self.steps: list[OpenStep] = []
        self.early: list[Record] = []  # what other threads and tasks did while the first poll was waiting
        self.gaps: list[int] = []  # the positions at which the ring dropped records
        self._latest: dict[int | None, OpenStep] = {}  # by client
        self._polled: dict[int | None, int] = {}  # by thread: the client that it polled last
        self._threads: set[int] = set()  # those that polled or produced

    @property
    def is_threaded(self) -> bool:
        return len(self._threads) > 1

    def step_of(self, thread: int | None, client: int | None = None) -> OpenStep | None:
        """The step that a thread is in now."""
        latest = self._latest.get(self._polled.get(thread) if client is None else client)
        return latest or (self.steps[-1] if self.steps else None)

    def first_step_with_gap(self) -> int:
        """Its index, or the number of steps if there is none."""
        with_gap = (any(isinstance(record, Gap) for record in step.records) for step in self.steps)
        return next((index for index, has_gap in enumerate(with_gap) if has_gap), len(self.steps))

    def add(self, position: int, end: int, thread: int, record: Record) -> None:
        is_common = type(record) is Read or type(record) is Output
        if not is_common and isinstance(record, records.Poll | records.Callback) and records.opens_step(record):
            self.steps.append(OpenStep(position, end, record))
            self._latest[record.client], self._polled[thread] = self.steps[-1], record.client
            self._threads.add(thread)
            return
        if isinstance(record, Gap):
            self.gaps.append(position)
        if not is_common and isinstance(record, Process | Snapshot):
            return
        if (step := self.step_of(thread)) is not None:
            step.records.append(record)
            if thread not in self._threads and records.is_effect(record):
                self._threads.add(thread)
        elif not isinstance(record, Gap):
            self.early.append(record)


def records_in(chunks: list[Entry], start: int, end: int, may_be_torn: bool) -> Iterator[tuple[int, int, int, Record]]:
    """Each record between two positions: where it begins and ends, its thread, and itself.

    The chunks must follow one another. With `may_be_torn` the last may stop inside a record, as a live run's does.
    Raises Damaged or WireError.
    """
    position, unread, tried_bytes = start, bytearray(), 0
    wanted = [chunk for chunk in chunks if chunk.position + chunk.size > start and chunk.position < end]
    for chunk in wanted:
        unread += decompress(chunk.data, limits.CHUNK_BYTES)[max(0, start - chunk.position) : end - chunk.position]
        if len(unread) < 2 * tried_bytes and chunk is not wanted[-1]:
            continue  # a record that spans many chunks is not decoded afresh for each
        origin = position
        try:
            for offset, raw in fast_wire.decode(bytes(unread)):
                thread, record = _untagged(raw) if type(raw) is list else (_MAIN_THREAD, from_tap(raw))
                yield position, origin + offset, thread, record
                position = origin + offset
        except wire.CutShort:
            if chunk is wanted[-1] and not may_be_torn:
                raise
        del unread[: position - origin]
        tried_bytes = len(unread)


def _untagged(raw: list[Any]) -> tuple[int, Record]:
    if len(raw) == 3 and raw[0] == wire.THREAD and isinstance(raw[1], int):
        return raw[1], from_tap(raw[2])
    return _MAIN_THREAD, from_tap(raw)
