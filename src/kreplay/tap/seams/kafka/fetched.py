"""Messages of the clients that deserialize while they fetch: aiokafka and kafka-python.

A step must be in the ring before a deserializer sees its messages, since that is where a poison message strikes.
So the client's fetcher is made without them, and they are applied here instead: in the same call, in the same
order, and with the position left at a batch that fails.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.values import leaves
from ...core.values.shapes import class_name
from .calls import is_async
from .consumers import Place, RecordedConsumer, ReplayedConsumer

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.tap import Tap

Batch = dict[Any, list[Any]]  # partition → records

DESERIALIZERS = ("key_deserializer", "value_deserializer")
# The listener's methods, by the names that records have for them.
LISTENER = {
    "on_assign": "on_partitions_assigned",
    "on_revoke": "on_partitions_revoked",
    "on_lost": "on_partitions_lost",
}


def allow_values(library: str, *modules: ModuleType) -> None:
    """The client's named tuples."""
    for cls in {it for module in modules for it in vars(module).values() if isinstance(it, type)}:
        if issubclass(cls, tuple) and hasattr(cls, "_make") and cls.__module__.startswith(library):
            leaves.register(f"{library}.{cls.__name__}", class_name(cls), list, cls._make)


def fetch_bytes(fetcher: type) -> None:
    @patching.wrap(fetcher, "__init__")
    def _(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **{name: None if name in DESERIALIZERS else it for name, it in keywords.items()})


def fields_of(tap: Tap, record: Any) -> tuple[Any, ...]:
    # Records have librdkafka's numbers for the timestamp's type, which are these clients' plus one.
    timestamp = (0, -1) if record.timestamp is None else ((record.timestamp_type or 0) + 1, record.timestamp)
    headers = tap.masker.headers(record.headers) if record.headers else None
    place = record.topic, record.partition, record.offset
    return *place, timestamp, record.key, record.value, headers, getattr(record, "leader_epoch", None), None, None


def attributes_from(fields: Any) -> dict[str, Any]:
    """All that either client's `ConsumerRecord` may have."""
    topic, partition, offset, (timestamp_type, timestamp), key, value, headers, epoch, *_ = fields
    headers = [tuple(header) for header in headers or ()]
    return {
        "topic": topic,
        "partition": partition,
        "offset": offset,
        "leader_epoch": epoch,
        "timestamp": timestamp if timestamp_type else None,
        "timestamp_type": timestamp_type - 1 if timestamp_type else None,
        "key": key,
        "value": value,
        "headers": headers,
        "checksum": None,
        **sizes_of(key, value, headers),
    }


def sizes_of(key: bytes | None, value: bytes | None, headers: Any) -> dict[str, int]:
    in_headers = sum(len(name.encode()) + len(content or b"") for name, content in headers) if headers else -1
    sizes = -1 if key is None else len(key), -1 if value is None else len(value), in_headers
    return {f"serialized_{part}_size": size for part, size in zip(("key", "value", "header"), sizes, strict=True)}


def deserialized(batch: Batch, convert: Callable[[Any], Any], rewind: Callable[[Any, int], None], some: bool) -> Batch:
    """With `some`, the partitions before one that fails are given out, and it fails in the next poll."""
    done: Batch = {}
    try:
        for partition, records in batch.items():
            done[partition] = [convert(record) for record in records]
    except Exception:
        for partition, records in batch.items():
            if partition not in done and records:
                rewind(partition, records[0].offset)
        if not (some and done):
            raise
    return done


class Recorded(RecordedConsumer):
    # aiokafka's `start` may return while the first listener still runs. What that does belongs to the prologue.
    _listening = 0

    def before(self) -> None:
        if self._recorder.sink.polled or not self._listening:
            super().before()

    def _listened(self) -> None:
        self._listening = 0
        if self.has_polled and not self._recorder.sink.polled:
            self.before()

    def note_batch(self, batch: Batch) -> None:
        fields = [fields_of(self._recorder, record) for records in batch.values() for record in records]
        self._listened()
        self.poll_ends(fields)
        if fields and self.settings.get("group_id") is None:  # it may be loading a table
            for last in {it[:2]: it for it in fields}.values():
                self.remember(last)

    def poll_raised(self, error: BaseException) -> None:
        """A poll that its caller gave up on, as by `wait_for`, is an empty one."""
        self._listened()
        self.poll_ends([], error if isinstance(error, Exception) else None)

    def noting(self, listener: Any, *bases: type) -> Any:
        """A listener that notes each call and passes it on. Anything else is left for the client to refuse."""
        base = next((base for base in bases if isinstance(listener, base)), None)
        if base is None:
            return listener

        def method_for(name: str, real: Any) -> Any:
            def method(_: object, partitions: Any) -> Any:
                self.note_callback(name, [partitions])
                return real(partitions)

            async def coroutine(_: object, partitions: Any) -> Any:
                self._listening += 1
                try:
                    return await method(None, partitions)
                finally:
                    self._listened()

            return coroutine if is_async(real) else method

        methods = {it: method_for(name, getattr(listener, it)) for name, it in LISTENER.items() if hasattr(base, it)}
        return type(type(listener).__name__, (base,), methods)()


def note_subscriptions(recorder: Recording, cls: type, *listeners: type) -> None:
    @patching.wrap(cls, "__init__")
    def _(original: Callable[..., None], self: Any, *topics: Any, **settings: Any) -> None:
        client = Recorded(recorder, self, settings)
        original(self, *topics, **settings)
        client.describe(recorder)
        client.open(client.number_setting("max_poll_interval_ms", 300e3) / 1e3)
        if topics:
            client.subscribed(topics_from(topics, None))

    @patching.wrap(cls, "subscribe")
    def _(
        original: Callable[..., None], self: Any, topics: Any = (), pattern: Any = None, listener: Any = None
    ) -> None:
        original(self, topics, pattern, self._kreplay.noting(listener, *listeners))
        self._kreplay.subscribed(topics_from(topics, pattern))

    @patching.wrap(cls, "assign")
    def _(original: Callable[..., None], self: Any, partitions: Any) -> None:
        original(self, partitions)
        self._kreplay.assigned(partitions)


class Replayed(ReplayedConsumer):
    library = ""
    listener: Any = None

    def partition(self, topic: str, number: int) -> Any:
        return sys.modules[self.library].TopicPartition(topic, number)

    def as_assignment(self, places: list[Place]) -> Any:
        return {self.partition(*place) for place in places}

    def as_batch(self, batch: list[Any], make: Callable[[dict[str, Any]], Any]) -> Batch:
        records: Batch = {}
        for fields in batch:
            records.setdefault(self.partition(*fields[:2]), []).append(make(attributes_from(fields)))
        return records

    def tell(self, record: Any) -> Any:
        """Run the listener for a CALLBACK record. The result may have to be awaited."""
        arguments, method = self.arguments_of(record), getattr(self.listener, LISTENER.get(record[2], ""), None)
        return method and method(*arguments)


def topics_from(topics: Any, pattern: Any) -> list[str]:
    """As librdkafka spells a subscription."""
    if pattern is not None:
        return ["^" + str(getattr(pattern, "pattern", pattern)).removeprefix("^")]
    return [topics] if isinstance(topics, str) else sorted(map(str, topics))
