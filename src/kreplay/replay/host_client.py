"""The controller's handle on one host: a sandboxed process that runs a build, and replays fixtures on it.

A host plays many variants of one fixture, and they share most of its window. `checkpoints.py` lets them skip the shared
steps by forking, and `resume_points.py` does so for a build that cannot be forked.
"""

import os
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from kreplay.model import failures, limits, work_units
from kreplay.model.approximate import has_only_inputs, is_approximate
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Fixture, is_relative
from kreplay.model.reading import Reading
from kreplay.model.records import Call, Callback, Delivery, Output, Read, Snapshot
from kreplay.model.trace import Trace
from kreplay.model.wire import to_tap
from kreplay.replay.builds import Build
from kreplay.replay.checkpoints import Checkpoints
from kreplay.replay.host_connection import Environment, HostConnection, ProbeRequest
from kreplay.replay.resume_points import ResumePoint, Resumer
from kreplay.replay.streaming import StreamedPlay
from kreplay.tap.core.build import entry_point
from kreplay.tap.core.host_protocol import STEPS_SEARCHED, Plan, Setup
from kreplay.tap.core.state.library_objects import ALLOWED_VARIABLE

_SERVED_IN_START_UP = (Read, Call, Output, Delivery, Callback)


@dataclass(frozen=True)
class Caps:
    """What one step may use before it counts as hung, or as out of memory."""

    step_seconds: float  # real time, less the time spent waiting for a core
    cpu_seconds: float = 0  # 0 for no cap beside `step_seconds`
    memory_bytes: int = limits.REPLAY_MEMORY_BYTES

    def as_plan(self) -> Plan:
        """A plan with these limits, and nothing to play yet."""
        return Plan(None, [], self.step_seconds, self.cpu_seconds, self.memory_bytes)


@dataclass
class _Shortcuts:
    """How a build can skip the shared steps. One host finds that out, for all hosts of the build."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    can_fork: bool | None = None  # all the way to the failing step
    resume_points: dict[bool, list[ResumePoint]] = field(default_factory=dict)  # by whether the play is pipelined


class HostClient:
    """One build, started for one fixture and its variants. Not for use by two threads at once."""

    def __init__(
        self,
        fixture: Fixture,
        build: Build,
        hang_after: float | None = None,
        probe: ProbeRequest | None = None,
        coverage: bool = False,
    ) -> None:
        """Only a host that is started with `coverage` can measure it; see `play`."""
        require_no_gap(fixture)
        self.build, self._fixture, self._probe = build, fixture, probe
        self._hang_after, self._coverage = hang_after, coverage
        self.caps = Caps(hang_after or min(max(fixture.process.hang_after, 1), limits.STEP_SECONDS))
        if failures.may_be_out_of_memory(fixture.failure):
            # The container's limit is not known, so any large growth within the window stands for it.
            self.caps = Caps(hang_after or limits.STEP_SECONDS, memory_bytes=limits.VARIANT_MEMORY_BYTES)
        self._environment: Environment | None = None
        self._shortcuts = _Shortcuts()
        self._streamed: StreamedPlay | None = None  # see `read_rest`
        self._connection = HostConnection(fixture, build, probe)
        self._checkpoints = Checkpoints(self._connection)
        self._resumer = Resumer(self._connection, self._checkpoints)

    def another(self) -> "HostClient":
        """A second host of the same build, for another thread to use."""
        host = HostClient(self._fixture, self.build, self._hang_after, coverage=self._coverage)
        host._shortcuts = self._shortcuts
        return host

    def __enter__(self) -> "HostClient":
        return self

    def __exit__(self, *_: object) -> None:
        if self._streamed is not None:
            self._streamed.close()
        self._connection.close()

    @property
    def layers(self) -> list[str]:
        """The layers of isolation that are in force. Empty until the host has been asked something."""
        return self._connection.layers

    def _greet(self) -> Environment:
        """Put off until it is needed, so that several hosts can start side by side."""
        if self._environment is None:
            fixture = self._fixture
            setup = Setup(
                root=self._connection.root,
                scratch=self._connection.scratch,
                process=msgspec.to_builtins(fixture.process),
                prologue=[to_tap(record) for record in fixture.prologue if isinstance(record, _SERVED_IN_START_UP)],
                files=[name for name, _ in fixture.code.files if is_relative(name)],
                environment=dict(self.build.environment),
                hang_after=self._hang_after or fixture.process.hang_after,
                probe=None if self._probe is None else self._probe.settings,
                approximate=is_approximate(fixture),
                coverage=self._coverage,
                answers=[tuple(answer) for answer in self.build.answers],
                failure_kind=fixture.failure.kind,
                threaded=fixture.header.threaded,
            )
            self._environment = self._connection.greet(setup)
        return self._environment

    def changes(self) -> list[str]:
        """How this build differs from the recorded one. Empty when it is that build."""
        found = self._greet().files
        if has_only_inputs(self._fixture):
            return ["unknown, since no build was recorded"]
        changes = [name for name, digest in self._fixture.code.files if found.get(name) != digest]
        recorded = _invocation(list(self._fixture.process.arguments))
        given = _invocation(list(self.build.command[1:])) if self.build.command else recorded
        is_python = not self.build.command or "python" in os.path.basename(self.build.command[0])
        if is_python and given[:1] != recorded[:1]:
            changes.append("the command")
        elif is_python and given != recorded and "***" not in "".join(recorded):
            changes.append("the arguments")
        # Allowing a class only lets the replay restore more of what was recorded.
        variables = self.build.environment.keys() - {ALLOWED_VARIABLE}
        return changes + (["the environment"] if variables else [])

    def lacking(self) -> list[str]:
        """Files that the recorded run used and this build does not have."""
        return [name for name, digest in self._greet().files.items() if not digest]

    def drift(self) -> list[str]:
        """How the interpreter and the libraries differ from the recorded ones."""
        here, fixture = self._greet(), self._fixture
        versions = [("Python", fixture.process.python, here.python)]
        versions += [(name, version, here.packages.get(name, "none")) for name, version in fixture.code.packages]
        return [f"{name} {then} → {now}" for name, then, now in versions if then and then != now]

    def read_rest(self, reading: Reading, progress: Callable[[int, int], None]) -> Fixture:
        """For a host that was made with `reading.opening`. Returns the whole fixture, which is the host's from now on.

        A long fixture is played while it is read, on another core. The next call must be `play`, of that fixture and
        with no options, which then only waits for the end, and tells `progress` how many steps have begun.
        """
        steps, feed = reading.take(STEPS_SEARCHED), self._connection.feed
        # Where the build's memory may decide the verdict, steps that come and go must not blur it.
        is_about_memory = failures.may_be_out_of_memory(self._fixture.failure)
        if len(steps) == STEPS_SEARCHED and feed is not None and not is_about_memory:
            self._greet()
            plan = self._checkpoints.rest_of(replace(reading.opening, steps=tuple(steps)), self.caps.as_plan())
            self._streamed = StreamedPlay(self._connection, feed, plan, progress)
            self._streamed.feed(reading)
        self._fixture = reading.whole()
        require_no_gap(self._fixture)
        self._fixture.prepare()
        return self._fixture

    def play(
        self,
        fixture: Fixture,
        caps: Caps | None = None,
        shared: int | None = None,
        pipelined: bool = False,
        cover_from: int | None = None,
    ) -> Trace:
        """Replay this host's fixture, or a variant of it.

        `shared` is how many steps at its start later plays will have in common with it; those are not played again.
        Above 0 it lets a variant use a resume point, which unlike a fork may lack some state. `cover_from` is the
        index of the step from which the trace's `arcs` are measured, and is not less than `shared`.
        """
        if self._streamed is not None:
            with closing(self._streamed) as streamed:
                self._streamed = None
                return streamed.trace()
        self._greet()
        checkpoints, is_variant = self._checkpoints, fixture.recorded_steps is not None
        base = self._plan(caps or self.caps, pipelined)
        wanted = base._replace(variant=is_variant, cover_from=cover_from)
        if shared is not None:
            checkpoints.add_in_start_up(self._fixture, self.caps.as_plan())
            point = self._resume_point_for(fixture, shared, base) if shared and fixture is not self._fixture else None
            if point is not None and (trace := self._resumer.play(fixture, point, wanted)) is not None:
                return trace
        if pipelined:  # the records of all steps are served from the first step on, so no step can be shared
            checkpoints.go_back_to_start_up()
        else:
            checkpoints.go_back_for(fixture, len(fixture.steps) if cover_from is None else cover_from)
            if shared is not None and self._shortcuts.can_fork is not False:
                self._advance(fixture, shared)
        plan = checkpoints.rest_of(fixture, wanted)
        return self._connection.trace_of(plan, self._connection.run(plan), checkpoints.top.trace)

    def skips_shared_steps(self, caps: Caps, pipelined: bool) -> bool:
        """Whether a variant can start near the failing step, from a fork or a resume point."""
        self._greet()
        self._checkpoints.add_in_start_up(self._fixture, self.caps.as_plan())
        if not pipelined and self._can_fork():
            return True
        return bool(self._resume_points(self._plan(caps, pipelined)))

    def _plan(self, caps: Caps, pipelined: bool) -> Plan:
        return caps.as_plan()._replace(pipelined=pipelined, unfinished=self._unfinished if pipelined else ())

    @cached_property
    def _unfinished(self) -> list[int]:
        """Of the host's own fixture, since a variant may have dropped the record of a unit's end."""
        return work_units.unfinished(self._fixture)

    def _advance(self, fixture: Fixture, shared: int) -> None:
        if not self._checkpoints.advance(fixture, shared, self.caps.as_plan()):
            self._can_fork()  # if it cannot, later plays do not try
            self._checkpoints.go_back_for(fixture, shared)

    def _can_fork(self) -> bool:
        """Found out with the host's own fixture, so that the answer does not depend on which variant comes first."""
        own = self._fixture
        with self._shortcuts.lock:
            if self._shortcuts.can_fork is None:
                self._checkpoints.go_back_for(own, len(own.steps))
                failing_step = max(own.header.failing_step, 0)
                self._shortcuts.can_fork = self._checkpoints.advance(own, failing_step, self.caps.as_plan())
            return self._shortcuts.can_fork

    def _resume_point_for(self, fixture: Fixture, shared: int, base: Plan) -> ResumePoint | None:
        """The latest one within the shared steps. None where forking does the job, or the points failed their check."""
        if not base.pipelined and self._can_fork():
            return None
        points, own = self._resume_points(base), self._fixture
        if fixture.snapshot is own.snapshot:
            for point in reversed(points):
                if point.index <= shared and fixture.steps[: point.index] == own.steps[: point.index]:
                    return point
        return None

    def _resume_points(self, base: Plan) -> list[ResumePoint]:
        shortcuts = self._shortcuts
        with shortcuts.lock:
            if base.pipelined not in shortcuts.resume_points:
                shortcuts.resume_points[base.pipelined] = self._resumer.find_points(self._fixture, base)
            return shortcuts.resume_points[base.pipelined]

    def state_before(self, index: int) -> Snapshot | None:
        """Replays this host's fixture up to a step, and saves the build's state there, as the recorder would."""
        self._greet()
        return self._resumer.state_before(self._fixture, index, self.caps.as_plan())


def require_no_gap(fixture: Fixture) -> None:
    if fixture.gap is not None:
        hint = "The ring was full, or no snapshot fitted the window. `kreplay inspect` shows what there is."
        raise NotReplayable(f"the fixture lacks records at seq {fixture.seq_of(fixture.gap)}", hint)


def _invocation(arguments: list[str]) -> list[str]:
    """The script or module that an interpreter's arguments name, and the arguments after it."""
    kind, index = entry_point(arguments)
    return [os.path.basename(arguments[index]), *arguments[index + 1 :]] if kind else []
