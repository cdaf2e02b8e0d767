"""The records that a replay reads, as named tuples.

The controller sends plain tuples (`kreplay.model.wire.to_tap`), and `parse` gives their fields names. A field that
holds JSON text becomes the service's value through `Replaying.value`. `records.py` has the records that the tap writes.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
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
_named = tuple.__new__


def parse(records: Sequence[wire.Record]) -> list[Record]:
    """Name the fields of the controller's tuples. Kinds of record that a replay has no use for are dropped."""
    parsed = [_named(_CLASSES[record[0]], record) for record in records if record[0] in _CLASSES]
    if parsed and type(poll := parsed[0]) is Poll:
        messages = poll.messages
        for index, fields in enumerate(messages):
            messages[index] = _named(Message, fields)
    return parsed


def as_text(data: object) -> str:
    """Write plain data as the controller writes JSON, so that requests can be compared as text."""
    return json.dumps(data, separators=(",", ":"))
