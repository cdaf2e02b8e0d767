"""The state that all Kafka clients of a recorded process share. The recorder owns it: see `Tap.session`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import limits
from ....core.base import Request
from ..common import SEAM, Client, Settings
from ..in_flight import InFlight
from .snapshot_points import SnapshotPoints

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording


class Session:
    def __init__(self, recorder: Recording) -> None:
        self.client_numbers = itertools.count()
        self.tickets = itertools.count(1)  # a ticket pairs an output with its delivery report
        self.in_flight: InFlight = {}
        self.snapshot_points = SnapshotPoints(recorder)
        # A consumer's number → its `save_last_messages`, which is called when another consumer starts.
        self.savers: dict[int, Callable[[], None]] = {}


class RecordedClient(Client):
    def __init__(self, recorder: Recording, guard: Guard, instance: Any, settings: Settings) -> None:
        self.recorder, self.guard, self.session = recorder, guard, recorder.session(Session)
        super().__init__(next(self.session.client_numbers), instance, settings)

    @property
    def is_described(self) -> bool:
        """Whether the prologue has room for this client. A service may make a new one for every message."""
        return self.number < limits.CLIENTS_DESCRIBED

    def note_settings(self) -> None:
        """Called once the real client exists. A replay tells its clients apart by their settings."""
        if self.is_described:
            request = Request(SEAM, self.kind, self.masked_settings(self.recorder), lasting=True)
            self.recorder.note_call(request, self.number)
