"""The state that all Kafka clients of a replay share, and the rules for telling which recorded client is which."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from ....core import limits
from ....core.real import RLock
from ..common import SEAM, Client
from ..in_flight import InFlight

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


class Session:
    """The player owns it: see `Tap.session`."""

    def __init__(self, player: Replaying) -> None:
        self._player = player
        self._unrecorded_numbers = itertools.count(-1, -1)
        self._made = itertools.count()
        self.by_number: WeakValueDictionary[int, Client] = WeakValueDictionary()
        self.in_flight: InFlight = {}
        self.output_lock = RLock()
        # The replay starts in mid-stream. The clients may have done anything between start-up and the window.
        self.skips_ahead = False
        self.on_skip: list[Callable[[], None]] = []

    def next_number(self) -> int:
        """The number that the recorder would give the next client."""
        return next(self._made)

    def recorded(self, operation: str) -> list[tuple[int, object]]:
        """The prologue's calls whose answer is a client's number. Gives each number with the call's arguments."""
        calls = [call for call in self._player.calls.lasting if (call.seam, call.operation) == (SEAM, operation)]
        return [(int(call.answer), json.loads(call.request)) for call in calls if call.answer.isdigit()]

    def identify(self, client: Client) -> list[int]:
        """Give a new client the number of the recorded one with the closest settings. Returns all that are as close.

        The order in which clients are made says little: threads make theirs in any order, and a fix may add one.
        """
        own = client.masked_settings(self._player).items()
        shared = {
            number: len(own & settings.items())
            for number, settings in self.recorded(client.kind)
            if isinstance(settings, dict)
        }
        closest = [number for number, count in shared.items() if count == max(shared.values())]
        self.renumber(client, [*closest, *shared])
        return closest

    def renumber(self, client: Client, choices: Iterable[int]) -> None:
        """Give the client the first of these numbers that no other client has, or else one that no record has."""
        if self.by_number.get(client.number) is client:
            del self.by_number[client.number]
        free = next((number for number in choices if number not in self.by_number), None)
        if free is not None:
            client.number = free
        elif client.number < limits.CLIENTS_DESCRIBED:  # later clients are known only by the order of their making
            client.number = next(self._unrecorded_numbers)
        self.by_number[client.number] = client

    def instance_of(self, number: int) -> object:
        """The build's own consumer or producer, for a snapshot that holds one."""
        if number not in self.by_number:
            raise LookupError("it has not made that client by now")
        return self.by_number[number].instance()

    def skip_ahead(self) -> None:
        """Called when a poll is about to restore the snapshot."""
        self.skips_ahead = True
        for forget in self.on_skip:
            forget()
