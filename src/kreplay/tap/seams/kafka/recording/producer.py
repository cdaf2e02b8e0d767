"""Records what a producer of any client does: its outputs, those that it refused, and their delivery reports."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ....core import records
from ....core.records import Payload, Timestamp
from .. import in_flight
from ..common import Settings
from .session import RecordedClient

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

NO_TIMESTAMP: Timestamp = (0, -1)


class RecordedProducer(RecordedClient):
    kind = "producer"

    def __init__(self, recorder: Recording, guard: Guard, instance: Any, settings: Settings) -> None:
        super().__init__(recorder, guard, instance, settings)
        save = partial(in_flight.snapshot, recorder, self.session.in_flight)
        recorder.state_hooks.setdefault(in_flight.HOOK, (save, lambda _: None))

    def new_ticket(self, waiting: object, topic: str, key: Payload, value: Payload) -> int:
        """For an output whose report will come. `waiting` is the callback or the future that gets the report."""
        ticket = next(self.session.tickets)
        self.session.in_flight[ticket] = self, waiting, topic, key, value
        return ticket

    def note_output(
        self,
        topic: str,
        key: Payload,
        value: Payload,
        headers: object,
        partition: int | None,
        timestamp: float | None,
        ticket: int,
    ) -> None:
        recorder = self.recorder
        masked = recorder.masker.headers(headers) if headers else None
        recorder.sink.put(records.output(self.number, topic, key, value, masked, partition, timestamp, ticket))
        if recorder.dead_letter:
            recorder.check_dead_letter(topic)

    def note_refusal(self, topic: str, error: BaseException) -> None:
        """Only for an output that the client's state made it refuse, as when its queue is full.

        A replay works out for itself what is malformed or too large, since a fix may change that.
        """
        self.recorder.sink.put(records.refused_output(self.number, topic, self.recorder.encoder.encode(error)))

    def note_delivery(
        self, ticket: int, partition: int | None, offset: int | None, timestamp: Timestamp, error: object = None
    ) -> None:
        self.session.in_flight.pop(ticket, None)
        encoded = None if error is None else self.recorder.encoder.encode(error)
        self.recorder.sink.put(records.delivery(ticket, partition, offset, timestamp, encoded))
