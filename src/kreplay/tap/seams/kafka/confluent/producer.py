"""The producer: its outputs, the ones that it refused, and its delivery reports."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from marshal import dumps
from typing import TYPE_CHECKING, Any

from ....core import wire
from ....core.base import Request
from ....core.real import monotonic
from .. import calls
from ..clients import SEAM
from ..producers import Listeners, RecordedProducer, ReplayedProducer, in_flight, tickets
from . import checks, messages
from .client import callbacks_in, complete, settings_from

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

# Polls with nothing due, after which a build that waits for a report gets it: blocking ones, and others.
_PATIENT_POLLS, _SPINNING_POLLS = 3, 10_000
_IDLE_POLL_SECONDS, _STALL_SECONDS = 0.1, 0.02


def _is_too_large(error: object) -> bool:
    return "MSG_SIZE_TOO_LARGE" in str(error)


def _batch_defaults(client: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any]:
    """The partition and the callback of entries that name none."""
    given = dict(zip(("partition", "callback", "on_delivery"), arguments, strict=False)) | keywords
    callback = given.get("callback") or given.get("on_delivery") or client.settings.get("on_delivery")
    return given.get("partition", -1), callback


class _Recorded(RecordedProducer):
    is_plain = reports_only_errors = False
    is_recorded_above = False  # by the asyncio producer that it belongs to

    def listeners_of(self, target: Any) -> Listeners:
        return super().listeners_of(target) if self.is_recorded_above else [("callback", target)]

    def noting(self, name: str, callback: Any) -> Any:
        recorder, number = self._recorder, self.number

        def noted(*arguments: Any) -> Any:
            recorder.sink.put((wire.CALLBACK, number, name, recorder.encoder.encode(list(arguments)), False))
            return callback(*arguments)

        return noted


def recording(recorder: Recording, cimpl: Any) -> type:
    real = cimpl.Producer
    real_produce, output_tag, encode = real.produce, wire.OUTPUT, recorder.encoder.encode
    any_partition, now = -1, 0  # compared by identity, since the real client refuses -1.0 and 0.0

    def delivered(ticket: int, callback: Callable[..., Any], error: Any, message: Any) -> Any:
        in_flight.pop(ticket, None)
        problem = error if error is None else encode(error)
        recorder.sink.put((wire.DELIVERY, ticket, message.partition(), message.offset(), message.timestamp(), problem))
        return callback(error, message)

    def produce_in_full(self: Any, topic: Any, value: Any, key: Any, partition: Any, callback: Any, *rest: Any) -> None:
        client, ticket, (timestamp, headers) = self._kreplay, 0, rest
        callback = client.settings.get("on_delivery") if callback is None else callback
        if callback is not None:
            ticket = next(tickets)
            if not client.reports_only_errors:
                in_flight[ticket] = client, callback, topic, key, value
            callback = partial(delivered, ticket, callback)
        try:
            real_produce(self, topic, value, key, partition, callback, None, timestamp, headers)
        except Exception as error:
            in_flight.pop(ticket, None)
            note_refusal(client, topic, error)
            raise
        masked = recorder.masker.headers(headers) if headers else None
        given = operator.index(partition), operator.index(timestamp)
        recorder.sink.put((output_tag, client.number, topic, key, value, masked, *given, ticket))

    def note_refusal(client: _Recorded, topic: Any, error: Exception) -> None:
        if isinstance(error, BufferError | cimpl.KafkaException) and not _is_too_large(error):
            client.note_refusal(topic, error)

    def produce_batch(self: Any, topic: Any, messages: Any, *arguments: Any, **keywords: Any) -> Any:
        client = self._kreplay
        is_well_formed = isinstance(messages, list) and all(isinstance(entry, dict) for entry in messages)
        if client.is_recorded_above or not is_well_formed:
            return real.produce_batch(self, topic, messages, *arguments, **keywords)
        partition, default = _batch_defaults(client, arguments, keywords)
        callbacks = [entry.get("callback") or default for entry in messages]
        numbers = [next(tickets) if callback else 0 for callback in callbacks]
        copies = [
            {**entry, "callback": partial(delivered, ticket, callback)} if ticket else {**entry}
            for entry, ticket, callback in zip(messages, numbers, callbacks, strict=True)
        ]
        count = real.produce_batch(self, topic, copies, *arguments, **keywords)
        for entry, copy, ticket in zip(messages, copies, numbers, strict=True):
            if "_error" in copy:
                entry["_error"] = copy["_error"]
                note_refusal(client, topic, cimpl.KafkaException(copy["_error"]))
                continue
            parts = entry.get("key"), entry.get("value"), None, entry.get("partition", partition), 0, ticket
            recorder.sink.put((output_tag, client.number, topic, *parts))
            if recorder.dead_letter:
                recorder.check_dead_letter(topic)
        return count

    class Producer(real):  # type: ignore[misc,valid-type]
        _kreplay: _Recorded

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            settings = settings_from(arguments, keywords)
            client = _Recorded(recorder, self, settings)
            client.reports_only_errors = client.is_on("delivery.report.only.error")
            client.is_plain = settings.get("on_delivery") is None
            if not settings:
                real.__init__(self, *arguments, **keywords)
                return
            real.__init__(
                self, settings | {name: client.noting(name, it) for name, it in callbacks_in(settings).items()}
            )
            client.describe(recorder)

        def produce(
            self,
            topic: Any,
            value: Any = None,
            key: Any = None,
            partition: Any = -1,
            callback: Any = None,
            on_delivery: Any = None,
            timestamp: Any = 0,
            headers: Any = None,
        ) -> None:
            client = self._kreplay
            if (
                callback is on_delivery is headers is None
                and partition is any_partition
                and timestamp is now
                and client.is_plain
            ):
                try:
                    real_produce(self, topic, value, key)
                except Exception as error:
                    note_refusal(client, topic, error)
                    raise
                write = recorder.sink.write
                try:
                    write(dumps((output_tag, client.number, topic, key, value), 2))
                except Exception:  # a subclass of str or bytes
                    recorder.sink.put((output_tag, client.number, topic, key, value))
            else:
                chosen = on_delivery if callback is None else callback
                produce_in_full(self, topic, value, key, partition, chosen, timestamp, headers)
            if recorder.dead_letter:
                recorder.check_dead_letter(topic)

        def flush(self, *arguments: Any, **keywords: Any) -> Any:
            left = real.flush(self, *arguments, **keywords)
            if left:
                recorder.note_call(Request(SEAM, "flush", []), left)
            return left

        def __len__(self) -> int:
            return int(queued(None, self))

    if hasattr(real, "produce_batch"):
        Producer.produce_batch = calls.named_as(produce_batch, real.produce_batch, "produce_batch")
    queued = recorder.reader("queued", real.__len__, depth=2)
    calls.note_calls(recorder, Producer)
    return Producer


def replaying(player: Replaying, cimpl: Any) -> type:
    from ....core import waiting

    scheduler = player.scheduler

    class Replayed(ReplayedProducer):
        _vain_polls = 0, 0  # in which step, and how many

        def check_size(self, key: bytes | None, value: bytes | None, headers: checks.Headers, doing: str) -> None:
            if checks.size(key, value, headers) > self.number_setting("message.max.bytes", 1e6):
                reason = f"{doing}: Broker: Message size too large"
                raise cimpl.KafkaException(cimpl.KafkaError(cimpl.KafkaError.MSG_SIZE_TOO_LARGE, reason))

        def await_report(
            self, ticket: int, topic: str, key: Any, value: Any, partition: Any, listeners: Listeners
        ) -> None:
            def report(where: Any, offset: Any, timestamp: Any, error: Any) -> None:
                fields = [topic, where, offset, timestamp, key, value, None, None, error]
                for _, callback in listeners if error or not self.is_on("delivery.report.only.error") else ():
                    callback(error, messages.make(cimpl, fields, latency=0.0))

            self.expect(ticket, topic, partition, report)

        def send(
            self, topic: str, key: Any, value: Any, headers: Any, partition: int, stamp: int, callback: Any
        ) -> None:
            ticket = self.emit(topic, key, value, headers, partition, stamp)
            if callback is not None:
                self.await_report(ticket, topic, key, value, partition, [("callback", callback)])

        def serve(self, blocking: bool = True, everything: bool = False) -> int:
            count = 0
            while (record := player.callback_for(self.number)) is not None:
                count += 1
                if record[2] in self.callbacks:
                    self.callbacks[record[2]](*player.value(record[3], record[2]))
            return count + super().serve(blocking, everything)

        def poll(self, timeout: float) -> waiting.Waits[int]:
            wakeup, began = scheduler.wakeup() if timeout else None, monotonic()
            if count := self.serve(blocking=timeout != 0):
                return count
            if wakeup is None or scheduler.owns_the_clock():
                yield from scheduler.sleep(timeout if timeout > 0 else 1.0) if timeout else ()
                step, vain = self._vain_polls
                self._vain_polls = player.step_number, (vain := vain + 1 if step == player.step_number else 1)
                is_waiting = timeout < 0 or vain >= (_PATIENT_POLLS if timeout else _SPINNING_POLLS)
                return self.serve(timeout != 0, everything=is_waiting)
            # Another thread than the poller's, which may do nothing but serve reports.
            while not count and (left := began + _IDLE_POLL_SECONDS - monotonic()) > 0:
                is_awaited = player.deliveries.count(self) > 0
                yield wakeup, _STALL_SECONDS if is_awaited else left
                wakeup = scheduler.wakeup() if wakeup.notified else wakeup
                count = self.serve(everything=is_awaited and scheduler.is_stalled(began, _STALL_SECONDS))
            return count

    class Producer:
        _kreplay: Replayed

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            settings = settings_from(arguments, keywords)
            Replayed(player, self, settings).callbacks = callbacks_in(settings)

        def produce(
            self,
            topic: Any,
            value: Any = None,
            key: Any = None,
            partition: Any = -1,
            callback: Any = None,
            on_delivery: Any = None,
            timestamp: Any = 0,
            headers: Any = None,
        ) -> None:
            client = self._kreplay
            topic, value, key = checks.topic_name(topic), checks.as_bytes(value, 2), checks.as_bytes(key, 3)
            partition, timestamp = checks.integer(partition, 32), checks.integer(timestamp, 64)
            pairs = checks.headers(headers)
            client.check_size(key, value, pairs, "Unable to produce message")
            callback = callback or on_delivery or client.settings.get("on_delivery")
            client.send(topic, key, value, pairs, partition, timestamp, callback)

        def poll(self, timeout: float = -1.0) -> int:
            return waiting.run(self._kreplay.poll(timeout))

        def flush(self, timeout: float = -1.0) -> int:
            timed_out = player.look_up(Request(SEAM, "flush", [], lasting=True))
            self._kreplay.serve(everything=timed_out is None)
            return 0 if timed_out is None else int(player.answer(timed_out))

        def __len__(self) -> int:
            return int(queued(None, self._kreplay))

        def __bool__(self) -> bool:
            return True

    def produce_batch(self: Any, topic: Any, messages: Any, *arguments: Any, **keywords: Any) -> int:
        client, topic, count = self._kreplay, checks.topic_name(topic), 0
        partition, default = _batch_defaults(client, arguments, keywords)
        for index, entry in enumerate(messages):
            checks.batch_entry(entry, index)
        for entry in messages:
            key, value = checks.as_bytes(entry.get("key"), 0), checks.as_bytes(entry.get("value"), 0)
            try:
                client.check_size(key, value, [], "Message failed")
                client.send(
                    topic, key, value, [], entry.get("partition", partition), 0, entry.get("callback") or default
                )
                count += 1
            except cimpl.KafkaException as refusal:
                entry["_error"] = refusal.args[0]
        return count

    for name, method in {"produce_batch": produce_batch, "close": lambda self: Producer.flush(self) == 0}.items():
        if hasattr(cimpl.Producer, name):
            setattr(Producer, name, method)
    queued = player.reader("queued", player.deliveries.count, depth=2)
    complete(player, Producer, cimpl.Producer)
    return Producer
