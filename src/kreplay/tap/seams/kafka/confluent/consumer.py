"""The consumer: what it polls, and the rebalances that it is told of."""

from __future__ import annotations

from _thread import get_ident
from marshal import dumps
from typing import TYPE_CHECKING, Any

from ....core import wire
from ....core.consumers import POLLING
from ....core.real import time
from .. import calls
from ..consumers import Place, RecordedConsumer, ReplayedConsumer
from . import messages
from .client import SETTINGS_CALLBACKS, callbacks_in, complete, settings_from

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

_REBALANCE_CALLBACKS = ("on_assign", "on_revoke", "on_lost")


def _rebalance_callbacks(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(_REBALANCE_CALLBACKS, arguments, strict=False)) | keywords


class _Recorded(RecordedConsumer):
    def __init__(self, recorder: Recording, instance: Any, settings: dict[str, Any]) -> None:
        super().__init__(recorder, instance, settings)
        self.has_polled = True  # its callbacks only ever come from a poll, or from `close`
        self.may_load_a_table = self.is_on("enable.partition.eof")  # only then are its last messages remembered
        self.polling_thread: int | None = None  # kept up only for a consumer that a task awaits
        self.callback_error: BaseException | None = None

    def noting(self, name: str, callback: Any) -> Any:
        def noted(*arguments: Any) -> Any:
            self.note_callback(name, arguments[name not in SETTINGS_CALLBACKS :])
            try:
                return callback(*arguments)
            except BaseException as error:
                self.callback_error = error
                raise

        return noted if callable(callback) else callback

    def poll_raised(self, error: BaseException) -> None:
        self.watch.ticks = 0
        if isinstance(error, Exception) and error is not self.callback_error:
            self.poll_ends([], error)
        self.callback_error = None


def recording(recorder: Recording, cimpl: Any) -> type:
    real = cimpl.Consumer
    real_poll, real_consume, poll_tag = real.poll, real.consume, wire.POLL
    encode, mask = recorder.encoder.encode, recorder.masker.headers
    sink, schedule = recorder.sink, recorder.schedule

    def take_apart(client: _Recorded, message: Any) -> Any:
        """Its fields for the ring. Raises what `headers()` does."""
        headers, problem = message.headers(), message.error()
        fields = (
            message.topic(),
            message.partition(),
            message.offset(),
            message.timestamp(),
            message.key(),
            message.value(),
            headers and mask(headers),
            message.leader_epoch(),
            problem if problem is None else encode(problem),
            None,
        )
        if client.may_load_a_table:
            client.remember(fields)
        if client.polling_thread is not None:
            client.polling_thread = get_ident()
        return fields

    def unreadable(client: _Recorded, message: Any, error: Exception) -> tuple[Any, Any]:
        """A message for the service in place of one whose headers raised, and its fields."""
        stand_in = messages.with_unreadable_headers(message, error)
        *fields, _, epoch, problem, _ = take_apart(client, message)
        return stand_in, (*fields, None, epoch, problem, encode(error))

    def with_fields(client: _Recorded, message: Any) -> tuple[Any, Any]:
        try:
            return message, take_apart(client, message)
        except Exception as error:
            return unreadable(client, message, error)

    class Consumer(real):  # type: ignore[misc,valid-type]
        _kreplay: _Recorded

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            settings = settings_from(arguments, keywords)
            client = _Recorded(recorder, self, settings)
            if not settings:
                real.__init__(self, *arguments, **keywords)
                return
            real.__init__(
                self, settings | {name: client.noting(name, it) for name, it in callbacks_in(settings).items()}
            )
            client.describe(recorder)
            client.open(client.number_setting("max.poll.interval.ms", 300e3) / 1e3)

        def subscribe(self, topics: Any, *arguments: Any, **keywords: Any) -> None:
            client, given = self._kreplay, _rebalance_callbacks(arguments, keywords)
            real.subscribe(self, topics, **{name: client.noting(name, it) for name, it in given.items()})
            client.subscribed(topics)

        def assign(self, partitions: Any, /) -> None:
            real.assign(self, partitions)
            if not (client := self._kreplay).watch.subscribed:
                client.assigned(partitions)
                client.may_load_a_table |= not sink.polled

        def poll(self, timeout: Any = -1.0) -> Any:
            client = self._kreplay
            if schedule.messages >= schedule.due:
                client.before()
            watch = client.watch
            watch.ticks = POLLING
            try:
                message = real_poll(self, timeout)
            except BaseException as error:
                client.poll_raised(error)
                raise
            watch.ticks = 0
            if message is None:
                schedule.empty_polls += 1
                sink.put((poll_tag, client.number, time(), ()))
                return None
            try:
                headers = message.headers()
                if message.error() is client.polling_thread is None:  # `take_apart`, written out for speed
                    fields = (
                        topic := message.topic(),
                        partition := message.partition(),
                        message.offset(),
                        message.timestamp(),
                        message.key(),
                        message.value(),
                        headers and mask(headers),
                        message.leader_epoch(),
                        None,
                        None,
                    )
                    if topic == client.table:
                        client.last[partition] = fields
                    elif client.may_load_a_table:
                        client.remember(fields)
                else:
                    fields = take_apart(client, message)
            except Exception as error:
                message, fields = unreadable(client, message, error)
            schedule.messages += 1
            write = sink.write
            try:
                write(dumps((poll_tag, client.number, time(), (fields,)), 2))
            except Exception:  # no memory for a copy of it
                sink.put((poll_tag, client.number, time(), (fields,)))
            return message

        def consume(self, *arguments: Any, **keywords: Any) -> Any:
            client = self._kreplay
            client.poll_begins()
            try:
                batch = [with_fields(client, it) for it in real_consume(self, *arguments, **keywords)]
            except BaseException as error:
                client.poll_raised(error)
                raise
            client.poll_ends([fields for _, fields in batch])
            return [message for message, _ in batch]

        def close(self) -> None:
            self._kreplay.close()
            real.close(self)

        if hasattr(real, "__exit__"):

            def __exit__(self, *details: Any) -> Any:
                self._kreplay.close()
                return real.__exit__(self, *details)

    for name in ("commit", "store_offsets"):
        setattr(Consumer, name, messages.taking_stand_ins(getattr(real, name)))
    calls.note_calls(recorder, Consumer)
    return Consumer


def replaying(player: Replaying, cimpl: Any) -> type:
    from ....core.waiting import run

    class Replayed(ReplayedConsumer):
        def as_positions(self, positions: list[tuple[str, int, int]]) -> Any:
            return [cimpl.TopicPartition(*position) for position in positions]

        def as_assignment(self, places: list[Place]) -> Any:
            return [cimpl.TopicPartition(*place) for place in places]

        def tell(self, record: Any) -> None:
            name, arguments = record[2], self.arguments_of(record)
            if name in self.callbacks:
                self.callbacks[name](*(() if name in SETTINGS_CALLBACKS else (self.instance(),)), *arguments)

        def serve(self, most: int, timeout: float | None) -> list[Any]:
            if self.closed:
                raise RuntimeError("Consumer closed")
            while True:
                callback, batch = run(self.take(most))
                if callback is not None:
                    self.tell(callback)
                elif batch or (timeout is not None and timeout >= 0):  # a poll with no time-out is never empty
                    return [message_from(fields) for fields in batch or ()]

    def message_from(fields: list[Any]) -> Any:
        *plain, problem, unreadable = fields
        plain.append(problem and player.value(problem, "a message's error"))
        return messages.make(cimpl, plain, unreadable and player.value(unreadable, "a message's error"))

    class Consumer:
        _kreplay: Replayed

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            settings = settings_from(arguments, keywords)
            if "group.id" not in settings:
                raise ValueError("Failed to create consumer: group.id must be set")
            Replayed(player, self, settings).callbacks = callbacks_in(settings)

        def subscribe(self, topics: Any, *arguments: Any, **keywords: Any) -> None:
            if not isinstance(topics, list):
                raise TypeError("expected list of topic unicode strings")
            client = self._kreplay
            client.callbacks |= {name: it for name, it in _rebalance_callbacks(arguments, keywords).items() if it}
            client.subscribed(list(topics))

        def poll(self, timeout: float = -1.0) -> Any:
            return next(iter(self._kreplay.serve(1, timeout)), None)

        def consume(self, num_messages: int = 1, timeout: float = -1.0) -> list[Any]:
            return self._kreplay.serve(num_messages, timeout)

        def close(self) -> None:
            client = self._kreplay
            while (record := player.callback_for(client.number)) is not None:
                client.tell(record)
            client.close()

    complete(player, Consumer, cimpl.Consumer)
    return Consumer
