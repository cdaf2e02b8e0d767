"""Lets the variants of a build that cannot be forked skip most of the window, by starting from saved state.

One replay of the whole window saves a few *resume points* (see `kreplay.tap.replay.resume_points`). Saved state can be
incomplete, so they are used only if both of these hold:

- from each earlier point, the steps up to the failing one give the same outputs, calls and failures as in the whole
  replay, and end in the same state;
- from the last point, the rest of the replay comes out the same too.

Otherwise each variant replays its whole window. Which point a play starts from depends only on its fixture, so it is
the same on any host and in any order.
"""

from collections import Counter
from dataclasses import dataclass

from kreplay.model import fast_wire
from kreplay.model.fixture import Fixture
from kreplay.model.records import Snapshot, is_commit
from kreplay.model.trace import Played, Trace
from kreplay.replay.checkpoints import Checkpoints, positions_before_failure
from kreplay.replay.host_connection import HostConnection
from kreplay.tap.core import host_protocol, wire
from kreplay.tap.core.host_protocol import Answer, Plan

_RESUMED = wire.encode(host_protocol.resumed())


@dataclass(frozen=True)
class ResumePoint:
    index: int  # of the step that comes next
    state_digest: bytes
    data: bytes
    trace: Trace  # of the replay up to here


class Resumer:
    """Saves and uses resume points on one host."""

    def __init__(self, connection: HostConnection, checkpoints: Checkpoints) -> None:
        self._connection, self._checkpoints = connection, checkpoints

    def play(self, fixture: Fixture, point: ResumePoint, limits: Plan) -> Trace | None:
        """None if the build did not get through its start-up this time."""
        played = self._play(fixture, point, limits)
        return played and played[0]

    def find_points(self, fixture: Fixture, limits: Plan) -> list[ResumePoint]:
        """Checked resume points of this fixture, in order. None at all if one fails its check."""
        positions = positions_before_failure(fixture)
        if len(positions) < 2:
            return []
        self._checkpoints.go_back_to_start_up()
        plan = self._checkpoints.rest_of(fixture, limits)._replace(save_before=positions)
        whole, points = self._read(plan, self._connection.run(plan), self._checkpoints.top.trace)
        if len(points) < 2:  # a host with an older tap saves none
            return []
        *earlier, last = points
        # The shortest stretch comes first, since one failed check settles it.
        if not all(self._leads_to(fixture, point, last, limits) for point in reversed(earlier)):
            return []
        rest = self.play(fixture, last, limits)
        return points if rest is not None and _are_alike(whole, rest, last.index) else []

    def state_before(self, fixture: Fixture, index: int, limits: Plan) -> Snapshot | None:
        """The build's own state just before a step. None if it does not get there, or not all can be saved."""
        self._checkpoints.go_back_to_start_up()
        plan = self._checkpoints.rest_of(fixture, limits)._replace(save_before=[index], stop_when_saved=True)
        try:
            for _, event in fast_wire.decode(self._connection.run(plan).events):
                match event:
                    case [wire.RESUME_POINT, _, _, bytes(data)]:
                        match wire.value_at(data, 0)[0]:
                            case [int(client), str(state), *_]:
                                return Snapshot(client, state)
        except wire.WireError:  # an agent's tap may be of a release that wrote it otherwise
            pass
        return None

    def _leads_to(self, fixture: Fixture, start: ResumePoint, end: ResumePoint, limits: Plan) -> bool:
        played = self._play(fixture, start, limits._replace(save_before=[end.index], stop_when_saved=True))
        if played is None or not played[1]:
            return False
        reached = played[1][0]
        return reached.state_digest == end.state_digest and _are_alike(end.trace, reached.trace, start.index)

    def _play(self, fixture: Fixture, point: ResumePoint, limits: Plan) -> tuple[Trace, list[ResumePoint]] | None:
        self._checkpoints.go_back_to_start_up()
        plan = limits._replace(resume=point.data, steps=[step.for_host for step in fixture.steps[point.index :]])
        answer = self._connection.run(plan)
        if not answer.events.startswith(_RESUMED):
            return None
        return self._read(plan, answer._replace(events=answer.events.removeprefix(_RESUMED)), point.trace)

    def _read(self, plan: Plan, answer: Answer, trace: Trace) -> tuple[Trace, list[ResumePoint]]:
        """The trace of a play that began with `trace`, and the resume points among its events."""
        points: list[ResumePoint] = []
        unread = event_start = 0
        try:
            for event_end, event in wire.decode(answer.events if plan.save_before else b""):
                match event:
                    case [wire.RESUME_POINT, int(index), bytes(digest), bytes(data)]:
                        trace = trace.continued([answer.events[unread:event_start]])
                        points.append(ResumePoint(index, digest, data, trace))
                        unread = event_end
                event_start = event_end
        except wire.WireError as error:
            raise self._connection.error(f"it sent a malformed message ({error})") from None
        return self._connection.trace_of(plan, answer._replace(events=answer.events[unread:]), trace), points


def _are_alike(one: Trace, other: Trace, first_step: int) -> bool:
    """Whether two replays did the same from this step on, and ended the same way."""
    endings = [(it.last_step, it.finished, it.exited, it.incomplete, set(it.omissions)) for it in (one, other)]
    steps = range(first_step, one.last_step + 1)
    return endings[0] == endings[1] and all(_gist(one.step(index)) == _gist(other.step(index)) for index in steps)


def _gist(step: Played) -> Counter[object]:
    """Without the order, which threads may change, and without a hang's frames, which depend on when it was ended.

    Commits are left out too. A framework makes them some steps late, so a resumed replay lacks the first few.
    """
    failures = [(it.kind, it.type, None if it.kind == "hang" else it.frame) for it in step.failures]
    return Counter([*step.effects, *(call for call in step.calls if not is_commit(call)), *failures])
