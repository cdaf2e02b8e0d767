"""The fixture format."""

import io
import json
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import fastavro
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of, message
from support.servers import ROOT

from kreplay.model import records
from kreplay.model.errors import NotReplayable
from kreplay.model.repeated_fields import DECLINED
from kreplay.server.worker.messages import RESULT_SCHEMA, TRIGGER_SCHEMA
from kreplay.storage.store import container, fast_decoder, fast_encoder, fixtures

longs = st.integers(-2, 200) | st.integers(2**34, 2**42) | st.integers(-(2**63), 2**63 - 1)
# Sizes of one, two and three bytes.
payloads = st.none() | st.binary(max_size=40) | st.sampled_from([63, 64, 8191, 8192]).map(bytes)
names = st.text() | st.sampled_from([63, 64, 300]).map("n".__mul__)
headers = st.none() | st.lists(st.builds(records.MessageHeader, st.text(max_size=5), payloads), max_size=3).map(tuple)
messages = st.builds(records.Message, names, longs, longs, longs, longs, payloads, payloads, headers, st.none() | longs)
polls = st.builds(records.Poll, longs, st.just(1.5), st.lists(messages, max_size=2).map(tuple))
inner_records = st.one_of(
    st.builds(records.Output, longs, names, payloads, payloads, headers),
    st.builds(records.Output, longs, names, payloads, payloads, headers, longs, longs, longs),
    st.builds(records.Read, names, names, longs | st.floats(allow_nan=False) | st.binary() | st.text()),
    st.builds(records.Call, *[names] * 4, st.none() | names, st.booleans(), st.booleans(), payloads, payloads),
    st.builds(records.Delivery, longs, longs, st.none(), st.tuples(longs, longs)),
    st.builds(records.Omission, st.text(), st.text(), st.text()),
)
SAMPLE = fixtures.encode(fixture_of([{"n": n} for n in range(20)]))[1]


def decode(data):
    return fixtures.decode(io.BytesIO(data), "it")


@given(st.lists(messages, min_size=1, max_size=4), st.lists(inner_records, max_size=5))
def test_a_fixture_comes_back_whole(polled, inner):
    written, data = fixtures.encode(fixture_of(polled, inner))
    read = decode(data)
    assert [repr(it) for it in read.all_records()] == [repr(it) for it in written.all_records()]
    assert (read.id, fixtures.encode(read)[1]) == (written.id, data)
    for schema in (None, fixtures.SCHEMA):  # the file's own, and the published one
        assert len(list(fastavro.reader(io.BytesIO(data), schema))) == 1 + len(list(written.all_records()))


def by_fastavro(record):
    """Its place in the union, and its fields."""
    buffer, kind, fields = io.BytesIO(), type(record).__name__, fixtures._as_avro(record)
    if not fixtures._is_native(record):
        kind, fields = "Note", {"kind": kind, "json": msgspec.json.encode(record).decode()}
    fastavro.schemaless_writer(buffer, fixtures._UNLINKED, {"seq": 0, "record": (f"kreplay.{kind}", fields)})
    return buffer.getvalue()[1:]


def quickly(data):
    with suppress(*DECLINED):
        return fast_decoder.READERS[data[0]](data, 1)
    return None


@given(polls | inner_records)
def test_the_quick_writer_gives_fastavros_bytes(record):
    assert fixtures._encoded(record) == by_fastavro(record)


def test_numbers_are_counted_as_they_are_written():
    assert [*islice(fast_encoder.counting(), 20_000)] == [*map(fast_encoder.long, range(20_000))]


@given(polls | inner_records, st.data())
def test_the_quick_reader_agrees_with_fastavro_or_declines(record, data):
    encoded = by_fastavro(record)
    is_text = isinstance(record, records.Read) and isinstance(record.value, str)
    is_declined = is_text or not (fixtures._is_native(record) or isinstance(record, records.Delivery))
    assert quickly(encoded) == (None if is_declined else (record, len(encoded)))
    assert quickly(encoded[: data.draw(st.integers(1, len(encoded) - 1))]) is None
    reader = fixtures.RecordReader(io.BytesIO(SAMPLE), "it")
    for _ in range(20):
        damaged = bytearray(encoded)
        damaged[data.draw(st.integers(0, len(encoded) - 1))] = data.draw(st.integers(0, 255))
        if found := quickly(bytes(damaged)):
            theirs, end = fixtures._entry_at(io.BytesIO(b"\0" + damaged), 0, 0)
            assert repr(found) == repr((reader._record(0, *theirs), end - 1))


def test_the_id_is_the_contents():
    ids = {fixtures.encode(fixture_of([message(value)]))[0].id for value in (None, b"", b"1", b"1")}
    assert len(ids) == 3


def test_any_avro_reader_opens_it():
    entries = list(fastavro.reader(io.BytesIO(SAMPLE)))
    assert [entry["seq"] for entry in entries] == list(range(23))
    assert entries[2]["record"]["messages"][0]["value"] == b'{"n": 0}'


@given(st.integers(0, len(SAMPLE) - 1))
def test_a_truncated_file_is_refused(length):
    with pytest.raises(NotReplayable):
        decode(SAMPLE[:length])


@given(st.integers(0, len(SAMPLE) - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_changes_no_record(at, flip):
    try:
        read = decode(SAMPLE[:at] + bytes([SAMPLE[at] ^ flip]) + SAMPLE[at + 1 :])
    except NotReplayable:
        return
    assert list(read.all_records()) == list(decode(SAMPLE).all_records())


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda entries: entries[5]["record"]["messages"][0].update(value=b"other"), "chain breaks at record 5"),
        (lambda entries: entries.pop(5), "record 5 is missing"),
        (lambda entries: entries.pop(), "cut short"),
    ],
)
def test_an_edited_fixture_is_refused_though_it_is_valid_avro(edit, complaint):
    entries = list(fastavro.reader(io.BytesIO(SAMPLE)))
    edit(entries)
    buffers = [io.BytesIO() for _ in entries]
    for buffer, entry in zip(buffers, entries, strict=True):
        fastavro.schemaless_writer(buffer, fixtures.SCHEMA, entry)
    with pytest.raises(NotReplayable, match=complaint):
        decode(container.write({"kreplay.format": b"1"}, [buffer.getvalue() for buffer in buffers]))


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(NotReplayable, match="has format 2"):
        decode(SAMPLE.replace(b"kreplay.format\x021", b"kreplay.format\x022"))


@pytest.mark.parametrize(
    ("name", "schema"), [("fixture", fixtures.SCHEMA), ("trigger", TRIGGER_SCHEMA), ("result", RESULT_SCHEMA)]
)
def test_the_published_schemas_are_those_in_use(name, schema):
    assert json.loads((ROOT / "schemas" / f"{name}.avsc").read_text()) == schema


@given(st.builds(records.Poll, longs, st.floats(), st.lists(messages, max_size=2).map(tuple)) | inner_records)
def test_the_quick_writer_gives_the_bytes_of_fastavro(record):
    name = type(record).__name__
    if fixtures._is_native(record):
        branch = f"kreplay.{name}", fixtures._as_avro(record)
    else:
        branch = "kreplay.Note", {"kind": name, "json": msgspec.json.encode(record).decode()}
    fastavro.schemaless_writer(buffer := io.BytesIO(), fixtures._UNLINKED, {"seq": 0, "record": branch})
    assert b"\0" + fixtures._encoded(record) == buffer.getvalue()


@given(st.text(min_size=4))
def test_a_snapshot_that_is_written_in_pieces_gives_the_same_fixture(state):
    fixture = replace(fixture_of([1]), snapshot=records.Snapshot(2, state, (records.Omission("state", "é", '"'),)))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(fixtures, "_PIECE_CHARS", 3)
        read = decode(fixtures.encode(fixture)[1])
    assert (read.id, read.snapshot) == (fixtures.encode(fixture)[0].id, fixture.snapshot)
