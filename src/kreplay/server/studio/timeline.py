"""Decodes one page of a fixture's steps for the timeline. The cost does not depend on the fixture's size."""

import bisect
import itertools
from collections.abc import Iterable
from typing import Any

from kreplay.model import describe, payloads, text
from kreplay.model.fixture import PROLOGUE
from kreplay.model.payload_text import is_text, render
from kreplay.model.records import Message, Output, Poll
from kreplay.server.studio.caches import CachedFixture
from kreplay.storage.store.incidents import iso_time

STEPS = 25
_PER_STEP = 50
_LINE_CHARS, _BODY_CHARS, _CALL_CHARS = 240, 2_400, 8_000
_VALUE_TO_KEY = 10  # a key or a header gets this many times less room than a value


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
    entries = (entry for seq in range(start, end) for entry in _entries(cached, seq))
    total = end - start + (max(0, len(opener.messages) - 1) if isinstance(opener, Poll) else 0)
    return {
        "seq": fixture.seq_of(index),
        "title": "start-up" if index == PROLOGUE else describe.place(fixture.at(index)),
        "time": iso_time(opener.time) if isinstance(opener, Poll) else None,
        "failing": index == fixture.header.failing_step and not fixture.is_segment,
        "entries": list(itertools.islice(entries, _PER_STEP)),
        "more": max(0, total - _PER_STEP),
    }


def _entries(cached: CachedFixture, seq: int) -> Iterable[dict[str, Any]]:
    record = cached.records[seq]
    if isinstance(record, Poll) and record.messages:
        return (
            message_entry(cached, message) | {"seq": seq, "message": index}
            for index, message in enumerate(record.messages)
        )
    if isinstance(record, Output):
        return [message_entry(cached, record) | {"seq": seq, "message": 0}]
    record = cached.display.readable(record)
    line = describe.lines(record, _CALL_CHARS)[0]
    body = line if len(line) > _LINE_CHARS else None
    return [{"kind": describe.kind_of(record), "line": payloads.shorten(line, _LINE_CHARS), "body": body, "facts": []}]


def message_entry(cached: CachedFixture, item: Message | Output, most: int = _BODY_CHARS) -> dict[str, Any]:
    """`most` bounds the characters of the value, and of the key and each header."""
    value, format_name = cached.display.value_of(item)
    parts = [("key", cached.display.readable(item).key)]
    parts += [(f"header {header.name}", header.value) for header in (item.headers or ())[:_PER_STEP]]
    shown = [(name, render(payload, most // _VALUE_TO_KEY)) for name, payload in parts]
    facts = [(name, rendered.text) for name, rendered in shown]
    if isinstance(item, Message):
        facts.insert(0, ("offset", f"{item.offset} of partition {item.partition}"))
    if item.value:
        facts.append(
            ("value", ", ".join(filter(None, [format_name or _encoding(item.value), f"{len(item.value):,} bytes"])))
        )
    facts += [("error", payloads.shorten(item.error_json, _LINE_CHARS))] if item.error_json else []
    body = render(value, most, indented=True)
    return {
        "kind": "message" if isinstance(item, Message) else "output",
        "topic": item.topic,
        "line": f"error {item.error_json[:_LINE_CHARS]}" if item.error_json else render(value, _LINE_CHARS).text,
        "body": body.text,
        "facts": facts,
        "is_shortened": body.is_shortened or any(rendered.is_shortened for _, rendered in shown),
    }


def _encoding(payload: bytes) -> str:
    if not is_text(payload):
        return "binary"
    return "" if text.encode(text.decode(payload)) == payload else "text that is not valid UTF-8"
