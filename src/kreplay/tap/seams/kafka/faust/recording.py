"""Records Faust's polls, its assignment of table partitions, and what it learns from the cluster's metadata."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.base import Request
from ....core.state.scopes import Unreadable
from ..common import SEAM, Arguments, Function, Keywords, request_for
from ..python_clients import allow_named_tuples
from ..recording import python_clients
from ..recording.calls import record_method
from ..recording.task_contexts import TaskContexts
from . import common

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording


def install(recorder: Recording, guard: Guard, driver: Any) -> None:
    thread_class, contexts = driver.AIOKafkaConsumerThread, recorder.session(TaskContexts)
    patching.on_import("faust.types.tuples", partial(allow_named_tuples, "faust"))

    @patching.wrap(thread_class, "__init__", guard)
    def _(original: Function, thread: Any, /, *arguments: Any, **keywords: Any) -> None:
        original(thread, *arguments, **keywords)
        hooks = recorder.state_hooks
        hooks[common.TABLES_HOOK] = lambda: recorder.schedule.messages > 0 and bool(thread.app.tables), lambda _: None
        hooks[common.UNACKNOWLEDGED_HOOK] = partial(_unacknowledged, thread.consumer), lambda _: None

    def begin_poll(thread: Any) -> None:
        contexts.note_poller()
        thread._consumer._kreplay.begin_poll()

    @patching.wrap(thread_class, "getmany")
    async def _(original: Function, thread: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if (consumer := thread._consumer) is None:
            return await original(thread, *arguments, **keywords)
        guard.run(begin_poll, thread)
        try:
            batch = await original(thread, *arguments, **keywords)
        except BaseException as error:
            guard.run(python_clients.note_poll_error, consumer, error)
            raise
        guard.run(lambda: consumer._kreplay.note_batch(batch))
        return batch

    def note(name: str, arguments: Arguments, keywords: Keywords, answer: object, error: Exception | None) -> None:
        recorder.note_call(request_for(name, arguments, keywords), answer, error)

    for cls, name in common.metadata_questions(driver):
        record_method(guard, cls, name, partial(note, common.operation(cls, name)))

    def note_assignment(original: Function, assignor: object, assignment: Any) -> None:
        original(assignor, assignment)
        recorder.note_call(Request(SEAM, common.ASSIGNMENT, []), [assignment.assignment, assignment.user_data])

    patching.on_import(
        "faust.assignor.partition_assignor",
        lambda module: patching.wrap(module.PartitionAssignor, "on_assignment", guard)(note_assignment),
    )


def _unacknowledged(consumer: Any) -> object:
    return Unreadable("the messages that its agents had yet to finish") if consumer._unacked_messages else None
