"""Runs a worker: its Kafka loop, and beside it the threads that advertise builds and look for lost runs."""

import threading
from dataclasses import dataclass

from kreplay.infra.metrics import Metrics
from kreplay.model.fixture import Fixture
from kreplay.model.text import encode_json
from kreplay.model.triggers import TRIGGERS_TOPIC, Trigger
from kreplay.server.worker.consumer import Worker
from kreplay.server.worker.handler import TriggerHandler
from kreplay.server.worker.lost import LostRuns
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store.objects import Store


@dataclass(frozen=True)
class WorkerDaemon:
    worker: Worker
    handler: TriggerHandler
    store: Store
    metrics: Metrics
    journal: RedisJournal | None  # without it, lost runs cannot be found
    lost_after_seconds: float

    def serve(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set."""
        if self.journal is not None:
            lost_runs = LostRuns(self.journal, self.store, self.metrics, self.lost_after_seconds, self._send_trigger)
            threading.Thread(target=lost_runs.watch, args=(stop,), daemon=True).start()
        threading.Thread(target=self.handler.advertise_builds, args=(stop,), daemon=True).start()
        self.worker.serve(stop)

    def _send_trigger(self, fixture: Fixture) -> None:
        self.worker.sender.send(TRIGGERS_TOPIC, fixture.id, encode_json(Trigger.for_incident(fixture.id)))
