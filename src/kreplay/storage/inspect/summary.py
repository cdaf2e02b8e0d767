"""A fixture at a glance, and one page of its records: what `kreplay inspect` shows."""

import itertools
import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model.approximate import is_approximate
from kreplay.model.errors import UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.records import Call, Record
from kreplay.storage.inspect import paging
from kreplay.storage.store import fixtures
from kreplay.storage.store.incidents import iso_time

_STOPS_THE_SERVICE = ("crash", "killed", "hang")


def glance_at(fixture: Fixture) -> dict[str, Any]:
    return {
        "id": fixture.id,
        "service": fixture.process.service,
        "run": fixture.header.run,
        "time": iso_time(fixture.header.time),
        "failure": fixture.describe_failure(),
        "traceback": fixture.failure.traceback,
        "start": fixture.start,
        "messages": fixture.message_count,
        "steps": len(fixture.steps),
        "replayable": fixture.gap is None,
        "origin": fixture.header.origin or None,
        "build_digest": fixture.build_digest,
        "omissions": msgspec.to_builtins(fixture.omissions),
    }


def header_of(fixture: Fixture) -> dict[str, Any]:
    return glance_at(fixture) | {
        "format": fixtures.FORMAT,
        "approximate": is_approximate(fixture),
        "change": fixture.header.change or None,
        "process": msgspec.to_builtins(fixture.process),
        "packages": dict(fixture.code.packages),
        "skip_commands": skip_commands(fixture),
    }


@dataclass(frozen=True)
class Excerpt:
    records: list[tuple[int, Record]]
    page: int
    pages: int
    total: int
    next_cursor: str | None

    def as_json(self, annotated: Callable[[dict[str, Any], Record], dict[str, Any]]) -> dict[str, Any]:
        rows = [annotated(paging.row_of(seq, record), record) for seq, record in self.records]
        position = {"page": self.page, "pages": self.pages, "total_records": self.total}
        return position | {"next_cursor": self.next_cursor, "records": rows}


def excerpt(
    fixture: Fixture, size: int, page: int | None = None, cursor: str | None = None, step: int | None = None
) -> Excerpt:
    """One page of records: from `cursor`, of `page`, or of `step`. By default the last, which ends at the failure."""
    total = end = fixture.seq_of(len(fixture.steps))
    pages = -(-total // size)
    if page is not None and page > pages:
        raise UsageError(f"the fixture has {pages:,} page{'' if pages == 1 else 's'}", "Ask for an earlier one.")
    start = max(0, total - size) if page is None else (page - 1) * size
    if step is not None:
        start, end = fixture.seq_of(step), fixture.seq_of(step + 1)
    if cursor:
        start = paging.seq_at(fixture.header, cursor)
    stop = max(start, min(start + size, end))
    records = list(itertools.islice(enumerate(fixture.all_records()), start, stop))
    following = paging.cursor_at(fixture.header, stop) if stop < end else None
    return Excerpt(records, -(-stop // size), pages, total, following)


def skip_commands(fixture: Fixture) -> list[str]:
    """Shell commands that move the consumer group past the failing step, for a service in a crash loop."""
    index = fixture.header.failing_step
    # A fixture made from another may have other offsets, and with threads the failing message is not known.
    if fixture.failure.kind not in _STOPS_THE_SERVICE or index < 0 or fixture.header.origin or fixture.header.threaded:
        return []
    step = fixture.steps[index]
    settings = _consumer_settings(fixture, step.opener.client)
    following = {
        (it.topic, it.partition): it.offset + 1
        for it in step.messages
        if it.offset is not None and not it.error_json and re.fullmatch(r"[\w.-]+", it.topic or "")
    }
    known = [f"--bootstrap-server={settings.get('bootstrap.servers') or 'HOST:PORT'}"]
    known.append(f"--group={settings.get('group.id') or 'GROUP'}")
    if not "".join(known).isprintable():
        return []
    return [
        shlex.join(["kafka-consumer-groups.sh", *known, f"--topic={topic}:{partition}"])
        + f" --reset-offsets --to-offset={offset} --execute"
        for (topic, partition), offset in following.items()
    ]


def _consumer_settings(fixture: Fixture, client: int) -> dict[str, Any]:
    for record in fixture.prologue:
        if isinstance(record, Call) and (record.operation, record.answer_json) == ("consumer", str(client)):
            try:
                return dict(json.loads(record.request_json))
            except (ValueError, TypeError, RecursionError):
                break
    return {}
