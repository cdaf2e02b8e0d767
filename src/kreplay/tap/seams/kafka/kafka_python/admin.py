"""`KafkaAdminClient`. Each public method is one recorded call. In replay it never connects, and carries out nothing."""

from __future__ import annotations

import itertools
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.base import Request
from ..common import SEAM, Arguments, Function, Keywords, request_for
from ..python_clients import Response

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_CONNECT, _RESPONSE = "connect admin client", "protocol response"  # both are stored in fixtures
_QUESTIONS = ("list_", "describe_")  # how the names of the methods that change nothing begin


def record(recorder: Recording, guard: Guard, cls: type) -> None:
    from ..recording.calls import record_method

    commands_given = itertools.count(1)

    def note(name: str, arguments: Arguments, keywords: Keywords, answer: object, error: Exception | None) -> None:
        # Another thread may make its topics while the first one already polls, so commands are kept for the whole run.
        lasting = not name.startswith(_QUESTIONS) and next(commands_given) <= limits.LASTING_CALLS_PER_CLIENT
        recorder.note_call(_request(name, arguments, keywords, lasting), _without_responses(answer), error)

    def note_connection(_arguments: Arguments, _keywords: Keywords, _answer: None, error: Exception | None) -> None:
        recorder.note_call(Request(SEAM, _CONNECT, []), None, error)

    record_method(guard, cls, "__init__", note_connection)
    for name in _request_methods(cls):
        record_method(guard, cls, name, partial(note, name))


def replay(player: Replaying, cls: Any) -> None:
    def answer(name: str, _original: Function, _self: object, /, *arguments: object, **keywords: object) -> object:
        request = _request(name, arguments, keywords)
        call = player.look_up(request, earlier=name.startswith(_QUESTIONS)) or player.unanswered(request)
        return _with_responses(player.answer(call))

    @patching.wrap(cls, "__init__")
    def _(_original: Function, self: Any, /, **settings: object) -> None:
        self.config = cls.DEFAULT_CONFIG | settings
        self._closed = True  # so that the real `close` has nothing to do
        if (call := player.look_up(Request(SEAM, _CONNECT, []))) is not None:
            player.answer(call)  # raises if no broker could be reached

    for name in _request_methods(cls):
        patching.wrap(cls, name)(partial(answer, name))


def _request_methods(cls: type) -> list[str]:
    public = (name for name in dir(cls) if not name.startswith("_") and name != "close")
    return [name for name in public if isinstance(getattr(cls, name), FunctionType)]


def _request(name: str, arguments: Arguments, keywords: Keywords, lasting: bool = False) -> Request:
    request = request_for(name, arguments, keywords, lasting)
    request.arguments = _by_attributes(request.arguments)
    return request


def _by_attributes(value: object) -> object:
    """The arguments, with each of the client's own objects, such as a `ConfigResource`, as a dict."""
    if type(value) is list:
        return [_by_attributes(item) for item in value]
    if type(value) is dict:
        return {key: _by_attributes(item) for key, item in value.items()}
    is_the_clients = type(value).__module__.startswith("kafka.admin") and not isinstance(value, int | str | tuple)
    return getattr(value, "__dict__", value) if is_the_clients else value


def _without_responses(answer: Any) -> object:
    if type(answer) is list:
        return [_without_responses(item) for item in answer]
    return {_RESPONSE: answer.to_object()} if hasattr(answer, "to_object") else answer


def _with_responses(answer: object) -> object:
    if type(answer) is list:
        return [_with_responses(item) for item in answer]
    return Response(answer[_RESPONSE]) if type(answer) is dict and _RESPONSE in answer else answer
