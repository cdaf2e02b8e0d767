"""The parts that need no build: the table of moves, scorecards, drift, leases and the stored formats."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import GOLDEN, fixture_of

from kreplay.model import drift, scorecards
from kreplay.model.errors import NotReplayable, UsageError
from kreplay.model.lifecycle import MOVES, Conflict
from kreplay.model.records import Call, Output
from kreplay.model.scorecards import OwnMetric, Scorecard
from kreplay.model.triggers import Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs import audit
from kreplay.server.jobs.builds import AdvertisedBuild, BuildRegistry
from kreplay.server.jobs.leases import Leases
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

ALL_MOVES = sorted({move for moves in MOVES.values() for move in moves})


def created(folder, **fields):
    job_store = JobStore(Store(str(folder / "store"), create=True))
    jobs = JobService(job_store, BuildRegistry(job_store, {"live": Build("live", folder)}))
    fixture = catalog.save(job_store.store, fixture_of([1]))
    return jobs, jobs.create(Trigger(fixture.id, "live", **fields), fixture, "ann")[0]


@given(st.lists(st.sampled_from(ALL_MOVES), max_size=12))
def test_the_stored_state_follows_the_table(tmp_path_factory, moves):
    jobs, job = created(tmp_path_factory.mktemp("moves"))
    for move in moves:
        if expected := MOVES[job.state].get(move):
            job = jobs.job_store.advance(job, move, "ann")
            assert job.state == expected
        else:
            with pytest.raises(Conflict):
                jobs.job_store.advance(job, move, "ann")
    assert jobs.job_store.load(job.id[:6].upper()) == job


def test_of_two_who_saw_the_same_state_one_moves_it(tmp_path):
    jobs, job = created(tmp_path)
    assert jobs.job_store.advance(job, "cancel", "ann")
    assert jobs.job_store.advance(job, "submit", "bob") is None
    assert jobs.job_store.load(job.id).state == "cancelled"


def test_a_store_inside_the_build_is_no_change_of_the_build(tmp_path):
    jobs, job = created(tmp_path)
    assert jobs.submit(job, "ann").state == "queued"


def started_by(worker, folder):
    jobs, job = created(folder)
    return jobs.job_store, Leases(jobs.job_store), jobs.job_store.advance(jobs.submit(job, "ann"), "start", worker)


def test_others_wait_until_the_owners_lease_expires_or_is_released(tmp_path, monkeypatch):
    _, leases, job = started_by("one", tmp_path)
    leases.renew(job, "one", 15)
    leases.release(job, "two")
    assert leases.must_wait(job, "two") and not leases.must_wait(job, "one")
    now = time.time()
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: now + 16)
        assert not leases.must_wait(job, "two")
    leases.release(job, "one")
    assert not leases.must_wait(job, "two")


def test_a_former_owner_cannot_touch_its_successors_lease(tmp_path):
    job_store, leases, job = started_by("one", tmp_path)
    taken = job_store.advance(job, "take_over", "two")
    leases.renew(taken, "two", 60)
    leases.renew(job, "one", 600)
    assert leases.must_wait(taken, "one") and not leases.must_wait(taken, "two")


def test_an_older_worker_whose_lease_is_in_redis_gets_time_to_finish(tmp_path, monkeypatch):
    job_store, leases, job = started_by("new", tmp_path)
    leases.release(job, "new")
    job, now = job_store.advance(job, "take_over", "old"), time.time()
    for seconds, must_wait in [(0, True), (60, True), (600, False)]:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        assert leases.must_wait(job, "new") == must_wait


def test_no_lease_is_written_for_a_deleted_job(tmp_path):
    job_store, leases, job = started_by("one", tmp_path)
    for key in job_store.store.keys("replays/"):
        job_store.store.delete(key)
    leases.release(job, "one")
    assert not job_store.store.keys("replays/")


def test_format_1_is_still_read(tmp_path):
    job_store = JobStore(Store(str(tmp_path)))
    for key, value in json.loads((GOLDEN / "replays.json").read_text()).items():
        job_store.store.put(key, json.dumps(value).encode())
    jobs = JobService(job_store, BuildRegistry(job_store, {}))
    [(_, job)] = job_store.newest_first()
    described = jobs.describe(job)
    assert (described["state"], described["verdict"], described["reviews"][0]["mark"]) == (
        "completed",
        "fixed",
        "explained",
    )
    assert job.spec.configuration.hash == job.spec.configuration_hash
    assert job_store.scorecards(job.spec.fixture)[0].figures["failures"] == 0
    assert (
        job_store.evidence(job.id)["verdict"] == "fixed"
        and job_store.read_all("builds/", AdvertisedBuild)[0].name == "full"
    )
    assert [entry.action for _, entry in audit.entries(job_store)] == ["review", "submit", "create"]
    assert not Leases(job_store).must_wait(job, "another")


@pytest.mark.parametrize("content, cause", [(b"{", "damaged"), (b'{"format": 2}', "newer format")])
def test_an_object_that_cannot_be_read_is_named(tmp_path, content, cause):
    jobs, job = created(tmp_path)
    jobs.job_store.store.put(f"replays/{job.id}/events/0001.json", content)
    with pytest.raises(NotReplayable, match=f"0001.json .*{cause}"):
        jobs.job_store.load(job.id)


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
