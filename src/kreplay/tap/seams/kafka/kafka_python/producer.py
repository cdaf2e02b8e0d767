"""`KafkaProducer`. The real `send` runs on both sides, with its checks and serializers; the seam is at its end."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ....core import patching
from .. import calls, fetched
from ..producers import Listeners, RecordedProducer, ReplayedProducer
from .serializers import as_the_producer_keeps

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_appended: ContextVar[tuple[Any, ...] | None] = ContextVar("kreplay_appended", default=None)
_CREATE_TIME = 1  # this client does not say which type a report's timestamp has


class _Recorded(RecordedProducer):
    def listeners_of(self, target: Any) -> Listeners:
        lists = {"callback": target._callbacks, "errback": target._errbacks}
        return [(kind, listener) for kind, listeners in lists.items() for listener in tuple(listeners or ())]

    def delivered(self, ticket: int, outcome: Any) -> None:
        if isinstance(outcome, BaseException):
            self.note_delivery(ticket, None, None, (0, -1), outcome)
        else:
            timestamp = (0, -1) if outcome.timestamp is None else (_CREATE_TIME, outcome.timestamp)
            self.note_delivery(ticket, outcome.partition, outcome.offset, timestamp, None)


def record(recorder: Recording, library: Any) -> None:
    cls, errors = library.KafkaProducer, library.errors
    real_send = cls.send

    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, **settings: Any) -> None:
        client = _Recorded(recorder, self, settings)
        original(self, **settings)
        client.describe(recorder)

    @patching.wrap(sys.modules["kafka.producer.record_accumulator"].RecordAccumulator, "append")
    def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        _appended.set(arguments[3:5])  # after the accumulator, the partition and the timestamp
        return original(*arguments, **keywords)

    def send(
        self: Any,
        topic: Any,
        value: Any = None,
        key: Any = None,
        headers: Any = None,
        partition: Any = None,
        timestamp_ms: Any = None,
    ) -> Any:
        client = self._kreplay
        _appended.set(None)
        try:
            future = real_send(self, topic, value, key, headers, partition, timestamp_ms)
        except errors.KafkaError as error:
            if not isinstance(error, errors.MessageSizeTooLargeError):
                client.note_refusal(topic, error)
            raise
        if serialized := _appended.get():
            ticket = client.note_output(future, topic, *serialized, headers, partition, timestamp_ms)
            future.add_both(partial(client.delivered, ticket))
        elif not isinstance(future.exception, errors.MessageSizeTooLargeError | None):
            client.note_refusal(topic, future.exception)  # a broker's refusal comes as a failed future
        return future

    cls.send = calls.named_as(send, real_send, "send")
    calls.note_calls(recorder, cls)


def replay(player: Replaying, library: Any) -> None:
    cls, metadata = library.KafkaProducer, sys.modules["kafka.producer.future"].RecordMetadata

    class Report(sys.modules["kafka.future"].Future):  # type: ignore[misc]
        ticket = 0

        def get(self, timeout: float | None = None) -> Any:
            player.deliveries.hasten(self.ticket)
            if self.failed():
                raise self.exception
            return self.value

    class Replayed(ReplayedProducer):
        def await_report(
            self, ticket: int, topic: str, key: Any, value: Any, partition: Any, listeners: Listeners, headers: Any = ()
        ) -> Any:
            future = Report()
            for kind, listener in listeners:
                (future.add_errback if kind == "errback" else future.add_callback)(listener)

            def report(where: Any, offset: Any, timestamp: Any, error: Any) -> None:
                known = {"topic": topic, "partition": where, "topic_partition": library.TopicPartition(topic, where)}
                known |= {"offset": offset, "timestamp": timestamp[1] if timestamp[0] else None}
                known |= fetched.sizes_of(key, value, headers)
                future.failure(error) if error else future.success(metadata._make(map(known.get, metadata._fields)))

            future.ticket = self.expect(ticket, topic, partition, report)
            return future

        def append(
            self, where: Any, timestamp: Any, key: Any, value: Any, headers: Any, *_: Any, **options: Any
        ) -> Any:
            """In place of the accumulator's."""
            try:
                ticket = self.emit(where.topic, key, value, headers, where.partition, timestamp)
                future = self.await_report(ticket, where.topic, key, value, where.partition, [], headers)
            except library.errors.BrokerResponseError as refusal:
                future = Report().failure(refusal)
            self.serve(blocking=False)
            return (future, False, False, False)[: 4 if "abort_on_new_batch" in options else 3]

    def __init__(self: Any, **settings: Any) -> None:
        client = Replayed(player, self, settings)
        player.at_step_end.append(client.serve)
        self.config = cls.DEFAULT_CONFIG | settings | {"api_version": (2, 6)}
        self.config |= {
            name: as_the_producer_keeps(settings.get(name)) for name in ("key_serializer", "value_serializer")
        }
        self._closed, self._accumulator, self._transaction_manager = False, client, None
        self._metadata = SimpleNamespace(partitions_for_topic=lambda _: {0})

    def flush(self: Any, timeout: float | None = None) -> None:
        self._kreplay.serve(everything=True)

    def close(self: Any, *arguments: Any, **keywords: Any) -> None:
        if hasattr(self, "_accumulator"):
            flush(self)
        self._closed = True

    calls.answer_calls(player, cls)
    cls.__init__, cls.flush, cls.close = __init__, flush, close
    cls._wait_on_metadata = lambda *_: {0}
    cls._partition = lambda self, topic, partition, *_: -1 if partition is None else partition
