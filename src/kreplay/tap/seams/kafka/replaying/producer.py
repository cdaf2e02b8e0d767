"""Reports the outputs of a producer of any client, and gives it the recorded delivery reports."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from ....core import records
from ....core.recorded import Delivery, Output, Record
from ....core.records import Headers, Timestamp
from .. import in_flight
from ..common import Arguments, Keywords, Partition, Settings
from ..in_flight import Listeners, Saved
from .client import ReplayedClient
from .session import Session
from .transactions import Transactions

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_CREATE_TIME = 1


class Sent(NamedTuple):
    """An output that waits for its delivery report."""

    ticket: int  # 0 if the recording has no report for it
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None  # as the build asked for it
    headers: Headers = None


class Report(NamedTuple):
    partition: int | None
    offset: int | None
    timestamp: Timestamp
    error: Any  # the client's own kind of error, or None


class ReplayedProducer(ReplayedClient):
    kind = "producer"

    def __init__(self, player: Replaying, instance: Any, settings: Settings, transactional: bool) -> None:
        super().__init__(player, instance, settings)
        self._last_offsets: dict[Partition, int] = {}
        self.transactions = Transactions(transactional)
        if transactional:
            self.session.on_skip.append(self.transactions.forget)
        save = partial(in_flight.snapshot, player, self.session.in_flight)
        player.state_hooks.setdefault(in_flight.HOOK, (save, partial(_restore_in_flight, self.session)))

    def out_of_order(self, name: str) -> Exception:
        """What this client raises for a call that the state of its transaction forbids. "send" is any output."""
        raise NotImplementedError

    def await_report(self, sent: Sent, listeners: Listeners = ()) -> object:
        """Wait for a delivery report in this client's own way. Returns the future, if the client has those."""
        raise NotImplementedError

    def emit(
        self, topic: str, key: Any, value: Any, headers: Headers, partition: int | None, timestamp: float | None
    ) -> Sent:
        """As `report`, for an output that is to wait for its delivery report."""
        ticket = self.report(topic, key, value, headers, partition, timestamp)
        return Sent(ticket, topic, key, value, partition, headers)

    def report(
        self, topic: str, key: Any, value: Any, headers: Headers, partition: int | None, timestamp: float | None
    ) -> int:
        """Report an output, and return its ticket. Raises what the real client refused it with, or would."""
        player = self.player
        if player.units.is_in_use:
            player.units.await_turn(partial(_is_output_to, topic))
        if self.transactions.state is not None and not self.transactions.allow("send"):
            self.refuse(topic, self.out_of_order("send"))
        masked = player.masker.headers(headers) if headers else None
        with self.session.output_lock:
            return player.output(records.output(self.number, topic, key, value, masked, partition, timestamp))

    def refuse(self, topic: str, error: Exception) -> NoReturn:
        """Raise in place of making an output. If the recorded run was refused here too, its error is used up."""
        with self.session.output_lock:
            recorded = self.player.take_refusal(topic)
        raise error if recorded is None else self.player.value(recorded, "the error of an output")

    def expect(self, sent: Sent, waiting: object, on_report: Callable[[Report], object]) -> int:
        """Have `on_report` called at the report's recorded place. Returns the ticket for `Deliveries.hasten`.

        `waiting` is the build's callback or future, for snapshots.
        """

        def deliver(delivery: Delivery | None) -> None:
            with self.session.output_lock:  # this may be another thread, and come before `ticket` is set
                self.session.in_flight.pop(ticket, None)
            report = self._made_up_report(sent) if delivery is None else self._recorded_report(delivery)
            if report.error is None and report.partition is not None and report.offset is not None:
                self._last_offsets[sent.topic, report.partition] = report.offset
            on_report(report)

        with self.session.output_lock:
            ticket = self.player.deliveries.expect(self, sent.ticket, deliver)
            self.session.in_flight[ticket] = self, waiting, sent.topic, sent.key, sent.value
        self.player.scheduler.notify()
        return ticket

    def _recorded_report(self, delivery: Delivery) -> Report:
        error = self.player.value(delivery.error, "a delivery's error") if delivery.error else None
        return Report(delivery.partition, delivery.offset, delivery.timestamp, error)

    def _made_up_report(self, sent: Sent) -> Report:
        """Offsets go on as a broker's would. Quix Streams, for one, refuses a changelog offset that goes back."""
        partition = max(sent.partition or 0, 0)
        offset = self._last_offsets.get((sent.topic, partition), -1) + 1
        return Report(partition, offset, (_CREATE_TIME, self.player.reads.now_ns // 10**6), None)

    def serve(self, blocking: bool = True, everything: bool = False) -> int:
        """Give the delivery reports that are due, and return how many. See `Deliveries.serve`."""
        return self.player.deliveries.serve(self, blocking, everything or self.player.scheduler.finished)

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        if not self.transactions.allow(name):
            raise self.out_of_order(name)

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        if name in ("commit_transaction", "abort_transaction"):  # both flush first
            self.serve(everything=True)
        self.transactions.follow(name)
        return super().carry_out(name, arguments, keywords, recorded)

    def command_failed(self, name: str) -> None:
        if name in ("commit_transaction", "abort_transaction"):
            self.serve(everything=True)
        self.transactions.forget()


def _is_output_to(topic: str, record: Record) -> bool:
    return type(record) is Output and record.topic == topic


def _restore_in_flight(session: Session, saved: tuple[Saved, ...]) -> None:
    for ticket, listeners, number, topic, *payloads in saved:
        producer = session.by_number.get(number)
        if isinstance(producer, ReplayedProducer):
            key, value = (part.encode() if isinstance(part, str) else part for part in payloads)
            producer.await_report(Sent(ticket, topic, key, value), listeners)
