"""A service, a sidecar process and Redis."""

import json
from pathlib import Path

import pytest
from support import journals
from support.daemons import start_sidecar, start_worker
from support.servers import Redis, wait_for
from support.taps import Taps

from kreplay.infra.metrics import Metrics
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.execution import replay
from kreplay.server.worker.lost import LostRuns
from kreplay.sidecar.main import Sidecar
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store import catalog

SERVICE = """
total = 0
for event in events():
    total += len(event)
    out(total)
    producer.poll(0)
"""


def resident_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def test_the_memory_of_tap_sidecar_and_redis_stops_growing(lab, redis):
    server, window, sizes = journals.client(redis.port), 500, {}
    sidecar, service = start_sidecar(lab, "--journal", redis.url), lab.run(lab.build(SERVICE), "--window", window)
    for windows in range(10, 61, 10):
        lab.feed([f"{number**9:x}"[:90] for number in range(10 * window)], boom=False)
        wait_for("the messages", lambda: sidecar.metric("recorded_messages_total") == windows * window)  # noqa: B023
        pid = Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text().split()[0]
        sizes[windows] = resident_bytes(pid), resident_bytes(sidecar.pid)
    recorded = sidecar.metric("recorded_bytes_total")
    print(sizes, recorded, sidecar.metric("window_bytes"))
    for process in (0, 1):  # had either kept what it recorded, it would have grown by more than all of that
        assert sizes[60][process] - sizes[20][process] < recorded / 2

    def in_redis():
        (run,) = RedisJournal(redis.url).runs()
        return sum(entry.size for entry in RedisJournal(redis.url).read(run.run).entries)

    wait_for("a trimmed stream", lambda: in_redis() < recorded / 3)
    assert server.dbsize() <= 5
    assert sidecar.metric("runs") == 1 and sidecar.metric("dropped_records_total") == 0
    assert sidecar.metric("snapshots_total") > 5 and window <= sidecar.metric("window_messages") < 20 * window


def test_capture_cuts_a_live_run_from_a_redis_with_tls_and_an_acl_user(lab):
    url, build = journals.secured(lab), lab.build(SERVICE)
    sidecar, service = start_sidecar(lab, "--journal", url), lab.run(build)
    lab.feed(["a", "bc", "def"], boom=False)

    def captured():
        status, rows = lab.ask("capture", "--service", "Tiny", "--journal", url, "--store", lab.store.url)
        return status == 0 and rows[0]["messages"] == 3 and rows[0]

    wait_for("the messages", lambda: sidecar.metric("recorded_messages_total") == 3)
    report = replay(catalog.load(lab.store, wait_for("a capture", captured)["id"]), build).as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("ok", 3)
    assert service.running and "word" not in sidecar.log and "unreachable" not in sidecar.log


def test_a_pod_that_vanishes_is_found_by_the_worker_and_replayed(own_broker_lab):
    lab = own_broker_lab
    redis, build = Redis(lab, name="valkey-server"), lab.build(SERVICE)
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        lab.broker.create_topic(topic)
    sidecar, service = start_sidecar(lab, "--journal", redis.url), lab.run(build)
    lab.feed(["a", "bc", "def"], boom=False)
    asking = "capture", "--service", "tiny", "--journal", redis.url, "--store", lab.folder / "other"
    wait_for("the messages", lambda: sidecar.metric("recorded_messages_total") == 3)
    wait_for("them in Redis", lambda: (answer := lab.ask(*asking))[0] == 0 and answer[1][0]["messages"] == 3)
    sidecar.kill()
    service.kill()
    start_worker(lab, build, "--journal", redis.url, "--lost-after", "0.5")
    result = json.loads(wait_for("a result", lambda: lab.read(RESULTS_TOPIC))[0].value())
    assert (result["verdict"], result["outputs"]["identical"]) == ("ok", 3)
    assert [(it["failure"]["kind"], it["id"]) for it in lab.incidents()] == [("lost", result["fixture"])]


@pytest.fixture
def silent_run(lab, redis, monkeypatch):
    """A journal with a run whose heartbeat never changes."""
    Taps(lab.spool, monkeypatch).start().step()
    sidecar, journal = Sidecar(lab.spool, lab.store), RedisJournal(redis.url)
    sidecar.tick()
    window = sidecar._journal.read("run-0")
    journal.append("run-0", window.entries)
    journal.describe(window.info)
    return journal


def test_while_redis_is_full_no_run_is_taken_for_lost(lab, redis, silent_run):
    watcher = LostRuns(silent_run, lab.store, Metrics("worker"), 0, print)
    watcher.look()
    journals.client(redis.port).config_set("maxmemory", 1)
    with pytest.raises(Unreachable):
        watcher.look()
    assert lab.incidents() == []


def test_a_lost_runs_trigger_outlasts_an_outage_of_the_broker(lab, silent_run):
    attempts = []

    def announce(fixture):
        attempts.append(fixture.id)
        if len(attempts) == 1:
            raise Unreachable("the broker is down")

    watcher = LostRuns(silent_run, lab.store, Metrics("worker"), 0, announce)
    watcher.look()
    with pytest.raises(Unreachable):
        watcher.look()
    for _ in range(3):
        watcher.look()
    assert attempts == [lab.fixture().id] * 2 and lab.incidents()[0]["count"] == 1
