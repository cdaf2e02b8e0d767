"""Everything that one caller can ask of Studio, with the access checks.

Fixtures and jobs of a service that the caller may not see are reported as not found, to hide that they exist.
"""

import base64
import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from kreplay.model import limits
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.lifecycle import ReplayJob
from kreplay.model.triggers import Trigger
from kreplay.server.find import Query, find
from kreplay.server.jobs import audit
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JsonObject
from kreplay.server.shadow import reports
from kreplay.server.studio.access import LOCAL, Caller, Forbidden
from kreplay.server.studio.caches import CachedFixture, FixtureCache, IncidentIndex
from kreplay.server.studio.schemas import FindQuery, IncidentQuery, NewReview, Paging, ReplayQuery, ShadowQuery
from kreplay.storage import encryption
from kreplay.storage.archive import index
from kreplay.storage.archive.coverage import NoArchive
from kreplay.storage.inspect import paging, verification
from kreplay.storage.inspect.summary import glance_at
from kreplay.storage.store import catalog

Item = TypeVar("Item")
_PAGE_BYTES = 8 * limits.MIB


class Studio:
    """The state that all callers share: the store, the jobs and the caches."""

    def __init__(self, jobs: JobService) -> None:
        self.jobs, self.job_store, self.store = jobs, jobs.job_store, jobs.job_store.store
        self.incidents, self.fixtures = IncidentIndex(self.store), FixtureCache(self.store)


def _position_of(cursor: str, listing: str) -> str | None:
    """Decodes a cursor. It only holds a position in a list, so a forged one gives no extra access."""
    if not cursor:
        return None
    try:
        name, _, position = base64.urlsafe_b64decode(cursor + "==").decode().partition(" ")
    except ValueError:
        name = position = ""
    if name != listing or not position:
        raise UsageError("the cursor does not belong to this list", "Pass `next_cursor` as it came, or leave it out.")
    return position


def _take_page(
    found: Iterable[Item], limit: int, show: Callable[[Item], JsonObject]
) -> tuple[list[JsonObject], Item | None]:
    """Returns one page, cut short if its items are large, and its last item if more follow."""
    items: list[JsonObject] = []
    size, last = 0, None
    for item in found:
        if len(items) == limit or size > _PAGE_BYTES:
            return items, last
        items.append(show(item))
        size, last = size + len(json.dumps(items[-1])), item
    return items, None


def _page(
    listing: str, found: Iterable[tuple[str, Item]], limit: int, show: Callable[[Item], JsonObject]
) -> JsonObject:
    items, last = _take_page(found, limit, lambda pair: show(pair[1]))
    cursor = base64.urlsafe_b64encode(f"{listing} {last[0]}".encode()).decode().rstrip("=") if last else None
    return {"items": items, "next_cursor": cursor}


@dataclass(frozen=True)
class StudioService:
    studio: Studio
    caller: Caller

    def require_operator(self, action: str) -> None:
        if not self.caller.operates:
            audit.record(self.studio.job_store, self.caller.name, "refused", detail=action)
            raise Forbidden("this needs an operator's token, and yours is a viewer's", "Ask whoever runs Studio.")

    def incidents(self, query: IncidentQuery) -> JsonObject:
        before, words = _position_of(query.cursor, "incidents"), query.search.casefold().split()
        service, kind = query.service.lower(), query.kind.lower()
        indexed = self.studio.incidents.all()
        wanted = {
            name
            for name in {incident.service for incident in indexed}
            if self.caller.sees(name) and service in ("", name.lower())
        }
        found = (
            (incident.position, incident.row)
            for incident in indexed
            if (before is None or incident.position < before)
            and incident.service in wanted
            and kind in ("", incident.row["failure"]["kind"])
            and (incident.row["replayable"] or not query.replayable_only)
            and all(word in incident.words for word in words)
        )
        return _page("incidents", found, query.limit, dict)

    def services(self) -> list[str]:
        return sorted(filter(self.caller.sees, {incident.service for incident in self.studio.incidents.all()}))

    def _resolve(self, reference: str) -> str:
        if (prefix := catalog.as_id(reference)) is None:
            raise _not_found("fixture")
        try:
            return catalog.resolve(self.studio.store, prefix)
        except (NotFound, UsageError):
            if self.caller.sees_all:
                raise
            raise _not_found("fixture") from None  # the error would name other services' fixtures

    def open(self, reference: str) -> CachedFixture:
        fixture_id = self._resolve(reference)
        try:
            cached = self.studio.fixtures.open(fixture_id)
        except NotFound:
            raise _not_found("fixture") from None
        except NotReplayable:
            indexed = self.studio.incidents.of_fixture(fixture_id)
            if self.caller.sees(indexed.service if indexed else None):
                raise
            raise _not_found("fixture") from None
        if not self.caller.sees(cached.fixture.process.service):
            raise _not_found("fixture")
        return cached

    def fixture(self, reference: str) -> JsonObject:
        cached = self.open(reference)
        process = cached.fixture.process
        own = {"hostname": process.hostname, "git_commit": process.git_commit or None, "records": len(cached.records)}
        return glance_at(cached.fixture) | own

    def records(self, reference: str, query: Paging) -> JsonObject:
        cached = self.open(reference)
        header, records = cached.fixture.header, cached.records
        seqs = range(paging.seq_at(header, query.cursor) if query.cursor else 0, len(records))
        items, last = _take_page(seqs, query.limit, lambda seq: paging.row_of(seq, records[seq]))
        return {"items": items, "next_cursor": None if last is None else paging.cursor_at(header, last + 1)}

    def verify(self, reference: str) -> JsonObject:
        """Reads the stored file again, bypassing the cache."""
        fixture_id = self._resolve(reference)
        with suppress(NotReplayable):  # `open` is the access check; a damaged file is still verified
            self.open(fixture_id)
        return verification.verify(catalog.in_store(self.studio.store, fixture_id)).as_json()

    def download(self, reference: str) -> tuple[str, bytes]:
        """The fixture's file name and content. The content is encrypted if the store is."""
        fixture = self.open(reference).fixture
        with catalog.in_store(self.studio.store, fixture.id).open() as file:
            data = encryption.encrypt(file.read())
        audit.record(self.studio.job_store, self.caller.name, "download", fixture.process.service, fixture.id)
        return catalog.key_of(fixture.id).rpartition("/")[2], data

    def builds(self) -> JsonObject:
        return {"items": [{"name": name} for name in self.studio.jobs.registry.names()], "next_cursor": None}

    def _job(self, reference: str) -> ReplayJob:
        try:
            job = self.studio.job_store.load(reference)
        except (NotFound, UsageError):
            raise _not_found("replay") from None
        if not self.caller.sees(job.spec.service):
            raise _not_found("replay")
        return job

    def replays(self, query: ReplayQuery) -> JsonObject:
        fixture = query.fixture and self._resolve(query.fixture)
        found = (
            (position, job)
            for position, job in self.studio.job_store.newest_first(fixture, _position_of(query.cursor, "replays"))
            if self.caller.sees(job.spec.service) and query.state in ("", job.state)
        )
        return _page("replays", found, query.limit, self.studio.jobs.describe)

    def replay(self, reference: str) -> JsonObject:
        return self.studio.jobs.describe(self._job(reference))

    def create(self, request: Trigger, dry_run: bool) -> tuple[JsonObject, bool]:
        """Returns the job as JSON, and whether it was newly created."""
        self.require_operator("create")
        fixture = self.open(request.fixture).fixture
        if request.parent:
            self._job(request.parent)
        actor = request.actor if self.caller is LOCAL and request.actor else self.caller.name
        job, is_new = self.studio.jobs.create(request, fixture, actor, dry_run)
        return self.studio.jobs.describe(job) | {"dry_run": dry_run}, is_new and not dry_run

    def submit(self, reference: str) -> JsonObject:
        self.require_operator("submit")
        return self.studio.jobs.describe(self.studio.jobs.submit(self._job(reference), self.caller.name))

    def cancel(self, reference: str) -> JsonObject:
        self.require_operator("cancel")
        return self.studio.jobs.describe(self.studio.jobs.cancel(self._job(reference), self.caller.name))

    def review(self, reference: str, new: NewReview) -> Any:
        self.require_operator("review")
        review = self.studio.jobs.review(self._job(reference), new.metric, new.mark, new.note, self.caller.name)
        return msgspec.to_builtins(review)

    def result(self, reference: str) -> JsonObject:
        return self.studio.jobs.result(self._job(reference))

    def lineage(self, reference: str) -> JsonObject:
        job = self._job(reference)
        try:
            origin = self.open(job.spec.fixture).fixture.header.origin
        except (NotFound, NotReplayable):
            origin = ""
        return self.studio.jobs.lineage(job, origin)

    def archives(self) -> list[str]:
        return list(filter(self.caller.sees, index.services(self.studio.store)))

    def find(self, query: FindQuery) -> JsonObject:
        if not query.service:
            raise UsageError("the search names no service", "Add service=NAME.")
        wanted = Query.parse(query.offset, query.key, query.output, query.since, query.until, time.time())
        if not self.caller.sees(query.service):
            raise _not_found("archive")
        try:
            found = find(
                self.studio.store, query.service, wanted, query.limit, most_decoded=limits.SERVED_SEARCH_SEGMENTS
            )
        except NoArchive:  # its hint names other services
            raise _not_found("archive") from None
        return found.as_json()

    def shadows(self, query: ShadowQuery) -> JsonObject:
        found = (
            (report["id"], report)
            for report in reports.newest_first(self.studio.store, query.service, _position_of(query.cursor, "shadows"))
            if self.caller.sees(report["service"])
        )
        return _page("shadows", found, query.limit, reports.brief)

    def shadow(self, reference: str) -> JsonObject:
        report = reports.load(self.studio.store, reference)
        if report is None or not self.caller.sees(report["service"]):
            raise _not_found("shadow")
        return report

    def audit(self, query: Paging) -> JsonObject:
        self.require_operator("audit")
        entries = audit.entries(self.studio.job_store, _position_of(query.cursor, "audit"))
        return _page(
            "audit", (pair for pair in entries if self.caller.sees(pair[1].service)), query.limit, msgspec.to_builtins
        )


def _not_found(what: str) -> NotFound:
    return NotFound(f"there is no such {what}", "Check the id, and that your token covers its service.")
