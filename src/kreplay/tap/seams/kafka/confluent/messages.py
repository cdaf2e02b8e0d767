"""Takes confluent-kafka's messages and other values apart for records, and makes them again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ....core.values import leaves
from ....core.values.shapes import LIBRARY_CLASSES

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

# The methods of a `Message`, in the order in which snapshots store them.
_FIELDS = ("topic", "partition", "offset", "timestamp", "key", "value", "headers", "leader_epoch", "error")
_METADATA_CLASSES = ("ClusterMetadata", "BrokerMetadata", "TopicMetadata", "PartitionMetadata")


class StandIn:
    """A `Message` where a real one cannot be made (before 2.13), or cannot be asked for its headers again.

    It has the methods that the installed version's `Message` has, and `isinstance` takes it for one.
    """

    def __init__(
        self, cls: type, fields: dict[str, Any], headers_error: BaseException | None = None, real: object = None
    ) -> None:
        self._class, self._fields, self._headers_error = cls, fields, headers_error
        self.real = real  # while recording, the message to give to `commit` and `store_offsets`

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(self._class, name):
            raise AttributeError(f"'cimpl.Message' object has no attribute {name!r}")
        field = name.removeprefix("set_").removeprefix("deserialized_")
        if name.startswith("set_"):
            return lambda value: self._fields.update({field: value})
        return lambda: self._fields.get(field)

    def headers(self) -> Any:
        if self._headers_error is not None and self._fields.get("headers") is None:
            raise self._headers_error
        return self._fields.get("headers")

    def __len__(self) -> int:
        return len(self._fields.get("value") or b"")


def with_unreadable_headers(message: Any, error: BaseException) -> StandIn:
    """What to give the service in place of a message whose `headers()` has raised in the tap.

    A header key that is not UTF-8 makes the first `headers()` raise, and the second return a list that crashes the
    interpreter. The tap has made the first call, so the stand-in raises the same error for the service.
    """
    message.set_headers([])
    return StandIn(type(message), _fields_of(message, None), error.with_traceback(None), message)


def can_be_made(cimpl: Any) -> bool:
    """Whether `Message` has a constructor, as it does from 2.13 on."""
    return "__init__" in vars(cimpl.Message)


def make(cimpl: Any, headers_error: BaseException | None = None, **fields: Any) -> Any:
    """A message for the build. `fields` go by the names of its methods."""
    if fields.get("headers") is not None:
        fields["headers"] = [tuple(header) for header in fields["headers"]]
    fields["timestamp"] = tuple(fields["timestamp"])
    if headers_error is None and can_be_made(cimpl):
        return cimpl.Message(**{name: value for name, value in fields.items() if value is not None})
    return StandIn(cimpl.Message, fields, headers_error)


def _fields_of(message: Any, headers: object) -> dict[str, Any]:
    """`leader_epoch` is None before 2.1, which does not have it."""
    present = (name for name in _FIELDS if name != "headers" and hasattr(message, name))
    return dict.fromkeys(_FIELDS) | {name: getattr(message, name)() for name in present} | {"headers": headers}


def allow_values(tap: Tap, cimpl: Any) -> None:
    """Let records and snapshots hold the client's own types. The tags and the order of the parts are stored."""

    def names(name: str) -> str:
        return f"cimpl:{name} confluent_kafka.cimpl:{name}"

    def message_parts(message: Any) -> list[object]:
        headers = message._fields.get("headers") if type(message) is StandIn else message.headers()
        return [*_fields_of(message, headers and tuple(tap.masker.headers(headers))).values()]

    def message_from(parts: Sequence[Any]) -> object:
        return make(cimpl, **dict(zip(_FIELDS, parts, strict=True)))

    def error_parts(error: Any) -> list[object]:
        return [error.code(), error.str(), error.fatal(), error.retriable(), error.txn_requires_abort()]

    def error_from(parts: Sequence[object]) -> object:
        code, text, fatal, retriable, abort = parts
        return cimpl.KafkaError(code, text, fatal=fatal, retriable=retriable, txn_requires_abort=abort)

    def partition_parts(given: Any) -> list[object]:
        optional = [getattr(given, name, None) for name in ("metadata", "leader_epoch")]
        return [given.topic, given.partition, given.offset, *optional]

    def partition_from(parts: Sequence[object]) -> object:
        topic, number, offset, metadata, epoch = parts
        return topic_partition(cimpl, topic, number, offset, metadata=metadata, leader_epoch=epoch)

    leaves.register("message", f"{names('Message')} {__name__}:StandIn", message_parts, message_from)
    leaves.register("kafka_error", names("KafkaError"), error_parts, error_from)
    leaves.register("partition", names("TopicPartition"), partition_parts, partition_from)
    leaves.register(
        "kafka_exception",
        names("KafkaException"),
        lambda error: list(error.args),
        lambda arguments: cimpl.KafkaException(*arguments),
    )
    leaves.register(
        "throttle",
        "confluent_kafka:ThrottleEvent",
        lambda event: [event.broker_name, event.broker_id, event.throttle_time],
        lambda parts: import_module("confluent_kafka").ThrottleEvent(*parts),
    )
    modules = ("confluent_kafka.admin._metadata", "confluent_kafka.admin")
    LIBRARY_CLASSES.update(f"{module}:{name}" for module in modules for name in _METADATA_CLASSES)


def topic_partition(cimpl: Any, topic: object, number: object, offset: object, **optional: object) -> object:
    """A `TopicPartition`, without the optional fields that the installed version lacks."""
    cls = cimpl.TopicPartition
    known = {name: value for name, value in optional.items() if value is not None and hasattr(cls, name)}
    return cls(topic, number, offset, **known)
