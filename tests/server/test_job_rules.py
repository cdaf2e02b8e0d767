"""The parts that need no build: the table of moves, scorecards, drift, leases and the stored formats."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import GOLDEN, fixture_of
from support.servers import free_port

from kreplay.model import drift, scorecards
from kreplay.model.errors import NotReplayable, UsageError
from kreplay.model.lifecycle import MOVES, Conflict
from kreplay.model.records import Call, Output
from kreplay.model.scorecards import OwnMetric, Scorecard
from kreplay.model.triggers import Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs import audit
from kreplay.server.jobs.builds import AdvertisedBuild, BuildRegistry
from kreplay.server.jobs.leases import open_leases
from kreplay.server.jobs.replays import Replays
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

ALL_MOVES = sorted({move for moves in MOVES.values() for move in moves})


def created(folder, **fields):
    ledger = JobStore(Store(str(folder / "store"), create=True))
    replays = Replays(ledger, BuildRegistry(ledger, {"live": Build("live", folder)}))
    fixture = catalog.save(ledger.store, fixture_of([1]))
    return replays, replays.create(Trigger(fixture.id, "live", **fields), fixture, "ann")[0]


@given(st.lists(st.sampled_from(ALL_MOVES), max_size=12))
def test_the_stored_state_follows_the_table(tmp_path_factory, moves):
    replays, replay = created(tmp_path_factory.mktemp("moves"))
    for move in moves:
        if expected := MOVES[replay.state].get(move):
            replay = replays.ledger.advance(replay, move, "ann")
            assert replay.state == expected
        else:
            with pytest.raises(Conflict):
                replays.ledger.advance(replay, move, "ann")
    assert replays.ledger.load(replay.id[:6].upper()) == replay


def test_of_two_who_saw_the_same_state_one_moves_it(tmp_path):
    replays, replay = created(tmp_path)
    assert replays.ledger.advance(replay, "cancel", "ann")
    assert replays.ledger.advance(replay, "submit", "bob") is None
    assert replays.ledger.load(replay.id).state == "cancelled"


def test_a_store_inside_the_build_is_no_change_of_the_build(tmp_path):
    replays, replay = created(tmp_path)
    assert replays.submit(replay, "ann").state == "queued"


@pytest.mark.parametrize("where", ["store", "redis", "redis that is away"])
def test_a_lease_has_one_holder_until_it_lapses(tmp_path, request, where):
    replays, replay = created(tmp_path)
    url = request.getfixturevalue("redis").url if where == "redis" else f"redis://127.0.0.1:{free_port()}"
    leases = open_leases(replays.ledger, None if where == "store" else url)
    assert leases.hold(replay, "one", 60) and leases.hold(replay, "one", 60)
    assert not leases.hold(replay, "two", 60) and not leases.hold(replay, "two", 0)
    assert leases.hold(replay, "one", 0) and leases.hold(replay, "two", 0.05)
    time.sleep(0.1)
    assert leases.hold(replay, "one", 60)
    assert (tmp_path / f"store/replays/{replay.id}/lease.json").exists() == (where != "redis")


def test_format_1_is_still_read(tmp_path):
    ledger = JobStore(Store(str(tmp_path)))
    for key, value in json.loads((GOLDEN / "replays.json").read_text()).items():
        ledger.store.put(key, json.dumps(value).encode())
    replays = Replays(ledger, BuildRegistry(ledger, {}))
    [(_, replay)] = replays.each()
    described = replays.describe(replay)
    assert (described["state"], described["verdict"], described["reviews"][0]["mark"]) == (
        "completed",
        "fixed",
        "explained",
    )
    assert replay.charter.configuration.hash == replay.charter.configuration_hash
    assert ledger.scorecards(replay.charter.fixture)[0].figures["failures"] == 0
    assert (
        ledger.evidence(replay.id)["verdict"] == "fixed"
        and ledger.read_all("builds/", AdvertisedBuild)[0].name == "full"
    )
    assert [entry.action for _, entry in audit.entries(ledger)] == ["review", "submit", "create"]
    assert open_leases(ledger, None).hold(replay, "another", 1)


@pytest.mark.parametrize("content, cause", [(b"{", "damaged"), (b'{"format": 2}', "newer format")])
def test_an_object_that_cannot_be_read_is_named(tmp_path, content, cause):
    replays, replay = created(tmp_path)
    replays.ledger.store.put(f"replays/{replay.id}/events/0001.json", content)
    with pytest.raises(NotReplayable, match=f"0001.json .*{cause}"):
        replays.ledger.load(replay.id)


def card(**figures):
    named = {name.replace("__", ":"): value for name, value in figures.items()}
    return Scorecard("f", None, None, None, "", "", {"failures": 1} | named)


@pytest.mark.parametrize(
    "before, now, change, severity",
    [
        ({"dead_letters": 100}, {"dead_letters": 101}, "regressed", "high"),
        ({"dead_letters": 1}, {"dead_letters": 0}, "improved", "none"),
        ({"outputs__a": 100}, {"outputs__a": 99}, "regressed", "low"),
        ({"outputs__a": 100}, {"outputs__a": 110}, "regressed", "medium"),
        ({"outputs__a": 100}, {"outputs__a": 101, "failures": 0}, "improved", "none"),
        ({"outputs__a": 100}, {"outputs__a": 50, "failures": 0}, "regressed", "high"),
        ({"outputs__a": 1}, {}, "removed", "high"),
        ({}, {"calls__http": 1}, "new", "medium"),
        ({}, {"step_ms": 3}, "new", "none"),
        ({"step_ms": 0.1}, {"step_ms": 0.9}, "unchanged", "none"),
        ({"step_ms": 10}, {"step_ms": 25}, "regressed", "medium"),
        ({"own__paid": 10}, {"own__paid": 20}, "improved", "none"),
        ({"own__paid": 0}, {"own__paid": -1}, "regressed", "high"),
    ],
)
def test_drift(before, now, change, severity):
    found = drift.compare("latest", card(**before), card(**now), [OwnMetric.parse("paid=sum(a:b) higher")])
    assert (found.rows[-1].change, found.rows[-1].severity, found.severity) == (change, severity, severity)


def test_the_recordings_scorecard():
    values = [b'{"items": [{"n": 1}, {"n": 2.5}, {"n": "x"}, {"n": NaN}]}', b'{"items": [{"n": null}]}']
    records = [*(Output(1, "out", None, value) for value in values), Call("http", "GET", "{}"), Call("kafka", "x", "")]
    texts = ["s = SUM( o* : $.items[*].n )", "c=count(out:items.*.n)", "m=max(out:absent) Lower"]
    own = [OwnMetric.parse(text) for text in texts]
    figures = scorecards.of_recording(fixture_of([1], records), own, lambda output: json.loads(output.value))
    assert figures == {"failures": 1, "dead_letters": 0, "outputs:out": 2, "calls:http": 1, "own:s": 3.5, "own:c": 4}


@given(st.text("ab=():sum \n", max_size=30))
def test_any_text_is_a_metric_or_a_usage_error(text):
    try:
        assert OwnMetric.parse(text).aggregate == "sum"
    except UsageError as error:
        assert error.hint
