"""Decodes one page of a fixture's steps for the timeline. The cost does not depend on the fixture's size."""

import bisect
import itertools
import json
from typing import Any

from kreplay.model import describe, payloads
from kreplay.model.fixture import PROLOGUE
from kreplay.model.records import Message, Output, Poll, Record
from kreplay.server.studio.caches import CachedFixture
from kreplay.storage.store.incidents import iso_time

STEPS = 25
_PER_STEP = 50
_LINE_CHARS, _BODY_CHARS = 240, 8_000


def page_of_steps(cached: CachedFixture, until: int | None) -> dict[str, Any]:
    """The steps up to the one that contains seq `until`, or up to the last step; newest first."""
    fixture = cached.fixture
    final = len(fixture.steps) + PROLOGUE
    last = final if until is None else bisect.bisect_right(range(final + 1), until, key=fixture.seq_of) - 1
    first = max(PROLOGUE, last - STEPS + 1)
    return {
        "steps": [_step(cached, index) for index in range(last, first - 1, -1)],
        "earlier": fixture.seq_of(first - 1) if first > PROLOGUE else None,
        "later": fixture.seq_of(min(final, last + STEPS)) if last < final else None,
    }


def _step(cached: CachedFixture, index: int) -> dict[str, Any]:
    fixture = cached.fixture
    start, end = fixture.seq_of(index) or 1, fixture.seq_of(index + 1)
    opener = cached.records[start]
    entries = (entry for seq in range(start, end) for entry in _entries(cached, cached.records[seq]))
    total = end - start + (max(0, len(opener.messages) - 1) if isinstance(opener, Poll) else 0)
    return {
        "seq": fixture.seq_of(index),
        "title": "start-up" if index == PROLOGUE else describe.place(fixture.at(index)),
        "time": iso_time(opener.time) if isinstance(opener, Poll) else None,
        "failing": index == fixture.header.failing_step and not fixture.is_segment,
        "entries": list(itertools.islice(entries, _PER_STEP)),
        "more": max(0, total - _PER_STEP),
    }


def _entries(cached: CachedFixture, record: Record) -> Any:
    if isinstance(record, Poll) and record.messages:
        return (_message_entry(cached, "message", message) for message in record.messages)
    if isinstance(record, Output):
        return [_message_entry(cached, "output", record)]
    line = describe.lines(record, _BODY_CHARS)[0]
    body = line if len(line) > _LINE_CHARS else None
    return [{"kind": describe.kind_of(record), "line": payloads.shorten(line, _LINE_CHARS), "body": body, "facts": []}]


def _message_entry(cached: CachedFixture, kind: str, item: Message | Output) -> dict[str, Any]:
    data: Any = item.value
    facts = [("key", payloads.show(item.key))]
    if item.value:
        decoded = cached.formats.decode(item.value, {header.name: header.value for header in item.headers or ()})
        data = decoded.data if isinstance(decoded.data, dict | list) else item.value
        facts.append(("value", f"{decoded.format}, {len(item.value):,} bytes"))
    if isinstance(item, Message):
        facts.insert(0, ("offset", f"{item.offset} of partition {item.partition}"))
    facts += [(f"header {header.name}", payloads.show(header.value)) for header in (item.headers or ())[:_PER_STEP]]
    facts += [("error", payloads.shorten(item.error_json, _LINE_CHARS))] if item.error_json else []
    if isinstance(data, dict | list):
        body = payloads.shorten(json.dumps(data, indent=2, ensure_ascii=False, default=payloads.show), _BODY_CHARS)
    else:
        body = payloads.show(data, _BODY_CHARS)
    line = f"error {item.error_json[:_LINE_CHARS]}" if item.error_json else payloads.show(data, _LINE_CHARS)
    return {"kind": kind, "topic": item.topic, "line": line, "body": body, "facts": facts}
