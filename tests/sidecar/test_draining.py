"""The sidecar, driven tick by tick from a scripted ring."""

import json
import os
import signal
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import journals
from support.servers import wait_for
from support.taps import Taps, metric

from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.sidecar.main import Sidecar
from kreplay.storage.journal.streams import RedisJournal
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from kreplay.tap.core import limits as tap_limits
from kreplay.tap.core import ring, wire


@pytest.fixture
def taps(lab, monkeypatch):
    return Taps(lab.spool, monkeypatch)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def serve(lab, sidecar):
    stop = threading.Event()
    thread = threading.Thread(target=sidecar.serve, args=(stop,))
    thread.start()
    lab.callback(thread.join)
    lab.callback(stop.set)


def test_the_journal_and_the_sidecars_memory_stop_growing(lab, taps):
    tap, sidecar, sizes = taps.start(window=100, ring_bytes=1 << 20), Sidecar(lab.spool, lab.store), {}
    tracemalloc.start()
    lab.callback(tracemalloc.stop)
    for windows in range(1, 101):
        for _ in range(100):
            tap.step(os.urandom(500))
        sidecar.tick()
        if windows in (10, 100):
            traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/kreplay/*")])
            sizes[windows] = bytes_in(lab.spool / "journal"), sum(trace.size for trace in traces.traces)
    assert sizes[100][0] < 1.1 * sizes[10][0] < 5 * 100 * 500
    assert sizes[100][1] < sizes[10][1] + 10_000
    tap.fail()
    sidecar.tick()
    sidecar.sender.deliver()
    assert 100 < lab.fixture().message_count <= 151


def test_large_messages_and_snapshots_shorten_the_window_to_its_bytes(lab, taps, monkeypatch):
    monkeypatch.setattr(limits, "WINDOW_BYTES", 200_000)
    monkeypatch.setattr(limits, "WINDOW_BYTES_STRETCHED", 800_000)
    tap, sidecar = taps.start(window=1000, ring_bytes=1 << 20), Sidecar(lab.spool, lab.store)
    for _ in range(60):
        state = wire.SNAPSHOT, 0, os.urandom(300_000).hex()[:300_000], []
        tap.ring.notes.put((wire.SNAPSHOT_NOTE, tap.ring.steps.position, tap.messages, 0, state))
        tap.step(os.urandom(10_000))
        sidecar.tick()
    assert bytes_in(lab.spool / "journal") < 800_000


def test_drops_are_counted_once_across_sidecars(lab, taps):
    tap, first = taps.start(ring_bytes=4096), Sidecar(lab.spool, lab.store)
    first.tick()
    for _ in range(100):
        tap.step()
    second = Sidecar(lab.spool, lab.store)
    second.tick()
    third = Sidecar(lab.spool, lab.store)
    third.tick()
    assert [metric(it, "dropped_records_total", service="tiny") for it in (first, second, third)] == [0, tap.dropped, 0]
    assert tap.dropped > 0 and metric(second, "gaps_total", service="tiny") == 1


def test_a_crash_whose_note_found_no_room_is_still_an_incident(lab, taps):
    tap = taps.start()
    tap.step()
    tap.ring.notes.put((wire.FAILURE_NOTE, bytes(limits.NOTES_BYTES)))
    tap.ring.fields[ring.FAILED] = 1
    tap.end(1 << 8)
    sidecar = Sidecar(lab.spool, lab.store)
    sidecar.tick()
    sidecar.sender.deliver()
    assert lab.fixture().failure.type == "SystemExit"


def test_a_full_outbox_keeps_new_incidents_without_their_steps(lab, taps, monkeypatch):
    monkeypatch.setattr(limits, "OUTBOX_BYTES", 50_000)
    tap, sidecar = taps.start(window=4), Sidecar(lab.spool, lab.store)
    for kind in "AAAABCDEFG":
        for _ in range(4):
            tap.step(os.urandom(2000))
        tap.fail(kind)
        sidecar.tick()
    assert bytes_in(lab.spool / "outbox") < 55_000
    sidecar.sender.deliver()
    found = {it["failure"]["type"]: (it["count"], it["replayable"]) for it in lab.incidents()}
    assert (found["A"], found["G"], len(found)) == ((4, True), (1, False), 7)


def test_on_a_full_disk_the_window_in_memory_is_bounded(lab, taps, monkeypatch):
    def full(*_):
        raise Unreachable("no space")

    monkeypatch.setattr(limits, "SPILL_BYTES", 100_000)
    monkeypatch.setattr("kreplay.storage.journal.local.LocalJournal.append", full)
    tap, sidecar = taps.start(window=1000), Sidecar(lab.spool, lab.store)
    for _ in range(30):
        tap.step(os.urandom(20_000))
        tap._want_snapshot()
        sidecar.tick()
    tap.fail()
    sidecar.tick()
    sidecar.sender.deliver()
    fixture = lab.fixture()
    assert fixture.gap is None and 2 <= fixture.message_count <= 5


def test_a_trigger_is_sent_for_each_new_incident_and_none_for_a_repeat(lab, taps):
    sent = []
    tap, sidecar = taps.start(), Sidecar(lab.spool, lab.store)
    sidecar.sender.send_triggers(type("Sender", (), {"send": lambda *it: sent.append(json.loads(it[3]))})(), "live")
    for kind in "ABABA":
        tap.step()
        tap.fail(kind)
        for work in (sidecar.tick, sidecar.sender.deliver, sidecar.sender.trigger):
            work()
    assert [catalog.load(lab.store, it["fixture"]).failure.type for it in sent] == ["A", "B"]
    assert metric(sidecar, "failures_total", service="tiny", kind="logged_error") == 5
    assert metric(sidecar, "incidents_total", service="tiny", kind="logged_error") == 2


def test_an_end_that_redis_missed_is_told_by_the_next_sidecar(lab, taps, redis):
    tap, journal = taps.start(), RedisJournal(redis.url)
    killed = Sidecar(lab.spool, lab.store, RedisJournal(redis.url))  # whose mirror never gets its turn
    killed.tick()
    journal.describe(killed._runs[next(iter(killed._runs))].info)
    tap.end()
    killed.tick()
    assert len(journal.runs()) == 1
    serve(lab, Sidecar(lab.spool, lab.store, RedisJournal(redis.url)))
    wait_for("the end", lambda: not journal.runs())


def failing_over(lab):
    url, master = journals.sentinel(lab)
    return url, master.process.kill


def restarting_empty(lab):
    url, nodes = journals.cluster(lab)

    def restart():
        for node in nodes:
            node.process.kill()
            node.start()

    return url, restart


@pytest.mark.parametrize("start", [failing_over, restarting_empty])
def test_sentinel_and_a_cluster_get_the_whole_window_again(lab, taps, start):
    url, lose_data = start(lab)
    tap, journal = taps.start(window=1000), RedisJournal(url)
    serve(lab, Sidecar(lab.spool, lab.store, RedisJournal(url)))

    def has_everything():
        try:
            window = journal.read("run-0")
        except Unreachable:
            return False
        return window and sum(it.size for it in window.entries if it.kind == "steps") == tap.ring.steps.position

    for fault in (lambda: None, lose_data):
        fault()
        for _ in range(50):
            tap.step()
        wait_for("the window in Redis", has_everything)


@pytest.mark.parametrize("name", ["...ring", "*.ring", "folder.ring", "pipe.ring", "link.ring", "empty.ring"])
def test_what_is_not_a_ring_is_left_alone(lab, taps, name):
    tap, path = taps.start(), lab.spool / name
    makers = {"folder": os.mkdir, "pipe": os.mkfifo, "empty": lambda it: it.touch()}
    makers["link"] = lambda it: it.symlink_to(tap.ring.path)
    makers.get(path.stem, lambda it: os.link(tap.ring.path, it))(path)
    tap.step()
    tap.end(signal.SIGKILL)
    sidecar = Sidecar(lab.spool, lab.store)
    sidecar.tick()
    sidecar.sender.deliver()
    assert [it["count"] for it in lab.incidents()] == [1] and os.path.lexists(path)


plain = st.recursive(
    st.none() | st.integers() | st.integers(0, 300) | st.floats() | st.binary(max_size=8) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=9),
    max_leaves=12,
)


@given(st.data())
def test_a_damaged_ring_costs_only_its_own_run(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("damaged")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tap_limits, "NOTES_BYTES", 4096)
        taps, store = Taps(folder / "spool", monkeypatch), Store(str(folder / "store"), create=True)
        damaged, sound = taps.start(service="damaged", window=4, ring_bytes=4096), taps.start()
        for tap in taps:
            for _ in range(9):
                tap.step()
            tap.fail()
            tap.end()
        failure = [wire.FAILURE, "crash", "X", "", "", [], ""]
        note = data.draw(st.sampled_from([[31, 0, 0, 0, 0, 1.0, 0, 0, failure], [30, 0, 0, 0, "run-0.ring.1"]])).copy()
        note[data.draw(st.integers(0, len(note) - 1))] = data.draw(plain)
        damaged.ring.notes.put(tuple(note))
        places = st.integers(8, 700) | st.integers(4096, 5200) | st.integers(8192, 8900)
        for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=3)):
            damaged.ring.map[place] = byte
        sidecar = Sidecar(taps.spool, store)
        for work in (sidecar.tick, sidecar._measure, sidecar.tick, sidecar.sender.deliver):
            work()
        os.close(sidecar._lock)
    assert not os.path.exists(sound.ring.path)
    assert "tiny" in [it.as_json(store)["service"] for it in list_incidents(store)]


def test_tap_faults_are_counted_once_and_their_labels_are_bounded(lab, taps, monkeypatch):
    monkeypatch.setattr(limits, "FAULT_METRIC_SEAMS", 2)
    tap, first = taps.start(), Sidecar(lab.spool, lab.store)
    for seam in ("http", "a payload\n", "x" * 500, 7, "redis", "one_too_many", "http"):
        tap.ring.notes.put((wire.OMISSION, "seam_fault", seam, "KeyError"))
    tap.ring.notes.put((wire.OMISSION, "secret", "sql", "it is masked"))
    tap.ring.notes.put((wire.OMISSION, "seam_fault"))
    first.tick()
    first.tick()
    counts = {seam: metric(first, "tap_faults_total", service="tiny", seam=seam) for seam in ("http", "redis", "other")}
    assert counts == {"http": 2, "redis": 1, "other": 4}
    assert metric(first, "tap_faults_total", service="tiny", seam="sql") is None
