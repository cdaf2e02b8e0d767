"""Messages and the client's other values, to and from records."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ....core.values import leaves
from ....core.values.shapes import LIBRARY_CLASSES

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

_FIELDS = ("topic", "partition", "offset", "timestamp", "key", "value", "headers", "leader_epoch", "error")
_METADATA = ("ClusterMetadata", "BrokerMetadata", "TopicMetadata", "PartitionMetadata")


class StandIn:
    """A Message where the real one cannot be made (before 2.13), or cannot be asked for its headers again."""

    _stands_for: type

    def __init__(self, fields: Any, headers_error: BaseException | None = None, real: Any = None) -> None:
        self._fields = dict(zip(_FIELDS, fields, strict=True), latency=None, delivery_count=None)
        self._headers_error, self.real = headers_error, real

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return self._stands_for

    def __getattr__(self, name: str) -> Callable[..., Any]:
        field = name.removeprefix("set_").removeprefix("deserialized_")
        if name.startswith("_") or field not in self._fields:
            raise AttributeError(f"'cimpl.Message' object has no attribute {name!r}")
        if name.startswith("set_"):
            return lambda value: self._fields.update({field: value})
        return lambda: self._fields[field]

    def headers(self) -> Any:
        if self._headers_error is not None and self._fields["headers"] is None:
            raise self._headers_error
        return self._fields["headers"]

    def __len__(self) -> int:
        return len(self._fields["value"] or b"")


def taking_stand_ins(real: Callable[..., Any]) -> Callable[..., Any]:
    """For a method of the real consumer that may be given a message."""

    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(keywords.get("message")) is StandIn:
            keywords["message"] = keywords["message"].real
        elif arguments and type(arguments[0]) is StandIn:
            arguments = (arguments[0].real, *arguments[1:])
        return real(self, *arguments, **keywords)

    return method


def fields_of(message: Any, headers: Any) -> list[Any]:
    return [headers if name == "headers" else getattr(message, name)() for name in _FIELDS]


def with_unreadable_headers(message: Any, error: BaseException) -> StandIn:
    """A header key that is not UTF-8 makes the first `headers()` raise, and the second return a list that crashes
    the interpreter. The tap has had the first, so the service gets a stand-in that raises the same."""
    message.set_headers([])
    return StandIn(fields_of(message, None), error.with_traceback(None), message)


def make(
    cimpl: Any, fields: list[Any], headers_error: BaseException | None = None, latency: float | None = None
) -> Any:
    fields[3] = tuple(fields[3])
    fields[6] = None if fields[6] is None else [tuple(header) for header in fields[6]]
    if headers_error is None and "__init__" in vars(cimpl.Message):
        given = {name: value for name, value in zip(_FIELDS, fields, strict=True) if value is not None}
        return cimpl.Message(**given) if latency is None else cimpl.Message(**given, latency=latency)
    stand_in = StandIn(fields, headers_error)
    stand_in._fields["latency"] = latency
    return stand_in


def allow_values(tap: Tap, cimpl: Any) -> None:
    StandIn._stands_for = cimpl.Message

    def names(name: str) -> str:
        return f"cimpl:{name} confluent_kafka.cimpl:{name}"

    def message_apart(message: Any) -> list[Any]:
        headers = message._fields["headers"] if type(message) is StandIn else message.headers()
        return fields_of(message, headers and tuple(tap.masker.headers(headers)))

    def error_together(parts: list[Any]) -> Any:
        code, text, fatal, retriable, abort = parts
        return cimpl.KafkaError(code, text, fatal=fatal, retriable=retriable, txn_requires_abort=abort)

    def partition_together(parts: list[Any]) -> Any:
        topic, partition, offset, metadata, epoch = parts
        optional = {"metadata": metadata, "leader_epoch": epoch}
        return cimpl.TopicPartition(topic, partition, offset, **{k: v for k, v in optional.items() if v is not None})

    leaves.register("message", f"{names('Message')} {__name__}:StandIn", message_apart, lambda it: make(cimpl, it))
    leaves.register(
        "kafka_error",
        names("KafkaError"),
        lambda error: [error.code(), error.str(), error.fatal(), error.retriable(), error.txn_requires_abort()],
        error_together,
    )
    leaves.register(
        "partition",
        names("TopicPartition"),
        lambda it: [it.topic, it.partition, it.offset, it.metadata, it.leader_epoch],
        partition_together,
    )
    leaves.register(
        "kafka_exception", names("KafkaException"), lambda it: list(it.args), lambda it: cimpl.KafkaException(*it)
    )
    leaves.register(
        "throttle",
        "confluent_kafka:ThrottleEvent",
        lambda event: [event.broker_name, event.broker_id, event.throttle_time],
        lambda parts: import_module("confluent_kafka").ThrottleEvent(*parts),
    )
    homes = ("confluent_kafka.admin._metadata", "confluent_kafka.admin")
    LIBRARY_CLASSES.update(f"{home}:{name}" for home in homes for name in _METADATA)
