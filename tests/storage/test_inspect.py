"""What can be said of a fixture without running anything."""

import base64
import codecs
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.made import made, saved, step
from support.samples import GOLDEN

from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.records import Call, Gap, MessageHeader, Output
from kreplay.storage.inspect import paging
from kreplay.storage.inspect.envelopes import Mismatch, check_envelope, read_envelope
from kreplay.storage.inspect.export import export
from kreplay.storage.inspect.verification import Scan, verify
from kreplay.storage.store import catalog, container, fixtures
from kreplay.storage.store.catalog import Source, locate
from kreplay.storage.store.objects import Store
from kreplay.tap.core.masking import MASK

SECRET = (MessageHeader("authorization", MASK.encode()), MessageHeader("empty", None))
SMALL = made([step(0), step(1, headers=SECRET), step(2)])


def source_of(fixture, cut=None):
    return Source("it", fixtures.encode(fixture)[1][:cut])


def exported(source):
    return [json.loads(line) for line in b"".join(export(Scan(source))).splitlines()]


def test_a_whole_fixture_is_consistent_and_names_what_it_withholds():
    found = verify(source_of(SMALL)).as_json()
    assert (found["status"], found["last_verified_seq"], found["diagnostics"]) == ("consistent", 10, [])
    assert found["fixture"] == fixtures.encode(SMALL)[0].id
    assert [it["subject"] for it in found["omissions"]] == ["the header authorization"]


def test_a_gap_is_incomplete_and_only_force_gives_what_came_before():
    source = source_of(made([step(0), step(1, Gap(7)), step(2)]))
    found = verify(source)
    assert (found.status, found.last_verified_seq, found.diagnostics[0].seq) == ("incomplete", 7, 8)
    with pytest.raises(NotReplayable, match="7 records were lost"):
        paging.outputs(source)
    page = paging.outputs(source, force=True).as_json("outputs")
    assert page["partial"] and [it["value"]["text"] for it in page["outputs"]] == ["0", "1"]


def test_a_changed_record_is_inconsistent_even_when_the_file_is_packed_again(monkeypatch):
    write = container.write
    monkeypatch.setattr(
        container, "write", lambda head, records: write(head, (it.replace(b'"n": 1', b'"n": 9') for it in records))
    )
    source = source_of(SMALL)
    assert (verify(source).status, verify(source).last_verified_seq) == ("inconsistent", 4)
    with pytest.raises(NotReplayable, match="inconsistent"):
        paging.outputs(source, force=True)
    assert [it.get("seq") for it in exported(source)] == [None, 0, 1, 2, 3, 4, None]
    assert exported(source)[-1]["status"] == "inconsistent"


@given(st.data())
def test_no_damage_passes_with_other_records(data):
    whole = source_of(SMALL).content
    at = data.draw(st.integers(4, len(whole) - 1))
    damaged = whole[:at] + data.draw(st.sampled_from([b"", bytes([whole[at] ^ 0x11]) + whole[at + 1 :]]))
    try:
        rows = exported(Source("it", damaged))
    except NotReplayable:
        return
    good = exported(source_of(SMALL))
    assert rows[:-1] == good[: len(rows) - 1]
    assert rows[-1]["status"] != "consistent" or (rows == good and len(damaged) == len(whole))


def test_a_fixture_under_another_id_is_inconsistent(tmp_path):
    store = Store(str(tmp_path))
    stored = catalog.save(store, SMALL)
    assert verify(locate(stored.id[:6], store.url)).status == "consistent"
    saved(tmp_path / catalog.key_of(stored.id), made([step(0)]))
    assert [it.code for it in verify(locate(stored.id[:6], store.url)).diagnostics] == ["replaced"]


def test_a_cursor_outlasts_later_records_and_fits_no_other_fixture():
    long = made([step(n, padding=40_000) for n in range(60)])
    whole, cut = source_of(long), source_of(long, -100)
    assert verify(cut).status == "incomplete"
    first = paging.outputs(cut, limit=7, force=True)
    assert first.total < 60 and first.next_cursor == paging.outputs(whole, limit=7).next_cursor
    seqs, cursor = [it.seq for it in first.entries], first.next_cursor
    while cursor:
        page = paging.outputs(whole, cursor, 25)
        seqs, cursor = seqs + [it.seq for it in page.entries], page.next_cursor
    assert seqs == list(range(4, 183, 3))
    for wrong in (first.next_cursor, "nonsense", "é"):
        with pytest.raises(UsageError, match="not a cursor"):
            paging.page(source_of(made([step(0)], run="other")), wrong)


def test_at_keeps_to_the_step_that_holds_a_record():
    source = source_of(SMALL)
    assert [[it.seq for it in paging.page(source, at=at).entries] for at in (1, 5, 7)] == [[0, 1], [5, 6, 7], [5, 6, 7]]
    with pytest.raises(NotFound, match="seq 11"):
        paging.page(source, at=11)


def test_a_withheld_value_is_not_null_and_a_null_is():
    large = Call("http", "POST", '{"url":"u","body":"streamed"}', '{"status":200,"cut":"large"}')
    source = source_of(made([step(0, large, Output(1, "out", None, None), headers=SECRET)]))
    for rows in (exported(source)[1:], paging.page(source).as_json()["records"]):
        assert [it["value"] for it in rows[2]["messages"][0]["headers"]] == [{"withheld": "it is masked"}, None]
        assert [*rows[5]["sent"], *rows[5]["received"]] == ["withheld", "withheld"]
        assert rows[6]["value"] is None


def test_the_export_format_is_kept():
    golden = GOLDEN / "export.jsonl"
    for old, new in zip(map(json.loads, golden.read_text().splitlines()), exported(source_of(SMALL)), strict=True):
        old.pop("fixture", None)  # a field that a record gains changes the id
        assert old.items() <= new.items()


def test_export_takes_no_more_memory_for_a_longer_fixture(tmp_path):
    def peak(steps):
        source = locate(str(saved(tmp_path / "f", made([step(n, padding=20_000) for n in range(steps)]))), "")
        tracemalloc.start()
        assert sum(map(len, export(Scan(source)))) > steps * 20_000
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 1.2 * peak(200)


KCAT = {"topic": "in", "partition": 0, "offset": 1, "key": "k", "payload": '{"n": 1}'}
KCAT["headers"] = ["authorization", "Bearer x", "empty", None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "seq"),
    [
        ('{"n": 2}', 8),
        (json.dumps(KCAT, indent=1), 5),
        (json.dumps(KCAT | {"partition": "0", "offset": " 1"}), 5),
        (json.dumps(KCAT | {"headers": {"authorization": "Bearer x", "empty": None}}), 5),
        (json.dumps(KCAT | {"headers": [["authorization", "Bearer x"], ["empty", None]]}), 5),
        (json.dumps(KCAT | {"headers": [{"name": "authorization", "value": "Bearer x"}, {"name": "empty"}]}), 5),
        (json.dumps({"Value": {"base64": base64.b64encode(b'{"n": 2}').decode()}}), 8),
    ],
)
def test_an_envelope_matches_however_it_was_saved(tmp_path, text, seq, encoding):
    (tmp_path / "m").write_bytes(codecs.encode((text + "\n").replace("\n", "\r\n"), encoding))
    assert check_envelope(source_of(SMALL), read_envelope(tmp_path / "m"))["at"]["seq"] == seq


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"payload": '{"n":1}'}, "value"),
        ({"payload": None}, "value"),
        ({"key": 3}, "key"),
        ({"headers": []}, "headers"),
        ({"headers": "authorization"}, "headers"),
        ({"payload": "\ud83d"}, "value"),
    ],
)
def test_another_message_is_refused(tmp_path, change, part):
    (tmp_path / "m").write_text(json.dumps(KCAT | change))
    with pytest.raises(Mismatch, match=f"seq 5 in its {part}"):
        check_envelope(source_of(SMALL), read_envelope(tmp_path / "m"))
