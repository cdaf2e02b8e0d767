"""A worker's Kafka loop. It handles one message of a topic at a time, and commits only after that is done."""

import threading
import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from kreplay.infra import kafka
from kreplay.infra.logs import Outage, log

_POLL_SECONDS = 0.1
_LAG_SECONDS = 2.0
_GRACE_SECONDS = 20.0


class TopicLoop:
    def __init__(
        self,
        settings: kafka.Settings,
        topic: str,
        handle: Callable[[bytes | None, str], None],
        on_lag: Callable[[int], None],
    ) -> None:
        """`handle` gets a message's value and a text that identifies the message. It may get one again."""
        defaults = {"auto.offset.reset": "earliest", "allow.auto.create.topics": True, "fetch.wait.max.ms": 100}
        self._consumer = kafka.connect(Consumer, {**defaults, **settings, "enable.auto.commit": False})
        self._group, self._topic, self._handle, self._on_lag = settings["group.id"], topic, handle, on_lag
        self.on_assigned: Callable[[int], None] = lambda partitions: None
        self.is_in_group = False  # from an assignment, even an empty one, until the next rebalance
        self._is_denied = False
        self._pending: list[Any] = []  # messages that were polled while another was being handled
        self._next_offsets: dict[int, int] = {}  # by partition: the first message not yet handled
        self._lag_measured_at = 0.0
        self._topic_outage = Outage(f"the topic {topic}")

    def serve(self, stop: threading.Event) -> None:
        self._consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._revoked)
        try:
            while not stop.is_set():
                message = self._pending.pop(0) if self._pending else self._poll(_POLL_SECONDS)
                if message is not None:
                    self._process(message, stop)
        finally:
            self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.is_in_group, self._is_denied = True, False
        self._topic_outage.over()
        self.on_assigned(len(partitions))

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Forgets the revoked partitions, and resumes them: a pause would still apply if they were assigned again."""
        self.is_in_group = False
        revoked = {partition.partition for partition in partitions}
        self._pending = [message for message in self._pending if message.partition() not in revoked]
        self._next_offsets = {number: offset for number, offset in self._next_offsets.items() if number not in revoked}
        consumer.resume(partitions)

    def _poll(self, seconds: float) -> Any:
        message = self._consumer.poll(seconds)
        if time.monotonic() - self._lag_measured_at > _LAG_SECONDS:
            self._measure_lag()
        if message is not None and (error := message.error()) is not None:
            if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED and not self._is_denied:
                self._is_denied = True
                log.error("the broker denies this user the consumer group", group=self._group, topic=self._topic)
            self._topic_outage.note(error.str())
            return None
        return message

    def _process(self, message: Any, stop: threading.Event) -> None:
        """Handles a message in a thread and keeps polling, so that a long replay does not get the worker evicted."""
        self._topic_outage.over()
        self._is_denied = False
        self._next_offsets[message.partition()] = message.offset()
        done = threading.Event()
        origin = f"{message.partition()}:{message.offset()}:{message.timestamp()[1]}"

        def handle() -> None:
            try:
                self._handle(message.value(), origin)
            finally:
                done.set()

        threading.Thread(target=handle, daemon=True).start()
        give_up_at, paused = None, False
        while not done.wait(_POLL_SECONDS):
            if stop.is_set() and give_up_at is None:
                give_up_at = time.monotonic() + _GRACE_SECONDS
            if give_up_at is not None and time.monotonic() > give_up_at:
                return  # the message stays uncommitted, so the next worker gets it
            if (other := self._poll(0)) is not None:
                self._pending.append(other)
                self._consumer.pause(self._consumer.assignment())
                paused = True
        if paused:
            self._consumer.resume(self._consumer.assignment())
        if message.partition() not in self._next_offsets:  # revoked meanwhile; its new owner finds the result
            return
        self._next_offsets[message.partition()] = message.offset() + 1
        try:
            self._consumer.commit(message=message, asynchronous=False)
        except KafkaException as error:
            log.warning(
                "could not commit; the next worker will find the answer in the store", cause=error.args[0].name()
            )

    def _measure_lag(self) -> None:
        self._lag_measured_at, lag = time.monotonic(), 0
        try:
            if self._is_denied and not self.is_in_group:
                self._on_lag(self._count_all_messages())
                return
            for partition in self._consumer.assignment():
                if partition.partition not in self._next_offsets:
                    self._next_offsets[partition.partition] = self._consumer.committed([partition], 1)[0].offset
                low, high = self._consumer.get_watermark_offsets(partition, 1) or (0, 0)
                lag += max(0, high - max(low, self._next_offsets[partition.partition]))
        except KafkaException:
            return
        self._on_lag(lag)

    def _count_all_messages(self) -> int:
        """A worker that is denied its group cannot learn which messages were handled, so all count as waiting."""
        count = 0
        for number in self._consumer.list_topics(self._topic, 1).topics[self._topic].partitions:
            low, high = self._consumer.get_watermark_offsets(TopicPartition(self._topic, number), 1) or (0, 0)
            count += high - low
        return count
