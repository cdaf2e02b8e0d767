"""What the consumers of aiokafka and kafka-python share in replay. Their classes are patched in place."""

from __future__ import annotations

import sys
from collections.abc import Callable, Set
from typing import TYPE_CHECKING, Any

from ....core.recorded import Callback, Message
from ....core.records import Headers
from ..common import Arguments, Keywords, Partition, Settings, partitions_in
from ..python_clients import LISTENER_METHODS, Batch, subscription
from .consumer import ReplayedConsumer
from .offline import Offline, check_call

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_SUBSCRIBING = ("subscribe", "assign", "unsubscribe")
_UNSEEN_PARTITION = ("unseen", 0)  # stands for an assignment of which the replay has seen nothing yet


class PythonConsumer(ReplayedConsumer):
    """`subscription_state` is the client's own `SubscriptionState`, which only the build's calls change."""

    def __init__(
        self, player: Replaying, instance: Any, settings: Settings, library: Any, subscription_state: Any
    ) -> None:
        super().__init__(player, instance, settings)
        self.library, self._subscription_state = library, subscription_state
        self._assumed: tuple[set[Partition], object] | None = None
        self._listener: object = None

    def offline(self, subscription_state: Any) -> Offline:
        """The consumer without its network parts, and with this `SubscriptionState`."""
        raise NotImplementedError

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        state = self._subscription_state
        if name in _SUBSCRIBING:
            state = type(state)() if self.session.skips_ahead else state  # it may have changed before the window
        elif self.session.skips_ahead or (self.has_joined and self.topics):
            state = self._state_assuming(partitions_in([*arguments, *keywords.values()]))
        check_call(self.offline(state), name, arguments, keywords)

    def _state_assuming(self, named: list[Partition]) -> object:
        """A `SubscriptionState` in which the consumer has all that it may have of these partitions."""
        held = {*self.partitions, *filter(self.may_hold, named)} or {_UNSEEN_PARTITION}
        if self._assumed is None or self._assumed[0] != held:
            cls = type(self._subscription_state)
            state, log = cls(), sys.modules[cls.__module__].log
            was_disabled, log.disabled = log.disabled, True  # the build has changed nothing, so nothing is logged
            state.assign_from_user([self.library.TopicPartition(*partition) for partition in held])
            log.disabled = was_disabled
            self._assumed = held, state
        return self._assumed[1]

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        return exact or isinstance(error, self.library.errors.KafkaError)

    def subscribe(self, arguments: Arguments, keywords: Keywords) -> None:
        self.check("subscribe", arguments, keywords)
        given = dict(zip(("topics", "pattern", "listener"), arguments, strict=False)) | keywords
        self._listener = given.pop("listener", None)
        self.subscribed(subscription(**given))

    def position_of(self, partitions: list[Partition]) -> object:
        return self.positions[partitions[0]]

    def assignment(self) -> Set[object]:
        return {self.library.TopicPartition(*partition) for partition in self.partitions}

    def as_batch(self, messages: list[Message], make_record: Callable[[dict[str, Any]], object]) -> Batch:
        batch: Batch = {}
        for message in messages:
            partition = self.library.TopicPartition(message.topic, message.partition)
            batch.setdefault(partition, []).append(make_record(_record_attributes(message)))
        return batch

    def call_listener(self, callback: Callback, arguments: list[Any]) -> object:
        """The result may have to be awaited."""
        method = getattr(self._listener, LISTENER_METHODS.get(callback.name, ""), None)
        return None if method is None else method(*arguments)


def _record_attributes(message: Message) -> dict[str, Any]:
    """All that either client's `ConsumerRecord` may have."""
    timestamp_type, timestamp = message.timestamp
    headers = [(name, value) for name, value in message.headers or ()]
    return {
        "topic": message.topic,
        "partition": message.partition,
        "offset": message.offset,
        "leader_epoch": message.leader_epoch,
        "timestamp": timestamp if timestamp_type else None,
        "timestamp_type": timestamp_type - 1 if timestamp_type else None,
        "key": message.key,
        "value": message.value,
        "headers": headers,
        "checksum": None,
        **serialized_sizes(message.key, message.value, headers),
    }


def serialized_sizes(key: bytes | None, value: bytes | None, headers: Headers) -> dict[str, int]:
    header_bytes = sum(len(name.encode()) + len(content or b"") for name, content in headers) if headers else -1
    return {
        "serialized_key_size": -1 if key is None else len(key),
        "serialized_value_size": -1 if value is None else len(value),
        "serialized_header_size": header_bytes,
    }


def stay_in_place(_partition: object, _offset: int) -> None:
    """In place of `seek` after a deserializer has failed. The recording has the polls that fetched the batch again."""
