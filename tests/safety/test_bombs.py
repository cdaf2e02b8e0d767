"""Small inputs that would take much time or memory are refused, and large honest ones cost in proportion."""

import io
import json
import sys
import tracemalloc

import pytest
import zstandard
from support.taps import Taps

from kreplay.formats.avro import Schema
from kreplay.formats.known import Formats
from kreplay.model import limits, records
from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Fixture, Step
from kreplay.sidecar.main import Sidecar
from kreplay.storage.store import catalog, container, fixtures
from kreplay.storage.store.objects import Store


def fixture_of(messages=(), prologue=()):
    header = records.Header("run", 0.0, records.Failure("crash"), 0)
    return Fixture(header, records.Process("tiny"), prologue, None, (Step(records.Poll(0, 0.0, tuple(messages))),))


def message(offset, value=None):
    return records.Message("in", 0, offset, 1, 1_700_000_000_000, None, value)


def reread(fixture):
    return fixtures.decode(io.BytesIO(fixtures.encode(fixture)[1]), "it")


@pytest.mark.parametrize(
    "bomb", [fixture_of([message(0)] * 30_000), fixture_of(prologue=(records.Code((("", ""),) * 200_000),))]
)
def test_a_small_fixture_with_a_great_many_values_is_refused(bomb, monkeypatch):
    monkeypatch.setattr(limits, "FIXTURE_VALUES", 1_000)
    with pytest.raises(NotReplayable, match="far more values"):
        reread(bomb)


def test_a_large_batch_and_a_payload_that_packs_well_are_no_bombs(monkeypatch):
    monkeypatch.setattr(limits, "FIXTURE_VALUES", 1_000)
    assert reread(fixture_of([message(0, bytes(20 * limits.MIB)), *map(message, range(10_000))])).message_count


def test_a_block_that_unpacks_past_the_limit_is_refused_before_it_is_unpacked():
    with pytest.raises(container.Damaged, match="limit"):
        container.decompress(zstandard.compress(bytes(2 * limits.MIB)), limits.MIB)


def record(name, *types):
    fields = [{"name": f"f{number}", "type": kind} for number, kind in enumerate(types)]
    return {"type": "record", "name": name, "fields": fields}


def doubling(levels):
    return record(f"R{levels}", doubling(levels - 1), f"R{levels - 1}") if levels else record("R0", "null")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": "null"},
        {"type": "map", "values": {"type": "array", "items": record("Empty")}},
        {"type": "array", "items": {"type": "fixed", "name": "Nothing", "size": 0}},
        {"type": "array", "items": record("Wide", "int", *["null"] * 1000)},
        doubling(40),
        record("Endless", "Endless"),
    ],
)
def test_an_avro_schema_that_makes_much_of_few_bytes_is_refused(schema):
    # A recent fastavro refuses an empty `fixed` itself, in its own words.
    with pytest.raises(ValueError, match=r"no bytes|too many|without end|fixed size"):
        Schema(json.dumps(schema))


def test_a_recursive_avro_schema_is_read_but_a_bottomless_value_is_not():
    chain = Schema(json.dumps(record("Link", ["null", "Link"], {"type": "array", "items": "Link"})))
    assert chain.decode(b"", b"\2\0\0\0", True).data == {"f0": {"f0": None, "f1": []}, "f1": []}
    with pytest.raises(RecursionError):
        chain.decode(b"", b"\2" * limits.DECODED_PAYLOAD_BYTES, True)


def test_schemas_that_refer_to_each_other_many_times_over_are_walked_once():
    def answer(number):
        references = [{"name": "n", "subject": "s", "version": number - 1}] * 2 * bool(number)
        body = {"id": number, "subject": "s", "version": number, "schema": '"int"', "references": references}
        return records.Call("http", "GET", '""', lasting=True, received=json.dumps(body).encode())

    assert Formats(fixture_of(prologue=tuple(map(answer, range(50))))).decode(b"\0\0\0\0\x31\x0e", {}).data == 7


@pytest.mark.parametrize(
    "payload",
    [
        b"[" * 1_000_000,
        b"[" + b"9" * 1_000_000 + b"]",
        b"[" + b"0," * (3 * limits.MIB) + b"0]",
    ],
    ids=["bottomless", "long number", "large"],
)
def test_json_past_the_limits_is_one_opaque_value(payload):
    assert Formats(fixture_of()).decode(payload, {}).format == "bytes"


def test_ten_times_the_window_costs_no_more_than_ten_times_the_work_and_memory(tmp_path, monkeypatch):
    """From the ring to a loaded fixture. Work is counted in calls, which a busy machine does not change."""
    costs = []
    for window in (100, 1000):
        calls = 0

        def count(*_):
            nonlocal calls
            calls += 1

        taps, store = Taps(tmp_path / f"spool-{window}", monkeypatch), Store(f"{tmp_path}/{window}", create=True)
        tap, sidecar = taps.start(window=window, ring_bytes=4 * limits.MIB), Sidecar(taps.spool, store)
        for number in range(window):
            tap.step(b"%0200d" % number)
        tap.fail()
        tracemalloc.start()
        sys.setprofile(count)
        try:
            sidecar.tick()
            sidecar.sender.deliver()
            fixture = catalog.load(store, "")
        finally:
            sys.setprofile(None)
            costs.append((calls, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        assert fixture.message_count == window
    print(costs)
    assert costs[1][0] <= 10 * costs[0][0] and costs[1][1] <= 10 * costs[0][1]
