"""Keeps a client's credential callbacks, such as `oauth_cb`, out of the recording.

A replay never logs in, so it never runs them. An HTTP request for a token would otherwise be recorded as an output
that the replay does not make, and the token itself would be in the fixture.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ....core import patching
from ..common import Function, Settings, is_async

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording


def call_unrecorded(
    recorder: Recording, guard: Guard, callback: Function, /, *arguments: object, **keywords: object
) -> object:
    leave = guard.run(recorder.sink.enter_call)
    try:
        return callback(*arguments, **keywords)
    finally:
        if leave is not None:
            _leave(guard, leave)


def with_unrecorded_oauth_cb(recorder: Recording, guard: Guard, settings: Settings) -> Settings:
    """For the settings of any confluent-kafka client."""
    if not callable(settings.get("oauth_cb")):
        return settings
    return settings | {"oauth_cb": partial(call_unrecorded, recorder, guard, settings["oauth_cb"])}


def leave_unrecorded(recorder: Recording, guard: Guard, cls: type, name: str) -> None:
    """Record nothing inside this method of the client, which calls the service's token provider."""
    if not is_async(getattr(cls, name)):
        patching.wrap(cls, name)(partial(call_unrecorded, recorder, guard))
        return

    @patching.wrap(cls, name)
    async def _(original: Function, /, *arguments: object, **keywords: object) -> object:
        guard.run(recorder.session, _ThreadPools)
        leave = guard.run(recorder.sink.enter_call)
        try:
            return await original(*arguments, **keywords)
        finally:
            if leave is not None:
                _leave(guard, leave)


def _leave(guard: Guard, leave: Function) -> None:
    """Also when the guard has gone off meanwhile, since the other seams still record."""
    try:
        leave()
    except Exception as error:
        guard.fault(error)


class _ThreadPools:
    """aiokafka advises fetching the token in `run_in_executor`, and asyncio does not pass the context on to that."""

    def __init__(self, recorder: Recording) -> None:
        from concurrent.futures import ThreadPoolExecutor

        guard = recorder.guard("aiokafka")

        @patching.wrap(ThreadPoolExecutor, "submit", guard)
        def _(
            original: Function, pool: object, function: Function, /, *arguments: object, **keywords: object
        ) -> object:
            if recorder.sink.inside_call:
                function = partial(call_unrecorded, recorder, guard, function)
            return original(pool, function, *arguments, **keywords)
