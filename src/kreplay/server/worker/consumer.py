"""The worker's Kafka loop. It handles one trigger at a time, and commits only after the result is stored and sent."""

import threading
import time
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from kreplay.infra import kafka
from kreplay.infra import metrics as definitions
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.server.jobs.store import JsonObject
from kreplay.server.worker.handler import TriggerHandler
from kreplay.server.worker.messages import encode_result
from kreplay.storage import encryption

DEFAULT_GROUP = "kreplay-worker"
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_LAG_SECONDS = 2.0
_GRACE_SECONDS = 20.0
_SUMMARY_FIELDS = {"format", "replay_id", "fixture", "service", "build", "baseline_build", "idempotency_key", "reason"}
_SUMMARY_FIELDS |= {"verdict", "text", "messages", "time"}


class Worker:
    def __init__(
        self, settings: kafka.Settings, handler: TriggerHandler, metrics: Metrics, as_avro: bool = False
    ) -> None:
        defaults = {
            "group.id": DEFAULT_GROUP,
            "auto.offset.reset": "earliest",
            "allow.auto.create.topics": True,
            "fetch.wait.max.ms": 100,
        }
        self._consumer = kafka.connect(Consumer, {**defaults, **settings, "enable.auto.commit": False})
        self.sender = kafka.Sender(settings)
        self._handler, self._metrics, self._as_avro = handler, metrics, as_avro
        self._pending: list[Any] = []  # triggers that were polled while another was being handled
        self._next_offsets: dict[int, int] = {}  # by partition: the first trigger not yet answered
        self._lag_measured_at = 0.0
        self._topic_outage = Outage("the trigger topic")

    def serve(self, stop: threading.Event) -> None:
        self._consumer.subscribe([TRIGGERS_TOPIC], on_assign=self._assigned, on_revoke=self._revoked)
        try:
            while not stop.is_set():
                message = self._pending.pop(0) if self._pending else self._poll(_POLL_SECONDS)
                if message is not None:
                    self._process(message, stop)
        finally:
            self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        log.info("assigned trigger partitions", partitions=len(partitions))

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """Forgets the revoked partitions, and resumes them: a pause would still apply if they were assigned again."""
        revoked = {partition.partition for partition in partitions}
        self._pending = [message for message in self._pending if message.partition() not in revoked]
        self._next_offsets = {number: offset for number, offset in self._next_offsets.items() if number not in revoked}
        consumer.resume(partitions)

    def _poll(self, seconds: float) -> Any:
        message = self._consumer.poll(seconds)
        if time.monotonic() - self._lag_measured_at > _LAG_SECONDS:
            self._measure_lag()
        if message is not None and (error := message.error()) is not None:
            self._topic_outage.note(error.str())
            return None
        return message

    def _process(self, message: Any, stop: threading.Event) -> None:
        """Handles a trigger in a thread and keeps polling, so that a long replay does not get the worker evicted."""
        self._topic_outage.over()
        self._next_offsets[message.partition()] = message.offset()
        done = threading.Event()
        origin = f"{message.partition()}:{message.offset()}:{message.timestamp()[1]}"
        threading.Thread(target=self._handle_and_publish, args=(message.value(), origin, done), daemon=True).start()
        give_up_at, paused = None, False
        while not done.wait(_POLL_SECONDS):
            if stop.is_set() and give_up_at is None:
                give_up_at = time.monotonic() + _GRACE_SECONDS
            if give_up_at is not None and time.monotonic() > give_up_at:
                return  # the trigger stays uncommitted, so the next worker gets it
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
            log.warning("could not commit; the trigger will be answered from the store", cause=error.args[0].name())

    def _handle_and_publish(self, data: bytes | None, origin: str, done: threading.Event) -> None:
        began, outage = time.monotonic(), Outage("the store or the broker")
        while True:
            try:
                result = self._handler.handle(data, origin)
                self.sender.send(RESULTS_TOPIC, result["replay_id"], self._encoded(result))
                break
            except Unreachable as error:
                outage.note(error.message)
                time.sleep(_RETRY_SECONDS)
            except Exception as error:  # give up on this trigger, or it would block its partition for ever
                log.error("a trigger's result could not be sent", origin=origin, cause=type(error).__name__)
                self._metrics.of(definitions.REPLAYS, "unknown", "error").inc()
                done.set()
                return
        outage.over()
        self._metrics.of(definitions.REPLAYS, result.get("service", "unknown"), result["verdict"]).inc()
        self._metrics.of(definitions.REPLAY_SECONDS).observe(time.monotonic() - began)
        verdict = result["error"]["code"] if "error" in result else result["text"]
        log.info("answered a trigger", replay_id=result["replay_id"], fixture=result["fixture"], verdict=verdict)
        done.set()

    def _encoded(self, result: JsonObject) -> bytes:
        data = encode_result(result, self._as_avro)
        # The store has the full result. Topics are not encrypted, so when the store is, no recorded data is published.
        if len(data) > limits.RESULT_MESSAGE_BYTES or encryption.keyring():
            summary = {name: value for name, value in result.items() if name in _SUMMARY_FIELDS}
            data = encode_result(summary | {"truncated": True}, self._as_avro)
        return data

    def _measure_lag(self) -> None:
        self._lag_measured_at, lag = time.monotonic(), 0
        try:
            for partition in self._consumer.assignment():
                if partition.partition not in self._next_offsets:
                    self._next_offsets[partition.partition] = self._consumer.committed([partition], 1)[0].offset
                low, high = self._consumer.get_watermark_offsets(partition, 1) or (0, 0)
                lag += max(0, high - max(low, self._next_offsets[partition.partition]))
        except KafkaException:
            return
        self._metrics.of(definitions.TRIGGER_LAG).set(lag)
