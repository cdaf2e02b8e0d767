"""Finds lost runs, and stores a fixture for each from the copy of its journal in Redis.

A run is lost when its heartbeat stops without a clean end, as when its node disappears together with its sidecar.
"""

import threading
import time
from collections.abc import Callable

from msgspec import structs

from kreplay.infra import metrics as definitions
from kreplay.infra.logs import Outage, log
from kreplay.infra.metrics import Metrics
from kreplay.model import failures
from kreplay.model.errors import NotReplayable, Unreachable
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure
from kreplay.storage.journal.base import RunInfo
from kreplay.storage.journal.capture import store_window
from kreplay.storage.journal.cut import Mark
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store

DEFAULT_SECONDS = 60.0


class LostRuns:
    def __init__(
        self,
        journal: RedisJournal,
        store: Store,
        metrics: Metrics,
        after_seconds: float,
        on_new: Callable[[Fixture], None],
    ) -> None:
        """A run is lost after `after_seconds` of silence. `on_new` gets the first fixture of each new incident."""
        self._journal, self._store, self._metrics = journal, store, metrics
        self._after_seconds, self._on_new = after_seconds, on_new
        self._heartbeats: dict[str, tuple[float, float]] = {}  # run → (last heartbeat, when we first saw it)

    def watch(self, stop: threading.Event) -> None:
        """Checks for lost runs until `stop` is set."""
        outage = Outage("Redis, the store or the broker")
        while not stop.wait(min(5, self._after_seconds / 4)):
            try:
                self.look()
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
                self._heartbeats.clear()  # during the outage, no sidecar could send a heartbeat either
            except Exception as error:  # the thread must survive
                log.error("looking for lost runs failed", cause=type(error).__name__)

    def look(self) -> None:
        """Checks every run once."""
        self._journal.check()  # if Redis refuses writes, every run would look lost
        now, runs = time.monotonic(), [info for info in self._journal.runs() if not info.ended]
        earlier, self._heartbeats = self._heartbeats, {}
        for info in runs:
            heartbeat, since = earlier.get(info.run, (info.heartbeat, now))
            self._heartbeats[info.run] = info.heartbeat, since if heartbeat == info.heartbeat else now
            if now - self._heartbeats[info.run][1] > self._after_seconds:
                self._store_fixture(info)

    def _store_fixture(self, info: RunInfo) -> None:
        # This depends on the journal alone, so two workers that both notice the run write identical objects.
        mark = Mark(Failure("lost", message=f"the run on {info.hostname} went silent"), info.heartbeat)
        try:
            fixture, _ = store_window(self._journal, self._store, info, mark, "lost")
        except NotReplayable as error:
            log.error("a lost run could not be stored as a fixture", run=info.run, cause=error.message)
        else:
            log.warning("a run was lost", service=info.service, run=info.run, fixture=fixture and fixture.id)
            self._announce_if_first(info, mark)
        self._metrics.of(definitions.LOST_RUNS, info.service).inc()
        self._journal.describe(structs.replace(info, ended=True))

    def _announce_if_first(self, info: RunInfo, mark: Mark) -> None:
        """Asks the store, because an earlier attempt may have stored the fixture and failed to send its trigger."""
        signature = failures.signature(info.service, mark.failure)
        for incident in list_incidents(self._store):
            if incident.id == signature and incident.fixtures[0].time == mark.time:
                self._on_new(catalog.load(self._store, incident.fixtures[0].id))
