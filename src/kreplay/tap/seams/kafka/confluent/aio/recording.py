"""Records each `AIOProducer.produce`, and the delivery report that completes its future."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from .....core import patching
from ...common import Function
from ...recording.producer import NO_TIMESTAMP
from ..recording.producer import ConfluentProducer

if TYPE_CHECKING:
    from .....core.guard import Guard


def install(guard: Guard, cls: type) -> None:
    @patching.wrap(cls, "produce", guard)
    async def _(
        original: Function, self: Any, topic: Any, value: Any = None, key: Any = None, *rest: Any, **options: Any
    ) -> Any:
        client: ConfluentProducer = self._producer._kreplay
        client.is_recorded_by_owner = True
        future = await original(self, topic, value, key, *rest, **options)
        # The client refuses other types when it flushes its buffer, so they are not outputs.
        if isinstance(topic, str) and isinstance(key, bytes | str | None) and isinstance(value, bytes | str | None):
            ticket = client.new_ticket(future, topic, key, value)
            client.note_output(topic, key, value, None, options.get("partition"), None, ticket)
            future.add_done_callback(partial(guard.run, _note_delivery, client, ticket))
        return future


def _note_delivery(client: ConfluentProducer, ticket: int, future: Any) -> None:
    # Calling `future.exception()` would silence asyncio's warning about an error that the service never looked at.
    if future.cancelled() or future._exception:
        client.note_delivery(ticket, None, None, NO_TIMESTAMP, future._exception)
    else:
        message = future.result()
        client.note_delivery(ticket, message.partition(), message.offset(), message.timestamp())
