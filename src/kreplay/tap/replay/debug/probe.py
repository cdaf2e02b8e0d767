"""The base of the probes, which look into a running replay: for a debugger, a step's state, or the build's invariants.

A probe talks to the controller over the host's own channel, which is idle while a plan is played. So the sandbox
stays as it is, and the build never gets the user's terminal. `kreplay.replay.probing` is the other end.
"""

from __future__ import annotations

import marshal
import threading

from ...core import channel, limits
from ...core.host_protocol import ProbeSettings
from ..observer import Observer
from ..player import Player


class Probe(Observer):
    """By itself it reports only the names of invariants. Steps are counted from 0, and the start-up is -1."""

    def __init__(self, player: Player, settings: ProbeSettings) -> None:
        self.player, self.settings = player, settings
        self.lock = threading.RLock()  # held while a thread talks to the controller, or stands in a debugger
        self._last_error: BaseException | None = None

    def tell(self, topic: str, content: object = None) -> None:
        with self.lock:
            channel.send(self.player.server.link, (topic, content))

    def ask(self, topic: str, content: object = None) -> object:
        with self.lock:
            self.tell(topic, content)
            return marshal.loads(channel.receive(self.player.server.link, limits.MIB))

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        """Called once for each failure. After a `fatal` one, the replay ends."""

    def invariant_added(self, name: str) -> None:
        self.tell("invariant", str(name))

    def wait_for_debugger(self) -> None:
        with self.lock:
            pass

    def failure(self, kind: str, error: BaseException | None, subject: str, message: str) -> None:
        # One exception may be logged and then sent to a dead-letter topic. Stop again only if it becomes a crash.
        if error is None or error is not self._last_error or kind == "crash":
            self._last_error = error
            described = self.player.failures.describe(kind, error, subject, message, brief=True)
            self.fails(": ".join(filter(None, [kind, described.type, described.message])), error, kind == "crash")

    def stops(self, reason: str) -> None:
        self.fails(reason, None, fatal=True)
