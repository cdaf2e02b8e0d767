"""Runs a worker: its loop for triggers, and the threads for shadows, the webhook, its builds and lost runs."""

import threading
from dataclasses import dataclass

from kreplay.infra.metrics import Metrics
from kreplay.model.fixture import Fixture
from kreplay.model.text import encode_json
from kreplay.model.triggers import TRIGGERS_TOPIC, Trigger
from kreplay.notify.notifier import Notifier
from kreplay.server.worker.consumer import Worker
from kreplay.server.worker.handler import TriggerHandler
from kreplay.server.worker.loop import TopicLoop
from kreplay.server.worker.lost import LostRuns
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store.objects import Store

_WEBHOOK_SHUTDOWN_SECONDS = 5.0


@dataclass(frozen=True)
class WorkerDaemon:
    worker: Worker
    handler: TriggerHandler
    store: Store
    metrics: Metrics
    journal: RedisJournal | None  # without it, lost runs cannot be found
    lost_after_seconds: float
    shadows: TopicLoop
    notifier: Notifier | None = None

    def serve(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set."""
        if self.journal is not None:
            lost_runs = LostRuns(self.journal, self.store, self.metrics, self.lost_after_seconds, self._send_trigger)
            threading.Thread(target=lost_runs.watch, args=(stop,), daemon=True).start()
        threading.Thread(target=self.handler.advertise_builds, args=(stop,), daemon=True).start()
        shadows = threading.Thread(target=self.shadows.serve, args=(stop,), daemon=True)
        shadows.start()
        if self.notifier:
            self.notifier.start()
        self.worker.serve(stop)
        if self.notifier:
            self.notifier.finish(_WEBHOOK_SHUTDOWN_SECONDS)
        shadows.join()  # so that it leaves its group, and another worker gets its tasks at once

    def _send_trigger(self, fixture: Fixture) -> None:
        self.worker.sender.send(TRIGGERS_TOPIC, fixture.id, encode_json(Trigger.for_incident(fixture.id)))
