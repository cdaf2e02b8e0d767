"""`kreplay shadow --since`, on the archive of a real service: on cores, on workers, in Studio and in CI."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.daemons import start_worker
from support.lab import KREPLAY, Lab, Recording
from support.samples import GOLDEN
from support.servers import ROOT, wait_for
from support.studio import serve

from kreplay.infra.kafka import Sender, settings_from
from kreplay.model import limits
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.builds import Build
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.store import JobStore
from kreplay.server.shadow import group, pull_requests, reports, tasks
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.storage.archive import coverage, expiry
from kreplay.storage.archive import index as indexes
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store
from kreplay.tools.demo.broker import MockBroker
from kreplay.tools.mcp.bounds import bounded
from kreplay.tools.mcp.workspace import Workspace

MESSAGES = 60
TOTALS = """
totals = {}
for event in events():
    total = totals[event["user"]] = totals.get(event["user"], 0) + event["amount"]
    out({"user": event["user"], "total": total, "fee": 30, "at": time.time()})
"""
FEE = '"fee": 30', '"fee": 30 if event["n"] % 20 != 7 else "<b>`none`|"'


@pytest.fixture(scope="module")
def archived(tmp_path_factory):
    """A run of 60 messages in three or more segments, archived while the service still runs."""
    broker = MockBroker()
    with Lab(tmp_path_factory.mktemp("archived"), broker) as lab, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(limits, "SEGMENT_BYTES", 5000)
        sidecar, stop = Sidecar(lab.spool, lab.store, archive=ArchiveSettings(3600)), threading.Event()
        thread = threading.Thread(target=sidecar.serve, args=(stop,))
        thread.start()
        lab.feed([{"n": n, "user": f"u{n % 3}", "amount": 1} for n in range(MESSAGES)], boom=False)
        build = lab.build(TOTALS)
        service = lab.run(build, "--window", 10)
        wait_for("the outputs", lambda: len(lab.read(lab.out)) == MESSAGES)
        service.stop()
        stop.set()
        thread.join()
        monkeypatch.undo()
        yield Recording(lab, None, build, service, (build.folder / "service.py").read_text())
    broker.close()


def shadow(archived, build, baseline=None, store=None, since=0, strict=False, **settings):
    store, settings = store or archived.lab.store, tasks.Settings(since, math.inf, **settings)
    request = reports.Request("tiny", build.name, baseline and baseline.name, settings, strict)
    return reports.run(store, request, partial(tasks.on_cores, store, settings, build, baseline, 1))


def changed(report):
    return {it["field"]: it["changed"] for it in report["fields"]}


def unjudged(report):
    return {it["reason"]: it["messages"] for it in report["unjudged"]}


def copy_of_store(archived, folder):
    return Store(str(shutil.copytree(archived.lab.store.url, folder / "store", dirs_exist_ok=True)))


def test_the_recorded_build_passes_on_every_message(archived):
    report = shadow(archived, archived.build)
    assert (report["verdict"], report["messages"], report["outputs"]["compared"]) == ("ok", MESSAGES, MESSAGES)
    assert report["segments"] >= 3 and report["unchecked"] == []
    empty = shadow(archived, archived.build, since=4e9)
    assert empty["verdict"] == "unverified" and empty["notes"][0].startswith("The whole archive reaches from 20")


def test_a_changed_field_is_counted_and_can_be_allowed_or_be_in_the_baseline(archived):
    fee = archived.edited(*FEE)
    report = shadow(archived, fee)
    assert (report["verdict"], changed(report)) == ("diverged", {"value.fee": 3})
    assert report["fields"][0]["example"]["at"]["offset"] == 7
    assert "none" not in pull_requests.as_markdown(report) and "`none`" in pull_requests.as_junit(report).decode()
    allowed = shadow(archived, fee, allow=(report["fields"][0]["rule"],))
    assert (allowed["verdict"], allowed["outputs"]["allowed"], allowed["rules"]) == ("ok", 3, ["field:fee"])
    both = archived.edited(*FEE, '"total": total', '"total": total + (event["n"] == 59)')
    assert changed(shadow(archived, both, baseline=fee)) == {"value.total": 1}


def test_failures_are_told_apart_and_what_follows_them_is_not_judged(archived):
    checks = '    assert event["n"] not in (2, 58)\n    1 / (event["n"] - 30)\n    out('
    report = shadow(archived, archived.edited("    out({", checks + "{"))
    failures = [(it["type"], it["count"], it["first"]["offset"]) for it in report["failures"]]
    assert (report["verdict"], failures) == ("new_failure", [("AssertionError", 2, 2), ("ZeroDivisionError", 1, 30)])
    assert report["messages"] + unjudged(report)["after_failure"] == MESSAGES


def test_only_continuous_shows_a_change_that_builds_up(archived):
    counts = (
        "totals = {}",
        "totals, seen = {}, []",
        "    out({",
        "    seen.append(1)\n    assert len(seen) <= 50\n    out({",
    )
    leaking = archived.edited(*counts)
    assert shadow(archived, leaking)["verdict"] == "ok"
    assert shadow(archived, leaking, continuous=True)["failures"][0]["first"]["offset"] == 50
    same = shadow(archived, archived.build, continuous=True)
    assert (same["verdict"], same["messages"], same["unchecked"]) == ("ok", MESSAGES, [])


def test_what_cannot_be_judged_is_no_pass(archived, tmp_path):
    asks = (
        'if event["n"] == 58:\n        __import__("urllib.request").request.urlopen("http://127.0.0.1:9/")\n    out({'
    )
    report = shadow(archived, archived.edited("out({", asks))
    assert (report["verdict"], unjudged(report)) == ("incomplete", {"incomplete": 2})
    store = copy_of_store(archived, tmp_path)
    second = coverage.read_indexes(store, "tiny", 0, math.inf)[1][1]
    store.put(catalog.segment_key(second.fixture), b"damaged")
    assert unjudged(shadow(archived, archived.build, store=store)) == {"unreadable": second.messages}
    store.delete(next(it.key for it in indexes.listing(store, "tiny") if it.fixture == second.fixture))
    report = shadow(archived, archived.build, store=store, strict=True)
    assert (report["verdict"], report["unchecked"]) == ("unverified", ["the traffic in 1 gap"])


def test_run_archives_by_itself_and_the_recorded_build_is_not_blamed_for_what_was_not_recorded(lab):
    body = (
        "import ctypes\nfor event in events():\n    out(event and ctypes.CDLL(None).getpid())\n    if event == 3: break"
    )
    build = lab.build(body + "\nproducer.flush()")
    lab.feed([0, 0, 2, 3], boom=False)
    own = "--service", "tiny", "--store", lab.store.url, "--archive", "1h"
    assert lab.kreplay("run", *own, "--", *build.command, cwd=build.folder, env=lab.env).returncode == 0
    report = shadow(Recording(lab, None, build, None, ""), build)
    assert (report["verdict"], report["messages"], unjudged(report)) == ("incomplete", 2, {"not_reproduced": 2})


def test_run_says_when_an_archive_has_a_size_and_no_duration(lab):
    def said(*options):
        return lab.kreplay("run", "--store", lab.store.url, *options, "--", "true").stderr

    assert "the archive stays off" in said("--archive-size", "1GiB")
    assert "the archive stays off" not in said() + said("--archive-size", "1GiB", "--archive", "1h")


def test_handlers_that_run_behind_the_polls_are_compared_by_key(lab):
    body = """
        import queue, threading
        work = queue.Queue()
        def handle():
            while (event := work.get()) != "end":
                time.sleep(0.01)
                out({"n": event, "fee": 30})
        worker = threading.Thread(target=handle)
        worker.start()
        for event in events():
            work.put(event)
            if event == "end":
                break
        worker.join()
        producer.flush()
    """
    build = lab.build(body)
    lab.feed([*range(12), "end"], boom=False)
    own = "--service", "tiny", "--store", lab.store.url, "--archive", "1h"
    assert lab.kreplay("run", *own, "--", *build.command, cwd=build.folder, env=lab.env).returncode == 0
    archived = Recording(lab, None, build, None, (build.folder / "service.py").read_text())
    same = shadow(archived, build)
    assert (same["verdict"], same["messages"], same["outputs"]["compared"]) == ("ok", 13, 12), same
    fee = archived.edited('"fee": 30', '"fee": 30 + (event == 5)')
    assert changed(shadow(archived, fee)) == changed(shadow(archived, fee, baseline=build)) == {"value.fee": 1}


def test_an_agent_finds_a_message_and_tries_a_build(archived):
    workspace = Workspace(archived.lab.folder.resolve(), archived.lab.store.url)
    [hit] = workspace.find("tiny", f"{archived.lab.into}:0:7", "", "", "", "", 10)["items"]
    report = bounded(workspace.shadow("tiny", "1h", "", archived.edited(*FEE).name, "", True))
    assert report["fields"][0]["example"]["untrusted_data"]["at"]["seq"] == hit["seq"]


def test_the_recipe_for_ci_and_its_report_in_studio(archived, lab):
    copy_of_store(archived, lab.folder)
    repo = Path(shutil.copytree(archived.build.folder, lab.folder / "repo"))
    git = "git", "-c", "user.name=a", "-c", "user.email=a@example.com"
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "live"]):
        subprocess.run([*git, *words], cwd=repo, check=True)
    shutil.copy(archived.edited(*FEE).folder / "service.py", repo)
    [script] = re.findall(r"```sh\n(# ci/shadow.sh\n.*?)```", (ROOT / "docs/archive.md").read_text(), re.DOTALL)
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "KREPLAY_STORE": lab.store.url, "KREPLAY_JOBS": "2"}
    env |= {"KREPLAY_SERVICE": "tiny", "BASE": "main", "GITHUB_STEP_SUMMARY": str(repo / "summary.md")}
    done = subprocess.run(["sh", "-c", script], cwd=repo, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "3 of 60" in done.stdout, done.stdout + done.stderr
    assert "<code>value.fee</code> | 3 of 60" in (repo / "summary.md").read_text()
    assert len(ElementTree.parse(repo / "shadow.xml").findall(".//failure")) == 2

    api = serve(lab, tokens=f"own viewer tiny {'a' * 16}\nother viewer billing {'b' * 16}\n")
    own, other = api.as_("a" * 16), api.as_("b" * 16)
    [listed] = own.get("/shadows").json["items"]
    assert changed(own.get(f"/shadows/{listed['id']}").json) == {"value.fee": 3}
    assert listed["id"].encode() in own.send("GET", "/shadows").body
    assert b"&lt;b&gt;`none`" in own.send("GET", f"/shadows/{listed['id']}").body
    assert other.get("/shadows").json["items"] == [] and other.get(f"/shadows/{listed['id']}").status == 404


def test_workers_share_a_shadow_survive_a_kill_and_answer_a_trigger_meanwhile(archived, own_broker_lab):
    lab = own_broker_lab
    store = copy_of_store(archived, lab.folder)
    for topic, partitions in ((TRIGGERS_TOPIC, 1), (RESULTS_TOPIC, 1), (group.TOPIC, 2)):
        lab.broker.create_topic(topic, partitions)
    gate = lab.folder / "gate"  # until it exists, the build stalls in the first segment
    stall = f'while event["n"] == 1 and not __import__("ctypes").CDLL(None).access({bytes(gate)!r}, 0) == 0:\n'
    build = archived.edited(*FEE, "out({", stall + '        __import__("ctypes").CDLL(None).usleep(50_000)\n    out({')
    first = start_worker(lab, build)
    wait_for("the worker's build", lambda: store.keys("builds/"))
    options = "--service", "tiny", "--store", store.url, "--since", "1h", "--bootstrap", lab.broker.address
    assert lab.ask("shadow", *options, "--build", "other")[1]["error"]["hint"] == "The builds are: live."
    command = lab.start("shadow", *KREPLAY, "shadow", *options, "--build", "live", "--hang-after", 300, "--json")
    threads = Path(f"/proc/{first.pid}/task")
    wait_for("a task under way", lambda: any(it.read_text() for it in threads.glob("*/children")), 60)

    last = coverage.read_indexes(store, "tiny", 0, math.inf)[1][-1].fixture
    trigger = json.dumps({"fixture": last, "build": "live"}).encode()
    Sender(settings_from(lab.broker.address)).send(TRIGGERS_TOPIC, "", trigger)
    wait_for("the trigger's result", lambda: lab.read(RESULTS_TOPIC), 60)
    assert command.running
    first.kill()
    gate.touch()
    start_worker(lab, build)
    assert command.wait(120) == 1
    report = json.loads(command.log[command.log.index("{\n") :])
    assert (report["messages"], changed(report)) == (MESSAGES, {"value.fee": 3})
    assert [key for key in store.keys("shadows/") if "/jobs/" in key] == []
    expiry.expire(store, "tiny/", math.inf)
    assert store.keys("segments/") == [] and catalog.load(store, last).steps, "a replay's fixture has expired"


def test_a_job_and_a_report_of_the_first_format(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # the job names `python3`
    monkeypatch.setattr("kreplay.server.jobs.builds.EVALUATOR", 2)  # the rules that the job was made for
    store = Store(str(shutil.copytree(GOLDEN / "archive", tmp_path / "store")))
    build = Build("live", tmp_path / "store/build", ["python3", "service.py"])
    [report] = reports.newest_first(store)
    assert "ok" in pull_requests.as_markdown(report) and report["messages"] == 20
    registry, announcement = BuildRegistry(JobStore(store), {"live": build}), store.get("announcement.json")
    [answer] = [key for key in store.keys("shadows/") if key.endswith(".answer.shadow")]
    stored = indexes.fetch(store, answer, group.Answer).tally
    assert group.answer_task(store, registry, announcement) == "skipped"
    store.delete(answer)
    assert group.answer_task(store, registry, announcement) == "played"
    again = indexes.fetch(store, answer, group.Answer).tally
    assert (again.verdict, again.messages, again.outputs) == ("ok", stored.messages, stored.outputs)
    assert group.answer_task(store, registry, b'{"shadow": "../..", "service": "tiny", "task": 0}') == "error"
