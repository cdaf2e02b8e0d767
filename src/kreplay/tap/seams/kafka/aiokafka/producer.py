"""`AIOKafkaProducer`. The real `send` runs on both sides, with its checks and serializers; the seam is at its end."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import patching
from .. import calls
from ..producers import Listeners, RecordedProducer, ReplayedProducer

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_serialized: ContextVar[tuple[Any, Any]] = ContextVar("kreplay_serialized")


def _remember_bytes(library: Any) -> None:
    """Of each message that is serialized; and in a batch that the service fills, of all that it holds."""

    def remembering(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        _serialized.set(pair := original(*arguments, **keywords))
        return pair

    patching.wrap(library.AIOKafkaProducer, "_serialize")(remembering)

    @patching.wrap(library.AIOKafkaProducer, "create_batch")
    def _(original: Callable[..., Any], self: Any) -> Any:
        builder = original(self)
        builder._kreplay = []
        if hasattr(builder, "_serialize"):
            patching.wrap(builder, "_serialize")(remembering)

        @patching.wrap(builder, "append")
        def _(append: Callable[..., Any], **message: Any) -> Any:
            _serialized.set((message.get("key"), message.get("value")))
            if (metadata := append(**message)) is not None:
                builder._kreplay.append((*_serialized.get(), list(message.get("headers") or ()), message["timestamp"]))
            return metadata

        return builder


def record(recorder: Recording, library: Any) -> None:
    cls, errors = library.AIOKafkaProducer, sys.modules["aiokafka.errors"]
    real_send, real_send_batch = cls.send, cls.send_batch
    _remember_bytes(library)

    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, **settings: Any) -> None:
        client = RecordedProducer(recorder, self, settings)
        original(self, **settings)
        client.describe(recorder)

    def delivered(client: RecordedProducer, ticket: int, future: Any) -> None:
        # Not `future.exception()`, which would count as the service having come for it.
        error, sent = future._exception, None if future.cancelled() or future._exception else future.result()
        timestamp = (0, -1) if sent is None or sent.timestamp is None else (sent.timestamp_type + 1, sent.timestamp)
        client.note_delivery(ticket, sent and sent.partition, sent and sent.offset, timestamp, error)

    async def refusals_noted(client: RecordedProducer, topic: str, sending: Any) -> Any:
        try:
            return await sending
        except (errors.KafkaError, errors.IllegalOperation) as error:
            if not isinstance(error, errors.MessageSizeTooLargeError):
                client.note_refusal(topic, error)
            raise

    async def send(
        self: Any,
        topic: Any,
        value: Any = None,
        key: Any = None,
        partition: Any = None,
        timestamp_ms: Any = None,
        headers: Any = None,
    ) -> Any:
        client = self._kreplay
        future = await refusals_noted(
            client, topic, real_send(self, topic, value, key, partition, timestamp_ms, headers)
        )
        ticket = client.note_output(future, topic, *_serialized.get((key, value)), headers, partition, timestamp_ms)
        future.add_done_callback(partial(delivered, client, ticket))
        return future

    async def send_batch(self: Any, batch: Any, topic: Any, *, partition: Any) -> Any:
        client = self._kreplay
        future = await refusals_noted(client, topic, real_send_batch(self, batch, topic, partition=partition))
        for index, (key, value, headers, timestamp) in enumerate(getattr(batch, "_kreplay", ())):
            ticket = client.note_output(None if index else future, topic, key, value, headers, partition, timestamp)
            future.add_done_callback(partial(delivered, client, ticket))
        return future

    cls.send, cls.send_batch = (
        calls.named_as(send, real_send, "send"),
        calls.named_as(send_batch, real_send_batch, "send_batch"),
    )
    calls.note_calls(recorder, cls)


def replay(player: Replaying, library: Any) -> None:
    from ..futures import future_for

    cls, metadata = library.AIOKafkaProducer, sys.modules["aiokafka.structs"].RecordMetadata
    _remember_bytes(library)

    class Replayed(ReplayedProducer):
        def await_report(
            self, ticket: int, topic: str, key: Any, value: Any, partition: Any, listeners: Listeners
        ) -> Any:
            def outcome(where: Any, offset: Any, timestamp: Any, error: Any) -> Any:
                if error or where is None:  # the latter with acks=0
                    return error
                place = topic, where, library.TopicPartition(topic, where), offset
                stamp = (timestamp[1], timestamp[0] - 1) if timestamp[0] else (None, 0)
                return metadata._make((*place, *stamp, None)[: len(metadata._fields)])

            return future_for(self, ticket, topic, partition, outcome, listeners)

        def send(self, where: Any, key: Any, value: Any, headers: Any, timestamp: Any) -> Any:
            ticket = self.emit(where.topic, key, value, headers, where.partition, timestamp)
            return self.await_report(ticket, where.topic, key, value, where.partition, [])

    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, **settings: Any) -> None:
        original(self, **settings)
        client, accumulator = Replayed(player, self, settings), self._message_accumulator
        player.at_step_end.append(client.serve)
        # Before 0.13, `start` found these out.
        self._producer_magic, self.client._api_version, accumulator._api_version = 2, (2, 6), (2, 6)

        async def add_message(
            where: Any, key: Any, value: Any, _: float, timestamp_ms: Any = None, headers: Any = ()
        ) -> Any:
            accumulator.create_builder().append(timestamp=timestamp_ms, key=key, value=value, headers=headers or [])
            return client.send(where, key, value, headers, timestamp_ms)

        async def add_batch(builder: Any, where: Any, _: float) -> Any:
            futures = [client.send(where, *message) for message in builder._kreplay]
            return futures[0] if futures else client.await_report(0, where.topic, None, None, where.partition, [])

        accumulator.add_message, accumulator.add_batch = add_message, add_batch
        if self._txn_manager is not None:  # an output outside a transaction is refused by its record
            self._txn_manager.is_in_transaction = lambda: True

    async def flush(self: Any) -> None:
        self._kreplay.serve(everything=True)

    async def stop(self: Any) -> None:
        await flush(self)
        self._closed = True

    calls.answer_calls(player, cls)
    cls.start, cls.flush, cls.stop = flush, flush, stop
    cls._partition = lambda self, topic, partition, *_: -1 if partition is None else partition
