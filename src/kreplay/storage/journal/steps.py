"""Decodes a run's chunks, and groups the records into steps. Positions are byte offsets in the ring's lane of steps.

A record belongs to the latest step of the consumer that its thread polled last, or else to the latest step of all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kreplay.model import fast_wire, limits, records
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Callback, Delivery, Gap, Opener, Output, Poll, Process, Read, Record, Snapshot
from kreplay.model.wire import from_tap
from kreplay.storage.journal.base import Entry
from kreplay.storage.store.container import decompress
from kreplay.tap.core import wire

_MAIN_THREAD = 0
_DECODED = frozenset({Poll, Read, Output, Call, Delivery})


@dataclass(slots=True)
class OpenStep:
    """A step whose records are still being collected."""

    position: int
    opener_end: int  # the position just after its first record
    opener: Opener
    records: list[Record]

    @property
    def message_count(self) -> int:
        return len(self.opener.messages) if type(self.opener) is Poll else 0

    @property
    def has_gap(self) -> bool:
        return Gap in map(type, self.records)

    def closed(self) -> Step:
        return Step(self.opener, tuple(self.records))


class StepAssembler:
    def __init__(self) -> None:
        self.steps: list[OpenStep] = []  # the caller may take some out
        self.early: list[Record] = []  # what other threads and tasks did while the first poll was waiting
        self.gaps: list[int] = []  # the positions at which the ring dropped records
        self._last: OpenStep | None = None
        self._latest: dict[int | None, OpenStep] = {}  # by client
        self._polled: dict[int | None, int] = {}  # by thread: the client that it polled last
        self._threads: set[int] = set()  # those that polled or produced

    @property
    def is_threaded(self) -> bool:
        return len(self._threads) > 1

    def step_of(self, thread: int | None, client: int | None = None) -> OpenStep | None:
        """The step that a thread is in now."""
        latest = self._latest.get(self._polled.get(thread) if client is None else client)
        return latest or self._last

    def first_step_with_gap(self) -> int:
        """Its index, or the number of steps if there is none."""
        return next((index for index, step in enumerate(self.steps) if step.has_gap), len(self.steps))

    def is_open(self, step: OpenStep) -> bool:
        """Whether it may still get records."""
        return self._latest[step.opener.client] is step

    def add(self, position: int, end: int, thread: int, record: Record) -> None:
        if type(record) is not Read and type(record) is not Output:
            if type(record) is Poll or (type(record) is Callback and record.in_poll):
                self._last = self._latest[record.client] = OpenStep(position, end, record, [])
                self.steps.append(self._last)
                self._polled[thread] = record.client
                self._threads.add(thread)
                return
            if type(record) is Process or type(record) is Snapshot:
                return
            if type(record) is Gap:
                self.gaps.append(position)
        if (step := self._latest.get(self._polled.get(thread)) or self._last) is not None:  # `step_of`, inline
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
                thread, record = (_MAIN_THREAD, raw) if type(raw) in _DECODED else _untagged(raw)
                yield position, origin + offset, thread, record
                position = origin + offset
        except wire.CutShort:
            if chunk is wanted[-1] and not may_be_torn:
                raise
        del unread[: position - origin]
        tried_bytes = len(unread)


def _untagged(raw: Any) -> tuple[int, Record]:
    if type(raw) is list and len(raw) == 3 and raw[0] == wire.THREAD and isinstance(raw[1], int):
        return raw[1], from_tap(raw[2])
    return _MAIN_THREAD, from_tap(raw)
