"""`KafkaConsumer` in replay. Iterating polls for a batch and hands it out one by one, so that batch is one step."""

from __future__ import annotations

import sys
from collections import deque
from typing import TYPE_CHECKING, Any

from .....core.recorded import Callback
from ...common import SEAM, Arguments, Function, Keywords, Settings, named_as, partitions_in
from ...python_clients import DESERIALIZERS, Batch, subscription
from ...replaying.client import answer_calls
from ...replaying.offline import Methods, Offline, does_nothing, methods_of
from ...replaying.python_clients import PythonConsumer, stay_in_place
from ..common import deserialize
from .settings import configure

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


class KafkaPythonConsumer(PythonConsumer):
    def __init__(self, player: Replaying, instance: Any, settings: Settings, library: Any, methods: Methods) -> None:
        state = sys.modules["kafka.consumer.subscription_state"].SubscriptionState()
        super().__init__(player, instance, settings, library, state)
        self._methods, self._config = methods, instance.config
        self.has_joined = settings.get("group_id") is None  # then it takes all partitions as soon as it hears of them
        self._deserializers = {name: settings[name] for name in DESERIALIZERS if settings.get(name) is not None}
        self._record_class = sys.modules["kafka.consumer.fetcher"].ConsumerRecord
        self._coordinator = Offline(  # its `commit_offsets_sync` checks the types of the offsets
            methods_of(sys.modules["kafka.coordinator.consumer"].ConsumerCoordinator),
            config=self._config,
            _use_offset_apis=True,
            maybe_auto_commit_offsets_now=does_nothing,
        )
        self._iterated: deque[Any] = deque()  # the rest of the batch that is being iterated over

    def offline(self, subscription_state: Any) -> Offline:
        parts = {"_subscription": subscription_state, "_coordinator": self._coordinator}
        return Offline(self._methods, config=self._config, _closed=self.closed, **parts)

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        super().check(name, arguments, keywords)
        if self.closed and name == "commit":  # as 3.0 says it; earlier versions hang instead
            raise RuntimeError("NetworkSelector closed!")

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        if name.startswith("seek") or name == "unsubscribe":
            self._iterated.clear()
        elif name == "pause":
            paused = partitions_in(arguments)
            kept = (record for record in self._iterated if (record.topic, record.partition) not in paused)
            self._iterated = deque(kept)
        return super().carry_out(name, arguments, keywords, recorded)

    def poll(self, most: int | None) -> Batch:
        while isinstance(taken := self.take_in_thread(most or self._config["max_poll_records"]), Callback):
            self.call_back(taken)
        batch = self.as_batch(taken or [], self._make_record)
        return deserialize(batch, stay_in_place, **self._deserializers) if self._deserializers else batch

    def next_record(self) -> object:
        while not self._iterated or self.closed:
            batch = {} if self.closed else self.poll(None)
            self._iterated.extend(record for records in batch.values() for record in records)
            if not batch and (self.closed or 0 <= self._config["consumer_timeout_ms"] < float("inf")):
                raise StopIteration
        record = self._iterated.popleft()
        self.positions[record.topic, record.partition] = record.offset + 1
        return record

    def _make_record(self, attributes: dict[str, Any]) -> object:
        return self._record_class._make(map(attributes.get, self._record_class._fields))

    def call_back(self, callback: Callback) -> None:
        arguments = self.callback_arguments(callback)
        try:
            if hasattr(result := self.call_listener(callback, arguments), "send"):  # an asynchronous listener
                result.send(None)
                self.player.incomplete("what the rebalance listener awaits")
        except StopIteration:
            pass
        except Exception:  # the client's coordinator, too, logs it and goes on
            sys.modules["kafka.coordinator.consumer"].log.exception("The rebalance listener failed")
        self.callback_made(callback, arguments)

    def commit_async(self, offsets: object, callback: Function | None) -> object:
        """It is recorded as a `commit` that returned at once. A fixture's error for it goes to the future."""
        future = sys.modules["kafka.future"].Future()
        self.check("commit", (offsets,), {})
        try:
            self.command("commit", (offsets,), {})
        except self.library.errors.KafkaError as error:
            future.failure(error)
        else:
            future.success(None)
        if callback is not None:
            self.player.omit(SEAM, "the result of commit_async", "its callback was called at once")
            callback(offsets or {}, future.exception)
        return future


def install(player: Replaying, library: Any) -> None:
    cls = library.KafkaConsumer
    methods = methods_of(cls)

    def __init__(self: Any, /, *topics: object, **settings: object) -> None:
        configure(methods["__init__"], self, topics, settings)
        client = KafkaPythonConsumer(player, self, settings, library, methods)
        if topics:
            client.check("subscribe", (topics,), {})
            client.subscribed(subscription(topics))

    def subscribe(self: Any, /, *arguments: object, **keywords: object) -> None:
        self._kreplay.subscribe(arguments, keywords)

    def poll(self: Any, /, *arguments: Any, **keywords: Any) -> Batch:
        client: KafkaPythonConsumer = self._kreplay
        client.check("poll", arguments, keywords)
        return client.poll(arguments[1] if len(arguments) > 1 else keywords.get("max_records"))

    def __next__(self: Any) -> object:
        return self._kreplay.next_record()

    def commit_async(self: Any, offsets: object = None, callback: Function | None = None) -> object:
        return self._kreplay.commit_async(offsets, callback)

    def close(self: Any, /, *arguments: object, **keywords: object) -> None:
        client: KafkaPythonConsumer = self._kreplay
        client.check("close", arguments, keywords)
        for callback in client.callbacks_at_close():
            client.call_back(callback)
        client.close()
        self._closed = True

    answer_calls(cls)
    for method in (__init__, subscribe, poll, __next__, commit_async, close):
        setattr(cls, method.__name__, named_as(method, methods[method.__name__]))
