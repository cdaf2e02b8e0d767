"""Incidents in a store: how often a failure has happened, and the fixtures kept of it.

Every sidecar keeps its own *tally* of an incident, under `incidents/INCIDENT/SOURCE.json`, and readers add them
up. No object has two writers, so nothing is lost on a store that has no conditional writes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import msgspec

from kreplay.model import limits, text
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Fixture
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store, in_parallel

FOLDER = "incidents/"
_REMEMBERED_OCCURRENCES = 64


class StoredFixture(msgspec.Struct):
    """What a tally remembers of one of the incident's fixtures."""

    id: str
    time: float
    failure: dict[str, Any]
    start: str
    messages: int
    build_digest: str
    replayable: bool

    @classmethod
    def of(cls, fixture: Fixture) -> "StoredFixture":
        facts = fixture.start, fixture.message_count, fixture.build_digest, fixture.gap is None
        return cls(fixture.id, fixture.header.time, fixture.describe_failure(), *facts)

    @property
    def duplicate_key(self) -> tuple[object, ...]:
        """Equal for two fixtures of one message and one build, as in a crash loop."""
        at = self.failure["at"]
        first = at.get("batch", [at])[0]
        return first["topic"], first["partition"], first["offset"], self.build_digest, self.replayable


class Tally(msgspec.Struct):
    """One sidecar's count of one incident."""

    incident: str
    service: str
    first: float
    last: float
    count: int = 0
    fixtures: list[StoredFixture] = []
    occurrences: list[str] = []  # the latest, so that one delivered twice counts once
    format: int = 1


@dataclass(frozen=True)
class Occurrence:
    """A failure to count, or `count` repeats of it. `key` identifies it, so that a retry does not count twice."""

    incident: str
    service: str
    key: str
    time: float
    count: int = 1


@dataclass(frozen=True)
class Incident:
    id: str
    tallies: list[Tally]

    @property
    def fixtures(self) -> list[StoredFixture]:
        unique = {kept.id: kept for tally in self.tallies for kept in tally.fixtures}
        return sorted(unique.values(), key=lambda kept: kept.time)

    @property
    def last(self) -> float:
        return max(tally.last for tally in self.tallies)

    def has_room_for(self, build_digest: str) -> bool:
        fixtures = self.fixtures
        of_build = [kept for kept in fixtures if kept.build_digest == build_digest and kept.replayable]
        return len(fixtures) < limits.FIXTURES_PER_INCIDENT and len(of_build) < limits.FIXTURES_PER_BUILD

    def as_json(self, store: Store) -> dict[str, Any]:
        fixtures = self.fixtures
        main = next((kept for kept in fixtures if kept.replayable), fixtures[0])  # the earliest shows how it began
        return {
            "id": main.id,
            "uri": store.uri(catalog.key_of(main.id)),
            "service": self.tallies[0].service,
            "failure": main.failure,
            "count": sum(tally.count for tally in self.tallies),
            "start": main.start,
            "messages": main.messages,
            "replayable": main.replayable,
            "incident": self.id,
            "first": iso_time(min(tally.first for tally in self.tallies)),
            "last": iso_time(self.last),
            "fixtures": [kept.id for kept in fixtures],
        }


def iso_time(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except (OverflowError, ValueError, OSError):
        return "unknown"


def read_tally(store: Store, key: str) -> Tally | None:
    try:
        return msgspec.json.decode(store.get(key, limits.MIB) or b"", type=Tally)
    except (msgspec.MsgspecError, OverflowError, UnicodeDecodeError):
        return None  # not ours


def read_tallies(store: Store, folder: str, locked: set[str] | None = None) -> dict[str, Tally]:
    """A tally that does not decrypt raises NotReplayable. If `locked` is given, its key is added there instead."""

    def read(key: str) -> Tally | None:
        try:
            return read_tally(store, key)
        except NotReplayable:
            if locked is None:
                raise
            locked.add(key)
            return None

    keys = [key for key in store.keys(folder) if key.endswith(".json")]
    return {key: tally for key, tally in zip(keys, in_parallel(read, keys), strict=True) if tally}


def list_incidents(store: Store) -> list[Incident]:
    """The latest first."""
    by_incident: dict[str, list[Tally]] = {}
    for tally in read_tallies(store, FOLDER).values():
        by_incident.setdefault(tally.incident, []).append(tally)
    incidents = [Incident(incident, tallies) for incident, tallies in by_incident.items()]
    return sorted((it for it in incidents if it.fixtures), key=lambda it: it.last, reverse=True)


def add(
    store: Store,
    source: str,
    occurrence: Occurrence,
    cut: Callable[[Incident], Fixture | None] = lambda _: None,
    on_new: Callable[[Fixture], None] = lambda _: None,
) -> tuple[Incident, Fixture | None]:
    """Count an occurrence, and keep the fixture that `cut` gives unless the incident has one like it.

    Safe to repeat after a crash at any point. `on_new` is called once the incident's first fixture is stored.
    """
    own_key = f"{FOLDER}{occurrence.incident}/{source}.json"
    # A tally that this sidecar cannot decrypt must not stop it from storing a fixture, and must not be overwritten.
    locked: set[str] = set()
    tallies = read_tallies(store, f"{FOLDER}{occurrence.incident}/", locked)
    while own_key in locked:
        own_key = own_key.removesuffix(".json") + "-next.json"
    tally = tallies.setdefault(own_key, Tally(occurrence.incident, occurrence.service, occurrence.time, 0))
    incident = Incident(occurrence.incident, list(tallies.values()))
    if occurrence.key in tally.occurrences:
        return incident, None
    earlier, fixture = incident.fixtures, cut(incident)
    asked_for = fixture is not None and fixture.failure.kind == "manual"
    facts = fixture and StoredFixture.of(fixture)
    if fixture and facts and (asked_for or facts.duplicate_key not in {kept.duplicate_key for kept in earlier}):
        fixture = catalog.save(store, fixture)
        tally.fixtures.append(msgspec.structs.replace(facts, id=fixture.id))
        if not earlier:
            on_new(fixture)
    else:
        fixture = None
    tally.count += occurrence.count
    tally.first, tally.last = min(tally.first, occurrence.time), max(tally.last, occurrence.time)
    tally.occurrences = [*tally.occurrences, occurrence.key][-_REMEMBERED_OCCURRENCES:]
    store.put(own_key, text.encode_json(tally))
    return incident, fixture
