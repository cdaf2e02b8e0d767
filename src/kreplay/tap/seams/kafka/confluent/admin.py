"""The admin client. A replay gets the recorded results of its requests, and carries out none."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.values.shapes import LIBRARY_CLASSES, class_name
from .. import calls
from .client import complete

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

# These get a future, which librdkafka's own thread completes. Requests that carry credentials are not among them.
_REQUESTS = """
    create_topics delete_topics create_partitions describe_configs describe_topics describe_cluster
    list_consumer_groups describe_consumer_groups list_consumer_group_offsets list_offsets
""".split()  # noqa: SIM905
_RESULT_MODULES = (
    *(f"confluent_kafka.admin._{name}" for name in ("cluster", "config", "group", "listoffsets", "metadata", "topic")),
    "confluent_kafka._model",
)


def _allow_results(admin: Any) -> None:
    """They are plain holders of attributes."""
    homes = [module for name, module in sys.modules.copy().items() if name.startswith(_RESULT_MODULES)]
    classes = {it for module in homes for it in vars(module).values() if type(it) is type and it.__bases__ == (object,)}
    LIBRARY_CLASSES.update(name for name in map(class_name, classes) if name.startswith(_RESULT_MODULES))


def _split(arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
    has_future = bool(arguments) and hasattr(arguments[-1], "set_result")
    return (arguments[:-1], arguments[-1]) if has_future else (arguments, None)


def recording(recorder: Recording, cimpl: Any) -> type:
    patching.on_import("confluent_kafka.admin", _allow_results)
    real, made = cimpl._AdminClientImpl, [0]

    def pass_on(request: Any, future: Any, done: Any) -> None:
        error = done.exception()
        try:
            recorder.note_call(request, None if error else done.result(), error)
        finally:
            future.set_exception(error) if error else future.set_result(done.result())

    def noting(name: str) -> Callable[..., Any]:
        def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
            given, future = _split(arguments)
            if future is None:
                return getattr(real, name)(self, *arguments, **keywords)
            made[0] += 1
            # The result may come in any later step, so it is kept for the run's life while there is room.
            request = calls.request_for(name, given, keywords, lasting=made[0] <= limits.LASTING_CALLS_PER_CLIENT)
            request.arguments = recorder.encoder.freeze(request.arguments)
            relay = type(future)()
            relay.add_done_callback(partial(pass_on, request, future))
            return getattr(real, name)(self, *given, relay, **keywords)

        return calls.named_as(method, getattr(real, name), name)

    admin = type("Admin", (real,), {name: noting(name) for name in _REQUESTS if hasattr(real, name)})
    calls.note_calls(recorder, admin)
    return admin


def replaying(player: Replaying, cimpl: Any) -> type:
    patching.on_import("confluent_kafka.admin", _allow_results)

    def answering(name: str) -> Callable[..., Any]:
        def method(self: Any, *arguments: Any, **keywords: Any) -> None:
            given, future = _split(arguments)
            request = calls.request_for(name, given, keywords)
            call = player.look_up(request) or player.unanswered(request)
            try:
                result = player.answer(call)
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(result)

        return method

    class Admin:
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            pass

        def poll(self, timeout: float = -1.0) -> int:
            return 0

    for name in _REQUESTS:
        setattr(Admin, name, answering(name))
    complete(player, Admin, cimpl._AdminClientImpl)
    return Admin
