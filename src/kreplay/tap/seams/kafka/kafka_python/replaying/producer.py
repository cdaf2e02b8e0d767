"""`KafkaProducer` in replay. The real `send` runs, with its checks and serializers, up to the accumulator."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...common import Arguments, Keywords, Settings, named_as
from ...in_flight import Listeners
from ...replaying.client import answer_calls
from ...replaying.offline import Methods, Offline, check_call, methods_of
from ...replaying.producer import ReplayedProducer, Report, Sent
from ...replaying.python_clients import serialized_sizes
from .settings import configure

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


class KafkaPythonProducer(ReplayedProducer):
    def __init__(
        self, player: Replaying, instance: Any, settings: Settings, library: Any, methods: Methods, future_class: type
    ) -> None:
        transactional = bool(settings.get("transactional_id"))
        super().__init__(player, instance, settings, transactional)
        self._library, self._future_class = library, future_class
        manager = Offline({}) if transactional else None
        self._offline = Offline(methods, config=instance.config, _transaction_manager=manager)

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        check_call(self._offline, name, arguments, keywords)
        super().check(name, arguments, keywords)

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        return exact or isinstance(error, self._library.errors.KafkaError)

    def out_of_order(self, name: str) -> Exception:
        errors = self._library.errors
        cls = errors.IllegalStateError if name == "send" else errors.KafkaError
        error: Exception = cls(f"Cannot call {name} in this state of the transaction")
        return error

    def append(
        self, where: Any, timestamp: Any, key: Any, value: Any, headers: Any, *_: object, **options: object
    ) -> object:
        """In place of the accumulator's. After the future come flags that would wake the sender thread."""
        if self.closed:  # later versions refuse this in `send`
            raise AssertionError("RecordAccumulator is closed")
        try:
            future = self.await_report(self.emit(where.topic, key, value, headers, where.partition, timestamp))
        except self._library.errors.BrokerResponseError as refusal:
            future = self._future_class().failure(refusal)
        self.serve(blocking=False)
        return (future, False, False, False) if "abort_on_new_batch" in options else (future, False, False)

    def await_report(self, sent: Sent, listeners: Listeners = ()) -> object:
        future, metadata_class = self._future_class(), sys.modules["kafka.producer.future"].RecordMetadata
        for kind, listener in listeners:
            (future.add_errback if kind == "errback" else future.add_callback)(listener)

        def on_report(report: Report) -> None:
            if report.error is not None:
                future.failure(report.error)
                return
            timestamp_type, timestamp = report.timestamp
            known = {
                "topic": sent.topic,
                "partition": report.partition,
                "topic_partition": self._library.TopicPartition(sent.topic, report.partition),
                "offset": report.offset,
                "timestamp": timestamp if timestamp_type else None,
                **serialized_sizes(sent.key, sent.value, sent.headers),
            }
            future.success(metadata_class._make(map(known.get, metadata_class._fields)))

        future.ticket = self.expect(sent, future, on_report)
        return future


def install(player: Replaying, library: Any) -> None:
    cls = library.KafkaProducer
    methods = methods_of(cls)

    class DeliveryFuture(sys.modules["kafka.future"].Future):  # type: ignore[misc]
        ticket = 0

        def get(self, timeout: float | None = None) -> object:
            player.deliveries.hasten(self.ticket)
            if self.failed():
                raise self.exception
            return self.value

    def __init__(self: Any, /, *arguments: object, **settings: object) -> None:
        configure(methods["__init__"], self, arguments, settings)
        client = KafkaPythonProducer(player, self, settings, library, methods, DeliveryFuture)
        player.at_step_end.append(client.serve)
        self._accumulator, self._transaction_manager = client, None
        self._metadata = SimpleNamespace(partitions_for_topic=lambda _: {0})

    def flush(self: Any, timeout: float | None = None) -> None:
        self._kreplay.serve(everything=True)

    def close(self: Any, /, *arguments: object, **keywords: object) -> None:
        if hasattr(self, "_kreplay"):  # `__del__` also closes a producer whose constructor has raised
            self._kreplay.check("close", arguments, keywords)
            flush(self)
            self._kreplay.closed = True
        self._closed = True

    def _wait_on_metadata(self: object, *_: object) -> set[int]:
        return {0}

    def _partition(self: object, topic: str, partition: int | None, *message: object) -> int:
        """The partitioner does not run, since a replay does not know the topic's partitions."""
        if partition is None:
            return -1
        known = {"partitions_for_topic": lambda _: {partition}, "available_partitions_for_topic": lambda _: set()}
        metadata = Offline({}, topics=lambda: {topic}, **known)
        offline = Offline(methods, _metadata=metadata)
        check_call(offline, "_partition", (topic, partition, *message), {})
        return partition

    answer_calls(cls)
    for method in (__init__, flush, close, _wait_on_metadata, _partition):
        setattr(cls, method.__name__, named_as(method, methods[method.__name__]))
