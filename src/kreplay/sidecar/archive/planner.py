"""Decides which stretch of a run is archived next, from the entries' positions alone. It does no I/O.

A segment must begin at a snapshot, or at the run's first step. It ends at the first snapshot after which it is large
enough. If it has waited too long, or nothing more will come, it ends earlier: at the latest snapshot, or else at the
last record. In that last case the next segment begins at the same snapshot again, and repeats the steps in between.
What no snapshot leads to becomes a gap.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from kreplay.model import limits
from kreplay.storage.archive.segments import LOOK_AHEAD_BYTES
from kreplay.storage.journal.base import Entry

_SNAPSHOTS_PER_SEGMENT = 4  # a segment's steps are at least this many times its snapshot's size


class Outline(NamedTuple):
    """An entry of the backlog, without its data."""

    number: int
    is_snapshot: bool
    position: int
    size: int
    stored_bytes: int
    time: float
    messages: int  # for a snapshot: how many came before it

    @classmethod
    def of(cls, entry: Entry) -> "Outline":
        is_snapshot = entry.kind == "snapshot"
        return cls(entry.number, is_snapshot, entry.position, entry.size, len(entry.data), entry.time, entry.messages)

    @property
    def end(self) -> int:
        return self.position + self.size


FIRST_STEP = Outline(0, True, 0, 0, 0, 0, 0)  # stands for the snapshot that the beginning of a run does not need


class RunEnd(msgspec.Struct, frozen=True):
    position: int
    messages: int
    time: float
    lost_last_records: bool = False  # the ring was full


class Stretch(msgspec.Struct, frozen=True, kw_only=True):
    """What to store next. It names its entries, so that storing it again after a crash gives the same objects."""

    end: int
    time: float  # by the sidecar's clock, of its end
    gap: str = ""  # the cause, if it is to be a gap
    messages_at_end: int | None = None  # how many the run had polled by then, if known
    snapshot: Outline = FIRST_STEP
    is_open_ended: bool = False
    last_entry: int = 0  # the number of the last one that it may use


class Cursor(msgspec.Struct, frozen=True, kw_only=True):
    """How far a run has been archived."""

    position: int = 0
    messages: int = 0  # before the position; those of a gap are added once a snapshot tells their number
    time: float = 0.0
    damaged_at: int = -1  # no segment may cross this position
    damage: str = ""  # the cause of the gap that follows from that
    under_way: Stretch | None = None
    format: int = 1


def _reach(chunks: Sequence[Outline], position: int) -> int:
    """How far the chunks go on from a position without a hole."""
    for chunk in chunks:
        if chunk.position <= position < chunk.end:
            position = chunk.end
    return position


def _snapshot_for(cursor: Cursor, snapshots: Sequence[Outline], chunks: Sequence[Outline]) -> Outline | None:
    """The latest snapshot from which the chunks lead to the cursor."""
    latest = max((it for it in snapshots if it.position <= cursor.position), key=lambda it: it.position)
    is_usable = cursor.damaged_at < latest.position > cursor.position - limits.SEGMENT_BYTES_MOST
    return latest if is_usable and _reach(chunks, latest.position) >= cursor.position else None


def _split(entries: Sequence[Outline]) -> tuple[list[Outline], list[Outline]]:
    snapshots = sorted((entry for entry in entries if entry.is_snapshot), key=lambda entry: entry.position)
    return [FIRST_STEP, *snapshots], [entry for entry in entries if not entry.is_snapshot]


def first_needed(cursor: Cursor, entries: Sequence[Outline]) -> int:
    """The number of the first entry that a later segment may need."""
    snapshots, chunks = _split(entries)
    snapshot = _snapshot_for(cursor, snapshots, chunks)
    position = snapshot.position if snapshot else cursor.position
    needed = (it.number for it in entries if (it.position >= position if it.is_snapshot else it.end > position))
    return min(needed, default=entries[-1].number + 1 if entries else 0)


def plan(cursor: Cursor, entries: Sequence[Outline], end: RunEnd | None, due_before: float) -> Stretch | None:
    """The next stretch, or None if it is too early for one. Entries from before `due_before` have waited too long."""
    snapshots, chunks = _split(entries)
    waiting = [chunk for chunk in chunks if chunk.end > cursor.position]
    later = [snapshot for snapshot in snapshots if snapshot.position > cursor.position]
    is_due = end is not None or (bool(waiting) and waiting[0].time < due_before)
    snapshot = _snapshot_for(cursor, snapshots, chunks)
    reach = _reach(waiting, cursor.position)
    if snapshot is None or reach == cursor.position:
        return _gap(cursor, waiting, later, end, is_due)

    limit = snapshot.position + limits.SEGMENT_BYTES_MOST
    is_due = is_due or reach < waiting[-1].end or reach >= limit
    reach = min(reach, limit)
    enough = cursor.position + max(limits.SEGMENT_BYTES, _SNAPSHOTS_PER_SEGMENT * snapshot.size)
    within = [it for it in later if it.position + LOOK_AHEAD_BYTES <= reach]
    last = next((it for it in within if it.position >= enough), None) or (within[-1] if is_due and within else None)
    if last is None and not is_due:
        return None
    # At the end of a run, a few more steps need no segment of their own.
    closing = None if last is None or (end is not None and last.position < enough and reach == end.position) else last
    return Stretch(
        end=closing.position if closing else reach,
        time=closing.time if closing else waiting[-1].time,
        messages_at_end=closing.messages if closing else None,
        snapshot=snapshot,
        is_open_ended=closing is None,
    )


def _gap(
    cursor: Cursor, waiting: list[Outline], later: list[Outline], end: RunEnd | None, is_due: bool
) -> Stretch | None:
    """A gap lasts until the next snapshot. If none has come by the time it is due, it is stored in parts."""
    if later:
        position, time, messages = later[0].position, later[0].time, later[0].messages
    elif end is not None and (
        end.position > cursor.position or (end.lost_last_records and end.messages > cursor.messages)
    ):
        position, time, messages = max(end.position, cursor.position), end.time, end.messages
    elif waiting and (is_due or waiting[-1].end - cursor.position > limits.SEGMENT_BYTES_MOST):
        position, time, messages = waiting[-1].end, waiting[-1].time, None
    else:
        return None
    if position == cursor.position:
        cause = "ring_full"  # the run's last records never reached the ring
    else:
        cause = "dropped" if _reach(waiting, cursor.position) < position else cursor.damage or "no_snapshot"
    return Stretch(end=position, time=time, gap=cause, messages_at_end=messages)
