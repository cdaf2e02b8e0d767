"""A client's commands and questions. A changed build may give a command that the recording does not hold. It may
not ask such a question, unless the answer follows from what it has been served."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...core.base import Request
from ...core.sites import package_of
from .clients import SEAM

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying

COMMANDS = frozenset(
    """
    assign unassign incremental_assign incremental_unassign unsubscribe pause resume seek seek_to_beginning
    seek_to_end commit store_offsets purge init_transactions begin_transaction send_offsets_to_transaction
    commit_transaction abort_transaction bootstrap
    """.split()  # noqa: SIM905
)
QUESTIONS = frozenset(
    """
    assignment committed position get_watermark_offsets offsets_for_times memberid list_topics cluster_id
    consumer_group_metadata group_metadata highwater last_stable_offset last_poll_timestamp beginning_offsets
    end_offsets seek_to_committed paused subscription topics partitions_for_topic partitions_for
    bootstrap_connected metrics
    """.split()  # noqa: SIM905
)
UNKNOWN: Any = object()
_OPAQUE = {"consumer_group_metadata": b"", "group_metadata": None, "memberid": None}  # a service only passes these on
_TRACERS = ("ddtrace", "opentelemetry")
_IS_COROUTINE = 0x80

Method = Callable[..., Any]


def is_async(function: Any) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & _IS_COROUTINE)


def named_as(method: Method, real: Any, name: str) -> Method:
    method.__name__, method.__qualname__, method.__doc__ = name, getattr(real, "__qualname__", name), real.__doc__
    return method


def _brief(value: Any) -> Any:
    name = type(value).__name__
    if name in ("Message", "StandIn"):
        return [value.topic(), value.partition(), value.offset()]
    if name in ("NewTopic", "NewPartitions"):
        return getattr(value, "topic", None) or getattr(value, "name", None)
    if name == "list":
        return [*map(_brief, value)]
    return sorted(value, key=repr) if name in ("set", "frozenset") else value


def request_for(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any], lasting: bool = False) -> Request:
    try:
        given = [*map(_brief, arguments)]
        if named := {name: _brief(value) for name, value in keywords.items() if "timeout" not in name}:
            given.append(named)
    except Exception:  # a look-alike of one of the client's classes
        given = []
    # An abort voids outputs, so it is compared like one.
    aborts = name == "abort_transaction"
    return Request(SEAM, name, [] if aborts else given, effect=aborts, lasting=lasting)


def noting(recorder: Recording, name: str, real: Method) -> Method:
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            answer = real(self, *arguments, **keywords)
        except Exception as error:
            recorder.note_call(request_for(name, arguments, keywords), error=error)
            raise
        recorder.note_call(request_for(name, arguments, keywords), answer)
        return answer

    async def coroutine(self: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            answer = await real(self, *arguments, **keywords)
        except Exception as error:
            recorder.note_call(request_for(name, arguments, keywords), error=error)
            raise
        recorder.note_call(request_for(name, arguments, keywords), answer)
        return answer

    return named_as(coroutine if is_async(real) else method, real, name)


def note_calls(recorder: Recording, cls: type) -> None:
    for name in COMMANDS | QUESTIONS:
        if hasattr(cls, name):
            setattr(cls, name, noting(recorder, name, getattr(cls, name)))


def answering(player: Replaying, name: str, real: Any) -> Method:
    """A method that answers from the recording. The client's `heed` sees each command, and `infer` each question."""

    def answer(self: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], caller: str) -> Any:
        client, request = getattr(self, "_kreplay", None), request_for(name, arguments, keywords)
        given = [*arguments, *keywords.values()]
        if name in COMMANDS and hasattr(client, "heed"):
            client.heed(name, given)  # type: ignore[union-attr]
        call = player.look_up(request, similar=name in COMMANDS)
        if call is None and name in QUESTIONS:
            earlier = player.look_up(request_for(name, arguments, keywords, lasting=True), earlier=True)
            inferred = client.infer(name, given, earlier is None) if hasattr(client, "infer") else UNKNOWN  # type: ignore[union-attr]
            if inferred is not UNKNOWN:
                return inferred
            call = earlier
        if call is not None:
            return player.answer(call)
        if name not in COMMANDS and name not in _OPAQUE and package_of(caller) not in _TRACERS:
            player.unanswered(request)
        return _OPAQUE.get(name)

    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return answer(self, arguments, keywords, sys._getframe(1).f_code.co_filename)

    async def coroutine(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return answer(self, arguments, keywords, "")

    return named_as(coroutine if is_async(real) else method, real, name)


def answer_calls(player: Replaying, cls: type) -> None:
    for name in COMMANDS | QUESTIONS:
        if hasattr(cls, name):
            setattr(cls, name, answering(player, name, getattr(cls, name)))
