"""The controller's end of the channel to one host: sends plans, and turns the answers into traces.

`kreplay.tap.core.host_protocol` describes the messages. A host runs the build's code, so nothing from it is trusted.
"""

import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import failures, limits
from kreplay.model.errors import BuildDidNotStart
from kreplay.model.fixture import Fixture
from kreplay.model.trace import Trace
from kreplay.replay.builds import Build
from kreplay.replay.spawn import start_process
from kreplay.tap.core import channel, wire
from kreplay.tap.core.host_protocol import HANG_SIGNAL, Answer, Plan, ProbeSettings, Setup

_GREETING_SECONDS = 20


@dataclass(frozen=True)
class ProbeRequest:
    """Asks the host to look into the replay. `hear` gets each message's topic and content, and the link to reply on."""

    settings: ProbeSettings
    hear: Callable[[str, Any, socket.socket], object]


class Environment(msgspec.Struct):
    """What the build has in place of the recorded run's interpreter, files and packages."""

    python: str
    files: dict[str, str]  # name → digest, which is empty for a missing file
    packages: dict[str, str]


class HostConnection:
    """Each method raises BuildDidNotStart if the host has ended, or has sent something malformed."""

    def __init__(self, fixture: Fixture, build: Build, probe: ProbeRequest | None) -> None:
        self._build, self._probe = build, probe
        self._process = start_process(fixture, build)
        self.root, self.scratch = self._process.root, self._process.scratch
        self.feed = self._process.feed  # None for a host in another container
        self.layers: list[str] = []  # of isolation; known after `greet`

    def close(self) -> None:
        self._process.close()

    def greet(self, setup: Setup) -> Environment:
        self.layers = ["seams", *self._receive(list[str], _GREETING_SECONDS)]
        self._send(setup.to_wire())
        environment: Environment = self._receive(Environment, _GREETING_SECONDS)
        return environment

    def leave_checkpoint(self) -> None:
        self._send(None)

    def run(self, plan: Plan) -> Answer:
        """Blocks until the plan has been played. The host itself enforces the time limits."""
        self.start(plan)
        return self.answer()

    def start(self, plan: Plan) -> None:
        self._send(plan.to_wire())

    def has_answered(self, seconds: float) -> bool:
        """Waits for at most so long."""
        return bool(select.select([self._process.link], [], [], seconds)[0])

    def answer(self) -> Answer:
        while True:
            message = self._receive(list[Any], None)
            try:
                if self._probe is None or len(message) != 2:
                    return msgspec.convert(message, Answer, builtin_types=(bytes,))
                topic, content = message
                self._probe.hear(topic, content, self._process.link)
            except (msgspec.MsgspecError, TypeError, LookupError, ValueError):
                raise self.error("it sent a malformed message") from None

    def trace_of(self, plan: Plan, answer: Answer, before: Trace) -> Trace:
        """`before` is the trace up to where the answer's events begin."""
        with self.decoding_events():
            return self.ended(before.continued([answer.events]), plan, answer)

    @contextmanager
    def decoding_events(self) -> Iterator[None]:
        try:
            yield
        except wire.WireError as error:
            raise self.error(f"it sent a malformed message ({error})") from None

    def ended(self, trace: Trace, plan: Plan, answer: Answer) -> Trace:
        """Adds to a trace how its play ended."""
        trace.log = answer.log.decode(errors="replace") or trace.log
        if answer.checkpointed:
            return trace
        code, stacks = os.waitstatus_to_exitcode(answer.status), answer.stacks.decode(errors="replace")
        if code == -HANG_SIGNAL:
            in_step = plan.cpu_seconds or plan.step_seconds
            seconds = in_step if trace.started else max(limits.BUILD_START_SECONDS, plan.step_seconds)
            trace.end(code, failures.hung(f"no poll for {seconds:.3g} s", stacks, self.root))
        else:
            trace.end(code, failures.killed(-code, stacks, self.root) if code < 0 else None)
        return trace

    def _send(self, message: object) -> None:
        try:
            channel.send(self._process.link.fileno(), message)
        except OSError:
            raise self.error("its process has ended") from None

    def _receive(self, shape: Any, seconds: float | None) -> Any:
        if not select.select([self._process.link], [], [], seconds)[0]:
            raise self.error(f"no Python interpreter loaded the tap within {seconds} s")
        try:
            data = channel.receive(self._process.link.fileno(), 2 * limits.REPLAY_FILE_BYTES)
            _, message = next(wire.decode(data))
            return msgspec.convert(message, shape, builtin_types=(bytes,))
        except (EOFError, OSError, StopIteration, wire.WireError, msgspec.ValidationError):
            raise self.error("its process has ended" if self.layers else "the command did not load the tap") from None

    def error(self, cause: str) -> BuildDidNotStart:
        last_line = self._process.log().strip().splitlines()[-1:]
        message = ": ".join([f"{self._build.title} did not start", cause, *(line[:300] for line in last_line)])
        return BuildDidNotStart(message, "The command must start Python 3.10 or later, as in `-- python service.py`.")
