"""`AIOKafkaConsumer`. Each `getone` and `getmany` is a poll; iterating calls `getone`."""

from __future__ import annotations

import asyncio
import inspect
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ....core import patching
from .. import calls, contexts, fetched

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_TIMERS_TRIED = 100


def _deserialized(consumer: Any, batch: fetched.Batch, rewind: Callable[[Any, int], None]) -> fetched.Batch:
    for_key, for_value = consumer._key_deserializer, consumer._value_deserializer

    def convert(record: Any) -> Any:
        record.key = for_key(record.key) if for_key else record.key
        record.value = for_value(record.value) if for_value else record.value
        return record

    return fetched.deserialized(batch, convert, rewind, some=False) if for_key or for_value else batch


def record(recorder: Recording, library: Any) -> None:
    cls = library.AIOKafkaConsumer
    real_getone, real_getmany, real_stop = cls.getone, cls.getmany, cls.stop
    fetched.fetch_bytes(sys.modules["aiokafka.consumer.fetcher"].Fetcher)
    fetched.note_subscriptions(recorder, cls, library.ConsumerRebalanceListener)

    async def getone(self: Any, *partitions: Any) -> Any:
        client = self._kreplay
        contexts.has_polled()
        client.poll_begins()
        try:
            message = await real_getone(self, *partitions)
        except BaseException as error:
            client.poll_raised(error)
            raise
        batch = {library.TopicPartition(message.topic, message.partition): [message]}
        client.note_batch(batch)
        _deserialized(self, batch, self._fetcher.seek_to)
        return message

    async def getmany(self: Any, *partitions: Any, **options: Any) -> Any:
        client = self._kreplay
        contexts.has_polled()
        client.poll_begins()
        try:
            batch = await real_getmany(self, *partitions, **options)
        except BaseException as error:
            client.poll_raised(error)
            raise
        client.note_batch(batch)
        return _deserialized(self, batch, self._fetcher.seek_to)

    async def stop(self: Any) -> None:
        self._kreplay.close()
        await real_stop(self)

    for method, real in ((getone, real_getone), (getmany, real_getmany), (stop, real_stop)):
        setattr(cls, real.__name__, calls.named_as(method, real, real.__name__))
    calls.note_calls(recorder, cls)


def replay(player: Replaying, library: Any) -> None:
    from ....core import waiting

    cls, scheduler = library.AIOKafkaConsumer, player.scheduler
    names = tuple(inspect.signature(library.ConsumerRecord).parameters)

    class Replayed(fetched.Replayed):
        library = "aiokafka"

    def make(attributes: dict[str, Any]) -> Any:
        attributes["headers"] = tuple(attributes["headers"])
        return library.ConsumerRecord(*map(attributes.get, names))

    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, *topics: Any, **settings: Any) -> None:
        original(self, *topics, **settings)
        client = Replayed(player, self, settings)
        self._coordinator = SimpleNamespace(member_id="", generation=-1)  # FastStream logs these
        if topics:
            client.subscribed(fetched.topics_from(topics, None))

    def subscribe(self: Any, topics: Any = (), pattern: Any = None, listener: Any = None) -> None:
        if bool(topics) == bool(pattern):
            raise TypeError("You should provide either `topics` or `pattern`")
        self._kreplay.listener = listener
        self._kreplay.subscribed(fetched.topics_from(topics, pattern))

    async def tell(client: Replayed, record: Any) -> None:
        try:
            if inspect.isawaitable(result := client.tell(record)):
                await result
        except Exception:  # as the client's coordinator does
            sys.modules["aiokafka.consumer.group_coordinator"].log.exception("The rebalance listener failed")

    async def tell_pending(self: Any) -> None:
        while (record := player.callback_for(self._kreplay.number)) is not None:
            await tell(self._kreplay, record)

    async def stop(self: Any) -> None:
        await tell_pending(self)
        self._kreplay.close()
        self._closed = True

    async def poll(self: Any, most: int | None) -> fetched.Batch | None:
        """None where the recording has no poll."""
        client = self._kreplay
        if self._closed:
            raise library.ConsumerStoppedError()
        while True:
            callback, batch = await waiting.run_async(client.take(most, in_task=True))
            if callback is None:
                return batch if batch is None else _deserialized(self, client.as_batch(batch, make), lambda *_: None)
            await tell(client, callback)

    async def getone(self: Any, *partitions: Any) -> Any:
        while not (batch := await poll(self, 1)):
            # The recorded caller gave up on an empty one. Let its time-out come, without the wait.
            for _ in range(1 if batch is None else _TIMERS_TRIED):
                await waiting.settle_loop()
                if batch is None or (seconds := waiting.seconds_to_next_timer()) is None:
                    break
                scheduler.loop_skew += seconds
                await asyncio.sleep(0)
        return next(iter(batch.values()))[0]

    async def getmany(self: Any, *partitions: Any, timeout_ms: float = 0, max_records: int | None = None) -> Any:
        return await poll(self, max_records or self._max_poll_records) or {}

    calls.answer_calls(player, cls)
    cls.subscribe, cls.start, cls.stop, cls.getone, cls.getmany = subscribe, tell_pending, stop, getone, getmany
