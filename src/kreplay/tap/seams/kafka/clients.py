"""A client's number and settings, and which of the recorded clients a replayed one is."""

from __future__ import annotations

import itertools
import json
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary, ref

from ...core import limits
from ...core.base import Request
from ...core.values import leaves
from ...core.values.shapes import class_name

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

SEAM = "kafka"
_numbers = itertools.count()
by_number: WeakValueDictionary[int, Any] = WeakValueDictionary()


class Client:
    """The tap's side of one client. It is the instance's only added attribute, `_kreplay`."""

    kind = ""

    def __init__(self, instance: Any, settings: dict[str, Any]) -> None:
        self.number = next(_numbers)
        self.instance, self.settings = ref(instance), settings
        self.callbacks: dict[str, Any] = {}
        instance.__dict__["_kreplay"] = self

    def number_setting(self, name: str, default: float) -> float:
        try:
            return float(self.settings.get(name, default))
        except (TypeError, ValueError):
            return default

    def is_on(self, name: str) -> bool:
        return str(self.settings.get(name)).lower() in ("true", "1", "t")

    def _description(self, tap: Tap) -> dict[str, str]:
        plain = {str(name): value for name, value in self.settings.items() if isinstance(value, str | int | float)}
        return {name: tap.masker.setting(name, str(value)) for name, value in plain.items()}

    def describe(self, recorder: Recording) -> None:
        by_number[self.number] = self
        if self.number < limits.CLIENTS_DESCRIBED:
            recorder.note_call(Request(SEAM, self.kind, self._description(recorder), lasting=True), self.number)

    def identify(self, player: Replaying) -> list[int]:
        """Take the number of the recorded client that is most like this one, and return all that are as like.

        The order of making says little: threads make their clients in any order, and a fix may add one.
        """
        mine = self._description(player).items()
        likeness = {
            number: len(mine & settings.items())
            for number, settings in recorded(player, self.kind)
            if isinstance(settings, dict)
        }
        alike = [number for number, count in likeness.items() if count == max(likeness.values())]
        self.take_number([*alike, *likeness])
        return alike

    def take_number(self, choices: list[int]) -> None:
        """The first that no other open client has."""
        free = (number for number in choices if by_number.get(number, self) is self)
        if by_number.get(self.number) is self:
            del by_number[self.number]
        self.number = next(free, self.number if self.number >= limits.CLIENTS_DESCRIBED else -1 - next(_numbers))
        by_number[self.number] = self


def recorded(player: Replaying, operation: str) -> list[tuple[int, Any]]:
    """The lasting calls whose answer is a client's number: each number, with the call's arguments."""
    calls = [call for call in player.calls.lasting if (call.seam, call.operation) == (SEAM, operation)]
    return [(int(call.answer), json.loads(call.request)) for call in calls if call.answer.isdigit()]


def allow_in_state(*classes: type) -> None:
    """State may hold a client that was made after the first poll. It stands for the replay's own."""

    def find(number: int) -> Any:
        if number not in by_number:
            raise LookupError("it has not made that client by now")
        return by_number[number].instance()

    leaves.register("client", " ".join(map(class_name, classes)), lambda client: client._kreplay.number, find)
