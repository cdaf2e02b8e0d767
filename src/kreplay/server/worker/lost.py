"""Finds runs whose heartbeat has stopped with no clean end, as when a node vanishes, and cuts them from Redis."""

import threading
import time
from collections.abc import Callable

from msgspec import structs

from kreplay.infra import metrics as table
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
        self._journal, self._store, self._metrics = journal, store, metrics
        self._after_seconds, self._on_new = after_seconds, on_new
        self._seen: dict[str, tuple[float, float]] = {}  # run → its heartbeat, and since when by our own clock

    def watch(self, stop: threading.Event) -> None:
        outage = Outage("Redis, the store or the broker")
        while not stop.wait(min(5, self._after_seconds / 4)):
            try:
                self.look()
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
                self._seen.clear()  # while Redis was away, no sidecar could beat either
            except Exception as error:  # the watch must go on
                log.error("looking for lost runs failed", cause=type(error).__name__)

    def look(self) -> None:
        self._journal.check()  # a Redis that takes no writes silences every run
        now, runs = time.monotonic(), [info for info in self._journal.runs() if not info.ended]
        earlier, self._seen = self._seen, {}
        for info in runs:
            beat, since = earlier.get(info.run, (info.heartbeat, now))
            self._seen[info.run] = info.heartbeat, since if beat == info.heartbeat else now
            if now - self._seen[info.run][1] > self._after_seconds:
                self._cut(info)

    def _cut(self, info: RunInfo) -> None:
        # Made of the journal alone, so two workers that both notice write the same fixture and the same tally.
        mark = Mark(Failure("lost", message=f"the run on {info.hostname} went silent"), info.heartbeat)
        try:
            fixture, _ = store_window(self._journal, self._store, info, mark, "lost")
        except NotReplayable as error:
            log.error("a lost run could not be made a fixture", run=info.run, cause=error.message)
        else:
            log.warning("a run was lost", service=info.service, run=info.run, fixture=fixture and fixture.id)
            self._announce_if_first(info, mark)
        self._metrics.of(table.LOST_RUNS, info.service).inc()
        self._journal.describe(structs.replace(info, ended=True))

    def _announce_if_first(self, info: RunInfo, mark: Mark) -> None:
        """Read from the store: an earlier attempt may have stored the fixture, and then failed to send its trigger."""
        signature = failures.signature(info.service, mark.failure)
        for incident in list_incidents(self._store):
            if incident.id == signature and incident.fixtures[0].time == mark.time:
                self._on_new(catalog.load(self._store, incident.fixtures[0].id))
