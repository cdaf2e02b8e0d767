"""`AIOKafkaProducer` in replay. The real `send` runs, with its checks and serializers, up to the accumulator."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .....core import patching, units, waiting
from ...common import Arguments, Function, Keywords, Settings, named_as
from ...in_flight import Listeners
from ...replaying.client import answer_calls
from ...replaying.futures import future_for
from ...replaying.offline import Methods, Offline, check_call, methods_of
from ...replaying.producer import ReplayedProducer, Report, Sent
from ...replaying.transactions import OPEN
from ..common import BatchEntry, keep_serialized_bytes

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_API_VERSION = (2, 6)


class AiokafkaProducer(ReplayedProducer):
    def __init__(self, player: Replaying, instance: Any, settings: Settings, library: Any, methods: Methods) -> None:
        transactional_id = settings.get("transactional_id")
        super().__init__(player, instance, settings, transactional_id is not None)
        self._library, self._accumulator = library, instance._message_accumulator
        manager = Offline({}, transactional_id=transactional_id, is_in_transaction=self._may_be_in_transaction)
        self._offline = Offline(methods, _txn_manager=manager)

    def _may_be_in_transaction(self) -> bool:
        return self.transactions.state in (OPEN, None)

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        check_call(self._offline, name, arguments, keywords)
        super().check(name, arguments, keywords)

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        return exact or isinstance(error, self._library.errors.KafkaError)

    def out_of_order(self, name: str) -> Exception:
        if name != "send":
            return AssertionError(f"Invalid state transition for {name}")
        error: Exception = self._library.errors.IllegalOperation("Can't send messages while not in transaction")
        return error

    async def add_message(
        self, where: Any, key: Any, value: Any, _timeout: float, timestamp_ms: Any = None, headers: Any = ()
    ) -> object:
        """In place of the accumulator's. A real batch is filled only so that it checks the types."""
        self._accumulator.create_builder().append(timestamp=timestamp_ms, key=key, value=value, headers=headers or [])
        await self._await_turn(where.topic)
        return self._send(where, BatchEntry(key, value, headers, timestamp_ms))

    async def add_batch(self, builder: Any, where: Any, _timeout: float) -> object:
        """In place of the accumulator's."""
        await self._await_turn(where.topic)
        futures = [self._send(where, entry) for entry in builder._kreplay]
        return futures[0] if futures else self.await_report(Sent(0, where.topic, None, None, where.partition))

    async def _await_turn(self, topic: str) -> None:
        background = self.player.background
        if background.waiters:
            await waiting.run_async(background.serve())
        if units.current() is not None:
            await waiting.run_async(background.await_output(topic))

    def _send(self, where: Any, entry: BatchEntry) -> object:
        if self.closed:
            self.refuse(where.topic, self._library.errors.ProducerClosed())
        sent = self.emit(where.topic, entry.key, entry.value, entry.headers, where.partition, entry.timestamp)
        return self.await_report(sent)

    def await_report(self, sent: Sent, listeners: Listeners = ()) -> object:
        metadata_class = sys.modules["aiokafka.structs"].RecordMetadata

        def outcome(report: Report) -> object:
            if report.error is not None or report.partition is None:  # with acks=0 the result is None
                return report.error
            timestamp_type, timestamp = report.timestamp
            known = {
                "topic": sent.topic,
                "partition": report.partition,
                "topic_partition": self._library.TopicPartition(sent.topic, report.partition),
                "offset": report.offset,
                "timestamp": timestamp if timestamp_type else None,
                "timestamp_type": max(timestamp_type - 1, 0),
            }
            return metadata_class._make(map(known.get, metadata_class._fields))

        return future_for(self, sent, outcome, listeners)


def install(player: Replaying, library: Any) -> None:
    cls = library.AIOKafkaProducer
    methods = methods_of(cls)
    keep_serialized_bytes(cls)

    @patching.wrap(cls, "__init__")
    def _(original: Function, self: Any, /, *arguments: object, **settings: object) -> None:
        original(self, *arguments, **settings)
        client, accumulator = AiokafkaProducer(player, self, settings, library, methods), self._message_accumulator
        player.at_step_end.append(client.serve)
        # Before 0.13, `start` learns these from the broker.
        self._producer_magic, self.client._api_version, accumulator._api_version = 2, _API_VERSION, _API_VERSION
        accumulator.add_message, accumulator.add_batch = client.add_message, client.add_batch
        if self._txn_manager is not None:  # `client.emit` refuses an output outside a transaction
            self._txn_manager.is_in_transaction = lambda: True

    async def start(self: Any) -> None:
        self._kreplay.transactions.follow("init_transactions")

    async def flush(self: Any) -> None:
        self._kreplay.serve(everything=True)

    async def stop(self: Any) -> None:
        await flush(self)
        self._closed = self._kreplay.closed = True

    def _partition(self: Any, topic: str, partition: int | None, *message: object) -> int:
        """The partitioner does not run, since a replay does not know the topic's partitions."""
        if partition is None:
            return -1
        self._kreplay.check("_partition", (topic, partition, *message), {})
        return partition

    answer_calls(cls)
    for method in (start, flush, stop, _partition):
        setattr(cls, method.__name__, named_as(method, methods[method.__name__]))
    _answer_for_the_cluster(sys.modules["aiokafka.client"].AIOKafkaClient)


def _answer_for_the_cluster(connection_class: Any) -> None:
    """`send` waits for the topic's metadata, and tracers ask about the cluster."""

    async def no_metadata(*_arguments: object, **_keywords: object) -> None:
        pass

    connection_class._wait_on_metadata = connection_class.force_metadata_update = no_metadata
    connection_class.set_topics = connection_class.get_random_node = lambda *_: None
