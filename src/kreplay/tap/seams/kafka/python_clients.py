"""What aiokafka and kafka-python have in common, for both recording and replay.

Both clients run the service's deserializers while they fetch. But a message must be recorded before a deserializer
sees it, since that is where a poison message often strikes. So the seams fetch bytes and then run the deserializers
themselves: in the same call, in the same order, and leaving the consumer's position at a batch that fails.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ...core.values import leaves
from ...core.values.shapes import class_name

Batch = dict[Any, list[Any]]  # the client's `TopicPartition` → its `ConsumerRecord`s

DESERIALIZERS = ("key_deserializer", "value_deserializer")
# A rebalance callback's name in records → the method of a `ConsumerRebalanceListener`.
LISTENER_METHODS = {
    "on_assign": "on_partitions_assigned",
    "on_revoke": "on_partitions_revoked",
    "on_lost": "on_partitions_lost",
}


class Response:
    """Stands for a response of the Kafka protocol. As an attribute, a list of structures is a list of tuples."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.to_object = lambda: fields
        for name, value in fields.items():
            setattr(self, name, _as_tuples(value))


def _as_tuples(value: object) -> object:
    if isinstance(value, list):
        return [tuple(map(_as_tuples, row.values())) if isinstance(row, dict) else row for row in value]
    return value


def allow_named_tuples(library: str, *modules: ModuleType) -> None:
    """Let records and snapshots hold the named tuples that these modules of the client define."""
    for cls in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        if issubclass(cls, tuple) and hasattr(cls, "_make") and cls.__module__.startswith(library):
            leaves.register(f"{library}.{cls.__name__}", class_name(cls), list, cls._make)


def subscription(topics: Any = (), pattern: Any = None) -> list[str]:
    """The arguments of `subscribe` as librdkafka would spell them, which is how records hold them."""
    if pattern is not None:
        return ["^" + str(getattr(pattern, "pattern", pattern)).removeprefix("^")]
    return [topics] if isinstance(topics, str) else sorted(map(str, topics))


def deserialize_batch(
    batch: Batch, deserialize: Callable[[Any], Any], seek: Callable[[Any, int], None], keep_earlier: bool
) -> Batch:
    """If a record fails, `seek` goes back to the start of each partition that is not handed out.

    With `keep_earlier`, the partitions before the one that fails are handed out, and the next poll raises.
    """
    done: Batch = {}
    try:
        for partition in batch:
            done[partition] = [deserialize(record) for record in batch[partition]]
    except Exception:
        for partition, records in batch.items():
            if partition not in done and records:
                seek(partition, records[0].offset)
        if not (keep_earlier and done):
            raise
    return done
