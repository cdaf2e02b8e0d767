"""Makes a fixture from a range of a topic's offsets, for an incident that the tap did not record."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from kreplay.infra.kafka import Settings, connect
from kreplay.model import approximate, failures, limits
from kreplay.model.errors import NotFound, Unreachable, UsageError
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Failure, Header, Message, MessageHeader, Omission, Poll, Process
from kreplay.storage.store import incidents
from kreplay.storage.store.objects import Store
from kreplay.tap.core.masking import Masker

_TIMEOUT_SECONDS = 10
# The client wants a group id, but partitions that are assigned by hand join no group. No setting can change these.
_READ_ONLY = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "allow.auto.create.topics": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
}


@dataclass(frozen=True)
class OffsetRange:
    topic: str
    partition: int
    first: int | None  # None for the oldest that the broker has
    last: int | None  # included; None for the latest

    @classmethod
    def parse(cls, topic: str, partition: int, offsets: str) -> "OffsetRange":
        match = re.fullmatch(r"([0-9]{0,18})(:?)([0-9]{0,18})", "".join(offsets.split()))
        if not match or not match[0] or (match[3] and not match[2]):
            raise UsageError(f"{offsets[:40]!r} is not a range of offsets", "Write FIRST:LAST, such as 1200:1250.")
        first, last = (int(it) if it else None for it in (match[1], match[3] if match[2] else match[1]))
        if first is not None and last is not None and last < first:
            raise UsageError(f"offset {last} comes before {first}", "Write FIRST:LAST.")
        return cls(topic.strip(), partition, first, last)

    @property
    def name(self) -> str:
        return f"{self.topic}[{self.partition}]"


def read_range(
    settings: Settings, wanted: OffsetRange, progress: Callable[[int, int], None] = lambda done, total: None
) -> list[Any]:
    """Returns confluent-kafka's messages. Joins no group, needs no right to one, and commits nothing."""
    defaults = {"group.id": "kreplay-capture", "fetch.wait.max.ms": 50}
    with closing(connect(Consumer, {**defaults, **settings, **_READ_ONLY})) as consumer:
        try:
            first, last = _bounds(consumer, wanted)
            consumer.assign([TopicPartition(wanted.topic, wanted.partition, first)])
            messages, size = [], 0
            for message in _until(consumer, last):
                messages.append(message)
                size += len(message) + len(message.key() or b"")
                if size > limits.WINDOW_BYTES_STRETCHED or len(messages) > limits.WINDOW_MESSAGES:
                    most = f"{limits.WINDOW_MESSAGES:,} messages or {limits.WINDOW_BYTES_STRETCHED // limits.MIB} MiB"
                    raise UsageError(f"the range holds more than {most}", "Narrow --offsets.")
                progress(message.offset() - first + 1, last - first + 1)
        except KafkaException as error:
            cause = f"cannot read {wanted.name} at {settings['bootstrap.servers']}: {error.args[0].str()}"
            raise Unreachable(cause, "Check --bootstrap and the Kafka settings.") from None
    if not messages:
        raise NotFound(f"{wanted.name} has no message from offset {first} to {last}", "Compaction may have taken them.")
    return messages


def _bounds(consumer: Consumer, wanted: OffsetRange) -> tuple[int, int]:
    topic = consumer.list_topics(timeout=_TIMEOUT_SECONDS).topics.get(wanted.topic)
    if topic is None:
        raise NotFound(f"the broker shows no topic {wanted.topic}", "Check --topic, and that this user may read it.")
    if wanted.partition not in topic.partitions:
        raise NotFound(f"there is no {wanted.name}", f"Its partitions are 0 to {len(topic.partitions) - 1}.")
    low, high = consumer.get_watermark_offsets(TopicPartition(wanted.topic, wanted.partition), _TIMEOUT_SECONDS)
    first = low if wanted.first is None else wanted.first
    last = high - 1 if wanted.last is None else wanted.last
    if not low <= first <= last < high:
        held = f"offsets {low} to {high - 1}" if high > low else "no messages"
        raise NotFound(f"{wanted.name} holds {held}", "Choose --offsets among those that it holds.")
    return first, last


def _until(consumer: Consumer, last: int) -> Iterator[Any]:
    """Yields messages up to offset `last`. That one may be missing: a transaction marker, or compacted."""
    while True:
        message: Any = consumer.poll(_TIMEOUT_SECONDS)
        error = KafkaError(KafkaError._TIMED_OUT) if message is None else message.error()
        if error is not None and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            continue  # librdkafka looks for the group's coordinator in any case, but fetches without one
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if error is not None or message.offset() > last:
            return
        yield message
        if message.offset() == last:
            return


def fixture_of(messages: Sequence[Any], service: str, arguments: Sequence[str], batch: int, reason: str) -> Fixture:
    """The clock follows the messages' timestamps. `arguments` are the interpreter's, if the user gave a command."""
    masker, omissions = Masker(), [approximate.MARK]
    records = [_record(message, masker, omissions) for message in messages]
    began = now = next((it.timestamp / 1000 for it in records if it.timestamp > 0), time.time())
    steps = []
    for start in range(0, len(records), batch):
        polled = tuple(records[start : start + batch])
        now = max(now, *(it.timestamp / 1000 for it in polled))
        steps.append(Step(Poll(0, now, polled)))
    source = f"{records[0].topic}[{records[0].partition}] offsets {records[0].offset} to {records[-1].offset}"
    header = Header(source, now, Failure("manual", message=reason or f"captured from {source}"), len(steps) - 1)
    process = Process(service, arguments=tuple(masker.arguments(list(arguments))), started=began, time_zone="UTC")
    return Fixture(header, process, tuple(omissions), None, tuple(steps))


def _record(message: Any, masker: Masker, omissions: list[Omission]) -> Message:
    try:
        pairs = message.headers()
    except (UnicodeDecodeError, SystemError):
        pairs = None
        omissions.append(Omission("headers", f"the headers at offset {message.offset()}", "a name is not UTF-8"))
    headers = tuple(MessageHeader(*pair) for pair in masker.headers(pairs)) if pairs else None
    kind, timestamp = message.timestamp()
    place = message.topic(), message.partition(), message.offset()
    return Message(*place, kind, timestamp, message.key(), message.value(), headers, message.leader_epoch())


def keep(store: Store, fixture: Fixture) -> Fixture:
    """Stores the fixture as an incident of its own, so that `list` shows it."""
    service, now = fixture.process.service, time.time()
    incident = failures.signature(f"{service} {fixture.header.run} {now}", fixture.failure)
    _, kept = incidents.add(
        store, "capture", incidents.Occurrence(incident, service, "capture", now), lambda _: fixture
    )
    assert kept is not None
    return kept
