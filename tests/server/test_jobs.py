"""Replays on record, on real builds."""

import json
import threading
from dataclasses import replace

import pytest
from support.governed import payments, serve
from support.lab import Lab

from kreplay.model.lifecycle import ConfigurationChanged, Conflict
from kreplay.model.triggers import Trigger
from kreplay.server.jobs import runner as running
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.leases import StoreLeases
from kreplay.server.jobs.replays import Replays, trigger_for
from kreplay.server.jobs.runner import Runner
from kreplay.server.jobs.store import JobStore
from kreplay.server.worker.answers import Answerer
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("payments"), broker) as lab:
        yield payments(lab)


class Bench:
    def __init__(self, folder, recording, builds):
        self.recording, self.fixture, self.builds = recording, recording.fixture, dict(builds)
        self.store = Store(str(folder), create=True)
        catalog.save(self.store, self.fixture)
        self.ledger = JobStore(self.store)
        self.add()

    def add(self, name=None, *replacements):
        if name:
            self.builds[name] = replace(self.recording.edited(*replacements), name=name)
        shelf = BuildRegistry(self.ledger, self.builds)
        self.replays, self.runner = Replays(self.ledger, shelf), Runner(self.ledger, shelf, StoreLeases(self.ledger))

    def create(self, build, dry_run=False, **fields):
        return self.replays.create(Trigger(self.fixture.id, build, **fields), self.fixture, "ann", dry_run)[0]

    def queue(self, build, **fields):
        return self.replays.submit(self.create(build, **fields), "ann")

    def result(self, build, **fields):
        return self.replays.result(self.runner.run(self.queue(build, **fields)))

    def answer(self, **fields):
        return Answerer(self.store, self.builds).answer(json.dumps({"fixture": self.fixture.id, **fields}).encode(), "")


@pytest.fixture
def bench(tmp_path, recorded):
    return Bench(tmp_path, *recorded)


def changes(result):
    return {row["metric"].partition(":t")[0]: row["change"] for row in result["drift"]["rows"]}


def test_a_plain_trigger_has_the_whole_lifecycle(bench):
    before = bench.store.get(catalog.key_of(bench.fixture.id))
    result = bench.answer(build="recorded", actor="ann", metadata={"ticket": 7})
    replay = bench.ledger.load(result["replay_id"])
    assert [event.state for event in replay.events] == ["queued", "running", "comparing", "completed"]
    assert (result["build"], result["verdict"], result["actor"]) == ("live", "still_failing", "ann (by trigger)")
    assert (result["metadata"], result["drift"]["severity"]) == ({"ticket": "7"}, "none")
    assert bench.answer(build="live") == result and bench.ledger.load(replay.id) == replay
    assert bench.store.get(catalog.key_of(bench.fixture.id)) == before
    for move in (bench.replays.submit, bench.replays.cancel):
        with pytest.raises(Conflict):
            move(replay, "ann")
    for key in bench.store.keys("replays/") + bench.store.keys("results/"):  # which is how `delete` finds them
        assert json.loads(bench.store.get(key))["fixture"] == bench.fixture.id


def test_a_dry_run_reserves_nothing_and_a_key_binds_one_request(bench):
    before = bench.store.keys("")
    tried = bench.create("live", dry_run=True, idempotency_key="k")
    assert bench.store.keys("") == before and tried.state == "ready"
    first = bench.create("fix", idempotency_key="k", reason="why")
    assert bench.create("FIX", idempotency_key="k", reason="why") == first
    for other in ({"build": "live", "reason": "why"}, {"build": "fix", "reason": "another", "dry_run": True}):
        with pytest.raises(Conflict, match=first.id):
            bench.create(idempotency_key="k", **other)
    assert bench.answer(build="live", idempotency_key="k")["error"]["code"] == "conflict"
    assert bench.create("fix").id != bench.create("fix").id


def test_a_retry_has_the_frozen_configuration_and_refuses_a_changed_build(bench, tmp_path):
    flag = tmp_path / "mended"
    bench.add("shaky", "def pay", f"assert os.stat({str(flag)!r})\ndef pay")
    failure = bench.answer(build="shaky", allow=["field:cents"])
    failed = bench.ledger.load(failure["failed_replay"])
    assert (failure["error"]["code"], failed.state) == ("build_did_not_start", "failed")
    assert failure["replay_id"] != failed.id and bench.ledger.result(failed.id) is None

    extra = bench.builds["shaky"].folder / "extra.py"
    extra.touch()
    with pytest.raises(ConfigurationChanged, match="shaky has changed"):
        bench.replays.submit(failed, "ann")
    extra.unlink()
    queued = bench.replays.submit(failed, "ann")
    extra.touch()
    refused = bench.runner.run(queued)
    assert refused.events[-1].error["code"] == "configuration_changed"
    extra.unlink()
    flag.touch()
    result = Answerer(bench.store, bench.builds).answer(trigger_for(bench.replays.submit(refused, "ann")), "")
    assert (result["replay_id"], result["verdict"]) == (failed.id, "still_failing")
    assert bench.ledger.load(failed.id).charter.configuration.rules == ("field:cents",)


def test_another_worker_takes_over_once_the_lease_lapses(bench):
    stalled = bench.ledger.advance(bench.queue("fix"), "start", "gone")
    assert bench.runner.leases.hold(stalled, "gone", 600)
    thread = threading.Thread(target=bench.runner.run, args=(stalled,), daemon=True)
    thread.start()
    thread.join(0.7)
    assert bench.ledger.load(stalled.id) == stalled
    bench.runner.leases.hold(stalled, "gone", 0.1)
    thread.join(60)
    done = bench.ledger.load(stalled.id)
    assert (done.state, done.attempts, done.events[2].move) == ("completed", 2, "take_over")
    assert bench.ledger.advance(stalled, "compare", "gone") is None


def test_a_replay_that_kills_its_workers_is_given_up(bench):
    replay = bench.queue("fix")
    for move in ("start", "take_over", "compare", "take_over", "take_over"):
        replay = bench.ledger.advance(replay, move, "gone")
    assert "one worker after another" in bench.runner.run(replay).events[-1].error["message"]


def test_a_result_whose_writer_died_is_kept(bench):
    replay = bench.ledger.advance(bench.ledger.advance(bench.queue("fix"), "start", "gone"), "compare", "gone")
    kept = bench.ledger.keep_result(replay.id, {"verdict": "fixed"})
    done = bench.runner.run(replay)
    assert (done.state, done.attempts, bench.replays.result(done)) == ("completed", 1, kept)


def test_cancelling_stops_the_variants_and_keeps_the_evidence(bench, lab, monkeypatch):
    replay, real, finished = bench.queue("fix", baseline_build="live"), running.diff, []

    def cancel_meanwhile(*arguments, **options):
        bench.replays.cancel(bench.ledger.load(replay.id), "bob")
        finished.append(real(*arguments, **options))

    monkeypatch.setattr(running, "diff", cancel_meanwhile)
    ended = bench.runner.run(replay)
    result = bench.replays.result(ended)
    assert (ended.state, result["verdict"], finished) == ("cancelled", "cancelled", [])
    assert result["evidence"]["outputs"]["identical"] == 3 and result["evidence"]["scorecard"]
    assert Answerer(bench.store, bench.builds).answer(trigger_for(replay), "") == result
    lab.store = bench.store
    assert b'<p class="word">no verdict</p>' in serve(lab).send("GET", f"/replays/{replay.id}").body


def test_baselines_reviews_and_lineage(bench):
    paid = ("paid=sum(*.out:cents) higher",)
    first = bench.result("fix", metrics=paid, scorecard="Good")
    assert changes(first) == {
        "failures": "improved",
        "dead_letters": "unchanged",
        "outputs": "improved",
        "own:paid": "unchanged",
        "step_ms": "new",
    }
    bench.add("stingy", 'event["amount"] * 100', '(event["amount"] or 0) * 50')
    second = bench.result("stingy", metrics=paid, compare_to="good", parent=first["replay_id"])
    assert (changes(second)["own:paid"], second["drift"]["severity"]) == ("regressed", "high")
    assert second["details"]["steps"][0]["outputs"][0]["fields"] == [
        {"field": "value.cents", "old": "100", "new": "50"}
    ]
    assert "own:paid" in bench.result("fix", metrics=("paid=sum(*.out:cetns)",))["drift"]["note"]
    other_metrics = bench.result("fix", compare_to="latest")["drift"]
    assert (other_metrics["baseline"], other_metrics["severity"]) == (None, None)
    assert "No compatible baseline" in other_metrics["note"]

    replay = bench.ledger.load(second["replay_id"])
    bench.replays.review(replay, "own:paid", "explained", "half price", "bob")
    assert bench.replays.describe(replay)["reviews"][0]["mark"] == "explained"
    assert bench.replays.result(replay) == second
    into = [(edge["from"], edge["kind"]) for edge in bench.replays.lineage(replay)["edges"] if edge["to"] == replay.id]
    assert into == [(first["replay_id"], "followed"), (first["replay_id"], "baseline")]


def test_the_command_line(bench, lab):
    def ask(verb, *words):
        done = lab.kreplay("replays", verb, "--json", *words, env={"KREPLAY_STORE": bench.store.url})
        return done.returncode, json.loads(done.stdout)

    build = ["--build", f"fix={bench.builds['fix'].folder}"]
    _, made = ask("create", bench.fixture.id[:6], *build, "--reason", "why\x1b[2J", "--metadata", "a=b")
    replay = made["replay_id"][:8]
    assert (made["state"], made["metadata"]) == ("ready", {"a": "b"})
    assert ask("result", replay)[1]["error"]["code"] == "conflict"
    status, result = ask("submit", replay, *build)
    assert (status, result["verdict"]) == (0, "fixed")
    assert ask("review", replay, "failures", "Improved")[1]["mark"] == "improved"
    for words, shown in [(["list"], "why\\x1b"), (["result", replay], "drift: none"), (["lineage", replay], "fixed")]:
        assert shown in lab.kreplay("replays", *words, "--store", bench.store.url).stdout
