"""The controller's handle on one host. See `kreplay.tap.replay.fork_server` for the other end."""

import os
import select
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import failures, limits
from kreplay.model.approximate import has_only_inputs, is_approximate
from kreplay.model.errors import BuildDidNotStart, NotReplayable
from kreplay.model.fixture import Fixture, Step, is_relative
from kreplay.model.records import Call, Callback, Delivery, Output, Read, Snapshot
from kreplay.model.trace import Trace
from kreplay.model.wire import to_tap
from kreplay.replay.builds import Build
from kreplay.replay.spawn import start_process
from kreplay.tap.core import channel, wire
from kreplay.tap.core.build import entry_point
from kreplay.tap.replay.fork_server import HANG_SIGNAL

_HELLO_SECONDS = 20
_WORTH_HOLDING_STEPS = 4
_LEVELS = 32
_ANSWER = tuple[bool, int, bytes, bytes, bytes]


@dataclass(frozen=True)
class Caps:
    """What one step may use before it counts as hung, or as out of memory."""

    step_seconds: float
    cpu_seconds: float = 0  # 0 for no cap beside the one on real time
    memory_bytes: int = limits.REPLAY_MEMORY_BYTES


@dataclass(frozen=True)
class Probe:
    """What the host is to look at, and who hears its topic and content. An answer goes over the link."""

    settings: dict[str, Any]
    hear: Callable[[str, Any, socket.socket], object]


class _Environment(msgspec.Struct):
    python: str
    files: dict[str, str]
    packages: dict[str, str]


@dataclass(frozen=True)
class _Level:
    """A process that stands still after this snapshot and these steps, ready to be forked."""

    snapshot: Snapshot | None
    steps: tuple[Step, ...]
    trace: Trace

    def leads_to(self, fixture: Fixture) -> bool:
        at_first_poll = self.snapshot is None and not self.steps
        same_start = at_first_poll or self.snapshot is fixture.snapshot
        return same_start and self.steps == fixture.steps[: len(self.steps)]


class HostClient:
    """One build, started for one fixture and its variants. Not for use by two threads at once."""

    def __init__(
        self,
        fixture: Fixture,
        build: Build,
        hang_after: float | None = None,
        probe: Probe | None = None,
        coverage: bool = False,
    ) -> None:
        """Only a host that is started with `coverage` can measure it; see `play`."""
        if fixture.gap is not None:
            hint = "The ring was full, or no snapshot fitted the window. `kreplay inspect` shows what there is."
            raise NotReplayable(f"the fixture lacks records at seq {fixture.seq_of(fixture.gap)}", hint)
        self.build, self._fixture, self._probe = build, fixture, probe
        self._hang_after = hang_after or fixture.process.hang_after
        self.caps = Caps(hang_after or min(max(fixture.process.hang_after, 1), limits.STEP_SECONDS))
        self._levels: list[_Level] = []
        if failures.may_be_out_of_memory(fixture.failure):
            # The container's limit is not known, so any large growth within the window stands for it.
            self.caps = Caps(hang_after or limits.STEP_SECONDS, memory_bytes=limits.VARIANT_MEMORY_BYTES)
        self.can_fork = True  # at its first poll; known once a play has asked for that
        self._can_hold = True
        self._given_hang_after, self._coverage = hang_after, coverage
        self._environment: _Environment | None = None
        self.layers: list[str] = []
        self._process = start_process(fixture, build)

    def another(self) -> "HostClient":
        return HostClient(self._fixture, self.build, self._given_hang_after, coverage=self._coverage)

    def __enter__(self) -> "HostClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def _greet(self) -> _Environment:
        """Put off until needed, so that several hosts start side by side."""
        if self._environment is None:
            self.layers = ["seams", *self._receive(list[str], _HELLO_SECONDS)]
            fixture = self._fixture
            names = [name for name, _ in fixture.code.files if is_relative(name)]
            served = (Read, Call, Output, Delivery, Callback)
            self._send(
                {
                    "root": self._process.root,
                    "scratch": self._process.scratch,
                    "process": msgspec.to_builtins(fixture.process),
                    "prologue": [to_tap(record) for record in fixture.prologue if isinstance(record, served)],
                    "files": names,
                    "environment": dict(self.build.environment),
                    "hang_after": self._hang_after,
                    "probe": self._probe and self._probe.settings,
                    "approximate": is_approximate(fixture),
                    "coverage": self._coverage,
                }
            )
            self._environment = self._receive(_Environment, _HELLO_SECONDS)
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
        return changes + (["the environment"] if self.build.environment else [])

    def lacking(self) -> list[str]:
        """Files that the recorded run used and this build does not have."""
        return [name for name, digest in self._greet().files.items() if not digest]

    def drift(self) -> list[str]:
        """How the interpreter and the libraries differ from the recorded ones."""
        here, fixture = self._greet(), self._fixture
        versions = [("Python", fixture.process.python, here.python)]
        versions += [(name, version, here.packages.get(name, "none")) for name, version in fixture.code.packages]
        return [f"{name} {then} → {now}" for name, then, now in versions if then and then != now]

    def play(
        self,
        fixture: Fixture,
        caps: Caps | None = None,
        shared: int | None = None,
        pipelined: bool = False,
        cover_from: int | None = None,
    ) -> Trace:
        """Replay a fixture, or a variant of this host's.

        `shared` is how many steps at its start later plays will have in common with it. Where the build can be
        forked there, they do not play those again. `cover_from` is the index of the step from which the trace's
        `arcs` are measured, and is not less than `shared`.
        """
        self._greet()
        while self._levels and (not self._levels[-1].leads_to(fixture) or (pipelined and self._levels[-1].steps)):
            self._levels.pop()
            self._send(None)
        if shared is not None:
            self._hold(None, ())
            if not pipelined:
                self._hold(fixture.snapshot, fixture.steps[:shared])
        modes = {"pipelined": pipelined, "variant": fixture.recorded_steps is not None}
        return self._run(fixture.snapshot, fixture.steps, caps or self.caps, cover_from, **modes)[1]

    def _hold(self, snapshot: Snapshot | None, steps: tuple[Step, ...]) -> None:
        top = self._levels[-1] if self._levels else None
        restores = top is None or (snapshot is not None and top.snapshot is None)
        is_further = top is not None and len(steps) >= len(top.steps) + _WORTH_HOLDING_STEPS
        if (restores or is_further) and self._can_hold and len(self._levels) < _LEVELS:
            held, trace = self._run(snapshot, steps, self.caps, hold=True)
            if held:
                self._levels.append(_Level(snapshot, steps, trace))
            else:
                self._can_hold, self.can_fork = False, top is not None and top.trace.started

    def _run(
        self,
        snapshot: Snapshot | None,
        steps: tuple[Step, ...],
        caps: Caps,
        cover_from: int | None = None,
        **modes: bool,
    ) -> tuple[bool, Trace]:
        top = self._levels[-1] if self._levels else _Level(None, (), Trace())
        plan = {
            "snapshot": (snapshot.client, snapshot.state_json) if snapshot and top.snapshot is None else None,
            "steps": [step.for_host for step in steps[len(top.steps) :]],
            **dict.fromkeys(("hold", "pipelined", "variant"), False),
            "cover_from": cover_from,
            **modes,
            **vars(caps),
        }
        self._send(plan)
        held, status, events, stacks, log = self._answer()
        try:
            trace = top.trace.continued(events, log.decode(errors="replace"))
        except wire.WireError as error:
            raise self._gone(f"its host reported nonsense ({error})") from None
        if not held:
            self._note_end(trace, status, stacks.decode(errors="replace"), caps)
        return held, trace

    def _answer(self) -> Any:
        while self._probe is not None:
            message = self._receive(list[Any], None)
            try:
                if len(message) != 2:
                    return msgspec.convert(message, _ANSWER, builtin_types=(bytes,))
                self._probe.hear(message[0], message[1], self._process.link)
            except (msgspec.MsgspecError, TypeError, LookupError, ValueError):
                raise self._gone("its host reported nonsense") from None
        return self._receive(_ANSWER, None)

    def _note_end(self, trace: Trace, status: int, stacks: str, caps: Caps) -> None:
        code, root = os.waitstatus_to_exitcode(status), self._process.root
        if code == -HANG_SIGNAL:
            seconds = caps.cpu_seconds or caps.step_seconds if trace.started else limits.BUILD_START_SECONDS
            trace.end(code, failures.hung(f"no poll for {seconds:.3g} s", stacks, root))
        else:
            trace.end(code, failures.killed(-code, stacks, root) if code < 0 else None)

    def _send(self, message: object) -> None:
        try:
            channel.send(self._process.link.fileno(), message)
        except OSError:
            raise self._gone("its host has ended") from None

    def _receive(self, shape: Any, seconds: float | None) -> Any:
        if not select.select([self._process.link], [], [], seconds)[0]:
            raise self._gone(f"no Python interpreter loaded the tap within {seconds} s")
        try:
            data = channel.receive(self._process.link.fileno(), 2 * limits.REPLAY_FILE_BYTES)
            return msgspec.convert(next(wire.decode(data))[1], shape, builtin_types=(bytes,))
        except (EOFError, OSError, StopIteration, wire.WireError, msgspec.ValidationError):
            raise self._gone("its host has ended" if self.layers else "the command did not load the tap") from None

    def _gone(self, cause: str) -> BuildDidNotStart:
        last_words = self._process.log().strip().splitlines()[-1:]
        message = ": ".join([f"{self.build.title} did not start", cause, *(line[:300] for line in last_words)])
        return BuildDidNotStart(message, "The command must start Python 3.10 or later, as in `-- python service.py`.")


def _invocation(arguments: list[str]) -> list[str]:
    kind, index = entry_point(arguments)
    return [os.path.basename(arguments[index]), *arguments[index + 1 :]] if kind else []
