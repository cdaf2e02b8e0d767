"""`AIOProducer`. It hands its buffer on by a timer, so outputs are recorded at its own `produce`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import patching
from .. import calls
from . import checks, messages

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def record(recorder: Recording, module: Any) -> None:
    cls = module.AIOProducer
    real = cls.produce

    def delivered(client: Any, ticket: int, future: Any) -> None:
        # Not `future.exception()`, which would count as the service having come for it.
        if future.cancelled() or future._exception:
            client.note_delivery(ticket, None, None, (0, -1), future._exception)
        else:
            sent = future.result()
            client.note_delivery(ticket, sent.partition(), sent.offset(), sent.timestamp(), None)

    async def produce(self: Any, topic: Any, value: Any = None, key: Any = None, *rest: Any, **options: Any) -> Any:
        client = self._producer._kreplay
        client.is_recorded_above = True
        future = await real(self, topic, value, key, *rest, **options)
        # Anything else fails once the buffer is handed on, and is no output.
        if isinstance(topic, str) and isinstance(key, bytes | str | None) and isinstance(value, bytes | str | None):
            ticket = client.note_output(future, topic, key, value, None, options.get("partition"), None)
            future.add_done_callback(partial(delivered, client, ticket))
        return future

    cls.produce = calls.named_as(produce, real, "produce")


def replay(player: Replaying, module: Any) -> None:
    from ..futures import future_for

    cls, cimpl = module.AIOProducer, sys.modules["confluent_kafka.cimpl"]

    def await_report(client: Any, ticket: int, topic: str, key: Any, value: Any, partition: Any, listeners: Any) -> Any:
        def outcome(where: Any, offset: Any, timestamp: Any, error: Any) -> Any:
            try:
                client.check_size(key, value, [], "Message failed")
            except cimpl.KafkaException as too_large:
                return too_large
            if error and "MSG_SIZE_TOO_LARGE" not in str(error):
                return error
            return messages.make(cimpl, [topic, where, offset, timestamp, key, value, None, None, None], latency=0.0)

        return future_for(client, ticket, topic, partition, outcome, listeners)

    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, *arguments: Any, **keywords: Any) -> None:
        original(self, *arguments, **keywords)
        self._buffer_timeout_manager.stop_timeout_monitoring()
        client = self._producer._kreplay
        client.await_report = partial(await_report, client)
        player.at_step_end.append(partial(player.deliveries.serve, client, True))

    async def produce(self: Any, topic: Any, value: Any = None, key: Any = None, *rest: Any, **options: Any) -> Any:
        if "headers" in options:
            raise NotImplementedError("Headers are not supported in AIOProducer batch mode.")
        checks.batch_entry({"key": key, "value": value, **options}, 0)
        client, partition = self._producer._kreplay, options.get("partition")
        key, value = checks.as_bytes(key, 0), checks.as_bytes(value, 0)
        ticket = client.emit(checks.topic_name(topic), key, value, None, partition, None)
        return client.await_report(ticket, topic, key, value, partition, [])

    cls.produce = produce
