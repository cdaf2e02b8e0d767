"""Cuts a segment from a run's entries, and stores it with its index and its table of messages."""

from dataclasses import dataclass

import msgspec

from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import NO_FAILURE, Fixture
from kreplay.model.records import Failure, Gap, Header, Poll
from kreplay.storage.archive import index as indexes
from kreplay.storage.archive import messages
from kreplay.storage.archive.index import Index
from kreplay.storage.journal.base import Entry, Window
from kreplay.storage.journal.cut import read_prologue
from kreplay.storage.journal.snapshots import read_snapshot
from kreplay.storage.journal.steps import StepAssembler, records_in
from kreplay.storage.store import catalog, fixtures
from kreplay.storage.store.container import Damaged
from kreplay.storage.store.objects import Store
from kreplay.tap.core import wire

# The ring notes a loss in front of the next record. If that is just past a segment, its last step may lack records.
LOOK_AHEAD_BYTES = 32


@dataclass(frozen=True)
class Cut:
    fixture: Fixture | None  # None if no step begins in the stretch
    first_step: int  # the first that begins in the stretch
    end: int  # earlier than was asked for, if the ring dropped records
    gap_at: int | None  # where it did


def cut(window: Window, snapshot: Entry | None, start: int, end: int) -> Cut:
    """The steps from a snapshot, or from the run's beginning, up to `end`. Those before `start` are repeats.

    A step belongs to the stretch in which its first record ends. Raises NotReplayable.
    """
    chunks, assembler = [entry for entry in window.entries if entry.kind == "steps"], StepAssembler()
    try:
        process, prologue = read_prologue(window)
        for found in records_in(chunks, snapshot.position if snapshot else 0, end + LOOK_AHEAD_BYTES, may_be_torn=True):
            if found[1] > end and not (found[0] == end and isinstance(found[3], Gap)):
                break
            assembler.add(*found)
            if assembler.gaps:
                break
        state = read_snapshot(snapshot) if snapshot else None
    except (Damaged, wire.WireError) as error:
        raise NotReplayable(f"the journal of run {window.info.run} is damaged: {error}") from None
    steps, gap_at = assembler.steps, next(iter(assembler.gaps), None)
    if gap_at is not None:
        lacking = assembler.first_step_with_gap()
        end = max(start, steps[lacking].position if lacking < len(steps) else gap_at)
        del steps[lacking:]
    first_step = sum(step.opener_end <= start for step in steps)
    if first_step == len(steps):
        return Cut(None, 0, end, gap_at)
    times = [step.opener.time for step in steps[-100:] if isinstance(step.opener, Poll)]
    last_time = messages.plausible_time(times[-1] if times else chunks[-1].time)
    header = Header(window.info.run, last_time, NO_FAILURE, len(steps) - 1, assembler.is_threaded)
    prologue += assembler.early if snapshot is None else []
    kept = tuple(record for record in prologue if not isinstance(record, Failure))
    return Cut(Fixture(header, process, kept, state, tuple(step.closed() for step in steps)), first_step, end, gap_at)


def save(store: Store, fixture: Fixture, outline: Index) -> tuple[Index, int]:
    """Completes the index from the fixture, and stores both. Returns the index and the bytes stored.

    The index goes first, so that whatever an interrupted call leaves behind still expires.
    """
    fixture, data = fixtures.encode(fixture)
    table, own_steps = messages.Table.of(fixture, outline.first_step), fixture.steps[outline.first_step :]
    times = [messages.plausible_time(step.opener.time) for step in own_steps if isinstance(step.opener, Poll)]
    index = msgspec.structs.replace(
        outline,
        fixture=fixture.id,
        since=min(times, default=fixture.header.time),
        until=max(times, default=fixture.header.time),
        messages=sum(len(step.messages) for step in own_steps),
        build=fixture.build_digest,
        offsets=table.offset_ranges(),
        key_filter=indexes.key_filter(key for key in table.keys if key is not None),
    )
    packed_index, packed_table = msgspec.msgpack.encode(index), messages.compress(table)
    size = len(data) + len(packed_index) + len(packed_table)
    key = indexes.key_of(index, size)
    store.put(key, packed_index)
    stored_table = messages.StoredTable(index_key=key, compressed=packed_table)
    store.put(messages.key_of(fixture.id), msgspec.msgpack.encode(stored_table))
    store.put(catalog.segment_key(fixture.id), data)
    return index, size


def save_gap(store: Store, index: Index) -> None:
    data = msgspec.msgpack.encode(index)
    store.put(indexes.key_of(index, len(data)), data)
