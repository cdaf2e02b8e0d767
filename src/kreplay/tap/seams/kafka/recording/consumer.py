"""Records what a consumer of any client hears: its polls, its rebalances, and which topics it reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ....core import limits, records
from ....core.base import Request
from ....core.consumers import POLLING, ConsumerState
from ....core.real import get_ident, time
from ....core.recorded import Message as NamedMessage
from ....core.records import Message
from ..common import FIRST_ASSIGNMENT, LAST_MESSAGES, SEAM, SUBSCRIBE, Settings, partitions_in
from .session import RecordedClient

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

_LAST_MESSAGES_MOST = 512
_LAST_MESSAGES_BYTES = limits.PROLOGUE_BYTES // 16


class RecordedConsumer(RecordedClient):
    kind = "consumer"

    def __init__(self, recorder: Recording, guard: Guard, instance: Any, settings: Settings) -> None:
        super().__init__(recorder, guard, instance, settings)
        self.state = ConsumerState(self.number, 0, guard)  # until `open` gets the one that the monitor thread reads
        self.has_polled = self._has_topics = False
        # A consumer that loads a table at start-up is long done when a window begins. A replay gives it the last
        # message and the last error of each partition, so that its loop ends.
        self.last_messages: dict[object, Message] = {}
        self.first_topic = ""  # its messages are keyed by their partition alone, which the hot path can do quickly

    def open(self, max_poll_seconds: float) -> None:
        """Called once the real consumer exists."""
        self.note_settings()
        self.state = self.session.snapshot_points.add_consumer(self.number, max_poll_seconds, self.guard)
        if self.is_described:
            self.session.savers[self.number] = self.save_last_messages

    def note_close(self) -> None:
        """Called before the real consumer closes."""
        self.state.closed = True
        if any(not other.closed for other in self.recorder.consumers):
            self.save_last_messages()

    # Topics

    def note_subscription(self, topics: list[str]) -> None:
        self.state.subscribed = True
        self.recorder.schedule.wake()  # so that `between_steps` learns which thread polls
        self._note_topics(SUBSCRIBE, topics)

    def note_assignment(self, partitions: object) -> None:
        if not self._has_topics:
            self._note_topics(FIRST_ASSIGNMENT, sorted(map(list, partitions_in(partitions))))

    def _note_topics(self, operation: str, topics: object) -> None:
        """A replay tells consumers with the same settings apart by the topics that they first asked for."""
        lasting = self.is_described and not self._has_topics
        self._has_topics = True
        self.recorder.note_call(Request(SEAM, operation, topics, lasting=lasting), self.number)
        if lasting:
            for number, save_last_messages in tuple(self.session.savers.items()):
                if number != self.number:
                    save_last_messages()

    def remember(self, message: Message) -> None:
        topic, partition, *_, error, _unreadable = message
        self.first_topic = self.first_topic or topic or ""
        is_usual = topic == self.first_topic and error is None
        self.last_messages[partition if is_usual else (topic, partition, error is not None)] = message

    def save_last_messages(self) -> None:
        remembered, self.last_messages = [*self.last_messages.values()][:_LAST_MESSAGES_MOST], {}
        messages = [NamedMessage._make(message) for message in remembered]
        messages.sort(key=lambda message: message.error is not None)  # a partition's end comes after its messages
        size = sum(len(message.key or b"") + len(message.value or b"") for message in messages)
        if messages and size < _LAST_MESSAGES_BYTES and self.is_described:
            request = Request(SEAM, LAST_MESSAGES, self.number, lasting=True)
            self.recorder.note_call(request, [tuple(message) for message in messages])

    # Polls. confluent-kafka's `poll` has `begin_poll` and `note_poll` written out, for speed.

    def begin_poll(self) -> None:
        self.has_polled = True
        if self.session.snapshot_points.last_polled is not self.state:
            self.session.snapshot_points.begin_turn(self.state)
        if self.recorder.schedule.messages >= self.recorder.schedule.due:
            self.between_steps()
        self.state.ticks = POLLING

    def between_steps(self) -> None:
        """Called at the start of a poll, when the recorder's schedule asks for it."""
        if self.guard.on:
            state = self.state
            state.thread, state.context_id, state.ticks = get_ident(), self.recorder.sink.context_id(), POLLING
            self.session.snapshot_points.between_steps(state)

    def note_poll(self, messages: list[Message], error: BaseException | None = None) -> None:
        recorder = self.recorder
        self.state.ticks = 0
        recorder.schedule.messages += len(messages)
        if not messages:
            recorder.schedule.empty_polls += 1
        encoded = None if error is None else recorder.encoder.encode(error)
        recorder.sink.put(records.poll(self.number, time(), messages, encoded))

    def note_callback(self, name: str, arguments: Iterable[object]) -> None:
        """A callback from inside a poll opens a step of its own."""
        in_poll = self.has_polled and self.state.ticks == POLLING and not self.state.closed
        encoded = self.recorder.encoder.encode(list(arguments))
        self.recorder.sink.put(records.callback(self.number, name, encoded, in_poll))


def frames_below_wrapper(error: BaseException) -> int:
    """How many frames the exception left before the wrapper caught it. This tells a refused call from a failed one."""
    count, traceback = -1, error.__traceback__
    while traceback is not None:
        count, traceback = count + 1, traceback.tb_next
    return count
