"""In-memory caches that keep Studio fast on a large store: the list of incidents, and the recently read fixtures."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kreplay.formats.display import Display
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Record
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store

_QUICK_SECONDS = 0.05  # a store that can be listed this quickly is listed again for every request
_REST_FACTOR = 10  # a slower store is listed in the background, at most a tenth of the time
_STALE_SECONDS = 300  # a request that finds the list older than this waits for a fresh one
_MAX_FIXTURES, _MAX_RECORDS = 16, 1_000_000


@dataclass(frozen=True)
class IndexedIncident:
    position: str  # sorts by time; cursors refer to it
    service: str
    words: str  # the text that a search looks in
    row: dict[str, Any]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "IndexedIncident":
        failure = row["failure"]
        texts = [row["service"], row["incident"], *row["fixtures"], failure.get("at", {}).get("topic")]
        texts += [failure.get(name) for name in ("kind", "type", "message", "subject", "where")]
        return cls(f"{row['last']}-{row['incident']}", row["service"], " ".join(filter(None, texts)).casefold(), row)


class IncidentIndex:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._incidents: list[IndexedIncident] = []
        self._by_fixture: dict[str, IndexedIncident] = {}
        self._scanned_at, self._scan_seconds = float("-inf"), 0.0

    def all(self) -> list[IndexedIncident]:
        """Every incident, newest first."""
        now = time.monotonic()
        if self._scan_seconds < _QUICK_SECONDS or now - self._scanned_at > max(
            _STALE_SECONDS, 2 * _REST_FACTOR * self._scan_seconds
        ):
            with self._lock:
                if self._scanned_at < now:
                    self._scan()
        elif now - self._scanned_at > _REST_FACTOR * self._scan_seconds:
            self.warm()
        return self._incidents

    def of_fixture(self, fixture_id: str) -> IndexedIncident | None:
        self.all()
        return self._by_fixture.get(fixture_id)

    def warm(self) -> None:
        """Starts listing the store in the background, unless a listing is running already."""
        if self._lock.acquire(blocking=False):
            threading.Thread(target=self._scan_in_background, daemon=True).start()

    def _scan_in_background(self) -> None:
        try:
            self._scan()
        except KreplayError as error:
            log.warning("could not list the incidents", cause=error.message)
            self._scan_seconds = 0  # so that the next request lists the store itself, and gets the error
        finally:
            self._lock.release()

    def _scan(self) -> None:
        began = time.monotonic()
        indexed = (IndexedIncident.of(incident.as_json(self._store)) for incident in list_incidents(self._store))
        self._incidents = sorted(indexed, key=lambda incident: incident.position, reverse=True)
        self._by_fixture = {fixture: entry for entry in self._incidents for fixture in entry.row["fixtures"]}
        self._scanned_at = time.monotonic()
        self._scan_seconds = self._scanned_at - began


@dataclass
class CachedFixture:
    fixture: Fixture

    @cached_property
    def records(self) -> list[Record]:
        return list(self.fixture.all_records())

    @cached_property
    def display(self) -> Display:
        return Display(self.fixture)


class FixtureCache:
    """The most recently used fixtures, bounded by their number and by their total of records."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._cached: OrderedDict[str, CachedFixture] = OrderedDict()

    def open(self, fixture_id: str) -> CachedFixture:
        cached = self._cached.get(fixture_id)
        if cached is None or not self._is_stored(fixture_id):
            with self._lock:
                self._cached.pop(fixture_id, None)
            cached = CachedFixture(catalog.load(self._store, fixture_id))
        sizes = {fixture_id: len(cached.records)}
        with self._lock:
            self._cached[fixture_id] = cached
            self._cached.move_to_end(fixture_id)
            sizes |= {name: len(other.records) for name, other in self._cached.items()}
            while len(sizes) > 1 and (len(sizes) > _MAX_FIXTURES or sum(sizes.values()) > _MAX_RECORDS):
                del sizes[self._cached.popitem(last=False)[0]]
        return cached

    def _is_stored(self, fixture_id: str) -> bool:
        """A fixture never changes, but it may have been deleted."""
        return catalog.stored_key(self._store, fixture_id) is not None
