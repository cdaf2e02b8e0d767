"""The recording `Producer`. Its `produce` runs for every output, so it makes as few calls as it can."""

from __future__ import annotations

import operator
from functools import partial
from marshal import dumps
from typing import TYPE_CHECKING, Any

from .....core import patching, records, wire
from .....core.base import Request
from .....core.tracebacks import raise_if_from_a_signal_handler
from ...common import SEAM, Function, Settings
from ...recording.calls import record_calls
from ...recording.credentials import with_unrecorded_oauth_cb
from ...recording.producer import RecordedProducer
from ..common import NOT_GIVEN, batch_defaults, callbacks_in, is_too_large, settings_from
from .subclasses import make_subclass

if TYPE_CHECKING:
    from .....core.guard import Guard
    from .....core.interfaces.recording import Recording


class ConfluentProducer(RecordedProducer):
    def __init__(self, recorder: Recording, guard: Guard, instance: Any, settings: Settings) -> None:
        super().__init__(recorder, guard, instance, settings)
        self.default_callback = settings.get("on_delivery")
        self._reports_only_errors = self.is_on("delivery.report.only.error")
        self.is_recorded_by_owner = False  # it belongs to an `AIOProducer`, whose own `produce` is recorded

    def recording_callback(self, name: str, callback: Function) -> Function:
        def note(arguments: tuple[object, ...]) -> None:
            encoded = self.recorder.encoder.encode(list(arguments))
            self.recorder.sink.put(records.callback(self.number, name, encoded, in_poll=False))

        def recorded(*arguments: object) -> object:
            self.guard.run(note, arguments)
            return callback(*arguments)

        return recorded

    def expect_report(self, given: Function, topic: Any, key: Any, value: Any) -> tuple[int, Function]:
        """An output's ticket, and a delivery callback that records the report before it calls the given one."""
        ticket = self.new_ticket(given, topic, key, value)
        if self._reports_only_errors:  # most reports never come, so nothing may wait for them
            del self.session.in_flight[ticket]
        return ticket, partial(self._delivered, ticket, given)

    def _delivered(self, ticket: int, callback: Function, error: object, message: Any) -> object:
        try:
            if self.guard.on:
                self.note_delivery(ticket, message.partition(), message.offset(), message.timestamp(), error)
        except Exception as fault:
            self.guard.fault(fault)
        return callback(error, message)

    def note_produce_error(self, topic: Any, error: Exception, ticket: int = 0) -> None:
        self.session.in_flight.pop(ticket, None)
        is_about_state = isinstance(error, BufferError) or type(error).__name__ == "KafkaException"
        if is_about_state and not is_too_large(error):
            self.note_refusal(topic, error)


def subclass(recorder: Recording, guard: Guard, cimpl: Any) -> type:
    real = cimpl.Producer
    read_queue_length = recorder.reader("queued", real.__len__, depth=2)
    produce = _make_produce(recorder, guard, real.produce)
    cls = make_subclass(real, produce=produce, __len__=lambda self: read_queue_length(self))

    @patching.wrap(cls, "__init__", guard)
    def _(original: Function, self: object, /, *arguments: object, **keywords: object) -> None:
        settings = settings_from(arguments, keywords)
        client = ConfluentProducer(recorder, guard, self, settings)
        if not settings:
            original(self, *arguments, **keywords)
            return
        wrapped = {name: client.recording_callback(name, given) for name, given in callbacks_in(settings).items()}
        settings = with_unrecorded_oauth_cb(recorder, guard, settings | wrapped)
        original(self, settings)
        client.note_settings()

    @patching.wrap(cls, "flush", guard)
    def _(original: Function, self: object, /, *arguments: object, **keywords: object) -> object:
        undelivered = original(self, *arguments, **keywords)
        if undelivered:
            recorder.note_call(Request(SEAM, "flush", []), undelivered)
        return undelivered

    if hasattr(real, "produce_batch"):
        patching.wrap(cls, "produce_batch", guard)(partial(_produce_batch, cimpl))
    record_calls(recorder, guard, cls)
    return cls


def _produce_batch(
    cimpl: Any, original: Function, self: Any, /, topic: Any, messages: Any, *arguments: object, **keywords: object
) -> object:
    client: ConfluentProducer = self._kreplay
    is_well_formed = isinstance(messages, list) and all(isinstance(entry, dict) for entry in messages)
    if client.is_recorded_by_owner or not is_well_formed:
        return original(self, topic, messages, *arguments, **keywords)
    partition, default = batch_defaults(client.settings, arguments, keywords)
    copies, tickets = [dict(entry) for entry in messages], [0] * len(messages)
    for index, copy in enumerate(copies):
        if given := copy.get("callback") or default:
            tickets[index], copy["callback"] = client.expect_report(given, topic, copy.get("key"), copy.get("value"))
    try:
        count = original(self, topic, copies, *arguments, **keywords)
    except Exception:
        for ticket in tickets:
            client.session.in_flight.pop(ticket, None)
        raise
    for entry, copy in zip(messages, copies, strict=True):  # first, since the service must see these in any case
        if "_error" in copy:
            entry["_error"] = copy["_error"]
    for copy, ticket in zip(copies, tickets, strict=True):
        if "_error" in copy:
            client.note_produce_error(topic, cimpl.KafkaException(copy["_error"]), ticket)
        else:
            chosen = copy.get("partition", partition)
            client.note_output(topic, copy.get("key"), copy.get("value"), None, chosen, None, ticket)
    return count


def _note_produce_error(producer: Any, topic: object, error: Exception, ticket: int = 0) -> None:
    producer._kreplay.note_produce_error(topic, error, ticket)


def _make_produce(recorder: Recording, guard: Guard, real_produce: Function) -> Function:
    output_tag, sink, not_given = wire.OUTPUT, recorder.sink, NOT_GIVEN
    any_partition, now = -1, 0  # compared by identity, since the real client refuses -1.0 and 0.0

    def produce(
        self: Any,
        topic: Any,
        value: Any = None,
        key: Any = None,
        partition: Any = -1,
        callback: Any = NOT_GIVEN,
        on_delivery: Any = None,
        timestamp: Any = 0,
        headers: Any = None,
    ) -> None:
        try:
            client = self._kreplay
            default = client.default_callback
        except AttributeError:  # the seam was off when the service made this producer
            client = default = None
        if (
            callback is not_given
            and on_delivery is None
            and headers is None
            and default is None
            and partition is any_partition
            and timestamp is now
        ):
            try:
                real_produce(self, topic, value, key)
            except Exception as error:
                guard.run(_note_produce_error, self, topic, error)
                raise
            if guard.on:
                try:
                    write = sink.write
                    try:
                        write(dumps((output_tag, client.number, topic, key, value), 2))  # `records.output`
                    except (ValueError, MemoryError) as error:  # the sink copes with a str subclass and a lost record
                        raise_if_from_a_signal_handler(error)
                        sink.put(records.output(client.number, topic, key, value, None, None, None))
                    if recorder.dead_letter:
                        recorder.check_dead_letter(topic)
                except Exception as error:
                    guard.fault(error)
            return

        ticket, on_report = 0, on_delivery if callback is not_given else callback
        try:
            if guard.on and (on_report is not None or default is not None):
                ticket, on_report = client.expect_report(default if on_report is None else on_report, topic, key, value)
        except Exception as error:
            guard.fault(error)
        try:
            real_produce(self, topic, value, key, partition, on_report, None, timestamp, headers)
        except Exception as error:
            guard.run(_note_produce_error, self, topic, error, ticket)
            raise
        try:
            if guard.on:
                number, milliseconds = operator.index(partition), operator.index(timestamp)
                client.note_output(topic, key, value, headers, number, milliseconds, ticket)
        except Exception as error:
            guard.fault(error)

    return produce
