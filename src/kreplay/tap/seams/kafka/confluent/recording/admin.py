"""The recording admin client: it records the result of each request when that arrives."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

from .....core import limits, patching
from .....core.base import Request
from ...common import Function, request_for
from ...recording.calls import record_calls
from ...recording.credentials import with_unrecorded_oauth_cb
from ..common import ADMIN_REQUESTS, allow_admin_results, settings_from, split_future
from .subclasses import make_subclass

if TYPE_CHECKING:
    from .....core.guard import Guard
    from .....core.interfaces.recording import Recording


def subclass(recorder: Recording, guard: Guard, cimpl: Any) -> type:
    patching.on_import("confluent_kafka.admin", allow_admin_results)
    cls, requests_made = make_subclass(cimpl._AdminClientImpl), itertools.count(1)

    @patching.wrap(cls, "__init__", guard)
    def _(original: Function, self: object, /, *arguments: object, **keywords: object) -> None:
        if settings := settings_from(arguments, keywords):
            arguments, keywords = (with_unrecorded_oauth_cb(recorder, guard, settings),), {}
        original(self, *arguments, **keywords)

    def pass_on(request: Request, real_future: Any, relay: Any) -> None:
        """Runs in librdkafka's thread. The result is recorded first, since the service may go on at once."""
        guard.run(recorder.note_call, request, relay._result, relay._exception)
        if relay._exception is None:
            real_future.set_result(relay._result)
        else:
            real_future.set_exception(relay._exception)

    def send(name: str, original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
        given, future = split_future(arguments)
        if future is None:
            return original(self, *arguments, **keywords)
        # The result may come in any later step, so it is kept for the whole run while there is room.
        request = request_for(name, given, keywords, lasting=next(requests_made) <= limits.LASTING_CALLS_PER_CLIENT)
        request.arguments = recorder.encoder.freeze(request.arguments)
        relay = type(future)()
        relay.add_done_callback(partial(pass_on, request, future))
        return original(self, *given, relay, **keywords)

    for name in ADMIN_REQUESTS:
        if hasattr(cls, name):
            patching.wrap(cls, name, guard)(partial(send, name))
    record_calls(recorder, guard, cls)
    return cls
