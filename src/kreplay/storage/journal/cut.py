"""Makes a fixture from a run's window in the journal.

It picks a start (a snapshot, or the run's first step) that leaves enough messages before the failure, decodes the
records from there, and groups them into steps. Positions are byte offsets in the ring's lane of steps.
"""

import bisect
import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import msgspec

from kreplay.model import limits, records
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import PROLOGUE, Fixture, Step
from kreplay.model.records import Failure, Gap, Header, Process, Record, Snapshot
from kreplay.model.wire import from_tap
from kreplay.storage.journal.base import Entry, Window
from kreplay.storage.journal.packing import PackedStep, PackedSteps, pack
from kreplay.storage.journal.snapshots import read_snapshot
from kreplay.storage.journal.steps import OpenStep, StepAssembler, records_in
from kreplay.storage.store import fixtures
from kreplay.storage.store.container import Damaged, decompress
from kreplay.tap.core import wire

_THE_END = 1 << 62
# In bytes of the ring. A window of the usual size is not packed, and of a longer one the steps are packed in blocks.
_UNPACKED_BYTES, _BLOCK_BYTES = 2 * limits.MIB, limits.MIB
_Steps = list[OpenStep | PackedStep]


class Mark(msgspec.Struct, frozen=True):
    """A failure, and its position among the run's records. By default it comes after all of them."""

    failure: Failure
    time: float
    position: int = _THE_END
    end: int = _THE_END  # of its step
    thread: int | None = None
    client: int | None = None
    lost: int = 0  # records dropped just before it


def cut(window: Window, mark: Mark, packed: bool = False) -> Fixture:
    """Raises NotReplayable when the window lacks its prologue or does not decode.

    If `packed`, the steps of a long window stay compressed. That is for a fixture that is only to be written.
    """
    if redacted := [entry for entry in window.entries if entry.kind == "redacted"]:
        fixture = fixtures.decode(io.BytesIO(redacted[-1].data), f"the journal of run {window.info.run}")
        header = msgspec.structs.replace(fixture.header, failure=mark.failure)  # its time says how far it reaches
        return replace(fixture, header=header, id="")
    try:
        process, prologue = read_prologue(window)
        chunks = _last_contiguous([it for it in window.entries if it.kind == "steps" and it.position < mark.end])
        starts = _starts(window, chunks, mark)
        first = _start_to_decode_from(starts, process.window)
        position = first.position if first else next((chunk.position for chunk in chunks if chunk.whole), _THE_END)
        steps, assembler = _assemble(chunks, position, mark, packed)
        last_gap = max(assembler.gaps, default=-1)
        start = _best_start([it for it in starts if it.position >= position], steps, process.window, last_gap)
        snapshot = read_snapshot(start) if start and start.kind == "snapshot" else None
    except (Damaged, wire.WireError) as error:
        raise NotReplayable(f"the journal of run {window.info.run} is damaged: {error}") from None
    if start is None:
        prologue.append(Gap(0))
    else:
        if snapshot is None:
            prologue += assembler.early
        steps = [step for step in steps if step.position >= start.position]
        if last_gap >= start.position and not any(step.has_gap for step in steps):
            prologue.append(Gap(0))  # between the start and the first step that was kept
    failing = cast(OpenStep, steps[-1]) if steps else None  # it is never packed
    if failing:
        failing.records = [record for record in failing.records if not isinstance(record, Failure)]
    if mark.lost or (mark.end != _THE_END and mark.end > (chunks[-1].position + chunks[-1].size if chunks else 0)):
        (failing.records if failing else prologue).append(Gap(mark.lost))
    header = Header(window.info.run, mark.time, mark.failure, len(steps) + PROLOGUE, assembler.is_threaded)
    whole = cast("tuple[Step, ...]", PackedSteps(steps)) if packed else tuple(PackedSteps(steps))
    return Fixture(header, process, tuple(it for it in prologue if not isinstance(it, Failure)), snapshot, whole)


def _decoded(entry: Entry) -> Iterator[Record]:
    return (from_tap(data) for _, data in wire.decode(decompress(entry.data, limits.SNAPSHOT_BYTES + limits.MIB)))


def read_prologue(window: Window) -> tuple[Process, list[Record]]:
    found = [record for entry in window.entries if entry.kind == "prologue" for record in _decoded(entry)]
    if not found or not isinstance(found[0], Process):
        raise NotReplayable(
            f"the journal has lost the start-up records of run {window.info.run}", "Check Redis's eviction."
        )
    allowed: list[Record] = [
        it for it in found[1:] if not records.opens_step(it) and not isinstance(it, Process | Snapshot)
    ]
    return found[0], allowed


def _last_contiguous(chunks: list[Entry]) -> list[Entry]:
    """The chunks after the last missing one."""
    for index in range(len(chunks) - 1, 0, -1):
        if chunks[index - 1].position + chunks[index - 1].size != chunks[index].position:
            return chunks[index:]
    return chunks


def _starts(window: Window, chunks: list[Entry], mark: Mark) -> list[Entry]:
    """Where a fixture could begin: each snapshot, and the run's first step, which an empty entry stands for."""
    low, high = (chunks[0].position, chunks[-1].position + chunks[-1].size) if chunks else (0, 0)
    snapshots = [it for it in window.entries if it.kind == "snapshot" and low <= it.position < min(high, mark.position)]
    genesis = [Entry(0, "steps", 0, 0, 0, b"")] if low == 0 else []
    return genesis + sorted(snapshots, key=lambda entry: entry.position)


def _start_to_decode_from(starts: list[Entry], wanted: int) -> Entry | None:
    far_enough = [start for start in starts if starts[-1].messages - start.messages >= wanted]
    return far_enough[-1] if far_enough else next(iter(starts), None)


def _best_start(starts: list[Entry], steps: _Steps, wanted: int, last_gap: int) -> Entry | None:
    """The latest start that leaves `wanted` messages before the failure. Starts after the last gap are preferred."""
    starts = [start for start in starts if not steps or start.position <= steps[-1].position]
    starts = [start for start in starts if start.position > last_gap] or starts
    counts = (step.message_count for step in steps[:-1])
    before, positions = list(itertools.accumulate(counts, initial=0)), [step.position for step in steps[:-1]]
    enough = [it for it in starts if before[-1] - before[bisect.bisect_left(positions, it.position)] >= wanted]
    return enough[-1] if enough else next(iter(starts), None)


def _assemble(chunks: list[Entry], start: int, mark: Mark, packed: bool) -> tuple[_Steps, StepAssembler]:
    """The steps up to the failing one, and the assembler, which knows what else it met."""
    assembler, failing = StepAssembler(), None
    earlier: _Steps = []
    pack_at = start + _UNPACKED_BYTES if packed else _THE_END
    for position, end, thread, record in records_in(chunks, start, mark.end, may_be_torn=mark.end == _THE_END):
        if failing is None and position >= mark.position:
            failing = assembler.step_of(mark.thread, mark.client)
        if position > pack_at and failing is None:
            earlier += pack(assembler.steps, assembler)
            assembler.steps, pack_at = [], position + _BLOCK_BYTES
        assembler.add(position, end, thread, record)
    failing = failing or assembler.step_of(mark.thread, mark.client)
    steps = [step for step in (*earlier, *assembler.steps) if failing and step.position <= failing.position]
    return steps, assembler
