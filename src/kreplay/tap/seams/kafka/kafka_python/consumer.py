"""`KafkaConsumer`. Iterating polls for a batch and hands it out one by one, so that batch is one step."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import patching
from .. import calls, fetched
from ..consumers import places_in
from .serializers import deserialize

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def _deserialized(consumer: Any, batch: fetched.Batch, rewind: Callable[[Any, int], None]) -> fetched.Batch:
    for_key, for_value = map(consumer.config.get, fetched.DESERIALIZERS)

    def convert(record: Any) -> Any:
        key = deserialize(for_key, record.topic, record.headers, record.key)
        return record._replace(key=key, value=deserialize(for_value, record.topic, record.headers, record.value))

    return batch if for_key is for_value is None else fetched.deserialized(batch, convert, rewind, some=True)


def record(recorder: Recording, library: Any) -> None:
    cls, state = library.KafkaConsumer, sys.modules["kafka.consumer.subscription_state"]
    listeners = [it for name, it in vars(state).items() if name.endswith("ConsumerRebalanceListener")]
    fetched.fetch_bytes(sys.modules["kafka.consumer.fetcher"].Fetcher)
    fetched.note_subscriptions(recorder, cls, *listeners)

    @patching.wrap(cls, "poll")
    def _(original: Callable[..., Any], self: Any, *arguments: Any, **keywords: Any) -> Any:
        client = self._kreplay
        client.poll_begins()
        try:
            batch = original(self, *arguments, **keywords)
        except BaseException as error:
            client.poll_raised(error)
            raise
        client.note_batch(batch)
        return _deserialized(self, batch, self._subscription.seek)

    @patching.wrap(cls, "commit_async")
    def _(original: Callable[..., Any], self: Any, offsets: Any = None, callback: Any = None) -> Any:
        future = original(self, offsets, callback)
        recorder.note_call(calls.request_for("commit", (offsets,), {}))
        return future

    @patching.wrap(cls, "close")
    def _(original: Callable[..., None], self: Any, *arguments: Any, **keywords: Any) -> None:
        self._kreplay.close()
        original(self, *arguments, **keywords)

    calls.note_calls(recorder, cls)


def replay(player: Replaying, library: Any) -> None:
    from ....core.waiting import run

    cls, record_class = library.KafkaConsumer, sys.modules["kafka.consumer.fetcher"].ConsumerRecord

    class Replayed(fetched.Replayed):
        library = "kafka"
        iterated: deque[Any]  # the rest of the batch

        def heed(self, command: str, arguments: list[Any]) -> None:
            super().heed(command, arguments)
            if command.startswith("seek") or command == "unsubscribe":
                self.iterated.clear()
            elif command == "pause":
                paused = places_in(arguments)
                self.iterated = deque(it for it in self.iterated if (it.topic, it.partition) not in paused)

        def tell(self, record: Any) -> None:
            try:
                if hasattr(result := super().tell(record), "send"):  # an asynchronous listener
                    result.send(None)
                    player.incomplete("what the rebalance listener awaits")
            except StopIteration:
                pass
            except Exception:  # as the client's coordinator does
                sys.modules["kafka.coordinator.consumer"].log.exception("The rebalance listener failed")

    def __init__(self: Any, *topics: Any, **settings: Any) -> None:
        if unknown := settings.keys() - cls.DEFAULT_CONFIG.keys():
            raise library.errors.KafkaConfigurationError(f"Unrecognized configs: {unknown}")
        self.config, self._closed = cls.DEFAULT_CONFIG | settings, False
        Replayed(player, self, settings).iterated = deque()
        if topics:
            subscribe(self, topics)

    def subscribe(self: Any, topics: Any = (), pattern: Any = None, listener: Any = None) -> None:
        self._kreplay.listener = listener
        self._kreplay.subscribed(fetched.topics_from(topics, pattern))

    def take(self: Any, most: int | None) -> fetched.Batch:
        client = self._kreplay
        while True:
            callback, batch = run(client.take(most or self.config["max_poll_records"]))
            if callback is None:
                records = client.as_batch(batch or [], lambda it: record_class._make(map(it.get, record_class._fields)))
                return _deserialized(self, records, lambda *_: None)
            client.tell(callback)

    def __next__(self: Any) -> Any:
        client = self._kreplay
        while not client.iterated:
            batch = {} if self._closed else take(self, None)
            client.iterated.extend(record for records in batch.values() for record in records)
            if not batch and (self._closed or 0 <= self.config["consumer_timeout_ms"] < float("inf")):
                raise StopIteration
        record = client.iterated.popleft()
        client.positions[record.topic, record.partition] = record.offset + 1
        return record

    def commit_async(self: Any, offsets: Any = None, callback: Any = None) -> Any:
        player.look_up(calls.request_for("commit", (offsets,), {}), similar=True)
        if callback is not None:
            player.omit("kafka", "the result of commit_async", "its callback was told of success, and at once")
            callback(offsets or {}, None)
        return sys.modules["kafka.future"].Future().success(None)

    def close(self: Any, *arguments: Any, **keywords: Any) -> None:
        while (record := player.callback_for(self._kreplay.number)) is not None:
            self._kreplay.tell(record)
        self._kreplay.close()
        self._closed = True

    calls.answer_calls(player, cls)
    cls.poll = lambda self, timeout_ms=0, max_records=None, update_offsets=True: take(self, max_records)
    for method in (__init__, subscribe, __next__, commit_async, close):
        setattr(cls, method.__name__, method)
