"""The loop that takes triggers one at a time, and commits each only after its result is stored and sent."""

import threading
import time
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from kreplay.infra import kafka
from kreplay.infra import metrics as table
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.server.worker.answers import Answer, Answerer
from kreplay.server.worker.messages import encode_result
from kreplay.storage import encryption

DEFAULT_GROUP = "kreplay-worker"
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_LAG_SECONDS = 2.0
_GRACE_SECONDS = 20.0
_BRIEF = {"format", "replay_id", "fixture", "service", "build", "baseline_build", "idempotency_key", "reason"}
_BRIEF |= {"verdict", "text", "messages", "time"}


class Worker:
    def __init__(self, settings: kafka.Settings, answerer: Answerer, metrics: Metrics, as_avro: bool = False) -> None:
        defaults = {
            "group.id": DEFAULT_GROUP,
            "auto.offset.reset": "earliest",
            "allow.auto.create.topics": True,
            "fetch.wait.max.ms": 100,
        }
        self._consumer = kafka.connect(Consumer, {**defaults, **settings, "enable.auto.commit": False})
        self.sender = kafka.Sender(settings)
        self._answerer, self._metrics, self._as_avro = answerer, metrics, as_avro
        self._held_back: list[Any] = []
        self._next_offsets: dict[int, int] = {}  # by partition: the first trigger not yet answered
        self._measured_at = 0.0
        self._topic = Outage("the trigger topic")

    def serve(self, stop: threading.Event) -> None:
        self._consumer.subscribe([TRIGGERS_TOPIC], on_assign=self._assigned, on_revoke=self._revoked)
        try:
            while not stop.is_set():
                message = self._held_back.pop(0) if self._held_back else self._poll(_POLL_SECONDS)
                if message is not None:
                    self._take(message, stop)
        finally:
            self._consumer.close()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        log.info("assigned trigger partitions", partitions=len(partitions))

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A cooperative rebalance takes only some. A pause would outlast it, and hold up a partition that returns."""
        gone = {partition.partition for partition in partitions}
        self._held_back = [message for message in self._held_back if message.partition() not in gone]
        self._next_offsets = {number: offset for number, offset in self._next_offsets.items() if number not in gone}
        consumer.resume(partitions)

    def _poll(self, seconds: float) -> Any:
        message = self._consumer.poll(seconds)
        if time.monotonic() - self._measured_at > _LAG_SECONDS:
            self._measure_lag()
        if message is not None and (error := message.error()) is not None:
            self._topic.note(error.str())
            return None
        return message

    def _take(self, message: Any, stop: threading.Event) -> None:
        """Polling goes on meanwhile, so that a long replay does not cost the worker its place in the group."""
        self._topic.over()
        self._next_offsets[message.partition()] = message.offset()
        done = threading.Event()
        origin = f"{message.partition()}:{message.offset()}:{message.timestamp()[1]}"
        threading.Thread(target=self._work, args=(message.value(), origin, done), daemon=True).start()
        give_up_at, paused = None, False
        while not done.wait(_POLL_SECONDS):
            if stop.is_set() and time.monotonic() > (give_up_at := give_up_at or time.monotonic() + _GRACE_SECONDS):
                return  # uncommitted, so the next worker has it
            if (other := self._poll(0)) is not None:
                self._held_back.append(other)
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

    def _work(self, data: bytes | None, origin: str, done: threading.Event) -> None:
        began, outage = time.monotonic(), Outage("the store or the broker")
        while True:
            try:
                result = self._answerer.answer(data, origin)
                self.sender.send(RESULTS_TOPIC, result["replay_id"], self._encoded(result))
                break
            except Unreachable as error:
                outage.note(error.message)
                time.sleep(_RETRY_SECONDS)
            except Exception as error:  # or this trigger would hold up its partition for ever
                log.error("a trigger's result could not be sent", origin=origin, cause=type(error).__name__)
                self._metrics.of(table.REPLAYS, "unknown", "error").inc()
                done.set()
                return
        outage.over()
        self._metrics.of(table.REPLAYS, result.get("service", "unknown"), result["verdict"]).inc()
        self._metrics.of(table.REPLAY_SECONDS).observe(time.monotonic() - began)
        verdict = result["error"]["code"] if "error" in result else result["text"]
        log.info("answered a trigger", replay_id=result["replay_id"], fixture=result["fixture"], verdict=verdict)
        done.set()

    def _encoded(self, result: Answer) -> bytes:
        data = encode_result(result, self._as_avro)
        # The store has all of it. A topic is not encrypted, so with keys it gets nothing that quotes the fixture.
        if len(data) > limits.RESULT_MESSAGE_BYTES or encryption.keyring():
            brief = {name: value for name, value in result.items() if name in _BRIEF}
            data = encode_result(brief | {"truncated": True}, self._as_avro)
        return data

    def _measure_lag(self) -> None:
        self._measured_at, lag = time.monotonic(), 0
        try:
            for partition in self._consumer.assignment():
                if partition.partition not in self._next_offsets:
                    self._next_offsets[partition.partition] = self._consumer.committed([partition], 1)[0].offset
                low, high = self._consumer.get_watermark_offsets(partition, 1) or (0, 0)
                lag += max(0, high - max(low, self._next_offsets[partition.partition]))
        except KafkaException:
            return
        self._metrics.of(table.TRIGGER_LAG).set(lag)
