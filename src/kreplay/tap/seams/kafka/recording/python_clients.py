"""Records the consumers of aiokafka and kafka-python, whose classes are patched in place and are much alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....core import patching, records, units
from ....core.base import Request
from ....core.settings import warn
from ....core.units import Unit
from ..common import CLOSE_MARKER, SEAM, Function, is_async
from ..python_clients import DESERIALIZERS, LISTENER_METHODS, Batch, subscription
from .consumer import RecordedConsumer, frames_below_wrapper
from .producer import NO_TIMESTAMP, RecordedProducer

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

_BYPASSES_POLL = "legacy_iterator"  # a setting of kafka-python 2.0


class PythonConsumer(RecordedConsumer):
    has_listener = False
    # aiokafka's `start` may return while the first listener still runs. What that does belongs to the prologue.
    _listener: tuple[str, Unit] | None = None  # the callback's name, and the unit that it becomes if it is overtaken

    def between_steps(self) -> None:
        if self.recorder.sink.polled or self._listener is None:
            super().between_steps()

    def note_batch(self, batch: Batch) -> None:
        messages = [self._message(record) for fetched in batch.values() for record in fetched]
        self._overtake_listener()
        self.note_poll(messages)
        if self.settings.get("group_id") is None:  # it may be loading a table
            for fetched in filter(None, batch.values()):
                self.remember(self._message(fetched[-1]))

    def note_poll_error(self, error: BaseException) -> None:
        self._overtake_listener()
        if not isinstance(error, Exception):  # the caller gave up on it, as `wait_for` does
            self.note_poll([])
        elif frames_below_wrapper(error) > 1:
            self.note_poll([], error)
        else:  # the method refused the call before it began, and does so again in replay
            self.state.ticks = 0

    def note_close(self) -> None:
        was_open = not self.state.closed
        super().note_close()
        if was_open and self.has_listener:
            self.note_callback(CLOSE_MARKER, ())

    def _message(self, record: Any) -> records.Message:
        # Records use librdkafka's numbers for the type of a timestamp, which are these clients' plus one.
        timestamp = NO_TIMESTAMP if record.timestamp is None else ((record.timestamp_type or 0) + 1, record.timestamp)
        headers = self.recorder.masker.headers(record.headers) if record.headers else None
        epoch = getattr(record, "leader_epoch", None)
        return records.message(
            record.topic, record.partition, record.offset, timestamp, record.key, record.value, headers, epoch
        )

    def recording_listener(self, listener: object, bases: tuple[type, ...]) -> object:
        """A listener that records each call and passes it on. What is no listener is left for the client to refuse."""
        base = next((base for base in bases if isinstance(listener, base)), None)
        if base is None:
            return listener
        self.has_listener = True
        methods = {
            method: self._listener_method(name, getattr(listener, method))
            for name, method in LISTENER_METHODS.items()
            if hasattr(base, method)
        }
        return type(type(listener).__name__, (base,), methods)()

    def _listener_method(self, name: str, callback: Function) -> Function:
        def method(_listener: object, partitions: object) -> Any:
            self.guard.run(self.note_callback, name, [partitions])
            return callback(partitions)

        async def coroutine(_listener: object, partitions: object) -> Any:
            unit = Unit(units.FIRST_LISTENER + self.number, units.IN_TASK)
            unit.is_over, self._listener = True, (name, unit)
            units.of_task.set(unit)
            try:
                return await method(_listener, partitions)
            finally:
                unit.is_over = True
                self.guard.run(self._listener_done)

        return coroutine if is_async(callback) else method

    def _overtake_listener(self) -> None:
        """Called when a poll returns. A replay must let a listener that still runs go on beside the next steps."""
        if self._listener is not None:
            name, unit = self._listener
            self.recorder.note_call(Request(SEAM, units.LISTENER_OVERTAKEN, [self.number, name]))
            self.recorder.sink.enable_unit_tagging()
            unit.is_over = False
        self._listener_done()

    def _listener_done(self) -> None:
        self._listener = None
        if self.has_polled and not self.recorder.sink.polled:
            self.between_steps()


def note_poll_error(consumer: Any, error: BaseException) -> None:
    consumer._kreplay.note_poll_error(error)


def record_subscriptions(recorder: Recording, guard: Guard, cls: type, listener_classes: tuple[type, ...]) -> None:
    """Wraps a consumer's `__init__`, `subscribe` and `assign`."""

    @patching.wrap(cls, "__init__", guard)
    def _(original: Function, self: object, /, *topics: object, **settings: object) -> None:
        client = PythonConsumer(recorder, guard, self, settings)
        original(self, *topics, **settings)
        client.open(client.number_setting("max_poll_interval_ms", 300_000) / 1000)
        if settings.get(_BYPASSES_POLL):
            warn(f"a consumer with {_BYPASSES_POLL}=True is not supported: its messages are not recorded")
            recorder.omit(SEAM, "a consumer's messages", f"it uses {_BYPASSES_POLL}")
        if topics:
            client.note_subscription(subscription(topics))

    @patching.wrap(cls, "subscribe", guard)
    def _(original: Function, self: Any, topics: Any = (), pattern: Any = None, listener: object = None) -> None:
        client: PythonConsumer = self._kreplay
        listener = client.recording_listener(listener, listener_classes)
        original(self, topics, pattern, listener)
        client.note_subscription(subscription(topics, pattern))

    @patching.wrap(cls, "assign", guard)
    def _(original: Function, self: Any, partitions: object) -> None:
        original(self, partitions)
        self._kreplay.note_assignment(partitions)


def record_producer_settings(recorder: Recording, guard: Guard, cls: type) -> None:
    @patching.wrap(cls, "__init__", guard)
    def _(original: Function, self: object, /, **settings: object) -> None:
        client = RecordedProducer(recorder, guard, self, settings)
        original(self, **settings)
        client.note_settings()


def take_over_deserializers(guard: Guard, fetcher_class: type) -> None:
    """Make each fetcher without its deserializers, and leave them in its attribute `_kreplay_deserializers`.

    Call this after the polls are wrapped. They must run what they find there, whether or not the seam is still on.
    """

    @patching.wrap(fetcher_class, "__init__", guard)
    def _(original: Function, self: Any, /, *arguments: object, **keywords: object) -> None:
        names = () if keywords.get(_BYPASSES_POLL) else DESERIALIZERS
        taken = {name: keywords[name] for name in names if keywords.get(name) is not None}
        emptied = dict.fromkeys(taken)
        original(self, *arguments, **keywords | emptied)
        self._kreplay_deserializers = taken

    fetcher_class._kreplay_deserializers = None  # type: ignore[attr-defined]
