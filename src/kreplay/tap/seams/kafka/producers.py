"""Outputs and their delivery reports. A *ticket* pairs the two."""

from __future__ import annotations

import itertools
from _thread import RLock
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...core import wire
from .clients import Client, by_number

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

Listeners = list[tuple[str, Callable[..., Any]]]  # who waits for a report, each a "callback" or an "errback"

_IN_FLIGHT = "deliveries in flight"
_FLUSHING = ("commit_transaction", "abort_transaction")
tickets = itertools.count(1)
# ticket → producer, callback or future, topic, key, value. In snapshots, so that a window's first reports are heard.
in_flight: dict[int, tuple[Any, ...]] = {}
_emitting = RLock()


def _is_own(tap: Tap, function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    if code is None:
        return tap.code.owns_module(type(getattr(function, "__self__", function)).__module__)
    return tap.code.name_of(code.co_filename) is not None


def _awaited_by_the_build(tap: Tap) -> tuple[Any, ...]:
    """A library's callback is part of that library's state, which a replay starts afresh."""
    found = []
    for ticket, (client, target, *output) in in_flight.copy().items():
        if listeners := tuple(it for it in client.listeners_of(target) if _is_own(tap, it[1])):
            found.append((ticket, listeners, client.number, *output))
    return tuple(found)


class RecordedProducer(Client):
    kind = "producer"

    def __init__(self, recorder: Recording, instance: Any, settings: dict[str, Any]) -> None:
        super().__init__(instance, settings)
        self._recorder = recorder
        recorder.state_hooks.setdefault(_IN_FLIGHT, (partial(_awaited_by_the_build, recorder), lambda _: None))

    def listeners_of(self, target: Any) -> Listeners:
        """Of an asyncio future, unless a client has something else."""
        return [("callback", callback) for callback, _ in getattr(target, "_callbacks", None) or ()]

    def note_output(self, target: Any, topic: str, key: Any, value: Any, headers: Any, *given: int | None) -> int:
        """Returns its ticket. `given` are the partition and the timestamp that the service asked for."""
        recorder, ticket, (partition, timestamp) = self._recorder, next(tickets), given
        in_flight[ticket] = self, target, topic, key, value
        masked = recorder.masker.headers(headers) if headers else None
        place = -1 if partition is None else partition, int(timestamp or 0)
        recorder.sink.put((wire.OUTPUT, self.number, topic, key, value, masked, *place, ticket))
        if recorder.dead_letter:
            recorder.check_dead_letter(topic)
        return ticket

    def note_refusal(self, topic: Any, error: BaseException) -> None:
        """Only for what the client's state made it refuse. Replay works out for itself what is malformed or too
        large, since a fix may change that."""
        problem = self._recorder.encoder.encode(error)
        self._recorder.sink.put((wire.OUTPUT, self.number, topic, None, None, None, -1, 0, 0, problem))

    def note_delivery(self, ticket: int, partition: Any, offset: Any, timestamp: Any, error: object) -> None:
        in_flight.pop(ticket, None)
        problem = error if error is None else self._recorder.encoder.encode(error)
        self._recorder.sink.put((wire.DELIVERY, ticket, partition, offset, timestamp, problem))


class ReplayedProducer(Client):
    kind = "producer"

    def __init__(self, player: Replaying, instance: Any, settings: dict[str, Any]) -> None:
        super().__init__(instance, settings)
        self.player = player
        self._offsets: dict[tuple[str, int], int] = {}  # the last one reported, by topic and partition
        self.identify(player)
        player.state_hooks.setdefault(_IN_FLIGHT, (tuple, _restore))

    def emit(self, topic: str, key: Any, value: Any, headers: Any, partition: int | None, timestamp: Any) -> int:
        """Report an output and return its recorded ticket, or 0. Raises what the client refused it with."""
        player = self.player
        masked = player.masker.headers(headers) if headers else None
        place = -1 if partition is None else partition, int(timestamp or 0)
        with _emitting:
            recorded = player.output((wire.OUTPUT, self.number, topic, key, value, masked, *place))
        if recorded and recorded[-1]:
            raise player.value(recorded[-1], "the error of an output")
        return int(recorded[8]) if recorded else 0

    def expect(self, ticket: int, topic: str, partition: int | None, report: Callable[..., object]) -> int:
        """`report` gets the partition, the offset, the timestamp with its type, and the error."""
        player = self.player

        def tell(record: Any) -> None:
            if record is None:  # as a broker would go on: a changelog's writer refuses an offset that goes back
                where = max(partition or 0, 0)
                now_ms = player.reads.now_ns // 10**6
                offset, stamp, problem = self._offsets.get((topic, where), -1) + 1, (1, now_ms), None
            else:
                where, offset, stamp, problem = record[2:]
            if not problem and offset is not None:
                self._offsets[topic, where] = offset
            report(where, offset, stamp, problem and player.value(problem, "a delivery's error"))

        ticket = player.deliveries.expect(self, ticket, tell)
        player.scheduler.notify()
        return ticket

    def await_report(self, ticket: int, topic: str, key: Any, value: Any, partition: Any, listeners: Listeners) -> Any:
        """Expect a report in this client's way. Returns its future, if the client has those."""
        raise NotImplementedError

    def serve(self, blocking: bool = True, everything: bool = False) -> int:
        return self.player.deliveries.serve(self, blocking, everything or self.player.scheduler.finished)

    def heed(self, command: str, arguments: list[Any]) -> None:
        if command in _FLUSHING:
            self.serve(everything=True)


def _restore(awaited: tuple[Any, ...]) -> None:
    for ticket, listeners, number, topic, key, value in awaited:
        if isinstance(client := by_number.get(number), ReplayedProducer):
            key, value = (part.encode() if isinstance(part, str) else part for part in (key, value))
            client.await_report(ticket, topic, key, value, None, list(listeners))
