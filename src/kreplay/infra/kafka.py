"""kreplay's own Kafka clients, which carry triggers, results and the tasks of shadows."""

import logging
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from kreplay.infra import environment
from kreplay.infra.files import read_text
from kreplay.infra.logs import log, warn_at_any_level
from kreplay.model.errors import Unreachable, UsageError
from kreplay.model.text import well_formed

Settings = dict[str, str]
Client = TypeVar("Client", Producer, Consumer)
_VARIABLE_PREFIX = "KREPLAY_KAFKA_"
_TIMEOUT_SECONDS = 5.0
_NEW_TOPIC_SECONDS = 3.0  # how long a broker that creates topics on first use may take over it
_NO_PARTITION = (1 << 31) - 1
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_MISSING_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_LOOKS_LIKE_A_COMMENT = re.compile(r"""=\s*(?:"[^"]*"|'[^']*'|[^'"\s].*?)?\s#""")

# librdkafka reports every failed attempt; `Outage` logs an outage once.
_silent = logging.getLogger("kreplay.librdkafka")
_silent.disabled = True


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.info("librdkafka", line=record.getMessage())


_verbose = logging.Logger("kreplay.librdkafka")  # for whoever sets log_level; librdkafka does the filtering
_verbose.addHandler(_Forward())


class MessageTooLarge(Unreachable):
    """The broker or the client refuses a message for its size, so sending the same again is of no use."""


def settings_from(bootstrap: str, file: Path | None = None, options: Iterable[str] = ()) -> Settings:
    """Any librdkafka setting: from a file, then variables such as KREPLAY_KAFKA_SASL_PASSWORD, then options."""
    settings: Settings = {}
    for number, line in enumerate(read_text(file).splitlines() if file else (), 1):
        if line.strip() and not line.lstrip().startswith(("#", "!")):
            name, value = _pair(line, f"line {number} of {file}")
            settings[name] = value
            if _LOOKS_LIKE_A_COMMENT.match(line, line.index("=")):  # it stays, since a password may have " #" in it
                warning = "a # after a value is part of the value; put a comment on a line of its own"
                warn_at_any_level(warning, file=str(file), line=number, setting=name)
    for name, value in environment.with_prefix(_VARIABLE_PREFIX).items():
        if name not in ("CONFIG", "OPTION"):
            # Of the settings that take text, log_level alone has an underscore in place of a dot.
            settings["log_level" if name == "LOG_LEVEL" else name.lower().replace("_", ".")] = value
    settings.update(_pair(option, "a --kafka-option") for option in options)
    return settings | {"bootstrap.servers": bootstrap.strip()}


def _pair(text: str, where: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign or not name.strip():  # the text may hold a password, so it is not shown
        raise UsageError(f"{where} is not a Kafka setting", "Write NAME=VALUE, such as security.protocol=SSL.")
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return name.strip().lower(), value[1:-1] if is_quoted else value


def connect(cls: type[Client], settings: dict[str, Any]) -> Client:
    for name, value in settings.items():
        if well_formed((name, value)) != (name, value):
            raise UsageError(f"the Kafka setting {name} is not UTF-8", "Check the Kafka settings.")
    try:
        return cls({**settings, "logger": _verbose if "log_level" in settings else _silent})
    except KafkaException as error:
        raise UsageError(f"librdkafka refuses a setting: {error.args[0].str()}", "Check the Kafka settings.") from None


class Sender:
    """A producer that sends one message at a time, and waits for the broker's answer."""

    def __init__(self, settings: Settings) -> None:
        self._address = settings["bootstrap.servers"]
        self._cause = ""
        defaults = {"acks": "all", "linger.ms": 0, "message.timeout.ms": int(_TIMEOUT_SECONDS * 1000)}
        self._producer = connect(Producer, {**defaults, **settings, "error_cb": self._remember})

    def _remember(self, error: Any) -> None:
        if error.name() != "_ALL_BROKERS_DOWN":
            self._cause = error.str()

    def _unreachable(self, error: Any, topic: str = "") -> Unreachable:
        self._producer.poll(0)
        if error.code() in _TOO_LARGE:
            return MessageTooLarge(f"a message is too large for {topic}", "Raise the topic's max.message.bytes.")
        if error.code() in _MISSING_TOPIC:
            return Unreachable(f"the broker at {self._address} has no topic {topic}", "Create it.")
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            message = f"the broker at {self._address} denies this user the topic {topic}"
            return Unreachable(message, "Add an ACL for it; docs/permissions.md lists them.")
        message = f"cannot reach the broker at {self._address}: {self._cause or error.str()}"
        return Unreachable(message, "Check --bootstrap and the Kafka settings.")

    def check(self) -> None:
        try:
            self._producer.list_topics(timeout=_TIMEOUT_SECONDS)
        except KafkaException as error:
            raise self._unreachable(error.args[0]) from None

    def check_topic(self, topic: str) -> None:
        """Raises Unreachable if the topic is missing or hidden. A broker that creates topics on first use does so."""
        deadline = time.monotonic() + _NEW_TOPIC_SECONDS
        try:
            while error := self._producer.list_topics(topic, _TIMEOUT_SECONDS).topics[topic].error:
                if time.monotonic() > deadline or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise KafkaException(error)
                time.sleep(0.5)
        except KafkaException as failure:
            raise self._unreachable(failure.args[0], topic) from None

    def spread(self, topic: str, values: Sequence[bytes]) -> None:
        """Sends the values to the topic's partitions in turn, and returns once the broker has all."""
        self.send(topic, "", values[0], partition=0)  # a broker that creates topics does so now
        try:
            partitions = len(self._producer.list_topics(topic, _TIMEOUT_SECONDS).topics[topic].partitions) or 1
        except KafkaException as error:
            raise self._unreachable(error.args[0]) from None
        for number, value in enumerate(values[1:], 1):
            self.send(topic, "", value, number % partitions)

    def send(self, topic: str, key: str, value: bytes, partition: int = -1) -> None:
        """Returns once the broker has it; raises Unreachable otherwise."""
        outcomes: list[Any] = []
        self._cause = ""
        try:
            self._producer.produce(topic, value, key, partition, on_delivery=lambda error, _: outcomes.append(error))
        except KafkaException as error:
            raise self._unreachable(error.args[0], topic) from None
        while not outcomes:
            self._producer.poll(0.1)
        if outcomes[0] is not None:
            raise self._unreachable(outcomes[0], topic)


def check_group(settings: Settings, topic: str) -> None:
    """Raises Unreachable unless this user may read `topic` in the settings' group. Joins nothing, and moves no offset.

    Finding a group needs only the right to describe it. So this also commits to a partition that no topic has: a broker
    checks the rights to read the group and the topic before it looks for the partition.
    """
    group, address = settings["group.id"], settings["bootstrap.servers"]
    with closing(connect(Consumer, {**settings, "enable.auto.commit": False})) as consumer:
        try:
            consumer.committed([TopicPartition(topic, 0)], _TIMEOUT_SECONDS)
        except KafkaException as failure:
            reported = consumer.poll(0)  # why no coordinator was found is reported only here
            error: Any = (reported is not None and reported.error()) or failure.args[0]
        else:
            error = _denial_of_a_commit(consumer, topic)
    if error is not None:
        hint = f"This user needs Read on the group {group} and on the topic {topic}."
        raise Unreachable(f"cannot read {topic} in the group {group} at {address}: {error.str()}", hint)


def _denial_of_a_commit(consumer: Consumer, topic: str) -> Any:
    try:
        consumer.commit(offsets=[TopicPartition(topic, _NO_PARTITION, 0)], asynchronous=False)
    except KafkaException as failure:
        if failure.args[0].code() in (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED):
            return failure.args[0]
    return None
