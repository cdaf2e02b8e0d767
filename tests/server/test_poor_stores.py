"""Jobs, tallies, the archive and shadows on a store that limits writes to each object, and that fails at times."""

import math
import threading
import uuid
from contextlib import suppress
from functools import partial

import msgspec
import pytest
from support.archives import ScriptedArchive
from support.http_stubs import StoreProxy, use_only
from support.lab import Lab
from support.servers import Minio, wait_for
from support.studio import payments
from support.taps import Taps

from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.model.lifecycle import FrozenBuild
from kreplay.model.triggers import Trigger
from kreplay.server.jobs import runner as running
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.runner import JobRunner
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JobStore
from kreplay.server.shadow import group, tasks
from kreplay.server.shadow.tally import Tally
from kreplay.sidecar.main import Sidecar
from kreplay.storage.store import catalog, incidents
from kreplay.storage.store.best_effort import BestEffort
from kreplay.storage.store.objects import Store, in_parallel

REFUSED = 403, {}, b""  # obstore does not retry it, so each one reaches kreplay


@pytest.fixture(scope="module")
def shared(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("poor-store"), broker) as lab:
        yield Minio(lab), *payments(lab)


@pytest.fixture
def proxy(shared, lab, monkeypatch):
    made = StoreProxy(lab, shared[0])
    use_only(monkeypatch, made.env)
    monkeypatch.setattr(running, "_RETRY_SECONDS", 0.01)
    return made


@pytest.fixture
def store(shared, proxy):
    return Store(f"{shared[0].url}-{uuid.uuid4().hex}")


def queued(shared, store, **fields):
    _, recording, builds = shared
    job_store, fixture = JobStore(store), catalog.save(store, recording.fixture)
    registry = BuildRegistry(job_store, builds)
    jobs = JobService(job_store, registry)
    job = jobs.submit(jobs.create(Trigger(fixture.id, "fix", **fields), fixture, "ann")[0], "ann")
    return JobRunner(job_store, registry), job


def moves(job):
    return [event.move for event in job.events]


def test_an_honest_fix_gets_its_verdict_and_meets_no_limit(shared, store, proxy):
    runner, job = queued(shared, store, baseline_build="live")
    assert moves(runner.run(job)) == ["submit", "start", "compare", "complete"]
    assert runner.job_store.result(job.id)["verdict"] == "fixed"
    assert any(path.endswith("evidence.json") for path in proxy.written)
    assert not [path for path in proxy.throttled if path.endswith(("evidence.json", "lease.json"))]


def test_progress_is_not_written_while_another_thread_writes_it():
    writes, written = BestEffort(60), []

    def write_slowly():
        other = threading.Thread(target=writes.run_if_due, args=(lambda: written.append("second"),))
        other.start()
        other.join()
        written.append("first")

    writes.run_if_due(write_slowly)
    assert written == ["first"]


def test_a_job_can_do_without_its_progress_and_its_lease(shared, store, proxy):
    runner, job = queued(shared, store)
    optional = "evidence.json", "lease.json"
    proxy.intercept = lambda it, forward: REFUSED if it.command == "PUT" and it.path.endswith(optional) else forward()
    assert moves(runner.run(job)) == ["submit", "start", "compare", "complete"]


def test_outages_at_every_stage_are_no_deaths(shared, store, proxy):
    runner, job = queued(shared, store)
    refused = []

    def refuse_each_request_at_first(request, forward):
        if refused.count(asked := (request.command, request.path)) < (2 if "0003" in request.path else 1):
            refused.append(asked)
            return REFUSED
        return forward()

    proxy.intercept, ended = refuse_each_request_at_first, None
    while ended is None:  # as the worker does
        with suppress(Unreachable):
            ended = runner.run(job)
    assert moves(ended) == ["submit", "start", "compare", "complete"]
    assert {"PUT", "GET", "HEAD"} == {command for command, _ in refused}


def test_an_event_whose_answer_was_lost_is_known_as_ones_own(shared, store, proxy):
    runner, job = queued(shared, store)

    def lose_the_first_answer(request, forward):
        answer = forward()
        return REFUSED if request.command == "PUT" and "/events/" in request.path and answer[0] == 200 else answer

    proxy.intercept = lose_the_first_answer
    assert moves(runner.run(job)) == ["submit", "start", "compare", "complete"]


def test_a_lease_that_ran_out_in_an_outage_is_not_taken_at_once(shared, store, proxy):
    runner, job = queued(shared, store)
    runner.lease_seconds, job_store = 600, runner.job_store
    job = job_store.advance(job, "start", "owner")
    runner.leases.release(job, "owner")
    proxy.intercept = lambda request, forward: REFUSED
    with pytest.raises(Unreachable):
        runner.run(job)
    looks = []
    proxy.intercept = lambda request, forward: looks.append(request.path.endswith("lease.json")) or forward()
    waiting = threading.Thread(target=runner.run, args=(job,), daemon=True)
    waiting.start()
    wait_for("a second look at the lease", lambda: sum(looks) >= 2)
    job_store.finish(job_store.advance(job, "compare", "owner"), {"verdict": "fixed"}, "owner")
    waiting.join(60)
    assert moves(job_store.load(job.id)) == ["submit", "start", "compare", "complete"]


def test_writers_of_one_object_wait_their_turn_within_a_bound(store, proxy, monkeypatch):
    in_parallel(partial(store.put, "builds/live.json"), [b"1", b"2"])
    assert len(proxy.written) == 2
    monkeypatch.setattr(limits, "STORE_THROTTLED_ATTEMPTS", 2)
    proxy.intercept = lambda request, forward: (429, {}, b"")
    with pytest.raises(Unreachable, match="429"):
        store.put_once("other", b"")


def test_a_crash_loop_is_counted_whole_and_lets_the_round_end(store, proxy, tmp_path, monkeypatch):
    tap = Taps(tmp_path / "spool", monkeypatch).start()
    sidecar = Sidecar(tmp_path / "spool", store)
    failures = []

    def fail_again():
        tap.step()
        tap.fail(repeats=1 if failures else 0)
        failures.append(sidecar.tick())

    def fail_during_each_write(request, forward):
        if request.command == "PUT" and "/incidents/" in request.path.partition("/kreplay")[2] and len(failures) < 20:
            fail_again()
        return forward()

    fail_again()
    proxy.intercept = fail_during_each_write
    sidecar.sender.deliver()
    assert len(failures) < 20
    proxy.intercept = lambda request, forward: forward()
    sidecar.sender.deliver()
    [incident] = incidents.list_incidents(store)
    counted = sidecar.metrics.registry.get_sample_value(
        "kreplay_failures_total", {"service": "tiny", "kind": "logged_error"}
    )
    assert incident.as_json(store)["count"] == counted > 1


def test_a_segment_that_is_stored_again_after_a_failure_is_whole(store, proxy, tmp_path, monkeypatch):
    archive = ScriptedArchive(tmp_path, monkeypatch, store=store)
    proxy.intercept = lambda it, forward: REFUSED if it.path.endswith(".kreplay") else forward()
    with pytest.raises(Unreachable):
        archive.finished(10)
    proxy.intercept = lambda request, forward: forward()
    archive.store_due()
    assert sum(index.messages for index in archive.indexes()) == 10


def test_a_shadows_progress_is_spaced_and_optional(shared, store, proxy, monkeypatch):
    registry = BuildRegistry(JobStore(store), shared[2])
    build = FrozenBuild("fix", registry.look_up("fix").digest)
    job = group.Job(settings=tasks.Settings(0, math.inf, continuous=True), candidate=build, baseline=None)
    folder, attempts = group._folder("tiny", "0" * 20), []
    store.put(f"{folder}job.shadow", group._encoded(job))
    store.put(f"{folder}tasks/0.task.shadow", group._encoded(group.StoredTask(segments=[])))

    def play_many_segments(*arguments):
        for _ in range(30):
            arguments[-1]()
        return Tally()

    def refuse_progress(request, forward):
        return attempts.append(request) or REFUSED if "progress" in request.path else forward()

    monkeypatch.setattr(group, "play_task", play_many_segments)
    proxy.intercept = refuse_progress
    announcement = msgspec.json.encode(group.Announcement(service="tiny", shadow="0" * 20, task=0))
    assert group.answer_task(store, registry, announcement) == "played"
    assert 1 <= len(attempts) < 30
