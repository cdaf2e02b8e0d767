"""All that one caller can ask of Studio. What lies outside their services looks as if it were not there."""

import base64
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from kreplay.model import limits
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.lifecycle import Replay
from kreplay.model.triggers import Trigger
from kreplay.server.jobs import audit
from kreplay.server.jobs.replays import Replays
from kreplay.server.jobs.store import Answer
from kreplay.server.studio.access import LOCAL, Caller, Forbidden
from kreplay.server.studio.caches import FixtureCache, IncidentIndex, Opened
from kreplay.server.studio.shapes import IncidentQuery, NewReview, Paging, ReplayQuery
from kreplay.storage import encryption
from kreplay.storage.inspect import paging, verification
from kreplay.storage.inspect.summary import glance_at
from kreplay.storage.store import catalog

Item = TypeVar("Item")
_PAGE_BYTES = 8 * limits.MIB


class Studio:
    """What all callers share."""

    def __init__(self, replays: Replays) -> None:
        self.replays, self.ledger, self.store = replays, replays.ledger, replays.ledger.store
        self.incidents, self.fixtures = IncidentIndex(self.store), FixtureCache(self.store)


def _place(cursor: str, listing: str) -> str | None:
    """A cursor is only a place in a list. It grants nothing."""
    if not cursor:
        return None
    try:
        name, _, place = base64.urlsafe_b64decode(cursor + "==").decode().partition(" ")
    except ValueError:
        name = place = ""
    if name != listing or not place:
        raise UsageError("the cursor is not one of this list", "Pass `next_cursor` as it came, or leave it out.")
    return place


def _fill(found: Iterable[Item], limit: int, show: Callable[[Item], Answer]) -> tuple[list[Answer], Item | None]:
    """One page, which ends early if its items are large; and, if more follow, its last item."""
    items: list[Answer] = []
    size, last = 0, None
    for item in found:
        if len(items) == limit or size > _PAGE_BYTES:
            return items, last
        items.append(show(item))
        size, last = size + len(json.dumps(items[-1])), item
    return items, None


def _page(listing: str, found: Iterable[tuple[str, Item]], limit: int, show: Callable[[Item], Answer]) -> Answer:
    items, last = _fill(found, limit, lambda placed: show(placed[1]))
    cursor = base64.urlsafe_b64encode(f"{listing} {last[0]}".encode()).decode().rstrip("=") if last else None
    return {"items": items, "next_cursor": cursor}


@dataclass(frozen=True)
class StudioService:
    studio: Studio
    caller: Caller

    def require_operator(self, action: str) -> None:
        if not self.caller.operates:
            audit.note(self.studio.ledger, self.caller.name, "refused", detail=action)
            raise Forbidden("this needs an operator's token, and yours is a viewer's", "Ask whoever runs Studio.")

    def incidents(self, query: IncidentQuery) -> Answer:
        before, words = _place(query.cursor, "incidents"), query.search.casefold().split()
        service, kind = query.service.lower(), query.kind.lower()
        listed = self.studio.incidents.all()
        wanted = {
            name for name in {it.service for it in listed} if self.caller.sees(name) and service in ("", name.lower())
        }
        found = (
            (it.place, it.row)
            for it in listed
            if (before is None or it.place < before)
            and it.service in wanted
            and kind in ("", it.row["failure"]["kind"])
            and (it.row["replayable"] or not query.replayable_only)
            and all(word in it.words for word in words)
        )
        return _page("incidents", found, query.limit, dict)

    def services(self) -> list[str]:
        return sorted(filter(self.caller.sees, {it.service for it in self.studio.incidents.all()}))

    def _resolve(self, reference: str) -> str:
        if (prefix := catalog.as_id(reference)) is None:
            raise _no("fixture")
        try:
            return catalog.resolve(self.studio.store, prefix)
        except (NotFound, UsageError):
            if self.caller.sees_all:
                raise
            raise _no("fixture") from None  # the error would name other services' fixtures

    def open(self, reference: str) -> Opened:
        fixture_id = self._resolve(reference)
        try:
            opened = self.studio.fixtures.open(fixture_id)
        except NotFound:
            raise _no("fixture") from None
        except NotReplayable:
            listed = self.studio.incidents.of_fixture(fixture_id)
            if self.caller.sees(listed.service if listed else None):
                raise
            raise _no("fixture") from None
        if not self.caller.sees(opened.fixture.process.service):
            raise _no("fixture")
        return opened

    def fixture(self, reference: str) -> Answer:
        opened = self.open(reference)
        process = opened.fixture.process
        own = {"hostname": process.hostname, "git_commit": process.git_commit or None, "records": len(opened.records)}
        return glance_at(opened.fixture) | own

    def records(self, reference: str, query: Paging) -> Answer:
        opened = self.open(reference)
        header, records = opened.fixture.header, opened.records
        seqs = range(paging.seq_at(header, query.cursor) if query.cursor else 0, len(records))
        items, last = _fill(seqs, query.limit, lambda seq: paging.row_of(seq, records[seq]))
        return {"items": items, "next_cursor": None if last is None else paging.cursor_at(header, last + 1)}

    def verify(self, reference: str) -> Answer:
        """It reads the stored file again, whatever is in memory."""
        fixture_id = self._resolve(reference)
        with suppress(NotReplayable):  # which only those who may see it are told
            self.open(fixture_id)
        return verification.verify(catalog.in_store(self.studio.store, fixture_id)).as_json()

    def download(self, reference: str) -> tuple[str, bytes]:
        """Its file's name and content, which is encrypted if the store is."""
        fixture = self.open(reference).fixture
        with catalog.in_store(self.studio.store, fixture.id).open() as file:
            data = encryption.encrypt(file.read())
        audit.note(self.studio.ledger, self.caller.name, "download", fixture.process.service, fixture.id)
        return catalog.key_of(fixture.id).rpartition("/")[2], data

    def builds(self) -> Answer:
        return {"items": [{"name": name} for name in self.studio.replays.shelf.names()], "next_cursor": None}

    def _replay(self, reference: str) -> Replay:
        try:
            replay = self.studio.ledger.load(reference)
        except (NotFound, UsageError):
            raise _no("replay") from None
        if not self.caller.sees(replay.charter.service):
            raise _no("replay")
        return replay

    def replays(self, query: ReplayQuery) -> Answer:
        fixture = query.fixture and self._resolve(query.fixture)
        found = (
            (place, replay)
            for place, replay in self.studio.replays.each(fixture, _place(query.cursor, "replays"))
            if self.caller.sees(replay.charter.service) and query.state in ("", replay.state)
        )
        return _page("replays", found, query.limit, self.studio.replays.describe)

    def replay(self, reference: str) -> Answer:
        return self.studio.replays.describe(self._replay(reference))

    def create(self, request: Trigger, dry_run: bool) -> tuple[Answer, bool]:
        """The replay, and whether one was made."""
        self.require_operator("create")
        fixture = self.open(request.fixture).fixture
        if request.parent:
            self._replay(request.parent)
        actor = request.actor if self.caller is LOCAL and request.actor else self.caller.name
        replay, is_new = self.studio.replays.create(request, fixture, actor, dry_run)
        return self.studio.replays.describe(replay) | {"dry_run": dry_run}, is_new and not dry_run

    def submit(self, reference: str) -> Answer:
        self.require_operator("submit")
        return self.studio.replays.describe(self.studio.replays.submit(self._replay(reference), self.caller.name))

    def cancel(self, reference: str) -> Answer:
        self.require_operator("cancel")
        return self.studio.replays.describe(self.studio.replays.cancel(self._replay(reference), self.caller.name))

    def review(self, reference: str, new: NewReview) -> Any:
        self.require_operator("review")
        review = self.studio.replays.review(self._replay(reference), new.metric, new.mark, new.note, self.caller.name)
        return msgspec.to_builtins(review)

    def result(self, reference: str) -> Answer:
        return self.studio.replays.result(self._replay(reference))

    def lineage(self, reference: str) -> Answer:
        replay = self._replay(reference)
        try:
            origin = self.open(replay.charter.fixture).fixture.header.origin
        except (NotFound, NotReplayable):
            origin = ""
        return self.studio.replays.lineage(replay, origin)

    def audit(self, query: Paging) -> Answer:
        self.require_operator("audit")
        entries = audit.entries(self.studio.ledger, _place(query.cursor, "audit"))
        return _page(
            "audit", (it for it in entries if self.caller.sees(it[1].service)), query.limit, msgspec.to_builtins
        )


def _no(what: str) -> NotFound:
    return NotFound(f"there is no such {what}", "Check the id, and that your token covers its service.")
