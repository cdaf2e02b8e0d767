"""What makes Studio quick on a large store: the incidents, and the fixtures read last, are kept in memory."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kreplay.formats.known import Formats
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Record
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store

_QUICK_SECONDS = 0.05  # a store that is listed in less is listed for each request
_REST_FACTOR = 10  # a larger one in the background, for at most a tenth of the time
_STALE_SECONDS = 300  # after a long quiet, the first request waits for a fresh list
_FIXTURES, _RECORDS = 16, 1_000_000


@dataclass(frozen=True)
class Listed:
    place: str  # sorts by time
    service: str
    words: str
    row: dict[str, Any]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Listed":
        failure = row["failure"]
        texts = [row["service"], row["incident"], *row["fixtures"], failure.get("at", {}).get("topic")]
        texts += [failure.get(name) for name in ("kind", "type", "message", "subject", "where")]
        return cls(f"{row['last']}-{row['incident']}", row["service"], " ".join(filter(None, texts)).casefold(), row)


class IncidentIndex:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._listed: list[Listed] = []
        self._by_fixture: dict[str, Listed] = {}
        self._ended, self._took = float("-inf"), 0.0

    def all(self) -> list[Listed]:
        """The latest first."""
        asked = time.monotonic()
        if self._took < _QUICK_SECONDS or asked - self._ended > max(_STALE_SECONDS, 2 * _REST_FACTOR * self._took):
            with self._lock:
                if self._ended < asked:
                    self._scan()
        elif asked - self._ended > _REST_FACTOR * self._took:
            self.warm()
        return self._listed

    def of_fixture(self, fixture_id: str) -> Listed | None:
        self.all()
        return self._by_fixture.get(fixture_id)

    def warm(self) -> None:
        if self._lock.acquire(blocking=False):
            threading.Thread(target=self._scan_aside, daemon=True).start()

    def _scan_aside(self) -> None:
        try:
            self._scan()
        except KreplayError as error:
            log.warning("could not list the incidents", cause=error.message)
            self._took = 0  # so the next request tries for itself, and is told
        finally:
            self._lock.release()

    def _scan(self) -> None:
        began = time.monotonic()
        listed = (Listed.of(incident.as_json(self._store)) for incident in list_incidents(self._store))
        self._listed = sorted(listed, key=lambda it: it.place, reverse=True)
        self._by_fixture = {fixture: it for it in self._listed for fixture in it.row["fixtures"]}
        self._ended = time.monotonic()
        self._took = self._ended - began


@dataclass
class Opened:
    fixture: Fixture

    @cached_property
    def records(self) -> list[Record]:
        return list(self.fixture.all_records())

    @cached_property
    def formats(self) -> Formats:
        return Formats(self.fixture)


class FixtureCache:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._opened: OrderedDict[str, Opened] = OrderedDict()

    def open(self, fixture_id: str) -> Opened:
        opened = self._opened.get(fixture_id)
        if opened is None or not self._is_stored(fixture_id):
            with self._lock:
                self._opened.pop(fixture_id, None)
            opened = Opened(catalog.load(self._store, fixture_id))
        sizes = {fixture_id: len(opened.records)}
        with self._lock:
            self._opened[fixture_id] = opened
            self._opened.move_to_end(fixture_id)
            sizes |= {name: len(it.records) for name, it in self._opened.items()}
            while len(sizes) > 1 and (len(sizes) > _FIXTURES or sum(sizes.values()) > _RECORDS):
                del sizes[self._opened.popitem(last=False)[0]]
        return opened

    def _is_stored(self, fixture_id: str) -> bool:
        """A fixture never changes, but it may have been deleted."""
        try:
            self._store.get(catalog.key_of(fixture_id), most_bytes=0)
        except OverflowError:
            return True
        return False
