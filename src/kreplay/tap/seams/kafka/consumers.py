"""Polls and rebalances. A message's *fields* are those of `model.wire`, with the timestamp and its type as a pair."""

from __future__ import annotations

import json
import re
from _thread import get_ident
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...core import limits, wire
from ...core.base import Request
from ...core.consumers import POLLING, ConsumerState
from ...core.real import time
from ...core.recorded import Callback
from . import snapshot_points
from .calls import UNKNOWN
from .clients import SEAM, Client, by_number, recorded

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.waiting import Waits

Place = tuple[str, int]  # a topic and a partition
_SUBSCRIBE, _ASSIGN, _LAST = "subscribe", "first assignment", "last messages"
_LAST_PARTITIONS = 512
_SEEKS = ("seek", "seek_to_beginning", "seek_to_end", "assign", "incremental_assign", "unassign", "unsubscribe")
_opened: list[RecordedConsumer] = []


def places_in(given: Any) -> list[Place]:
    """The partitions that a call's arguments name, in any client's classes."""
    if hasattr(given, "topic") and hasattr(given, "partition"):
        return [(given.topic, given.partition)]
    is_many = isinstance(given, list | tuple | set | frozenset)
    return [place for item in given for place in places_in(item)] if is_many else []


class RecordedConsumer(Client):
    kind = "consumer"

    def __init__(self, recorder: Recording, instance: Any, settings: dict[str, Any]) -> None:
        super().__init__(instance, settings)
        self._recorder, self._moments = recorder, snapshot_points.moments_of(recorder)
        self.watch = ConsumerState(self.number, 0)
        self.has_polled = self._has_topics = False
        # Each partition's last message and last error. A consumer that loads a table at start-up is long done when a
        # window begins; in replay, these let its loop end.
        self.last: dict[object, Any] = {}
        self.table = ""  # the first topic in `last`, whose messages go by their partition alone: the quickest key

    def open(self, max_poll_seconds: float) -> None:
        with self._moments.opening:
            self.watch = self._recorder.add_consumer(self.number, max_poll_seconds)
        if self.number < limits.CLIENTS_DESCRIBED:
            _opened.append(self)

    def close(self) -> None:
        self.watch.closed = True
        if any(not watch.closed for watch in self._recorder.consumers):
            self._keep_last()

    def is_polling(self) -> bool:
        """Whether a callback now would come from inside a poll, and so be a step of its own."""
        return self.has_polled and self.watch.ticks == POLLING and not self.watch.closed

    def subscribed(self, topics: Any) -> None:
        self.watch.subscribed = True
        self._recorder.schedule.wake()  # so that `before` learns who polls
        self._note_topics(_SUBSCRIBE, topics)

    def assigned(self, partitions: Any) -> None:
        if not self._has_topics:
            self._note_topics(_ASSIGN, sorted(map(list, places_in(partitions))))

    def _note_topics(self, operation: str, topics: Any) -> None:
        lasting = not self._has_topics and self.number < limits.CLIENTS_DESCRIBED
        self._has_topics = True
        self._recorder.note_call(Request(SEAM, operation, topics, lasting=lasting), self.number)
        for other in tuple(_opened) if lasting else ():
            if other is not self:
                other._keep_last()

    def remember(self, fields: Any) -> None:
        topic, partition, is_error = fields[0], fields[1], fields[8] is not None
        self.table = self.table or topic or ""
        self.last[partition if topic == self.table and not is_error else (topic, partition, is_error)] = fields

    def _keep_last(self) -> None:
        # A partition's end comes after its messages.
        last, self.last = sorted([*self.last.values()][:_LAST_PARTITIONS], key=lambda it: it[8] is not None), {}
        size = sum(len(fields[4] or b"") + len(fields[5] or b"") for fields in last)
        if last and size < limits.PROLOGUE_BYTES // 16 and self.number < limits.CLIENTS_DESCRIBED:
            self._recorder.note_call(Request(SEAM, _LAST, self.number, lasting=True), last)

    def before(self) -> None:
        """At the start of a poll, when `recorder.schedule.due` asks for it."""
        self.watch.thread, self.watch.context_id, self.watch.ticks = (
            get_ident(),
            self._recorder.sink.context_id(),
            POLLING,
        )
        self._moments.between_steps(self.number)

    # The hot path of confluent-kafka has these two written out.

    def poll_begins(self) -> None:
        self.has_polled = True
        if self._recorder.schedule.messages >= self._recorder.schedule.due:
            self.before()
        self.watch.ticks = POLLING

    def poll_ends(self, batch: list[Any], error: BaseException | None = None) -> None:
        recorder = self._recorder
        self.watch.ticks = 0
        recorder.schedule.messages += len(batch)
        recorder.schedule.empty_polls += not batch
        recorder.sink.put((wire.POLL, self.number, time(), batch, error and recorder.encoder.encode(error)))

    def note_callback(self, name: str, arguments: Iterable[Any]) -> None:
        given = self._recorder.encoder.encode(list(arguments))
        self._recorder.sink.put((wire.CALLBACK, self.number, name, given, self.is_polling()))


class ReplayedConsumer(Client):
    kind = "consumer"

    def __init__(self, player: Replaying, instance: Any, settings: dict[str, Any]) -> None:
        super().__init__(instance, settings)
        self._player = player
        self._alike = self.identify(player)
        self._is_sure = self._has_stepped = self._was_given_last = self.closed = False
        self._unserved: list[Any] = []  # the rest of a batch, for a build that now takes fewer messages at a time
        self.topics: list[str] = []
        self.positions: dict[Place, int] = {}
        self.partitions: dict[Place, None] = {}  # all that are known to be assigned
        snapshot_points.expect_in_snapshots(player)

    def subscribed(self, topics: list[str]) -> None:
        self.topics = topics
        self._recognize(_SUBSCRIBE, topics)

    def _recognize(self, operation: str, topics: list[Any]) -> None:
        same = [number for number, given in recorded(self._player, operation) if given == topics]
        if same and not self._has_stepped:
            self._alike = [number for number in same if number in self._alike] or same
            for number in self._alike:  # one that has only been guessed to be another client's
                if (other := by_number.get(number)) not in (None, self) and not getattr(other, "_is_sure", True):
                    other.take_number([])
            self.take_number(self._alike)
            self._is_sure = True

    def close(self) -> None:
        self.closed = True
        self._player.scheduler.leave(self.number)

    def take(self, most: int | None, in_task: bool = False) -> Waits[tuple[Any, list[Any] | None]]:
        """One poll: a CALLBACK record to run first, or else the messages' fields. Those are None when the recording
        has no poll for this consumer now, not even an empty one."""
        player, scheduler = self._player, self._player.scheduler
        if (callback := player.callback_for(self.number)) is not None:
            return callback, None
        if not self._has_stepped and not self._unserved:
            self._find_place()
        if not self._unserved:
            record = yield from scheduler.next(self.number, in_task, subscribed=bool(self.topics))
            if record is None:
                return None, None
            self._has_stepped = self._is_sure = True
            if isinstance(record, Callback):
                return record, None
            if record.error is not None:
                raise player.value(record.error, "the error of a poll")
            self._unserved = record.messages
        batch, self._unserved = self._unserved[:most], self._unserved[len(self._unserved) if most is None else most :]
        for topic, partition, offset, *_, error, _ in batch:
            if error is None and topic is not None and partition is not None:
                self._require(topic)
                self.positions[topic, partition], self.partitions[topic, partition] = (offset or 0) + 1, None
        return None, batch

    def _find_place(self) -> None:
        player = self._player
        awaited, before_snapshot = player.scheduler.awaited(self.number)
        # A service that has replaced its consumer, as after an error, is in the window with a later one.
        if awaited in self._alike or awaited >= limits.CLIENTS_DESCRIBED:
            self.take_number([awaited, self.number])
        if awaited != self.number and before_snapshot and not self._was_given_last:
            self._was_given_last = True
            call = player.look_up(Request(SEAM, _LAST, self.number, lasting=True))
            for *fields, error, unreadable in player.answer(call) if call else ():
                self._unserved.append([*fields, error and json.dumps(error), unreadable and json.dumps(unreadable)])

    def _require(self, topic: str) -> None:
        wanted = self.topics or [topic]
        if topic not in wanted and not any(name.startswith("^") and re.match(name, topic) for name in wanted):
            self._player.incomplete(f"messages of {', '.join(wanted)}; the recording has {topic}")

    def arguments_of(self, callback: Any) -> list[Any]:
        """Of a CALLBACK record."""
        name, arguments = callback[2], list(self._player.value(callback[3], callback[2]))
        for place in places_in(arguments) if name in ("on_assign", "on_revoke", "on_lost") else ():
            self.positions.pop(place, None)
            self.partitions.update({place: None}) if name == "on_assign" else self.partitions.pop(place, None)
        return arguments

    def heed(self, command: str, arguments: list[Any]) -> None:
        places = places_in(arguments)
        if command in _SEEKS:
            self.positions = {
                place: offset for place, offset in self.positions.items() if places and place not in places
            }
        if command == "assign":
            self.partitions = dict.fromkeys(places)
            if not self.topics:
                self._recognize(_ASSIGN, sorted(map(list, places)))

    def infer(self, question: str, arguments: list[Any], is_last_resort: bool) -> Any:
        if question == "position" and (places := places_in(arguments)) and all(it in self.positions for it in places):
            return self.as_positions([(*place, self.positions[place]) for place in places])
        if question == "assignment" and is_last_resort:
            if self.topics and not self._player.scheduler.finished:
                self._player.omit("kafka", "the assignment", "the build was given the partitions that the window shows")
            return self.as_assignment(list(self.partitions))
        return UNKNOWN

    def as_positions(self, positions: list[tuple[str, int, int]]) -> Any:
        return positions[0][2]

    def as_assignment(self, places: list[Place]) -> Any:
        raise NotImplementedError
