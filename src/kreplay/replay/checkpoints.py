"""Keeps track of a host's checkpoints: forked processes that stand still partway through a replay.

They form a stack, each further along than the one below it, and a play always starts from the top one. The other end
is `kreplay.tap.replay.fork_server`.
"""

from dataclasses import dataclass

from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Snapshot
from kreplay.model.trace import Trace
from kreplay.replay.host_connection import HostConnection
from kreplay.tap.core.host_protocol import STEPS_SEARCHED, Plan

_WORTH_SKIPPING_MESSAGES = 4
# Checkpoints and resume points lie this many messages before the failing step, so that a variant which edits an earlier
# message still skips most of the window.
_DISTANCES = (0, 8, 32, 128, 512)
_MOST_CHECKPOINTS = 32
_MOST_IN_START_UP = 4


def positions_before_failure(fixture: Fixture) -> list[int]:
    """The indexes of the steps that are worth starting a play at, in order."""
    positions, index, messages = set(), fixture.header.failing_step, 0
    for distance in _DISTANCES:
        while messages < distance and index > 0:
            index -= 1
            messages += fixture.steps[index].weight
        if _is_worth_skipping(fixture, 0, index):
            positions.add(index)
    return sorted(positions)


def _is_worth_skipping(fixture: Fixture, start: int, end: int) -> bool:
    steps = fixture.steps[start : max(start, min(end, start + _WORTH_SKIPPING_MESSAGES))]
    return sum(step.weight for step in steps) >= _WORTH_SKIPPING_MESSAGES


def _preview(fixture: Fixture, start: int) -> list[bytes]:
    """With it, a play that stops at a checkpoint sees as far ahead as one that does not."""
    return [step.for_host for step in fixture.steps[start : start + STEPS_SEARCHED]]


@dataclass(frozen=True)
class Checkpoint:
    """A process that has restored this snapshot and played these steps. With neither, it is in its start-up."""

    snapshot: Snapshot | None
    steps: tuple[Step, ...]
    trace: Trace

    @property
    def is_in_start_up(self) -> bool:
        return self.snapshot is None and not self.steps

    def leads_to(self, fixture: Fixture) -> bool:
        same_start = self.is_in_start_up or self.snapshot is fixture.snapshot
        return same_start and self.steps == fixture.steps[: len(self.steps)]


class Checkpoints:
    def __init__(self, connection: HostConnection) -> None:
        self._connection = connection
        self._stack = [Checkpoint(None, (), Trace())]  # the first stands before the build's first line
        self._has_tried_start_up = False

    @property
    def top(self) -> Checkpoint:
        return self._stack[-1]

    def go_back_for(self, fixture: Fixture, most_steps: int) -> None:
        """Leave the checkpoints that do not lead to this fixture, or have played more than so many steps."""
        while not self.top.leads_to(fixture) or len(self.top.steps) > most_steps:
            self._leave()

    def go_back_to_start_up(self) -> None:
        while not self.top.is_in_start_up:
            self._leave()

    def _leave(self) -> None:
        self._stack.pop()
        self._connection.leave_checkpoint()

    def rest_of(self, fixture: Fixture, limits: Plan, end: int | None = None) -> Plan:
        """The plan that plays from the top checkpoint up to the step `end`. All else is as in `limits`."""
        snapshot = fixture.snapshot if self.top.is_in_start_up else None
        return limits._replace(
            snapshot=None if snapshot is None else (snapshot.client, snapshot.state_json),
            steps=[step.for_host for step in fixture.steps[len(self.top.steps) : end]],
        )

    def add_in_start_up(self, fixture: Fixture, limits: Plan) -> None:
        """Get as near to the first poll as the build can be forked. Only the first call does anything."""
        if not self._has_tried_start_up:
            self._has_tried_start_up = True
            for _ in range(_MOST_IN_START_UP):
                if not self._try(limits._replace(preview=_preview(fixture, 0)), None, ()) or self.top.trace.started:
                    return

    def advance(self, fixture: Fixture, index: int, limits: Plan) -> bool:
        """Add checkpoints up to just before this step. Returns False if the build cannot be forked on the way."""
        if not self.top.trace.started:
            return False
        for position in [*(it for it in positions_before_failure(fixture) if it < index), index]:
            restores = self.top.is_in_start_up and fixture.snapshot is not None and position == index
            is_further = _is_worth_skipping(fixture, len(self.top.steps), position)
            if (restores or is_further) and len(self._stack) < _MOST_CHECKPOINTS:
                plan = self.rest_of(fixture, limits, position)._replace(preview=_preview(fixture, position))
                if not self._try(plan, fixture.snapshot, fixture.steps[:position]):
                    return False
        return True

    def _try(self, plan: Plan, snapshot: Snapshot | None, steps: tuple[Step, ...]) -> bool:
        answer = self._connection.run(plan._replace(checkpoint=True))
        if answer.checkpointed:
            self._stack.append(Checkpoint(snapshot, steps, self._connection.trace_of(plan, answer, self.top.trace)))
        return answer.checkpointed
