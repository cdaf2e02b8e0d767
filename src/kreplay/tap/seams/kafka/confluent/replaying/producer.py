"""The stand-in for `Producer`."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from .....core import waiting
from .....core.base import Request
from .....core.real import monotonic
from .....core.records import ANY_PARTITION
from ...common import SEAM, Arguments, Function, Keywords
from ...in_flight import Listeners
from ...replaying.producer import ReplayedProducer, Report, Sent
from ...replaying.transactions import NEW, OPEN, READY
from .. import messages
from ..common import NOT_GIVEN, batch_defaults, callbacks_in
from .offline import OfflineClient, is_refusal
from .stand_ins import complete

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

# A build that polls so often in one step, and gets nothing, is taken to be waiting for a report of a later step.
_BLOCKING_POLLS_MOST, _SPINNING_POLLS_MOST = 3, 10_000
_IDLE_POLL_SECONDS, _STALL_SECONDS = 0.1, 0.02
# More than librdkafka adds to a message, and to each header, before it compares with `message.max.bytes`.
_OVERHEAD_BYTES = 64
_NO_TIMESTAMP = 0
_STATE_NAMES = {NEW: "Init", READY: "Ready", OPEN: "InTransaction"}


class ConfluentProducer(ReplayedProducer):
    def __init__(self, player: Replaying, instance: object, cimpl: Any, offline: OfflineClient) -> None:
        super().__init__(player, instance, offline.settings, bool(offline.settings.get("transactional.id")))
        self.cimpl, self._offline = cimpl, offline
        self._callbacks = callbacks_in(self.settings)
        self._size_limit = self.number_setting("message.max.bytes", 1_000_000)
        self._plain_size_limit = self._size_limit - 2 * _OVERHEAD_BYTES
        self._used_topics: set[str] = set()
        self.default_callback = self.settings.get("on_delivery")
        self._reports_only_errors = self.is_on("delivery.report.only.error")
        self._empty_polls = 0, 0  # the step, and how many there have been in it

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        self._offline.check(name, arguments, keywords, self.closed)
        super().check(name, arguments, keywords)

    def could_raise(self, error: Exception, name: str, arguments: Arguments, keywords: Keywords, exact: bool) -> bool:
        return not is_refusal(error, name)

    def out_of_order(self, name: str) -> Exception:
        reason = f"Operation not valid in state {_STATE_NAMES.get(self.transactions.state or '')}"
        if name == "send":
            reason = "Unable to produce message: Local: Erroneous state"
        error: Exception = self.cimpl.KafkaException(self.cimpl.KafkaError(self.cimpl.KafkaError._STATE, reason))
        return error

    def ask_real_client(self, name: str, *arguments: object, **keywords: object) -> object:
        """Give a real, offline producer these outputs. Returns or raises what that does."""
        result, error = self._offline.attempt(name, arguments, keywords, self.closed)
        if error is not None:
            raise error
        return result

    def is_surely_valid(self, topic: object, key: Any, value: Any, headers: Any = None) -> bool:
        """True for the usual output, which therefore needs no real client to check it."""
        if self.closed or type(topic) is not str or not topic.isprintable() or len(topic) > 249:
            return False
        parts = [key, value]
        if headers is not None:
            pairs = [*headers.items()] if type(headers) is dict else headers
            if type(pairs) is not list:
                return False
            for pair in pairs:
                if type(pair) is not tuple or len(pair) != 2 or type(pair[0]) is not str:
                    return False
                parts += pair
        size = 0
        for part in parts:
            if type(part) is str:
                try:
                    part = part.encode()
                except UnicodeEncodeError:
                    return False
            elif part is not None and type(part) is not bytes:
                return False
            size += _OVERHEAD_BYTES + (len(part) if part else 0)
        return size < self._size_limit

    def send_if_plain(self, topic: object, key: Any, value: Any) -> bool:
        """Sends small text or bytes to a topic that has had an output before. Returns False for anything else."""
        if type(topic) is not str or topic not in self._used_topics or self.closed:
            return False
        try:
            if type(value) is not bytes:
                value = str.encode(value)
            if type(key) is not bytes and key is not None:
                key = str.encode(key)
        except (TypeError, UnicodeEncodeError):
            return False
        if len(value) + len(key or b"") >= self._plain_size_limit:
            return False
        self.report(topic, key, value, None, ANY_PARTITION, _NO_TIMESTAMP)
        return True

    def send(
        self, topic: str, key: Any, value: Any, headers: Any, partition: int, timestamp: int, callback: Function | None
    ) -> None:
        """For arguments that are known to be valid."""
        if headers:
            pairs = headers.items() if isinstance(headers, dict) else headers
            headers = [(name, as_bytes(content)) for name, content in pairs]
        key, value = as_bytes(key), as_bytes(value)
        if type(topic) is str:
            self._used_topics.add(topic)
        ticket = self.report(topic, key, value, headers, partition, timestamp)
        if callback is not None:
            self.await_report(Sent(ticket, topic, key, value, partition, headers or []), (("callback", callback),))

    def await_report(self, sent: Sent, listeners: Listeners = ()) -> Any:
        def on_report(report: Report) -> None:
            if report.error is not None or not self._reports_only_errors:
                for _kind, callback in listeners:
                    callback(report.error, self.delivered_message(sent, report))

        self.expect(sent, listeners[0][1], on_report)

    def delivered_message(self, sent: Sent, report: Report) -> object:
        content: Keywords = {"topic": sent.topic, "key": sent.key, "value": sent.value}
        return messages.make(self.cimpl, **content, **report._asdict(), latency=0.0)

    def serve(self, blocking: bool = True, everything: bool = False) -> int:
        count = 0
        while (callback := self.player.callback_for(self.number)) is not None:
            count += 1
            if callback.name in self._callbacks:
                self._callbacks[callback.name](*self.player.value(callback.arguments, callback.name))
        return count + super().serve(blocking, everything)

    def poll(self, timeout: float) -> waiting.Waits[int]:
        scheduler = self.player.scheduler
        wakeup = scheduler.wakeup() if timeout else None
        if count := self.serve(blocking=timeout != 0):
            return count
        if wakeup is not None and not scheduler.owns_the_clock():
            return (yield from self._wait_in_other_thread(wakeup))
        if timeout:
            yield from scheduler.sleep(timeout if timeout > 0 else 1.0)
        return self.polled_in_vain(timeout)

    def polled_in_vain(self, timeout: float) -> int:
        """Ends a poll that has found no report, and returns how many it gives after all."""
        step, count = self._empty_polls
        count = count + 1 if step == self.player.step_number else 1
        self._empty_polls = self.player.step_number, count
        is_waiting = timeout < 0 or count >= (_BLOCKING_POLLS_MOST if timeout else _SPINNING_POLLS_MOST)
        return self.serve(blocking=timeout != 0, everything=is_waiting)

    def _wait_in_other_thread(self, wakeup: waiting.Wakeup) -> waiting.Waits[int]:
        """A thread that does not poll a consumer may do nothing but serve reports, so it waits in real time."""
        scheduler, began, count = self.player.scheduler, monotonic(), 0
        while not count and (left := began + _IDLE_POLL_SECONDS - monotonic()) > 0:
            has_outputs = self.player.deliveries.count(self) > 0
            yield wakeup, _STALL_SECONDS if has_outputs else left
            if wakeup.notified:
                wakeup = scheduler.wakeup()
            count = self.serve(everything=has_outputs and scheduler.is_stalled(began, _STALL_SECONDS))
        return count

    def flush(self) -> int:
        """Returns how many outputs were left when the recorded flush timed out, if it did."""
        timed_out = self.player.look_up(Request(SEAM, "flush", [], lasting=True))
        self.serve(everything=timed_out is None)
        return 0 if timed_out is None else int(self.player.answer(timed_out))


def as_bytes(value: Any) -> bytes | None:
    if value is None or type(value) is bytes:
        return value
    return value.encode() if isinstance(value, str) else bytes(value)


def stand_in(player: Replaying, cimpl: Any) -> type:
    real, read_queue_length = cimpl.Producer, player.reader("queued", player.deliveries.count, depth=2)

    class Producer:
        __slots__ = ("__weakref__", "_kreplay")
        _kreplay: ConfluentProducer

        def __init__(self, /, *arguments: object, **keywords: object) -> None:
            ConfluentProducer(player, self, cimpl, OfflineClient(cimpl, real, arguments, keywords))

        def produce(
            self,
            topic: Any,
            value: Any = None,
            key: Any = None,
            partition: Any = ANY_PARTITION,
            callback: Any = NOT_GIVEN,
            on_delivery: Any = None,
            timestamp: Any = _NO_TIMESTAMP,
            headers: Any = None,
        ) -> None:
            client = self._kreplay
            callback = on_delivery if callback is NOT_GIVEN else callback
            callback = client.default_callback if callback is None else callback
            has_no_options = callback is headers is None and partition is ANY_PARTITION and timestamp is _NO_TIMESTAMP
            if has_no_options and client.send_if_plain(topic, key, value):
                return
            are_small = type(partition) is type(timestamp) is int and abs(partition) < 2**31 and abs(timestamp) < 2**63
            if not (are_small and client.is_surely_valid(topic, key, value, headers)):
                client.ask_real_client("produce", topic, value, key, partition, timestamp=timestamp, headers=headers)
                partition, timestamp = operator.index(partition), operator.index(timestamp)
            client.send(topic, key, value, headers, partition, timestamp, callback)

        def produce_batch(self, /, topic: Any, messages: Any, *arguments: object, **keywords: object) -> int:
            client, count = self._kreplay, 0
            # The real client marks each entry that it refuses with "_error". Marks of an earlier call stay in place.
            is_well_formed = isinstance(messages, list) and all(isinstance(entry, dict) for entry in messages)
            copies = [{**entry, "_error": None} for entry in messages] if is_well_formed else messages
            client.ask_real_client("produce_batch", topic, copies, *arguments, **keywords)
            partition, default = batch_defaults(client.settings, arguments, keywords)
            for entry, copy in zip(messages, copies, strict=True):
                error = copy["_error"]
                if error is None:
                    chosen, callback = entry.get("partition", partition), entry.get("callback") or default
                    try:
                        client.send(topic, entry.get("key"), entry.get("value"), None, chosen, 0, callback)
                    except cimpl.KafkaException as refusal:
                        error = refusal.args[0]
                if error is None:
                    count += 1
                else:
                    entry["_error"] = error
            return count

        def poll(self, /, *arguments: Any, **keywords: Any) -> int:
            client = self._kreplay
            if arguments == (0,) and type(arguments[0]) in (int, float) and not (keywords or client.closed):
                return client.serve(blocking=False) or client.polled_in_vain(0)
            client.check("poll", arguments, keywords)
            return waiting.run(client.poll(arguments[0] if arguments else keywords.get("timeout", -1)))

        def flush(self, /, *arguments: object, **keywords: object) -> int:
            self._kreplay.check("flush", arguments, keywords)
            return self._kreplay.flush()

        def close(self) -> bool:
            client = self._kreplay
            client.serve(everything=True)
            client.closed = True
            return True

        def __len__(self) -> int:
            return int(read_queue_length(self._kreplay))

        def __bool__(self) -> bool:
            return True

    return complete(Producer, real)
