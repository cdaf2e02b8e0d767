"""A window that is packed while it is cut gives the same fixture, and takes less memory."""

import json
import tracemalloc
from unittest import mock

import zstandard
from hypothesis import given
from hypothesis import strategies as st

from kreplay.model.records import Failure
from kreplay.privacy import RedactionRules, redact, visitors
from kreplay.storage.journal import cut as cutting
from kreplay.storage.journal.base import Entry, RunInfo, Window
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.store import fixtures
from kreplay.tap.core import records, wire

MESSAGE = records.message("in", 0, 7, (1, 1_800_000_000_000), b"k", b"v", [("h", None)])
RULES, KEY = RedactionRules(fields=("name",), keys=("in",)), b"a key for the tests only"
CLIENTS = st.integers(0, 2)
RECORDS = st.one_of(
    st.builds(records.poll, CLIENTS, st.just(1.5), st.lists(st.just(MESSAGE), max_size=2)),
    st.builds(records.callback, CLIENTS, st.just("on_assign"), st.just([]), st.booleans()),
    st.builds(records.read, st.just(b"time"), st.just(b"site"), st.sampled_from([1, 1.5, b"x", "x", 1 << 70])),
    st.sampled_from(
        [
            records.output(3, "out", None, b"v", None, None, None),
            records.call("redis", "get", ["k"], "v", received=b"body"),
            records.delivery(1, None, None, (0, -1), None),
            records.failure(records.Failure("logged_error", None, "text", "", [("a.py", 1, "f", True)], "")),
            records.omission("state", "a", "b"),
            records.gap(1),
        ]
    ),
)


def window_of(written):
    def entry(number, kind, position, data):
        return Entry(number, kind, position, len(data), 0.0, zstandard.compress(data))

    steps, size = b"".join(map(wire.encode, written)), 100_000
    chunks = [entry(2 + at, "steps", at, steps[at : at + size]) for at in range(0, len(steps), size)]
    prologue = entry(1, "prologue", 0, wire.encode(records.process({"service": "s", "window": 1_000_000})))
    return Window(RunInfo("run", "s", "pod", 0, 0), [prologue, *chunks])


@given(st.lists(RECORDS | st.tuples(st.just(wire.THREAD), st.integers(1, 2), RECORDS), max_size=40), st.data())
def test_the_fixture_is_the_same(written, data):
    before_failure = written[: data.draw(st.integers(0, len(written)))]
    position, thread = len(b"".join(map(wire.encode, before_failure))), data.draw(st.integers(0, 2))
    window, mark = window_of(written), Mark(Failure("crash"), 0, position, thread=thread)
    with mock.patch.multiple(cutting, _UNPACKED_BYTES=0, _BLOCK_BYTES=data.draw(st.integers(0, 500))):
        packed = cut(window, mark, packed=True)
    whole = cut(window, mark)
    assert fixtures.encode(packed)[1] == fixtures.encode(whole)[1]
    assert (packed.describe_failure(), packed.gap) == (whole.describe_failure(), whole.gap)
    assert repr(packed.steps[1:]) == repr(whole.steps[1:])
    assert fixtures.encode(redact(packed, RULES, KEY))[1] == fixtures.encode(redact(whole, RULES, KEY))[1]


def test_a_consumer_that_stays_idle_does_not_keep_the_window_unpacked(monkeypatch):
    monkeypatch.setattr(cutting, "_UNPACKED_BYTES", 50_000)
    monkeypatch.setattr(cutting, "_BLOCK_BYTES", 50_000)
    step = records.poll(0, 1.5, [MESSAGE]), records.output(3, "out", None, bytes(200), None, None, None)
    window = window_of([records.poll(1, 1.5, []), *step * 5_000])

    def peak(packed):
        tracemalloc.start()
        try:
            assert cut(window, Mark(Failure("manual"), 0), packed).message_count == 5_000
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(packed=True) < peak(packed=False) / 3


def test_redaction_holds_neither_the_steps_nor_their_words(monkeypatch):
    monkeypatch.setattr(cutting, "_UNPACKED_BYTES", 50_000)
    monkeypatch.setattr(cutting, "_BLOCK_BYTES", 50_000)
    monkeypatch.setattr(visitors, "_REMEMBERED_CHARS", 50_000)
    notes = (" ".join(f"w{n}x{word}" for word in range(100)) for n in range(1_000))
    values = [json.dumps({"name": "Ingrid", "note": note}).encode() for note in notes]
    polls = (records.poll(0, 1.5, [records.message("in", 0, 7, (1, 1), None, value, None)]) for value in values)
    fixture = cut(window_of(polls), Mark(Failure("manual"), 0), packed=True)
    redact(cut(window_of([]), Mark(Failure("manual"), 0)), RULES, KEY)  # what it imports is not counted
    tracemalloc.start()
    try:
        redacted = redact(fixture, RULES, KEY)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [b"Ingrid" in step.messages[0].value for step in redacted.steps] == [False] * 1_000
    assert peak < 2 * sum(map(len, values))
