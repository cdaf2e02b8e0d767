"""Everything that one caller can ask of Studio, with the access checks.

Fixtures and jobs of a service that the caller may not see are reported as not found, to hide that they exist.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import limits
from kreplay.model.errors import KreplayError, NotFound, NotReplayable, UsageError
from kreplay.model.failures import NOT_THE_BUILDS
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import ReplayJob
from kreplay.model.records import Message, Output, Poll
from kreplay.model.triggers import Trigger
from kreplay.server.find import Query, find
from kreplay.server.jobs import audit, downloads
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JsonObject
from kreplay.server.shadow import reports
from kreplay.server.studio.access import LOCAL, Caller, Forbidden
from kreplay.server.studio.caches import CachedFixture, FixtureCache, IncidentIndex
from kreplay.server.studio.cursors import page_of, position_of, take_page
from kreplay.server.studio.schemas import (
    FindQuery,
    IncidentQuery,
    NewReview,
    Paging,
    PayloadQuery,
    ReplayQuery,
    ShadowQuery,
)
from kreplay.server.studio.search import FailingMessages
from kreplay.storage import encryption
from kreplay.storage.archive import index
from kreplay.storage.archive.coverage import NoArchive
from kreplay.storage.inspect import paging, verification
from kreplay.storage.inspect.summary import glance_at
from kreplay.storage.store import catalog
from kreplay.storage.store.fixtures import ID_LENGTH


class Studio:
    """The state that all callers share: the store, the jobs and the caches."""

    def __init__(self, jobs: JobService) -> None:
        self.jobs, self.job_store, self.store = jobs, jobs.job_store, jobs.job_store.store
        self.incidents, self.fixtures = IncidentIndex(self.store), FixtureCache(self.store)
        self.failing_messages = FailingMessages(self.store)


@dataclass(frozen=True)
class StudioService:
    studio: Studio
    caller: Caller

    def require_operator(self, action: str, fixture: str = "", replay: str = "") -> None:
        """`fixture` or `replay` is what the action was for. The audit log names it, whoever the caller is."""
        if self.caller.operates:
            return
        everything = StudioService(self.studio, LOCAL)
        subject: tuple[str | None, str | None, str | None] = None, None, None
        with suppress(KreplayError):
            if replay:
                spec = everything._job(replay).spec
                subject = spec.service, spec.fixture, spec.replay_id
            elif fixture:
                opened = everything.open(fixture).fixture
                subject = opened.process.service, opened.id, None
        audit.record(self.studio.job_store, self.caller.name, "refused", *subject, action)
        raise Forbidden("this needs an operator's token, and yours is a viewer's", "Ask whoever runs Studio.")

    def incidents(self, query: IncidentQuery) -> JsonObject:
        before, words = position_of(query.cursor, "incidents"), query.search.casefold().split()
        service, kind = query.service.lower(), query.kind.lower()
        indexed = self.studio.incidents.all()
        wanted = {
            name
            for name in {incident.service for incident in indexed}
            if self.caller.sees(name) and service in ("", name.lower())
        }
        candidates = [
            incident
            for incident in indexed
            if (before is None or incident.position < before)
            and incident.service in wanted
            and kind in ("", incident.row["failure"]["kind"])
            and (incident.row["replayable"] or not query.replayable_only)
        ]
        found, unsearched = self.studio.failing_messages.search(candidates, words, indexed)
        return page_of("incidents", found, query.limit, dict) | {"unsearched": unsearched}

    def services(self) -> list[str]:
        return sorted(filter(self.caller.sees, {incident.service for incident in self.studio.incidents.all()}))

    def _resolve(self, reference: str) -> str:
        if (prefix := catalog.as_id(reference)) is None:
            raise _not_found("fixture")
        if self.caller.sees_all or len(prefix) == ID_LENGTH:
            return catalog.resolve(self.studio.store, prefix)
        # Only among the caller's own, so that neither an error nor an ambiguous prefix reveals another service's id.
        own = [name for name in catalog.ids_starting_with(self.studio.store, prefix) if self._sees_fixture(name)]
        if len(own) != 1:
            raise _not_found("fixture")
        return own[0]

    def _sees_fixture(self, fixture_id: str) -> bool:
        if indexed := self.studio.incidents.of_fixture(fixture_id):
            return self.caller.sees(indexed.service)
        try:
            return self.caller.sees(self.studio.fixtures.open(fixture_id).fixture.process.service)
        except (NotFound, NotReplayable):
            return False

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
        items, last = take_page(seqs, query.limit, lambda seq: paging.row_of(seq, records[seq]))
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

    def message(self, reference: str, query: PayloadQuery) -> Message | Output:
        records = self.open(reference).records
        record = records[query.seq] if query.seq < len(records) else None
        items: Sequence[object] = record.messages if isinstance(record, Poll) else [record]
        if query.message >= len(items) or not isinstance(item := items[query.message], Message | Output):
            raise NotFound("the fixture has no such message", "Give the seq of a poll or an output.")
        return item

    def payload(self, reference: str, query: PayloadQuery) -> tuple[str, bytes]:
        """A file name, and the value's bytes."""
        value = self.message(reference, query).value
        return f"{self._resolve(reference)[:8]}-{query.seq}-{query.message}.bin", value or b""

    def variant(self, reference: str, name: str) -> tuple[str, bytes]:
        """Like `download`, for a variant that rejected a fix."""
        job, job_store = self._job(reference), self.studio.job_store
        data, spec = encryption.encrypt(downloads.load(job_store, job, name)), job.spec
        audit.record(job_store, self.caller.name, "download", spec.service, spec.fixture, job.id, f"variant {name}")
        return downloads.file_name(spec.fixture, name), data

    def failed_fixture(self, reference: str) -> Fixture | None:
        """None if no build failed in it, so that there is no fix to check, or if it is gone."""
        try:
            fixture = self.open(reference).fixture
        except (NotFound, NotReplayable):
            return None
        return None if fixture.failure.kind in NOT_THE_BUILDS else fixture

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
            for position, job in self.studio.job_store.newest_first(fixture, position_of(query.cursor, "replays"))
            if self.caller.sees(job.spec.service) and query.state in ("", job.state)
        )
        return page_of("replays", found, query.limit, self.studio.jobs.describe)

    def replay(self, reference: str) -> JsonObject:
        return self.studio.jobs.describe(self._job(reference))

    def create(self, request: Trigger, dry_run: bool) -> tuple[JsonObject, bool]:
        """Returns the job as JSON, and whether it was newly created."""
        self.require_operator("create", fixture=request.fixture)
        fixture = self.open(request.fixture).fixture
        if request.parent:
            self._job(request.parent)
        actor = request.actor if self.caller is LOCAL and request.actor else self.caller.name
        job, is_new = self.studio.jobs.create(request, fixture, actor, dry_run)
        return self.studio.jobs.describe(job) | {"dry_run": dry_run}, is_new and not dry_run

    def submit(self, reference: str) -> JsonObject:
        self.require_operator("submit", replay=reference)
        return self.studio.jobs.describe(self.studio.jobs.submit(self._job(reference), self.caller.name))

    def refusal_to_submit(self, reference: str) -> KreplayError | None:
        try:
            self.studio.jobs.check_submission(self._job(reference))
        except KreplayError as error:
            return error
        return None

    def cancel(self, reference: str) -> JsonObject:
        self.require_operator("cancel", replay=reference)
        return self.studio.jobs.describe(self.studio.jobs.cancel(self._job(reference), self.caller.name))

    def review(self, reference: str, new: NewReview) -> Any:
        self.require_operator("review", replay=reference)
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
            for report in reports.newest_first(self.studio.store, query.service, position_of(query.cursor, "shadows"))
            if self.caller.sees(report["service"])
        )
        return page_of("shadows", found, query.limit, reports.brief)

    def shadow(self, reference: str) -> JsonObject:
        report = reports.load(self.studio.store, reference)
        if report is None or not self.caller.sees(report["service"]):
            raise _not_found("shadow")
        return report

    def audit(self, query: Paging) -> JsonObject:
        self.require_operator("audit")
        entries = audit.entries(self.studio.job_store, position_of(query.cursor, "audit"))
        return page_of(
            "audit", (pair for pair in entries if self.caller.sees(pair[1].service)), query.limit, msgspec.to_builtins
        )


def _not_found(what: str) -> NotFound:
    return NotFound(f"there is no such {what}", "Check the id, and that your token covers its service.")
