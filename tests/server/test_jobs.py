"""Replay jobs, run on real builds."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support.lab import Lab
from support.studio import payments, serve

from kreplay.model.lifecycle import ConfigurationChanged, Conflict
from kreplay.model.triggers import Trigger
from kreplay.server.jobs import runner as running
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.dispatch import trigger_for
from kreplay.server.jobs.runner import JobRunner
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JobStore
from kreplay.server.worker.handler import TriggerHandler
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("payments"), broker) as lab:
        yield payments(lab)


class Rig:
    def __init__(self, folder, recording, builds):
        self.recording, self.fixture, self.builds = recording, recording.fixture, dict(builds)
        self.store = Store(str(folder), create=True)
        catalog.save(self.store, self.fixture)
        self.job_store = JobStore(self.store)
        self.add()

    def add(self, name=None, *replacements):
        if name:
            self.builds[name] = replace(self.recording.edited(*replacements), name=name)
        registry = BuildRegistry(self.job_store, self.builds)
        self.jobs, self.runner = JobService(self.job_store, registry), JobRunner(self.job_store, registry)

    def create(self, build, dry_run=False, **fields):
        return self.jobs.create(Trigger(self.fixture.id, build, **fields), self.fixture, "ann", dry_run)[0]

    def queue(self, build, **fields):
        return self.jobs.submit(self.create(build, **fields), "ann")

    def result(self, build, **fields):
        return self.jobs.result(self.runner.run(self.queue(build, **fields)))

    def answer(self, **fields):
        return TriggerHandler(self.store, self.builds).handle(
            json.dumps({"fixture": self.fixture.id, **fields}).encode(), ""
        )


@pytest.fixture
def rig(tmp_path, recorded):
    return Rig(tmp_path, *recorded)


def changes(result):
    return {row["metric"].partition(":t")[0]: row["change"] for row in result["drift"]["rows"]}


def test_a_plain_trigger_has_the_whole_lifecycle(rig):
    before = rig.store.get(catalog.key_of(rig.fixture.id))
    result = rig.answer(build="recorded", actor="ann", metadata={"ticket": 7})
    job = rig.job_store.load(result["replay_id"])
    assert [event.state for event in job.events] == ["queued", "running", "comparing", "completed"]
    assert (result["build"], result["verdict"], result["actor"]) == ("live", "still_failing", "ann (by trigger)")
    assert (result["metadata"], result["drift"]["severity"]) == ({"ticket": "7"}, "none")
    assert rig.answer(build="live") == result and rig.job_store.load(job.id) == job
    assert rig.store.get(catalog.key_of(rig.fixture.id)) == before
    for move in (rig.jobs.submit, rig.jobs.cancel):
        with pytest.raises(Conflict):
            move(job, "ann")
    for key in rig.store.keys("replays/") + rig.store.keys("results/"):  # which is how `delete` finds them
        assert json.loads(rig.store.get(key))["fixture"] == rig.fixture.id


def test_a_triggers_unknown_fields_are_named_in_its_own_result(rig):
    mistyped = rig.answer(build="fix", baseline="live", **{"\x1b[2J": 1})
    guesses = [{"name": "baseline", "did_you_mean": "baseline_build"}, {"name": "\\x1b[2J", "did_you_mean": None}]
    assert mistyped["unknown_fields"] == guesses and "Did you mean baseline_build?" in mistyped["warnings"][0]
    plain = rig.answer(build="fix")
    assert plain["replay_id"] == mistyped["replay_id"] and "unknown_fields" not in plain
    assert rig.answer(biuld="fix")["unknown_fields"] == [{"name": "biuld", "did_you_mean": "build"}]


def test_a_dry_run_reserves_nothing_and_a_key_binds_one_request(rig):
    before = rig.store.keys("")
    tried = rig.create("live", dry_run=True, idempotency_key="k")
    assert rig.store.keys("") == before and tried.state == "ready"
    first = rig.create("fix", idempotency_key="k", reason="why")
    assert rig.create("FIX", idempotency_key="k", reason="why") == first
    for other in ({"build": "live", "reason": "why"}, {"build": "fix", "reason": "another", "dry_run": True}):
        with pytest.raises(Conflict, match=first.id):
            rig.create(idempotency_key="k", **other)
    assert rig.answer(build="live", idempotency_key="k")["error"]["code"] == "conflict"
    assert rig.create("fix").id != rig.create("fix").id


def test_a_retry_has_the_frozen_configuration_and_refuses_a_changed_build(rig, tmp_path):
    flag = tmp_path / "mended"
    rig.add("shaky", "def pay", f"assert os.stat({str(flag)!r})\ndef pay")
    failure = rig.answer(build="shaky", allow=["field:cents"])
    failed = rig.job_store.load(failure["failed_replay"])
    assert (failure["error"]["code"], failed.state) == ("build_did_not_start", "failed")
    assert failure["replay_id"] != failed.id and rig.job_store.result(failed.id) is None

    extra = rig.builds["shaky"].folder / "extra.py"
    extra.touch()
    with pytest.raises(ConfigurationChanged, match="shaky has changed"):
        rig.jobs.submit(failed, "ann")
    extra.unlink()
    queued = rig.jobs.submit(failed, "ann")
    extra.touch()
    refused = rig.runner.run(queued)
    assert refused.events[-1].error["code"] == "configuration_changed"
    extra.unlink()
    flag.touch()
    result = TriggerHandler(rig.store, rig.builds).handle(trigger_for(rig.jobs.submit(refused, "ann")), "")
    assert (result["replay_id"], result["verdict"]) == (failed.id, "still_failing")
    assert rig.job_store.load(failed.id).spec.configuration.rules == ("field:cents",)


def test_another_worker_takes_over_once_the_lease_lapses(rig):
    stalled = rig.job_store.advance(rig.queue("fix"), "start", "gone")
    rig.runner.leases.renew(stalled, "gone", 600)
    thread = threading.Thread(target=rig.runner.run, args=(stalled,), daemon=True)
    thread.start()
    thread.join(0.7)
    assert rig.job_store.load(stalled.id) == stalled
    rig.runner.leases.renew(stalled, "gone", 0.1)
    thread.join(60)
    done = rig.job_store.load(stalled.id)
    assert (done.state, done.attempts, done.events[2].move) == ("completed", 2, "take_over")
    assert rig.job_store.advance(stalled, "compare", "gone") is None


def test_workers_that_race_for_a_job_run_it_once(rig):
    queued = rig.queue("fix")
    runners = [JobRunner(rig.job_store, rig.runner.registry) for _ in range(4)]
    with ThreadPoolExecutor(len(runners)) as pool:
        ended = list(pool.map(lambda runner: runner.run(queued), runners))
    assert {(job.state, job.attempts) for job in ended} == {("completed", 1)}


def test_a_replay_that_kills_its_workers_is_given_up(rig):
    job = rig.queue("fix")
    for move in ("start", "take_over", "compare", "take_over", "take_over"):
        job = rig.job_store.advance(job, move, "gone")
    rig.runner.leases.release(job, "gone")
    assert "one worker after another" in rig.runner.run(job).events[-1].error["message"]


def test_a_result_whose_writer_died_is_kept(rig):
    job = rig.job_store.advance(rig.job_store.advance(rig.queue("fix"), "start", "gone"), "compare", "gone")
    kept = rig.job_store.save_result(job.id, {"verdict": "fixed"})
    done = rig.runner.run(job)
    assert (done.state, done.attempts, rig.jobs.result(done)) == ("completed", 1, kept)


def test_cancelling_stops_the_variants_and_keeps_the_evidence(rig, lab, monkeypatch):
    job, real, finished = rig.queue("fix", baseline_build="live"), running.diff, []

    def cancel_meanwhile(*arguments, **options):
        rig.jobs.cancel(rig.job_store.load(job.id), "bob")
        finished.append(real(*arguments, **options))

    monkeypatch.setattr(running, "diff", cancel_meanwhile)
    ended = rig.runner.run(job)
    result = rig.jobs.result(ended)
    assert (ended.state, result["verdict"], finished) == ("cancelled", "cancelled", [])
    assert result["evidence"]["outputs"]["identical"] == 3 and result["evidence"]["scorecard"]
    assert TriggerHandler(rig.store, rig.builds).handle(trigger_for(job), "") == result
    lab.store = rig.store
    assert b'<p class="word">no verdict</p>' in serve(lab).send("GET", f"/replays/{job.id}").body


def test_baselines_reviews_and_lineage(rig):
    paid = ("paid=sum(*.out:cents) higher",)
    first = rig.result("fix", metrics=paid, scorecard="Good")
    assert changes(first) == {
        "failures": "improved",
        "dead_letters": "unchanged",
        "outputs": "improved",
        "own:paid": "unchanged",
        "step_ms": "new",
    }
    rig.add("stingy", 'event["amount"] * 100', '(event["amount"] or 0) * 50')
    second = rig.result("stingy", metrics=paid, compare_to="good", parent=first["replay_id"])
    assert (changes(second)["own:paid"], second["drift"]["severity"]) == ("regressed", "high")
    assert second["details"]["steps"][0]["outputs"][0]["fields"] == [
        {"field": "value.cents", "old": "100", "new": "50"}
    ]
    assert "own:paid" in rig.result("fix", metrics=("paid=sum(*.out:cetns)",))["drift"]["note"]
    other_metrics = rig.result("fix", compare_to="latest")["drift"]
    assert (other_metrics["baseline"], other_metrics["severity"]) == (None, None)
    assert "No compatible baseline" in other_metrics["note"]

    job = rig.job_store.load(second["replay_id"])
    rig.jobs.review(job, "own:paid", "explained", "half price", "bob")
    assert rig.jobs.describe(job)["reviews"][0]["mark"] == "explained"
    assert rig.jobs.result(job) == second
    into = [(edge["from"], edge["kind"]) for edge in rig.jobs.lineage(job)["edges"] if edge["to"] == job.id]
    assert into == [(first["replay_id"], "followed"), (first["replay_id"], "baseline")]


def test_the_command_line(rig, lab):
    def ask(verb, *words):
        done = lab.kreplay("replays", verb, "--json", *words, env={"KREPLAY_STORE": rig.store.url})
        return done.returncode, json.loads(done.stdout)

    build = ["--build", f"fix={rig.builds['fix'].folder}"]
    _, made = ask("create", rig.fixture.id[:6], *build, "--reason", "why\x1b[2J", "--metadata", "a=b")
    job = made["replay_id"][:8]
    assert (made["state"], made["metadata"]) == ("ready", {"a": "b"})
    assert ask("result", job)[1]["error"]["code"] == "conflict"
    status, result = ask("submit", job, *build)
    assert (status, result["verdict"]) == (0, "fixed")
    assert ask("review", job, "failures", "Improved")[1]["mark"] == "improved"
    for words, shown in [(["list"], "why\\x1b"), (["result", job], "drift: none"), (["lineage", job], "fixed")]:
        assert shown in lab.kreplay("replays", *words, "--store", rig.store.url).stdout
