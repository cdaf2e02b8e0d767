"""Consumers that a task awaits while a thread polls for it: `AIOConsumer`, and FastStream's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import calls, contexts

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

# class → the attribute with the ordinary consumer, and the methods that poll it
_CLASSES = {
    "AIOConsumer": ("_consumer", "poll", "consume"),
    "AsyncConfluentConsumer": ("consumer", "getone", "getmany"),
}


def record(recorder: Recording, module: Any) -> None:
    contexts.tell_tasks_apart(recorder)
    for name in _CLASSES.keys() & vars(module).keys():
        cls, (attribute, *methods) = getattr(module, name), _CLASSES[name]
        for method in methods:
            setattr(cls, method, _following(getattr(cls, method), attribute))


def replay(player: Replaying, module: Any) -> None:
    """A replay has each step alone, so nothing needs to be followed."""


def _following(real: Any, attribute: str) -> Any:
    async def poll(self: Any, *arguments: Any, **keywords: Any) -> Any:
        client = getattr(getattr(self, attribute, None), "_kreplay", None)
        if client is not None and client.polling_thread is None:
            client.polling_thread = 0
        answer = await real(self, *arguments, **keywords)
        if client is not None and client.polling_thread:
            contexts.has_polled(client.polling_thread)
        return answer

    return calls.named_as(poll, real, real.__name__)
