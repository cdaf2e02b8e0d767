"""What the recording and replaying halves must agree on: how clients, partitions and calls are named in records."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import ref

from ...core.base import Request
from ...core.values import leaves
from ...core.values.shapes import class_name

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap

SEAM = "kafka"

Partition = tuple[str, int]  # a topic and a partition's number
Settings = dict[str, Any]  # as the service gave them to a client
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Function = Callable[..., Any]

# Methods that change something. A changed build may give a command that the recording does not hold.
COMMANDS = frozenset(
    """
    assign unassign incremental_assign incremental_unassign unsubscribe pause resume seek seek_to_beginning
    seek_to_end commit store_offsets purge init_transactions begin_transaction send_offsets_to_transaction
    commit_transaction abort_transaction bootstrap
    """.split()  # noqa: SIM905
)
# Methods that ask something. The answer must be in the recording, or follow from the messages served so far.
QUESTIONS = frozenset(
    """
    assignment committed position get_watermark_offsets offsets_for_times memberid list_topics cluster_id
    consumer_group_metadata group_metadata highwater last_stable_offset last_poll_timestamp beginning_offsets
    end_offsets seek_to_committed paused subscription topics partitions_for_topic partitions_for
    bootstrap_connected metrics
    """.split()  # noqa: SIM905
)

# The names below are stored in fixtures. First, calls that say which consumer is which:
SUBSCRIBE, FIRST_ASSIGNMENT, LAST_MESSAGES = "subscribe", "first assignment", "last messages"
REBALANCE_CALLBACKS = ("on_assign", "on_revoke", "on_lost")
CLOSE_MARKER = "close"  # a CALLBACK record of this name says that the callbacks after it came from closing the consumer
WORK_IN_PROGRESS_HOOK = "work in progress"

_CO_COROUTINE = 0x80


class Client:
    """What the tap knows of one consumer or producer. The service's object holds it in the attribute `_kreplay`."""

    kind = ""  # "consumer" or "producer"

    def __init__(self, number: int, instance: Any, settings: Settings) -> None:
        self.number = number  # names this client in records
        self.instance, self.settings = ref(instance), settings
        object.__setattr__(instance, "_kreplay", self)

    def number_setting(self, name: str, default: float) -> float:
        try:
            return float(self.settings.get(name, default))
        except (TypeError, ValueError):
            return default

    def is_on(self, name: str, default: bool = False) -> bool:
        value = self.settings.get(name)
        return default if value is None else str(value).lower() in ("true", "1", "t")

    def masked_settings(self, tap: Tap) -> dict[str, str]:
        """The settings that are text or numbers, without their secrets."""
        plain = {str(name): value for name, value in self.settings.items() if isinstance(value, str | int | float)}
        return {name: tap.masker.setting(name, str(value)) for name, value in plain.items()}


def allow_clients_in_state(*classes: type, find: Callable[[int], object] = int) -> None:
    """Let snapshots hold a client by its number. In replay, `find` gives the build's own client of that number."""
    leaves.register("client", " ".join(map(class_name, classes)), lambda instance: instance._kreplay.number, find)


def partitions_in(given: Any) -> list[Partition]:
    """The partitions that a call's arguments name, in the `TopicPartition` class of any client."""
    if isinstance(getattr(given, "topic", None), str) and hasattr(given, "partition"):
        return [(given.topic, given.partition)]
    if isinstance(given, list | tuple | set | frozenset | dict):
        return [partition for item in given for partition in partitions_in(item)]
    return []


def request_for(name: str, arguments: Arguments, keywords: Keywords, lasting: bool = False) -> Request:
    """A call of a client's method. Time-outs are left out, since a fix may change one and still get the answer."""
    if name == "abort_transaction":  # it voids outputs, so it is compared like an output
        return Request(SEAM, name, [], effect=True, lasting=lasting)
    given = [_identifying_part(value) for value in arguments]
    if named := {key: _identifying_part(value) for key, value in keywords.items() if "timeout" not in key}:
        given.append(named)
    return Request(SEAM, name, given, lasting=lasting)


def is_confluent_message(value: object) -> bool:
    """Also true of the tap's stand-in for one."""
    return value.__class__.__name__ == "Message" and value.__class__.__module__.endswith("cimpl")


def _identifying_part(value: Any) -> object:
    kind = type(value)
    if kind is list:
        return [_identifying_part(item) for item in value]
    if kind in (set, frozenset):
        return sorted(value, key=repr)
    if is_confluent_message(value):
        return [value.topic(), value.partition(), value.offset()]
    if kind.__name__ in ("NewTopic", "NewPartitions"):
        return getattr(value, "topic", None) or getattr(value, "name", None)
    return value


def is_async(function: object) -> bool:
    return bool(getattr(getattr(function, "__code__", None), "co_flags", 0) & _CO_COROUTINE)


def named_as(method: Function, real: Any) -> Function:
    """Give a method the name, docstring and signature of the one that it replaces, as `patching.wrap` does."""
    method.__name__, method.__qualname__, method.__doc__ = real.__name__, real.__qualname__, real.__doc__
    method.__module__ = getattr(real, "__module__", None) or method.__module__
    vars(method)["__wrapped__"] = real
    return method
