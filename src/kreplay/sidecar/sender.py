"""Empties the outbox: cuts and stores fixtures, counts repeats, and sends triggers."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec

from kreplay.infra import metrics as table
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import limits
from kreplay.model.errors import NotReplayable, Unreachable
from kreplay.model.fixture import Fixture
from kreplay.model.triggers import TRIGGERS_TOPIC, Trigger
from kreplay.privacy.settings import Redactor
from kreplay.sidecar.outbox import FAILURE, TRIGGER, Outbox, PendingFailure
from kreplay.storage.journal.cut import cut
from kreplay.storage.store import catalog, incidents
from kreplay.storage.store.objects import Store

_ROUND_SECONDS = 1.0


class TriggerProducer(Protocol):
    def send(self, topic: str, key: str, value: bytes) -> None: ...


class OutboxSender:
    def __init__(
        self, outbox: Outbox, store: Store, source: str, metrics: Metrics, redact: Redactor | None = None
    ) -> None:
        self._outbox, self._store, self._source, self._metrics = outbox, store, source, metrics
        self._redact = redact
        self._producer: TriggerProducer | None = None
        self._build = ""
        self._threads: list[threading.Thread] = []
        self._stopping = False
        self._has_trigger = threading.Event()
        # The time and bytes of each upload, apart for new incidents (True) and repeats (False).
        self._recent_uploads: dict[bool, deque[tuple[float, int]]] = {True: deque(), False: deque()}
        self.on_new_incident: Callable[[Fixture], None] = lambda fixture: None
        self.on_stored: Callable[[Fixture, str], None] = lambda fixture, uri: None

    def send_triggers(self, producer: TriggerProducer, build: str) -> None:
        self._producer, self._build = producer, build

    def start(self) -> None:
        # A thread each, so that a broker that is down does not keep fixtures from the store.
        rounds = ("the store", self.deliver, self._outbox.has_work), ("the broker", self.trigger, self._has_trigger)
        self._threads = [threading.Thread(target=self._repeat, args=it, daemon=True) for it in rounds]
        for thread in self._threads:
            thread.start()

    def finish(self, seconds: float) -> None:
        """One last round each. What is left stays in the spool for the next sidecar."""
        deadline = time.monotonic() + seconds
        self._stopping = True
        self._outbox.has_work.set()
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
            self._has_trigger.set()

    def _repeat(self, what: str, work: Callable[[], None], wakeup: threading.Event) -> None:
        outage, last = Outage(what), False
        while not last:
            wakeup.wait(_ROUND_SECONDS)
            wakeup.clear()
            last = self._stopping and (work == self.deliver or not self._threads[0].is_alive())
            try:
                work()
                outage.over()
            except Unreachable as error:
                outage.note(error.message)

    def deliver(self) -> None:
        """Stores the waiting failures and counts. After it raises Unreachable, it is safe to call again."""
        for path in self._outbox.waiting(FAILURE):
            try:
                self._deliver_failure(path)
            except Unreachable:
                self._metrics.of(table.UPLOADS, "failed").inc()
                raise
            except Exception as error:  # one bad failure must not hold up the rest, or be retried for ever
                self._metrics.of(table.UPLOADS, "failed").inc()
                cause = error.message if isinstance(error, NotReplayable) else type(error).__name__
                log.error("a failure could not be made a fixture", case=path.name, cause=cause)
            self._outbox.remove(path)
        for occurrence in self._outbox.take_counts():
            try:
                incident, _ = incidents.add(self._store, self._source, occurrence)
            except Unreachable:
                self._outbox.add_count(occurrence)
                raise
            if not incident.fixtures:  # they have been pruned or deleted, so the next failure is worth one again
                self._outbox.has_enough_fixtures -= {
                    pair for pair in self._outbox.has_enough_fixtures if pair[0] == incident.id
                }

    def _deliver_failure(self, path: Path) -> None:
        pending = msgspec.msgpack.decode(self._outbox.read(path), type=PendingFailure)
        occurrence, kind = pending.occurrence, pending.mark.failure.kind
        size = sum(len(entry.data) for entry in pending.window.entries)

        def cut_if_wanted(incident: incidents.Incident) -> Fixture | None:
            if not self._within_the_hourly_limit(is_new=not incident.fixtures):
                self._metrics.of(table.UPLOADS, "refused").inc()
                return None
            try:
                fixture = cut(pending.window, pending.mark, packed=True)
            except NotReplayable as error:  # the failure itself is still worth listing
                log.error("keeping a failure without its steps", case=path.name, cause=error.message)
                prologue = [entry for entry in pending.window.entries if entry.kind == "prologue"]
                fixture = cut(msgspec.structs.replace(pending.window, entries=prologue), pending.mark)
            pending.window.entries.clear()  # frees them before the fixture is encoded
            if incident.has_room_for(fixture.build_digest):
                return self._redact(fixture) if self._redact else fixture
            if len(self._outbox.has_enough_fixtures) > limits.OUTBOX_FAILURES:
                self._outbox.has_enough_fixtures.clear()
            self._outbox.has_enough_fixtures.add((occurrence.incident, pending.window.info.run))
            return None

        def on_new(fixture: Fixture) -> None:
            self._metrics.of(table.INCIDENTS, occurrence.service, kind).inc()
            if self._producer is not None:
                self._outbox.add_trigger(Trigger.for_incident(fixture.id, self._build))
                self._has_trigger.set()
            self.on_new_incident(fixture)

        incident, stored = incidents.add(self._store, self._source, occurrence, cut_if_wanted, on_new)
        if stored is not None:  # counted only now, so that attempts during an outage do not use up the limit
            self._recent_uploads[len(incident.fixtures) == 1].append((time.monotonic(), size))
            self._metrics.of(table.UPLOADS, "stored").inc()
            self._metrics.of(table.UPLOAD_SECONDS).observe(max(0, time.time() - occurrence.time))
            uri = self._store.uri(catalog.key_of(stored.id))
            log.info("stored a fixture", service=occurrence.service, kind=kind, type=stored.failure.type, uri=uri)
            self.on_stored(stored, uri)

    def _within_the_hourly_limit(self, is_new: bool) -> bool:
        """New incidents have a limit of their own, which repeats cannot use up."""
        uploads = self._recent_uploads[is_new]
        while uploads and time.monotonic() - uploads[0][0] > 3600:
            uploads.popleft()
        uploaded_bytes = sum(size for _, size in uploads)
        return len(uploads) < limits.FIXTURES_PER_HOUR and uploaded_bytes < limits.STORE_BYTES_PER_HOUR

    def trigger(self) -> None:
        """Sends the waiting triggers. Raises Unreachable."""
        for path in self._outbox.waiting(TRIGGER) if self._producer else ():
            assert self._producer is not None
            try:
                self._producer.send(TRIGGERS_TOPIC, path.stem, self._outbox.read(path))
            except Unreachable:
                self._metrics.of(table.TRIGGERS, "failed").inc()
                raise
            self._metrics.of(table.TRIGGERS, "sent").inc()
            self._outbox.remove(path)
