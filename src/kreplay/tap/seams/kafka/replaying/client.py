"""Answers a client's commands and questions, such as `commit` and `position`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ....core.base import Request
from ....core.recorded import Call
from ....core.sites import package_of
from ..common import (
    COMMANDS,
    QUESTIONS,
    SEAM,
    Arguments,
    Client,
    Function,
    Keywords,
    Settings,
    is_async,
    named_as,
    request_for,
)
from .session import Session

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

UNKNOWN = object()
# Answers that a service only passes on, so any will do.
_OPAQUE_ANSWERS = {"consumer_group_metadata": b"", "group_metadata": None, "memberid": None}
_TRACERS = ("ddtrace", "opentelemetry")  # they ask questions that the recorded run may not have asked, and need none


class ReplayedClient(Client):
    """A subclass for each library says what the real client would do with a call."""

    def __init__(self, player: Replaying, instance: Any, settings: Settings) -> None:
        self.player, self.session = player, player.session(Session)
        super().__init__(self.session.next_number(), instance, settings)
        self.candidates = self.session.identify(self)  # the recorded clients that this one may be
        self.closed = False

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        """Raise what the real client would raise for this call before it needs a broker."""

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        """Whether a command that has passed `check` should get this recorded error.

        `exact` says whether the recorded command had the same arguments.
        """
        return True

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        """Follow a command that succeeds, and return its result. `recorded` is UNKNOWN for a new command."""
        return None if recorded is UNKNOWN else recorded

    def command_failed(self, name: str) -> None:
        """Follow a command that raises its recorded error."""

    def infer(self, name: str, given: list[object], is_last_resort: bool) -> object:
        """The answer to a question that this step has not recorded, or UNKNOWN."""
        return UNKNOWN

    def command(self, name: str, arguments: Arguments, keywords: Keywords) -> object:
        """A command with other arguments than the recorded one gets that one's error, but never its result."""
        player = self.player
        exact = player.look_up(request_for(name, arguments, keywords))
        call = exact or player.calls.claim(lambda other: (other.seam, other.operation) == (SEAM, name))
        error = player.value(call.error, f"the error of {name}") if call and call.error else None
        try:
            self.check(name, arguments, keywords)
        except Exception as refusal:
            if exact is None or type(refusal) is not type(error):
                raise
        else:
            if error is None or not self.could_raise(error, name, arguments, keywords, exact is not None):
                recorded = player.answer(exact) if exact and error is None else UNKNOWN
                return self.carry_out(name, arguments, keywords, recorded)
            self.command_failed(name)
        raise error  # also for a refusal that the recording holds, since that has the real client's own words

    def question(self, name: str, arguments: Arguments, keywords: Keywords, caller: str) -> object:
        player, request = self.player, request_for(name, arguments, keywords)
        call = player.look_up(request)
        self.check(name, arguments, keywords)
        if call is None:
            call = player.look_up(request_for(name, arguments, keywords, lasting=True), earlier=True)
            inferred = self.infer(name, [*arguments, *keywords.values()], is_last_resort=call is None)
            if inferred is not UNKNOWN:
                return inferred
        return answer_question(player, request, call, caller)


def answer_question(player: Replaying, request: Request, call: Call | None, caller: str) -> object:
    """Ends the replay if the answer is missing and matters. `caller` is the file that asked."""
    if call is not None:
        return player.answer(call)
    if request.operation not in _OPAQUE_ANSWERS and package_of(caller) not in _TRACERS:
        player.unanswered(request)
    return _OPAQUE_ANSWERS.get(request.operation)


def answering(real: Any, name: str) -> Function:
    """A method to use in place of the real one. It passes each call on to the instance's `ReplayedClient`."""

    def answer(instance: Any, arguments: Arguments, keywords: Keywords, caller: str) -> object:
        client: ReplayedClient = instance._kreplay
        if name in COMMANDS:
            return client.command(name, arguments, keywords)
        return client.question(name, arguments, keywords, caller)

    def method(self: object, /, *arguments: object, **keywords: object) -> object:
        return answer(self, arguments, keywords, sys._getframe(1).f_code.co_filename)

    async def coroutine(self: Any, /, *arguments: object, **keywords: object) -> object:
        player: Replaying = self._kreplay.player
        if player.background.may_wait():
            await player.background.await_answer_in_task(player.key_of(request_for(name, arguments, keywords)))
        return answer(self, arguments, keywords, "")

    return named_as(coroutine if is_async(real) else method, real)


def answer_calls(cls: type) -> None:
    """Patch a pure-Python client's commands and questions."""
    for name in COMMANDS | QUESTIONS:
        if hasattr(cls, name):
            setattr(cls, name, answering(getattr(cls, name), name))
