"""Consumers that a task awaits while a helper thread polls for it: `AIOConsumer`, and FastStream's.

The ordinary consumer inside records the polls. This seam only ties the task to the helper thread, so that what the
task does next is recorded in the step that the thread opened.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....core import patching
from ..common import Function

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

# A class → its attribute that holds the ordinary consumer, and its methods that poll.
_CLASSES = {
    "AIOConsumer": ("_consumer", ("poll", "consume")),
    "AsyncConfluentConsumer": ("consumer", ("getone", "getmany")),
}


def record(recorder: Recording, module: Any) -> None:
    for name, (attribute, methods) in _CLASSES.items():
        for method in methods if hasattr(module, name) else ():
            _follow(recorder, getattr(module, name), method, attribute)


def replay(player: Replaying, module: Any) -> None:
    """A replay runs each step alone, so it has nothing to tie together."""


def _follow(recorder: Recording, cls: type, method: str, attribute: str) -> None:
    from ..recording.task_contexts import TaskContexts

    contexts = recorder.session(TaskContexts)

    @patching.wrap(cls, method, recorder.guard("confluent"))
    async def _(original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
        client = getattr(getattr(self, attribute, None), "_kreplay", None)
        if client is not None and client.polling_thread is None:
            client.polling_thread = 0  # from now on, each poll that gets a message puts its thread here
        answer = await original(self, *arguments, **keywords)
        if client is not None and client.polling_thread:
            contexts.note_poller(client.polling_thread)
        return answer
