"""The stand-in for `Consumer`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .....core.recorded import Callback, Message
from ...common import REBALANCE_CALLBACKS, Arguments, Keywords, Partition, is_confluent_message, partitions_in
from ...replaying.client import UNKNOWN
from ...replaying.consumer import ReplayedConsumer
from .. import messages
from ..common import callbacks_in, subscribe_arguments
from .offline import OfflineClient, code_of, is_refusal
from .stand_ins import complete

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

Offsets = dict[Partition, tuple[int, int | None]]  # the next offset to read, and its leader epoch


class ConfluentConsumer(ReplayedConsumer):
    callbacks_of_close = REBALANCE_CALLBACKS  # this client makes them nowhere but in a poll and in `close`

    def __init__(self, player: Replaying, instance: object, cimpl: Any, offline: OfflineClient) -> None:
        super().__init__(player, instance, offline.settings)
        self._cimpl, self._offline = cimpl, offline
        self.callbacks = callbacks_in(self.settings)
        self._stores_offsets = self.is_on("enable.auto.offset.store", default=True)
        self._uncommitted: Offsets = {}  # what a `commit` with no offsets of its own would commit
        self._has_committed_all = False
        self._can_make_messages = messages.can_be_made(cimpl)

    def poll(self, most: int, timeout: float) -> list[Message]:
        while True:
            taken = self.take_in_thread(most)
            if isinstance(taken, Callback):
                self.call_back(taken)
            elif taken or timeout >= 0:  # a poll with no time-out is never empty
                return taken or []

    def hand_out(self, recorded: Message) -> object:
        """The message as the build gets it."""
        topic, partition, offset, timestamp, key, value, headers, epoch, error, unreadable = recorded
        if self._stores_offsets and error is None and topic is not None and partition is not None:
            self._uncommitted[topic, partition] = (offset or 0) + 1, epoch
        if self._can_make_messages and error is unreadable is None and partition is not None and offset is not None:
            # The usual case. Keyword arguments would cost as much again.
            headers = None if headers is None else [tuple(header) for header in headers]  # type: ignore[misc]
            epoch = -1 if epoch is None else epoch
            return self._cimpl.Message(topic, partition, offset, key, value, headers, None, tuple(timestamp), -1, epoch)
        fields = recorded._asdict()
        del fields["unreadable"]
        fields["error"] = error and self.player.value(error, "a message's error")
        headers_error = self.player.value(unreadable, "a message's error") if unreadable else None
        return messages.make(self._cimpl, headers_error, **fields)

    def lose(self, partition: Partition) -> None:
        super().lose(partition)
        self._uncommitted.pop(partition, None)

    def call_back(self, callback: Callback) -> None:
        arguments = self.callback_arguments(callback)
        if callback.name in self.callbacks:
            consumer = [self.instance()] if callback.name in REBALANCE_CALLBACKS else []
            self.callbacks[callback.name](*consumer, *arguments)
        self.callback_made(callback, arguments)

    # Commands and questions

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        named = partitions_in([*arguments, *keywords.values()])
        self._offline.check(name, arguments, keywords, self.closed, not named or any(map(self.may_hold, named)))

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        if is_refusal(error, name):
            return False
        if name == "commit" and not exact:  # an asynchronous commit never hears of the broker's errors
            return _is_synchronous(arguments, keywords) and code_of(error) != "_NO_OFFSET"
        return True

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        if name == "store_offsets":
            self._uncommitted |= _offsets_in(arguments, keywords) or {}
        elif name == "commit" and _is_synchronous(arguments, keywords):
            return self._commit(_offsets_in(arguments, keywords), recorded)
        return super().carry_out(name, arguments, keywords, recorded)

    def _commit(self, given: Offsets | None, recorded: object) -> object:
        """A synchronous commit returns what it has committed, and raises if that is nothing."""
        cimpl = self._cimpl
        offsets = dict(self._uncommitted) if given is None else given
        # At the start of a window, there may be offsets to commit that the replay has not seen.
        is_known = given is not None or self._has_committed_all or not self.session.skips_ahead
        self._has_committed_all |= given is None
        for partition, (offset, _epoch) in offsets.items():
            if partition in self._uncommitted and self._uncommitted[partition][0] <= offset:
                del self._uncommitted[partition]
        if recorded is not UNKNOWN:
            return recorded
        if is_known and not offsets:
            error = cimpl.KafkaError(cimpl.KafkaError._NO_OFFSET, "Commit failed: Local: No offset stored")
            raise cimpl.KafkaException(error)
        return [
            messages.topic_partition(cimpl, *partition, offset, leader_epoch=epoch)
            for partition, (offset, epoch) in offsets.items()
        ]

    def position_of(self, partitions: list[Partition]) -> object:
        return [self._cimpl.TopicPartition(*partition, self.positions[partition]) for partition in partitions]

    def assignment(self) -> object:
        offset = self._cimpl.OFFSET_STORED if self.topics else self._cimpl.OFFSET_INVALID
        return [self._cimpl.TopicPartition(*partition, offset) for partition in self.partitions]


def _is_synchronous(arguments: Arguments, keywords: Keywords) -> bool:
    """Of the arguments of `commit`."""
    return not (arguments[2] if len(arguments) > 2 else keywords.get("asynchronous", keywords.get("async", True)))


def _offsets_in(arguments: Arguments, keywords: Keywords) -> Offsets | None:
    """Of the valid arguments of `commit` or `store_offsets`. None if they name neither a message nor offsets."""
    given = dict(zip(("message", "offsets"), arguments, strict=False)) | keywords
    message: Any = given.get("message")
    if is_confluent_message(message):
        epoch = message.leader_epoch() if hasattr(message, "leader_epoch") else None
        return {(message.topic(), message.partition()): (message.offset() + 1, epoch)}
    if given.get("offsets") is None:
        return None
    valid = (entry for entry in given["offsets"] if entry.offset >= 0)
    return {(entry.topic, entry.partition): (entry.offset, getattr(entry, "leader_epoch", None)) for entry in valid}


def stand_in(player: Replaying, cimpl: Any) -> type:
    real = cimpl.Consumer

    class Consumer:
        __slots__ = ("__weakref__", "_kreplay")
        _kreplay: ConfluentConsumer

        def __init__(self, /, *arguments: object, **keywords: object) -> None:
            ConfluentConsumer(player, self, cimpl, OfflineClient(cimpl, real, arguments, keywords))

        def subscribe(self, /, *arguments: Any, **keywords: Any) -> None:
            client, given = self._kreplay, subscribe_arguments(arguments, keywords)
            client.check("subscribe", arguments, keywords)
            client.subscribed(list(given.pop("topics")))
            client.callbacks |= given

        def poll(self, timeout: Any = -1.0) -> object:
            client = self._kreplay
            if client.closed or type(timeout) not in (float, int):
                client.check("poll", (timeout,), {})
            batch = client.poll(1, timeout)
            return client.hand_out(batch[0]) if batch else None

        def consume(self, /, *arguments: Any, **keywords: Any) -> list[object]:
            self._kreplay.check("consume", arguments, keywords)
            given = dict(zip(("num_messages", "timeout"), arguments, strict=False)) | keywords
            most = given.get("num_messages", 1)
            return [*map(self._kreplay.hand_out, self._kreplay.poll(most, given.get("timeout", -1) if most else 0))]

        def close(self) -> None:
            client = self._kreplay
            try:
                for callback in client.callbacks_at_close():
                    client.call_back(callback)
            finally:
                client.close()

    return complete(Consumer, real)
