"""Answers the calls to a boundary's methods from the recording."""

from __future__ import annotations

import json
import re
from functools import wraps
from typing import TYPE_CHECKING, Any

from ....core import callers
from ....core.patching import Function
from ....core.recorded import Call
from ..common import LARGE, UNREAD, is_cancellation
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher, await_cancellation
from .common import DECLARATION, Boundary, Invocation, Method

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

# Part of the name of an error that says nothing about the request.
_PASSING_ERRORS = r"Connect|Timeout|Cancelled|Unavailable|Reconnect|NotPrimary|BusyLoading|ReadOnly|WatchError|NoScript"


def declared(player: Replaying) -> list[str]:
    """The boundaries that the recorded run declared."""
    return [str(json.loads(call.request)) for call in player.calls.lasting if call.seam == DECLARATION]


class BoundaryReplayer(Matcher):
    def __init__(self, player: Replaying, boundary: Boundary) -> None:
        super().__init__(player)
        self.boundary = boundary

    def install(self) -> None:
        for method in list(self.boundary.methods()):
            setattr(method.owner, method.name, self.wrapper(method))

    # What a seam may define

    def check(self, call: Invocation) -> None:
        """Raise what the library raises for arguments that it would never send."""

    def result_of(self, call: Invocation, recorded: Call) -> Any:
        """What the method returns, if the recorded call did not raise."""
        return self.value_of(recorded)

    def target(self, call: Call) -> str:
        """What the call is about, such as a table. A write outdates what was read from the same target."""
        return ""

    def shape(self, call: Call) -> str:
        return f"{call.operation} {self.target(call)}".rstrip()

    def disturbs(self, write: Call, read: Call) -> bool:
        written, wanted = self.target(write), self.target(read)
        return written == wanted or not written or not wanted

    def outcome(self, call: Call) -> str:
        if call.error is None:
            return ACCEPTED
        class_name = call.error.partition(",")[0]
        return UNAVAILABLE if re.search(_PASSING_ERRORS, class_name) else REFUSED

    # What those use

    def value_of(self, recorded: Call) -> Any:
        return self.player.value(recorded.answer, f"the answer to {recorded.operation}")

    def read_past_the_end(self, recorded: Call, cut: object) -> None:
        """Called when the build reads past the recorded part of a stream. Raises the error that ended it, if any."""
        if cut in (UNREAD, LARGE):
            why = "the recorded run did not read" if cut == UNREAD else "was too large to record"
            self.player.incomplete(f"a part of the answer to {self.shape(recorded)[:200]} that {why}")
        if isinstance(cut, BaseException):
            raise cut

    # The wrappers

    def begin(self, method: Method, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Invocation | None:
        """None if the library handles the call. If it then needs the network, the replay refuses that."""
        call = Invocation(method, arguments, keywords)
        if callers.caller(self.player.code) is callers.TELEMETRY or (request := self.boundary.describe(call)) is None:
            return None
        call.request = request
        return call

    def answer(self, call: Invocation) -> Any:
        try:
            self.check(call)
        except Exception:
            self.refused(call)
            raise
        recorded = self.find(call.request)
        if recorded.error is not None:
            raise self.player.value(recorded.error, f"the error from {recorded.operation}")
        if call.request.lasting:  # see `BoundaryRecorder.write_value`
            recorded = recorded._replace(answer=json.dumps(json.loads(recorded.answer).get("value")))
        return self.result_of(call, recorded)

    def supplied(self, asked: Call) -> Call | None:
        found = super().supplied(asked)
        return found._replace(answer=f'{{"value":{found.answer}}}') if found and asked.lasting else found

    def refused(self, call: Invocation) -> None:
        """The library refuses the call. It was recorded all the same, so it is reported too."""
        self.player.look_up(call.request)

    async def answer_async(self, call: Invocation) -> Any:
        await self.await_turn(call.request)
        try:
            return self.answer(call)
        except BaseException as error:
            if not is_cancellation(error):
                raise
        return await await_cancellation(self.player, f"{call.request.seam} {call.request.operation}")

    def wrapper(self, method: Method) -> Function:
        def call(*arguments: Any, **keywords: Any) -> Any:
            invocation = self.begin(method, arguments, keywords)
            return method.original(*arguments, **keywords) if invocation is None else self.answer(invocation)

        async def call_async(*arguments: Any, **keywords: Any) -> Any:
            invocation = self.begin(method, arguments, keywords)
            return await (
                method.original(*arguments, **keywords) if invocation is None else self.answer_async(invocation)
            )

        return wraps(method.original)(call_async if method.is_async else call)
