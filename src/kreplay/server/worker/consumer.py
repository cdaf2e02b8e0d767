"""Answers triggers, one at a time. A trigger is committed only after its result is stored and sent."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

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
_ESSENTIAL_FIELDS = {"format", "replay_id", "fixture", "service", "build", "baseline_build", "idempotency_key"}
_ESSENTIAL_FIELDS |= {"verdict", "text", "messages", "time"}
_SUMMARY_FIELDS = _ESSENTIAL_FIELDS | {"reason", "unknown_fields"}


class Worker:
    def __init__(
        self, settings: kafka.Settings, handler: TriggerHandler, metrics: Metrics, as_avro: bool = False
    ) -> None:
        self.sender = kafka.Sender(settings)
        self._handler, self._metrics, self._as_avro = handler, metrics, as_avro
        on_lag = metrics.of(definitions.TRIGGER_LAG).set
        self._settings = {"group.id": DEFAULT_GROUP, **settings}
        self._loop = TopicLoop(self._settings, TRIGGERS_TOPIC, self._handle_and_publish, on_lag)
        metrics.of(definitions.WORKER_IN_GROUP).set_function(lambda: self._loop.is_in_group)
        for form in ("whole", "summary", "none"):
            metrics.of(definitions.RESULTS, form)
        self._loop.on_assigned = lambda partitions: log.info("assigned trigger partitions", partitions=partitions)

    def check_access(self) -> None:
        """Raises Unreachable unless both topics are there, and the worker may read triggers in its group."""
        for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
            self.sender.check_topic(topic)
        kafka.check_group(self._settings, TRIGGERS_TOPIC)

    def serve(self, stop: threading.Event) -> None:
        self._loop.serve(stop)

    def _handle_and_publish(self, data: bytes | None, origin: str) -> None:
        began, outage = time.monotonic(), Outage("the store or the broker")
        while True:
            try:
                result = self._handler.handle(data, origin)
                self._metrics.of(definitions.RESULTS, self._publish(result)).inc()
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

    def _publish(self, result: JsonObject) -> str:
        """Sends the longest form of the result that the topic takes, and says which. The store has all of it."""
        for form, data in self._forms(result):
            with suppress(kafka.MessageTooLarge):
                self.sender.send(RESULTS_TOPIC, result["replay_id"], data)
                return form
        log.error("even a result's summary is too large for the topic", replay_id=result["replay_id"])
        return "none"

    def _forms(self, result: JsonObject) -> Iterator[tuple[str, bytes]]:
        whole = encode_result(result, self._as_avro)
        # Topics are not encrypted, so when the store is, no recorded data is published.
        if len(whole) <= limits.RESULT_MESSAGE_BYTES and not encryption.keyring():
            yield "whole", whole
        for fields in (_SUMMARY_FIELDS, _ESSENTIAL_FIELDS):
            summary = {name: value for name, value in result.items() if name in fields}
            yield "summary", encode_result(summary | {"truncated": True}, self._as_avro)
