"""Answers triggers, one at a time. A trigger is committed only after its result is stored and sent."""

import threading
import time

from kreplay.infra import kafka
from kreplay.infra import metrics as definitions
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.server.jobs.store import JsonObject
from kreplay.server.worker.handler import TriggerHandler
from kreplay.server.worker.loop import TopicLoop
from kreplay.server.worker.messages import encode_result
from kreplay.storage import encryption

DEFAULT_GROUP = "kreplay-worker"
_RETRY_SECONDS = 1.0
_SUMMARY_FIELDS = {"format", "replay_id", "fixture", "service", "build", "baseline_build", "idempotency_key", "reason"}
_SUMMARY_FIELDS |= {"verdict", "text", "messages", "time"}


class Worker:
    def __init__(
        self, settings: kafka.Settings, handler: TriggerHandler, metrics: Metrics, as_avro: bool = False
    ) -> None:
        self.sender = kafka.Sender(settings)
        self._handler, self._metrics, self._as_avro = handler, metrics, as_avro
        on_lag = metrics.of(definitions.TRIGGER_LAG).set
        self._loop = TopicLoop(
            {"group.id": DEFAULT_GROUP, **settings}, TRIGGERS_TOPIC, self._handle_and_publish, on_lag
        )
        self._loop.on_assigned = lambda partitions: log.info("assigned trigger partitions", partitions=partitions)

    def serve(self, stop: threading.Event) -> None:
        self._loop.serve(stop)

    def _handle_and_publish(self, data: bytes | None, origin: str) -> None:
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
                return
        outage.over()
        self._metrics.of(definitions.REPLAYS, result.get("service", "unknown"), result["verdict"]).inc()
        self._metrics.of(definitions.REPLAY_SECONDS).observe(time.monotonic() - began)
        verdict = result["error"]["code"] if "error" in result else result["text"]
        log.info("answered a trigger", replay_id=result["replay_id"], fixture=result["fixture"], verdict=verdict)

    def _encoded(self, result: JsonObject) -> bytes:
        data = encode_result(result, self._as_avro)
        # The store has the full result. Topics are not encrypted, so when the store is, no recorded data is published.
        if len(data) > limits.RESULT_MESSAGE_BYTES or encryption.keyring():
            summary = {name: value for name, value in result.items() if name in _SUMMARY_FIELDS}
            data = encode_result(summary | {"truncated": True}, self._as_avro)
        return data
