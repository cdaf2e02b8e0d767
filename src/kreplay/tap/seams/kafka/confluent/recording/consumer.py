"""The recording `Consumer`. Its `poll` runs for every message, so it makes as few calls as it can."""

from __future__ import annotations

from collections.abc import Callable
from marshal import dumps
from typing import TYPE_CHECKING, Any

from .....core import patching, records, wire
from .....core.consumers import POLLING
from .....core.real import get_ident, time
from .....core.tracebacks import raise_if_from_a_signal_handler
from ...common import REBALANCE_CALLBACKS, Function, Settings
from ...recording.calls import record_calls
from ...recording.consumer import RecordedConsumer, frames_below_wrapper
from ...recording.credentials import with_unrecorded_oauth_cb
from ...recording.session import Session
from .. import messages
from ..common import callbacks_in, settings_from, subscribe_arguments
from .subclasses import make_subclass

if TYPE_CHECKING:
    from .....core.guard import Guard
    from .....core.interfaces.recording import Recording

_HEADER_ERRORS = (ValueError, SystemError)  # what `headers()` raises for a key that is not UTF-8
_REFUSALS = (TypeError, ValueError, OverflowError, RuntimeError)  # of bad arguments, and of a closed consumer


class ConfluentConsumer(RecordedConsumer):
    def __init__(self, recorder: Recording, guard: Guard, instance: Any, settings: Settings) -> None:
        super().__init__(recorder, guard, instance, settings)
        self.has_polled = True  # unlike the other clients, this one never calls back before its first poll
        self.may_load_a_table = self.is_on("enable.partition.eof")  # only then are its last messages remembered
        self.polling_thread: int | None = None  # None unless a task awaits this consumer; see `awaited.py`
        self._callback_error: BaseException | None = None

    def recording_callback(self, name: str, callback: Function) -> Function:
        first = 1 if name in REBALANCE_CALLBACKS else 0  # those get the consumer itself first

        def recorded(*arguments: object) -> object:
            self.guard.run(self.note_callback, name, arguments[first:])
            try:
                return callback(*arguments)
            except BaseException as error:
                self._callback_error = error
                raise

        return recorded

    def note_poll_error(self, error: BaseException) -> None:
        """A replay raises a callback's error and a refusal by itself, so those are not recorded."""
        self.state.ticks = 0
        is_refusal = isinstance(error, _REFUSALS) and frames_below_wrapper(error) == 0
        if isinstance(error, Exception) and error is not self._callback_error and not is_refusal:
            self.note_poll([], error)
        self._callback_error = None

    def note_batch(self, batch: list[Any]) -> None:
        """Replaces the messages in `batch` whose headers cannot be read."""
        recorded = []
        for index, message in enumerate(batch):
            try:
                headers = message.headers()
            except _HEADER_ERRORS as error:
                raise_if_from_a_signal_handler(error)
                batch[index] = messages.with_unreadable_headers(message, error)
                recorded.append(self.take_apart(message, None, error))
            else:
                recorded.append(self.take_apart(message, headers))
        self.note_poll(recorded)

    def take_apart(self, message: Any, headers: object, headers_error: Exception | None = None) -> records.Message:
        encode, error = self.recorder.encoder.encode, message.error()
        fields = records.message(
            message.topic(),
            message.partition(),
            message.offset(),
            message.timestamp(),
            message.key(),
            message.value(),
            self.recorder.masker.headers(headers) if headers else None,
            message.leader_epoch() if hasattr(message, "leader_epoch") else None,
            None if error is None else encode(error),
            None if headers_error is None else encode(headers_error),
        )
        if self.may_load_a_table:
            self.remember(fields)
        if self.polling_thread is not None:
            self.polling_thread = get_ident()
        return fields


def subclass(recorder: Recording, guard: Guard, cimpl: Any) -> type:
    real = cimpl.Consumer
    cls = make_subclass(real, poll=_make_poll(recorder, guard, cimpl))

    @patching.wrap(cls, "__init__", guard)
    def _(original: Function, self: object, /, *arguments: object, **keywords: object) -> None:
        settings = settings_from(arguments, keywords)
        client = ConfluentConsumer(recorder, guard, self, settings)
        if not settings:
            original(self, *arguments, **keywords)
            return
        wrapped = {name: client.recording_callback(name, given) for name, given in callbacks_in(settings).items()}
        settings = with_unrecorded_oauth_cb(recorder, guard, settings | wrapped)
        original(self, settings)
        client.open(client.number_setting("max.poll.interval.ms", 300_000) / 1000)

    @patching.wrap(cls, "subscribe", guard)
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> None:
        client: ConfluentConsumer = self._kreplay

        def recording(name: str, given: object) -> object:
            return client.recording_callback(name, given) if name in REBALANCE_CALLBACKS and callable(given) else given

        names = ("topics", *REBALANCE_CALLBACKS, *[""] * len(arguments))
        positional = [recording(name, given) for name, given in zip(names, arguments, strict=False)]
        named = {name: recording(name, given) for name, given in keywords.items()}
        original(self, *positional, **named)
        client.note_subscription(subscribe_arguments(arguments, keywords)["topics"])

    @patching.wrap(cls, "assign", guard)
    def _(original: Function, self: Any, partitions: object, /) -> None:
        original(self, partitions)
        client: ConfluentConsumer = self._kreplay
        if not client.state.subscribed:
            client.note_assignment(partitions)
            client.may_load_a_table |= not recorder.sink.polled

    @patching.wrap(cls, "consume")
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> object:
        guard.run(lambda: self._kreplay.begin_poll())
        try:
            batch = original(self, *arguments, **keywords)
        except BaseException as error:
            guard.run(_note_poll_error, self, error)
            raise
        guard.run(lambda: self._kreplay.note_batch(batch))
        return batch

    def close(original: Function, self: Any, /, *arguments: object, **keywords: object) -> object:
        guard.run(lambda: self._kreplay.note_close())
        return original(self, *arguments, **keywords)

    for name in ("close", "__exit__"):
        if hasattr(real, name):
            patching.wrap(cls, name)(close)
    for name in ("commit", "store_offsets"):
        patching.wrap(cls, name)(_with_the_real_message)
    record_calls(recorder, guard, cls)
    return cls


def _note_poll_error(consumer: Any, error: BaseException) -> None:
    consumer._kreplay.note_poll_error(error)


def _with_the_real_message(original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
    """The service may hold a stand-in, which the real client would refuse. So this runs also when the seam is off."""
    if arguments and type(arguments[0]) is messages.StandIn:
        arguments = (arguments[0].real, *arguments[1:])
    elif "message" in keywords and type(keywords["message"]) is messages.StandIn:
        keywords["message"] = keywords["message"].real
    return original(self, *arguments, **keywords)


def _make_poll(recorder: Recording, guard: Guard, cimpl: Any) -> Function:
    real_poll, poll_tag, mask = cimpl.Consumer.poll, wire.POLL, recorder.masker.headers
    sink, schedule, points = recorder.sink, recorder.schedule, recorder.session(Session).snapshot_points
    leader_epoch: Callable[[object], int | None] = getattr(cimpl.Message, "leader_epoch", lambda _: None)  # from 2.1

    def poll(self: Any, timeout: Any = -1.0) -> object:
        try:
            client = self._kreplay
            state = client.state
            if points.last_polled is not state:
                points.begin_turn(state)
            if schedule.messages >= schedule.due:
                client.between_steps()
            state.ticks = POLLING
        except Exception as error:
            guard.fault(error)
        try:
            message = real_poll(self, timeout)
        except BaseException as error:
            guard.run(_note_poll_error, self, error)
            raise
        if not guard.on:
            return message
        try:
            state.ticks = 0
            if message is None:
                schedule.empty_polls += 1
                sink.put((poll_tag, client.number, time(), ()))
                return None
            try:
                headers = message.headers()
            except _HEADER_ERRORS as error:
                raise_if_from_a_signal_handler(error)
                message = messages.with_unreadable_headers(message, error)
                client.note_poll([client.take_apart(message, None, error)])
                return message
            if message.error() is not None or client.polling_thread is not None:
                client.note_poll([client.take_apart(message, headers)])
                return message
            fields = (  # `take_apart`, for the usual message
                topic := message.topic(),
                partition := message.partition(),
                message.offset(),
                message.timestamp(),
                message.key(),
                message.value(),
                headers and mask(headers),
                leader_epoch(message),
                None,
                None,
            )
            if topic == client.first_topic:
                client.last_messages[partition] = fields
            elif client.may_load_a_table:
                client.remember(fields)
            schedule.messages += 1
            write = sink.write
            write(dumps((poll_tag, client.number, time(), (fields,)), 2))  # `records.poll`
            return message
        except MemoryError as error:
            guard.run(sink.drop)
            raise_if_from_a_signal_handler(error)
        except Exception as error:
            guard.fault(error)
        return message

    return poll
