"""Looks into a replay while it runs: for a debugger, for the state at a step, or for the build's invariants.

A probe talks to the controller over the host's own channel, which is idle while a plan is played. So the sandbox
stays as it is, and the build never holds the user's terminal.
"""

from __future__ import annotations

import marshal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from ...core import channel, limits, wire
from ..fork_server import ForkServer
from ..player import Player


class Probe:
    """By itself it reports the names of invariants. Steps are counted from 0, and the prologue is -1."""

    def __init__(self, player: Player, settings: dict[str, Any]) -> None:
        self.player, self.settings = player, settings
        self.lock = threading.RLock()

    def tell(self, topic: str, content: object = None) -> None:
        with self.lock:
            channel.send(self.player.server.link, (topic, content))

    def ask(self, topic: str, content: object = None) -> Any:
        with self.lock:
            self.tell(topic, content)
            return marshal.loads(channel.receive(self.player.server.link, limits.MIB))

    def own_frame(self) -> FrameType | None:
        frame: FrameType | None = sys._getframe()
        while frame is not None and self.player.code.name_of(frame.f_code.co_filename) is None:
            frame = frame.f_back
        return frame

    def starts(self) -> None:
        """Before the build's first line."""

    def step_begins(self, index: int) -> None:
        """Also for each empty poll after the last step."""

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        """Not for a failure that the recorded run also survived in this step."""


def _make(player: Player, settings: dict[str, Any]) -> Probe:
    if settings["kind"] == "pdb":
        from .console import ConsoleProbe

        return ConsoleProbe(player, settings)
    if settings["kind"] == "editor":
        from .editor import EditorProbe

        return EditorProbe(player, settings)
    if settings["kind"] == "state":
        from .listing import StateProbe

        return StateProbe(player, settings)
    return Probe(player, settings)


class ProbedPlayer(Player):
    def __init__(self, setup: dict[str, Any], server: ForkServer) -> None:
        super().__init__(setup, server)
        self.probe = _make(self, setup["probe"])
        self._survived: set[str] = set()
        self._reported: BaseException | None = None

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        super().add_invariant(name, check)
        self.probe.tell("invariant", str(name))

    def begin(self, step: list[Any]) -> None:
        with self.probe.lock:  # while another thread is in a debugger, the replay stands still
            super().begin(step)
        self._survived = {record[1] for record in step[1:] if record[0] == wire.FAILURE}
        self.probe.step_begins(self.step_number - 1)

    def idle(self, seconds: float | None, first: bool) -> None:
        self._survived = set()
        self.probe.step_begins(self.step_number)
        with self.probe.lock:
            super().idle(seconds, first)

    def fail(
        self, kind: str, error: BaseException | None = None, subject: str = "", message: str = "", at: Any = None
    ) -> None:
        ignored = kind in ("manual", *self._survived) or (kind == "logged_error" and not self.scheduler.started)
        if not ignored and (error is None or error is not self._reported or kind == "crash"):
            self._reported = error
            _, _, name, text, *_ = self.failures.describe(kind, error, subject, message, brief=True)
            self.probe.fails(": ".join(filter(None, [kind, name, text])), error, fatal=kind == "crash")
        super().fail(kind, error, subject, message, at)

    def incomplete(self, needed: str) -> NoReturn:
        if not self.scheduler.finished:
            self.probe.fails(f"incomplete: the build needs {needed}", None, fatal=True)
        super().incomplete(needed)

    def hang(self) -> NoReturn:
        self.probe.fails("hang", None, fatal=True)
        super().hang()
