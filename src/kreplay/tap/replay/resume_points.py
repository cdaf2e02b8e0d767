"""Saves a replay between two steps, so that a later play can start there although the build cannot be forked.

A *resume point* holds a snapshot of the build's state, taken as the recorder takes one, and the player's own position:
its clock, the recorded calls so far, and the records that are still unused. A play from there runs the build's
start-up, which starts its threads, and restores all that at the first poll.

A snapshot can miss state, such as a library's or a `Future`. So the controller uses a resume point only after
it has checked that the replay comes out the same from there; see `kreplay.replay.resume_points`.
"""

from __future__ import annotations

import json
import marshal
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from ..core import host_protocol, limits, recorded, wire
from ..core.base import BaseTap
from ..core.masking import Masker
from ..core.recorded import Call, Callback, Output, Read, Record
from ..core.state.changes import Changes
from ..core.state.walk import Baseline, Walk
from ..core.units import IN_TASK, IN_THREAD, OVER, UNIT
from .reads import SavedClock
from .reporter import Reporter
from .sleepers import Sleepers
from .step_records import StepRecords

_Key = tuple[object, ...]


class ResumePoint(NamedTuple):
    """All fields are plain data. The controller reads the first two; only a host of the same build reads the rest."""

    client: int
    state: str
    step_number: int
    clock: SavedClock
    sleepers: dict[str, int]
    call_history: list[wire.Record]
    latest_calls: list[wire.Record]
    left_over: list[wire.Record]  # unused records of earlier steps
    used_early: dict[_Key, int]  # how many records of later steps a pipelined replay has used, by `_key`
    reported_once: list[wire.Record]
    failure_count: int

    @classmethod
    def decode(cls, data: bytes) -> ResumePoint:
        return cls(*marshal.loads(data))

    def still_to_serve(self, later: Sequence[Record]) -> list[Record]:
        """What a pipelined replay has to serve from here, given the records of all later steps."""
        return [*recorded.parse(self.left_over), *_split(later, self.used_early)[1]]


class _NoMasking(Masker):
    """A resume point is never stored, and the secrets that a replay sees are masked already."""

    def is_secret(self, name: str) -> bool:
        return False

    def is_secret_header(self, name: str) -> bool:
        return False


class ResumePoints:
    def __init__(self, tap: BaseTap, records: StepRecords, sleepers: Sleepers, reporter: Reporter) -> None:
        self._tap, self._records, self._sleepers, self._reporter = tap, records, sleepers, reporter
        self.baseline: Baseline | None = None

    def take_baseline(self) -> None:
        """Called at the first poll, before anything is restored. Snapshots hold what has changed since."""
        self.baseline = Walk(self._tap.code, self._tap.find_scopes()).baseline

    def save(self, client: int, step_number: int, ahead: Iterable[Record]) -> wire.Record | None:
        """The event that reports a resume point, or None if the state cannot be saved.

        `ahead` are the records of later steps that are already being served.
        """
        assert self.baseline is not None
        walk = Walk(self._tap.code, self._tap.find_scopes(), self.baseline)
        try:
            state = Changes(walk, self.baseline, _NoMasking()).as_json()
        except ValueError:  # such as an integer with too many digits for JSON
            return None
        if len(state) > limits.SNAPSHOT_BYTES:
            return None
        calls, unused = self._records.calls, self._records.unused()
        in_later_steps, still_unused = Counter(filter(None, map(_key, ahead))), Counter(filter(None, map(_key, unused)))
        point = ResumePoint(
            client,
            state,
            step_number,
            self._records.reads.save(),
            self._sleepers.deadlines(),
            call_history=[tuple(call) for call in calls.history[-limits.CALLS_SEARCHED :]],
            latest_calls=[tuple(call) for call in calls.latest.values()],
            left_over=[tuple(record) for record in _split(unused, still_unused - in_later_steps)[0]],
            used_early=dict(in_later_steps - still_unused),
            reported_once=list(self._reporter.reported_once),
            failure_count=self._reporter.failure_count,
        )
        return host_protocol.resume_point(step_number, _digest(state, walk), marshal.dumps(tuple(point), 2))

    def restore_position(self, point: ResumePoint, pipelined: bool) -> None:
        """Restore all but the build's state. A pipelined replay gets its unused records at its next step."""
        calls = self._records.calls
        self._records.replace_unused([] if pipelined else recorded.parse(point.left_over))
        calls.history = list(map(Call._make, point.call_history))
        calls.step_began = len(calls.history)
        calls.latest = {call.key: call for call in map(Call._make, point.latest_calls)}
        self._records.reads.restore(point.clock)
        self._sleepers.set_deadlines(point.sleepers)
        self._reporter.reported_once, self._reporter.failure_count = set(point.reported_once), point.failure_count


def _digest(state: str, walk: Walk) -> bytes:
    """Equal for equal states. A restored set may iterate in another order, so the order of sets is left out."""
    nodes = json.loads(state)["nodes"]
    for number, node in nodes.items():
        if isinstance(walk.objects[int(number)], set) and "values" in node:
            node["values"] = sorted(map(json.dumps, node["values"]))
    return sha256(json.dumps(nodes).encode()).digest()


def _key(record: Record) -> _Key | None:
    """Records with the same key are used up in their recorded order. None for a record that is not used up."""
    if isinstance(record, Read):
        return None if record.source in (UNIT, OVER) else (record.tag, record.source, record.site)
    if isinstance(record, Call):
        return record.tag, *record.key
    if isinstance(record, Output):
        return record.tag, record.topic
    return (record.tag, record.client) if isinstance(record, Callback) else None


def _names_an_owner(record: Record) -> bool:
    """Whether it says which unit of work made the next record, and so has to stay with that."""
    return isinstance(record, Read) and record.source == UNIT and record.site in (IN_THREAD, IN_TASK)


def _split(records: Sequence[Record], counts: dict[_Key, int]) -> tuple[list[Record], list[Record]]:
    """The first so many records of each key, and all the others."""
    remaining = dict(counts)
    first: list[Record] = []
    others: list[Record] = []
    for record in records:
        key = _key(record)
        if key is not None and remaining.get(key):
            remaining[key] -= 1
            first.append(record)
            if others and _names_an_owner(others[-1]):
                others.pop()
        else:
            others.append(record)
    return first, others
