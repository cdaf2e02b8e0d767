"""One constructor for each record that the tap writes.

A record is a plain tuple that starts with its tag, because `marshal` writes nothing else quickly. The fields are
those of the class of the same name in `kreplay.model.records`. Only polls, produces and reads are also built inline,
for speed; tests compare those with the constructors here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import wire
from .wire import Record

Data = object  # a value as `Encoder.encode` returns it: None, or plain data that JSON can hold
Payload = bytes | str | None
Headers = Sequence[tuple[str, Payload]] | None
Timestamp = tuple[int, int]  # Kafka's timestamp type, and milliseconds
Message = tuple[str | None, int | None, int | None, Timestamp, Payload, Payload, Headers, int | None, Data, Data]
Frame = tuple[str, int, str, bool]  # file, line, function, and whether the file is the build's own
# Where a failure belongs: a step and a thread. The step is a position in the ring while recording, a number in replay.
Mark = tuple[int, int]

ANY_PARTITION = -1


class Failure(NamedTuple):
    """The fields of a FAILURE record. They have names because the tap reads them again before it writes them."""

    kind: str
    type: str | None
    message: str
    subject: str
    frames: list[Frame]
    traceback: str


def message(
    topic: str | None,
    partition: int | None,
    offset: int | None,
    timestamp: Timestamp,
    key: Payload,
    value: Payload,
    headers: Headers,
    leader_epoch: int | None = None,
    error: Data = None,
    unreadable: Data = None,
) -> Message:
    """A part of a POLL record. `unreadable` is what the client raised when it was asked for the headers."""
    return topic, partition, offset, timestamp, key, value, headers, leader_epoch, error, unreadable


def poll(client: int, time: float, messages: Sequence[Message], error: Data = None) -> Record:
    return wire.POLL, client, time, messages, error


def output(
    client: int,
    topic: str,
    key: Payload,
    value: Payload,
    headers: Headers,
    partition: int | None,
    timestamp: float | None,
    ticket: int = 0,
) -> Record:
    """`partition` and `timestamp` are what the service asked for. `ticket` pairs the output with its delivery."""
    partition = ANY_PARTITION if partition is None else partition
    return wire.OUTPUT, client, topic, key, value, headers, partition, int(timestamp or 0), ticket


def refused_output(client: int, topic: str, error: Data) -> Record:
    return wire.OUTPUT, client, topic, None, None, None, ANY_PARTITION, 0, 0, error


def read(source: bytes, site: bytes, value: object) -> Record:
    return wire.READ, source, site, value


def call(
    seam: str,
    operation: str,
    arguments: Data,
    answer: Data = None,
    error: Data = None,
    effect: bool = False,
    lasting: bool = False,
    sent: bytes | None = None,
    received: bytes | None = None,
) -> Record:
    return wire.CALL, seam, operation, arguments, answer, error, effect, lasting, sent, received


def callback(client: int, name: str, arguments: Data, in_poll: bool) -> Record:
    return wire.CALLBACK, client, name, arguments, in_poll


def delivery(ticket: int, partition: int | None, offset: int | None, timestamp: Timestamp, error: Data) -> Record:
    return wire.DELIVERY, ticket, partition, offset, timestamp, error


def failure(described: Failure) -> Record:
    return wire.FAILURE, *described


def omission(kind: str, subject: str, reason: str) -> Record:
    return wire.OMISSION, kind, subject, reason


def gap(lost_records: int) -> Record:
    return wire.GAP, lost_records


def snapshot(client: int, state_json: str, omissions: Sequence[Record]) -> Record:
    return wire.SNAPSHOT, client, state_json, omissions


def process(facts: Mapping[str, object]) -> Record:
    """The one record whose fields go by name, so that a release can add one."""
    return wire.PROCESS, facts


def code(
    files: Sequence[tuple[str, str]], packages: Sequence[tuple[str, str]] = (), folders: Sequence[str] = ()
) -> Record:
    return wire.CODE, files, packages, folders


def snapshot_note(position: int, messages: int, empty_polls: int, content: Record | str) -> Record:
    """`content` is the SNAPSHOT record, or the name of a file in the spool that holds it."""
    return wire.SNAPSHOT_NOTE, position, messages, empty_polls, content


def failure_note(
    described: Failure,
    time: float,
    *,
    client: int,
    position: int = 0,
    end_position: int = 0,
    thread: int = 0,
    repeats: int = 0,
    lost_records: int = 0,
) -> Record:
    """With `repeats`, the note only counts further cases of a failure that the sidecar already knows."""
    return wire.FAILURE_NOTE, position, end_position, thread, client, time, repeats, lost_records, failure(described)
