"""Records a client's commands and questions, such as `commit` and `position`, with what they returned or raised."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ....core import patching
from ..common import COMMANDS, QUESTIONS, Arguments, Function, Keywords, is_async, request_for

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording


def record_calls(recorder: Recording, guard: Guard, cls: type) -> None:
    def note(name: str, arguments: Arguments, keywords: Keywords, answer: object, error: Exception | None) -> None:
        recorder.note_call(request_for(name, arguments, keywords), answer, error)

    for name in COMMANDS | QUESTIONS:
        if hasattr(cls, name):
            record_method(guard, cls, name, partial(note, name))


def record_method(guard: Guard, cls: type, name: str, note: Function) -> None:
    """After each call of this method, run `note(arguments, keywords, answer, error)` inside the guard."""

    def method(original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
        try:
            answer = original(self, *arguments, **keywords)
        except Exception as error:
            guard.run(note, arguments, keywords, None, error)
            raise
        guard.run(note, arguments, keywords, answer, None)
        return answer

    async def coroutine(original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
        try:
            answer = await original(self, *arguments, **keywords)
        except Exception as error:
            guard.run(note, arguments, keywords, None, error)
            raise
        guard.run(note, arguments, keywords, answer, None)
        return answer

    patching.wrap(cls, name)(coroutine if is_async(getattr(cls, name)) else method)
