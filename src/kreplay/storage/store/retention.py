"""Removes fixtures from a store, with the results, replays and tallies that quote them.

A removal is planned first and carried out after. Tallies go last, so an interrupted removal can be run again.
"""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kreplay.model import limits
from kreplay.model.errors import NotFound, UsageError
from kreplay.storage.store import catalog, fixtures, incidents
from kreplay.storage.store.incidents import Tally
from kreplay.storage.store.objects import Listed, Store, in_parallel

NOTICES_FOLDER = "notices/"
_RESULT_FOLDERS = ("results/", "replays/", NOTICES_FOLDER)
_FIXTURE_KEY = re.compile(rf"{catalog.FOLDER}([0-9a-f]{{{fixtures.ID_LENGTH}}}){re.escape(fixtures.SUFFIX)}")
_RESULT_BYTES = 64 * limits.MIB
Progress = Callable[[int, int], None]


@dataclass
class FixtureObjects:
    """The objects that belong to one fixture. The fixture's own file may be gone already."""

    id: str
    time: float
    service: str | None = None
    incident: str | None = None
    file: Listed | None = None
    results: list[Listed] = field(default_factory=list)  # with the other objects of their replays
    archived: list[Listed] = field(default_factory=list)  # for a segment: its objects, in the order to remove them

    @property
    def objects(self) -> list[Listed]:
        return [*self.results, *self.archived, *filter(None, [self.file])]

    @property
    def result_count(self) -> int:
        return sum(listed.key.startswith("results/") for listed in self.results)

    @property
    def size(self) -> int:
        return sum(it.size for it in self.objects)


@dataclass(frozen=True)
class Plan:
    removed: list[FixtureObjects]  # the oldest first
    kept: list[FixtureObjects]
    tallies: dict[str, Tally]  # of the incidents that are removed whole

    def as_json(self) -> dict[str, Any]:
        def facts(it: FixtureObjects) -> dict[str, Any]:
            names = {"id": it.id, "service": it.service, "incident": it.incident}
            return names | {"time": incidents.iso_time(it.time), "bytes": it.size, "results": it.result_count}

        return {
            "fixtures": [facts(it) for it in self.removed if it.file or it.archived],
            "incidents": sorted({tally.incident for tally in self.tallies.values()}),
            "results": sum(it.result_count for it in self.removed),
            "bytes": sum(it.size for it in self.removed),
            "kept": {"fixtures": sum(1 for it in self.kept if it.file), "bytes": sum(it.size for it in self.kept)},
        }


class Inventory:
    """A listing of a store, from which removals are planned."""

    def __init__(self, store: Store, progress: Progress = lambda done, total: None) -> None:
        self._store = store
        # Tallies first: a fixture is stored before its tally, so one that a tally names and the listing lacks is gone.
        self._tallies = incidents.read_tallies(store, incidents.FOLDER)
        self._by_fixture: dict[str, FixtureObjects] = {}
        for tally in self._tallies.values():
            self._by_fixture |= {
                it.id: FixtureObjects(it.id, it.time, tally.service, tally.incident) for it in tally.fixtures
            }
        results = [it for folder in _RESULT_FOLDERS for it in store.listing(folder) if it.key.endswith(".json")]
        for listed in store.listing(catalog.FOLDER):
            if named := _FIXTURE_KEY.fullmatch(listed.key):
                self._by_fixture.setdefault(named[1], FixtureObjects(named[1], listed.modified)).file = listed
        for listed, subject in zip(results, in_parallel(self._fixture_of, results, progress), strict=True):
            if subject is not None:
                name = subject or listed.key
                self._by_fixture.setdefault(name, FixtureObjects(name, listed.modified)).results.append(listed)

    def add_segment(self, segment: FixtureObjects) -> None:
        """The archive is too large to list, so a segment is added only when it is named."""
        known = self._by_fixture.setdefault(segment.id, segment)
        known.archived, known.service = segment.archived, known.service or segment.service

    def _fixture_of(self, listed: Listed) -> str | None:
        """The fixture that a result is about: empty if it names none, and None if the object is not ours."""
        try:
            result = json.loads(self._store.get(listed.key, _RESULT_BYTES) or b"")
        except (ValueError, OverflowError, RecursionError):
            return None
        if not isinstance(result, dict) or not {"format", "fixture"} <= result.keys():
            return None
        return catalog.as_id(str(result["fixture"])) or ""

    def pruning(self, before: float | None, most_bytes: int | None, service: str | None = None) -> Plan:
        """Removes all older than `before`, then the oldest until the rest fit. `service` limits it to one service."""

        def counts(name: str | None) -> bool:
            return not service or (name or "").lower() == service.strip().lower()

        stored = sorted((it for it in self._by_fixture.values() if counts(it.service)), key=lambda it: (it.time, it.id))
        size, removed = sum(it.size for it in stored), set()
        for it in stored:
            is_old, is_gone = before is not None and it.time < before, it.incident is not None and it.file is None
            if is_old or is_gone or (most_bytes is not None and size > most_bytes):
                removed.add(it.id)
                size -= it.size
        idle = [it for it in self._tallies.values() if counts(it.service) and before is not None and it.last < before]
        return self._plan(stored, removed, {tally.incident for tally in idle})

    def deletion(self, references: Iterable[str], whole_incident: bool) -> Plan:
        """Each reference is the id of a fixture or of an incident, or the start of one."""
        removed: set[str] = set()
        named: set[str] = set()
        stored = sorted(self._by_fixture.values(), key=lambda it: (it.time, it.id))
        for found in map(self._resolve, references):
            fixture = self._by_fixture.get(found)
            if fixture is not None:
                removed.add(found)
            if fixture is None or (whole_incident and fixture.incident):
                named.add(found if fixture is None else str(fixture.incident))
        return self._plan(stored, removed | {it.id for it in stored if it.incident in named}, named)

    def _resolve(self, reference: str) -> str:
        if (prefix := catalog.as_id(reference)) is None:
            raise UsageError(f"{reference[:80]!r} is not an id", "Give at least 4 digits of one from `kreplay list`.")
        known = {it for it in self._by_fixture if len(it) == fixtures.ID_LENGTH}
        known |= {tally.incident for tally in self._tallies.values()}
        matching = sorted(it for it in known if it.startswith(prefix))
        if not matching:
            raise NotFound(f"there is no fixture or incident {prefix} in {self._store.url}", "See `kreplay list`.")
        if len(matching) > 1:
            raise UsageError(f"several ids start with {prefix}: {', '.join(matching[:10])}", "Give more of the id.")
        return matching[0]

    def _plan(self, stored: list[FixtureObjects], removed: set[str], idle: set[str]) -> Plan:
        gone, kept = [it for it in stored if it.id in removed], [it for it in stored if it.id not in removed]
        ending = (idle | {it.incident for it in gone}) - {it.incident for it in kept}
        return Plan(gone, kept, {key: tally for key, tally in self._tallies.items() if tally.incident in ending})

    def carry_out(self, plan: Plan, progress: Progress = lambda done, total: None) -> None:
        store, removed = self._store, {it.id for it in plan.removed}
        in_parallel(store.delete, [result.key for it in plan.removed for result in it.results], progress)
        for listed in (listed for it in plan.removed for listed in it.archived):
            store.delete(listed.key)
        in_parallel(store.delete, [it.file.key for it in plan.removed if it.file], progress)

        def without_removed(data: bytes) -> bytes:
            tally = msgspec.json.decode(data, type=Tally)
            tally.fixtures = [kept for kept in tally.fixtures if kept.id not in removed]
            return msgspec.json.encode(tally)

        def update_tally(key: str) -> None:
            now = incidents.read_tally(store, key)
            if key in plan.tallies and (now is None or {kept.id for kept in now.fixtures} <= removed):
                store.delete(key)
            else:  # the incident goes on, or a sidecar has just added a fixture to it
                store.update(key, without_removed)

        touched = [key for key, tally in self._tallies.items() if any(it.id in removed for it in tally.fixtures)]
        in_parallel(update_tally, sorted({*touched, *plan.tallies}))
