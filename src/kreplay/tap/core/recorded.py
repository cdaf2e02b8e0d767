"""The records that a replay reads, as named tuples.

The controller sends plain tuples (`kreplay.model.wire.to_tap`), and `parse` gives their fields names. A field that
holds JSON text becomes the service's value through `Replaying.value`. `records.py` has the records that the tap writes.

Naming costs more than serving a read does. So a step's reads and outputs stay plain tuples for as long as the build
takes them in their recorded order, and the code that serves them uses the indexes below.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import wire
from .records import Timestamp


class Message(NamedTuple):
    """One message of a `Poll`."""

    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: Timestamp
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] | None
    leader_epoch: int | None
    error: str | None  # JSON: a consumer error, which the client hands out as a message
    unreadable: str | None  # JSON: what the client raised when it was asked for the headers


class Poll(NamedTuple):
    """What a consumer's poll returned or raised. It opens a step."""

    tag: int
    client: int
    time: float
    messages: list[Message]
    error: str | None  # JSON


class Callback(NamedTuple):
    """A call from the client into the service, such as `on_assign`. One made inside a poll opens a step."""

    tag: int
    client: int
    name: str
    arguments: str  # JSON
    in_poll: bool


class Output(NamedTuple):
    """A recorded produce. The controller leaves its content out, since it compares outputs itself."""

    tag: int
    client: int
    topic: str
    key: None
    value: None
    headers: None
    partition: int
    timestamp: int
    ticket: int  # pairs the output with its `Delivery`; 0 if it has none
    error: str | None  # JSON: what the client raised instead of taking the output


class Delivery(NamedTuple):
    """The delivery report of the output with this ticket."""

    tag: int
    ticket: int
    partition: int | None
    offset: int | None
    timestamp: Timestamp
    error: str | None  # JSON


class Read(NamedTuple):
    """A read of a clock, or a random draw. `site` says where in the build's source it was made."""

    tag: int
    source: str
    site: str
    value: int | float | bytes | str


CallKey = tuple[str, str, str, bytes | None]


class Call(NamedTuple):
    """A request to something outside the service, with its answer. Request, answer and error are JSON text."""

    tag: int
    seam: str
    operation: str
    request: str
    answer: str
    error: str | None
    effect: bool  # it changes the outside, so it is compared like an output
    lasting: bool  # it is in the prologue, and its answer holds for the whole run
    sent: bytes | None
    received: bytes | None

    @property
    def key(self) -> CallKey:
        """Equal for two calls that make the same request."""
        return self.seam, self.operation, self.request, self.sent


class Failure(NamedTuple):
    """The recorded run failed in this step."""

    tag: int
    kind: str


Opener = Poll | Callback  # the first record of a step
Record = Poll | Callback | Output | Delivery | Read | Call | Failure

_CLASSES: dict[int, type[Record]] = {
    wire.POLL: Poll,
    wire.CALLBACK: Callback,
    wire.OUTPUT: Output,
    wire.DELIVERY: Delivery,
    wire.READ: Read,
    wire.CALL: Call,
    wire.FAILURE: Failure,
}
# Quicker than calling the class, and it lets a newer controller add fields at the end.
_new = tuple.__new__

TAG = 0
SOURCE, SITE, VALUE = map(Read._fields.index, ("source", "site", "value"))
TOPIC, TICKET, ERROR = map(Output._fields.index, ("topic", "ticket", "error"))


def parse(records: Iterable[wire.Record]) -> list[Record]:
    """Name the fields of the controller's tuples. Kinds of record that a replay has no use for are dropped."""
    return [record for record in map(named, records) if record is not None]


def named(fields: wire.Record) -> Record | None:
    """A record that has its names already stays the same object."""
    if (cls := _CLASSES.get(fields[TAG])) is None:
        return None
    return fields if type(fields) is cls else _new(cls, fields)


def parse_opener(fields: wire.Record) -> Opener:
    if fields[TAG] != wire.POLL:
        return _new(Callback, fields)
    poll = _new(Poll, fields)
    messages = poll.messages
    if len(messages) == 1:  # a comprehension is a call of its own, before Python 3.12
        messages[0] = _new(Message, messages[0])
    else:
        messages[:] = [_new(Message, message) for message in messages]
    return poll


def as_text(data: object) -> str:
    """Write plain data as the controller writes JSON, so that requests can be compared as text."""
    return json.dumps(data, separators=(",", ":"))
