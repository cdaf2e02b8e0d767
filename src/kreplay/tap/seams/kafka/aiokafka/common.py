"""What recording and replay of aiokafka share: running the deserializers, and seeing each output's bytes."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from ....core import patching
from ..common import Function
from ..python_clients import Batch, deserialize_batch

if TYPE_CHECKING:
    from ....core.guard import Guard

# The admin client's requests that are recorded. The second kind change the cluster, and return a protocol response.
ADMIN_QUESTIONS = (
    "list_topics",
    "describe_topics",
    "describe_cluster",
    "list_consumer_groups",
    "list_consumer_group_offsets",
)
ADMIN_COMMANDS = ("create_topics", "create_partitions", "delete_topics")


class BatchEntry(NamedTuple):
    """A message in a batch that the service fills itself, with `create_batch` and `append`."""

    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    timestamp: float | None


def deserialize(
    batch: Batch,
    seek: Callable[[Any, int], None],
    key_deserializer: Function | None = None,
    value_deserializer: Function | None = None,
) -> Batch:
    def deserialize_record(record: Any) -> object:
        if key_deserializer:
            record.key = key_deserializer(record.key)
        if value_deserializer:
            record.value = value_deserializer(record.value)
        return record

    return deserialize_batch(batch, deserialize_record, seek, keep_earlier=False)


def keep_serialized_bytes(producer_class: type, guard: Guard | None = None) -> ContextVar[tuple[Any, Any]]:
    """Returns a variable with the key and value that the running task serialized last.

    A batch from `create_batch` also gets the attribute `_kreplay`, with a `BatchEntry` for each of its messages.
    """
    serialized: ContextVar[tuple[Any, Any]] = ContextVar("kreplay_serialized")

    def serialize(original: Function, /, *arguments: object, **keywords: object) -> object:
        key_and_value = original(*arguments, **keywords)
        serialized.set(key_and_value)
        return key_and_value

    patching.wrap(producer_class, "_serialize", guard)(serialize)

    @patching.wrap(producer_class, "create_batch", guard)
    def _(original: Function, self: object) -> Any:
        builder = original(self)
        entries = builder._kreplay = []
        if hasattr(builder, "_serialize"):
            patching.wrap(builder, "_serialize", guard)(serialize)

        @patching.wrap(builder, "append", guard)
        def _(real_append: Function, /, **message: Any) -> Any:
            serialized.set((message.get("key"), message.get("value")))
            metadata = real_append(**message)
            if metadata is not None:  # otherwise the batch is full
                entries.append(BatchEntry(*serialized.get(), list(message.get("headers") or ()), message["timestamp"]))
            return metadata

        return builder

    return serialized
