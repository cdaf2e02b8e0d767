"""Finds the recorded answer to a call that the build makes to a database, a web service or the like.

The methods that seams call are described in `core.interfaces.replaying.Calls`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.recorded import Call, CallKey
from ..core.supplied import SuppliedAnswer
from .unit_order import Owners


class Calls:
    def __init__(self, prologue: list[Call], owners: Owners | None = None) -> None:
        self._owners = owners or Owners()
        self.lasting = [call for call in prologue if call.lasting]
        self._unused_lasting = list(self.lasting)
        self.unused = [call for call in prologue if not call.lasting]  # of the current step, in recorded order
        self.latest = {call.key: call for call in prologue}  # of all steps so far
        self.history: list[Call] = []
        self.step_began = 0  # where the current step starts in `history`
        self.in_variant = False
        self.recorded = tuple(self.unused)
        self.supplied: Sequence[SuppliedAnswer] = ()

    def begin(self, calls: list[Call]) -> None:
        """Start a step. The last step's unused calls join the history, since they too say what the outside held."""
        if self.unused:  # they go before the calls that the build did make, whose writes may have outdated them
            self.history[self.step_began : self.step_began] = self.unused
        self.step_began, self.unused = len(self.history), calls
        self.recorded = tuple(calls)
        for call in calls:
            self.latest[call.key] = call

    def exact(self, key: CallKey) -> Call | None:
        """Use up the step's next answer to this very request, or else the next lasting one. The last of those stays."""
        if (own := self._own(key)) is not None:
            return self.claim(lambda call: call is own)
        for calls in (self.unused, self._unused_lasting):
            for index, call in enumerate(calls):
                if call.key == key:
                    return calls.pop(index)
        latest = self.latest.get(key)
        return latest if latest and latest.lasting else None

    def _own(self, key: CallKey) -> Call | None:
        """Units of work may make the same request and get different answers."""
        return self._owners.own(call for call in self.unused if call.key == key) if self._owners.numbers else None

    def earlier(self, key: CallKey) -> Call | None:
        """The latest answer to this request in any step so far. For answers that do not depend on when one asks."""
        return self.latest.get(key)

    def claim(self, fits: Callable[[Call], bool]) -> Call | None:
        for index, call in enumerate(self.unused):
            if fits(call):
                return self.unused.pop(index)
        return None

    def awaits(self, seam: str, operation: str) -> bool:
        return any((call.seam, call.operation) == (seam, operation) for call in self.unused)

    def ahead_of(self, wanted: Call) -> list[Call]:
        ahead: list[Call] = []
        own = self._own(wanted.key)
        for call in self.unused:
            if call is own or (own is None and call.key == wanted.key):
                return ahead
            if call.seam == wanted.seam and not call.lasting:
                ahead.append(call)
        return []

    def next_write(self, seam: str) -> Call | None:
        return next((call for call in self.unused if call.effect and call.seam == seam), None)

    def served_in_step(self) -> list[Call]:
        return self.history[self.step_began :][::-1]
