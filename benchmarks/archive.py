"""The archive: what it costs a sidecar and a store, and how `find` and `shadow` grow with it."""

import json
import os
import subprocess
import time
from dataclasses import replace
from datetime import datetime

import msgspec
from support.daemons import start_worker
from support.lab import KREPLAY, Lab
from support.servers import wait_for

from benchmarks.rig import (
    WITH_PEAK,
    Figure,
    Figures,
    Sidecar,
    cpu_seconds,
    figure_of,
    laboratory,
    movements,
    on_one_core,
    peak_mib,
)
from benchmarks.sidecar import FIREHOSE, RELAY, SECONDS
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.builds import Build
from kreplay.server.shadow import group
from kreplay.storage.archive import coverage, messages
from kreplay.storage.archive import index as indexes

PAYMENTS = """
import uuid
totals = {}
for message in messages():
    payment = json.loads(message.value())
    total = totals[payment["account"]] = totals.get(payment["account"], 0) + payment["amount"]
    entry = {"id": str(uuid.uuid4()), "at": time.time(), "payment": payment["n"], "total": total, "fee": 30}
    producer.produce(OUT, json.dumps(entry), key=message.key())
    producer.poll(0)
"""
LARGE_STATE = """
accounts = {}
for event in events():
    if not accounts:
        accounts.update((f"account-{n}", {"balance": n, "currency": "EUR"}) for n in range(300_000))
    out(len(accounts))
"""
_BATCH = 25_000  # the mock broker keeps only 5 MiB
_MEMORY_MIB = 128


def _feed(lab: Lab, sidecar: Sidecar, items: list[object]) -> None:
    wanted = sidecar.metric("recorded_messages_total") + len(items)
    lab.feed(items, boom=False)
    wait_for("the batch", lambda: sidecar.metric("recorded_messages_total") >= wanted, 120)


def _run(lab: Lab, *words: object) -> tuple[float, int, object]:
    """A command's seconds, the peak MiB of the largest of its processes, and its answer."""
    began = time.perf_counter()
    command = [*WITH_PEAK, *KREPLAY, *map(str, words), "--store", lab.store.url, "--json"]
    answer, _, peak = subprocess.check_output(command, text=True).rstrip().rpartition("\n")
    return time.perf_counter() - began, int(peak) // 1024, json.loads(answer)


def archiving() -> Figures:
    rate = 20_000
    with laboratory() as lab:
        sidecar = Sidecar(lab, "--archive", "1h")
        build = lab.build(FIREHOSE, files={"movements": "".join(map(json.dumps, movements(40_000)))})
        before = cpu_seconds(sidecar.process)
        figure_of(lab.run(build, env={"RATE": str(rate), "SECONDS": str(SECONDS)}))
        ended = time.monotonic()
        lab.wait_until_drained()
        wait_for("an empty backlog", lambda: not any((lab.spool / "archive").iterdir()), 300)
        behind, stored = time.monotonic() - ended, sidecar.metric("archived_messages_total")
        each = (cpu_seconds(sidecar.process) - before) / stored
        measured = (
            f"{stored:,.0f} of {rate * SECONDS:,} stored, the last {behind:.1f} s late; {each * 1e6:.0f} µs of CPU"
        )
        measured += (
            f" and {sidecar.metric('archived_bytes_total') / stored:.0f} bytes each; {peak_mib(sidecar.process)} MiB"
        )
        met = stored == rate * SECONDS and each * rate < 1
        yield Figure("archiving 20,000 messages of 250 bytes a second", measured, "all, on one core", met)


def _peak_through_an_incident(lab: Lab, sidecar: Sidecar, what: str) -> Figure:
    """The archive is on, so the sidecar cuts segments as well as the incident."""
    lab.feed([])
    wait_for("the fixture", lab.incidents, 120)
    lab.wait_until_drained()
    wait_for("an empty backlog", lambda: not any((lab.spool / "archive").iterdir()), 120)
    peak = peak_mib(sidecar.process)
    return Figure(f"the sidecar's peak, cutting {what}", f"{peak} MiB", f"under {_MEMORY_MIB} MiB", peak < _MEMORY_MIB)


def _archiving_sidecar(lab: Lab, redacted: bool) -> Sidecar:
    rules = lab.folder / "rules.toml"
    rules.write_text('fields = ["account"]')
    options = ("--redact", rules) if redacted else ()
    return Sidecar(lab, "--archive", "1h", *options, env={"KREPLAY_REDACTION_KEY": "a key for the benchmarks"})


def window_memory(redacted: bool = False) -> Figures:
    for size, count, window in ((20_000, 2_000, 1_000), (250, 48_000, 43_000)):
        with laboratory() as lab:
            sidecar, batch = _archiving_sidecar(lab, redacted), 2_000_000 // size
            lab.run(lab.build(RELAY), "--window", window, "--snapshot-share", 1)
            for _ in range(count // batch):
                notes = (os.urandom(size // 2 - 17).hex() for _ in range(batch))
                _feed(lab, sidecar, [{"account": f"user-{100 + n % 900}", "note": it} for n, it in enumerate(notes)])
            time.sleep(2)  # until the gauge has caught up
            what = f"{sidecar.metric('window_bytes') / 2**20:.0f} MiB of {size:,}-byte messages"
            yield _peak_through_an_incident(lab, sidecar, what)


def state_memory(redacted: bool = False) -> Figures:
    with laboratory() as lab:
        sidecar = _archiving_sidecar(lab, redacted)
        lab.run(lab.build(LARGE_STATE), "--window", 4, "--snapshot-share", 1)
        _feed(lab, sidecar, [1, 2, 3, 4])
        wait_for("a snapshot", lambda: sidecar.metric("snapshots_total"), 120)
        _feed(lab, sidecar, list(range(10)))
        figure = _peak_through_an_incident(lab, sidecar, "300,000 entries of state")
        assert "account-299999" in lab.fixture().snapshot.state_json
        yield figure


def _archive_payments(lab: Lab, sidecar: Sidecar, count: int) -> Build:
    build = lab.build(PAYMENTS)
    service = lab.run(build)
    for first in range(0, count, _BATCH):
        payments = ({"n": n, "account": f"a{n % 200}", "amount": 1 + n % 97} for n in range(first, first + _BATCH))
        _feed(lab, sidecar, [({"key": it["account"], "value": it},) for it in payments])
    service.stop()
    wait_for("every segment", lambda: sidecar.metric("archived_messages_total") == count, 300)
    return build


def redacted_archive() -> Figures:
    for figure in (*window_memory(redacted=True), *state_memory(redacted=True)):
        yield replace(figure, what=f"with redaction, {figure.what}")
    with laboratory() as lab:
        sidecar, count = _archiving_sidecar(lab, redacted=True), 50_000
        before = cpu_seconds(sidecar.process)
        _archive_payments(lab, sidecar, count)
        rate = count / (cpu_seconds(sidecar.process) - before)
        what = "archiving small payments with redaction"
        yield Figure(what, f"{rate:,.0f} messages a second of CPU", "20,000", rate >= 20_000)


def finding() -> Figures:
    """Indexes and tables as the sidecar writes them, for made-up messages. `find` reads no segment for these."""
    segments, each, keys = 1_000, 10_000, 1_000_000
    with laboratory() as lab:
        for number in range(segments):
            first, since = number * each, int(time.time()) - 10 * (segments - number)
            table = messages.Table(
                partitions=[("payments", partition) for partition in range(4)],
                keys=[b"account-%d" % (n * 7919 % keys) for n in range(first, first + each)],
                partition_numbers=[n % 4 for n in range(each)],
                key_numbers=list(range(each)),
                offsets=[n // 4 for n in range(first, first + each)],
                millisecond_increases=[since * 1000] + [1] * (each - 1),
                seq_increases=[4] * each,
            )
            place = {"service": "tiny", "run": "run", "hostname": "pod", "start": number, "end": number + 1}
            content = {"offsets": table.offset_ranges(), "key_filter": indexes.key_filter(table.keys)}
            index = indexes.Index(
                **place, **content, since=since, until=since + 10, messages=each, fixture=f"{number:020x}"
            )
            stored = messages.StoredTable(index_key=indexes.key_of(index, 0), compressed=messages.compress(table))
            lab.store.put(stored.index_key, msgspec.msgpack.encode(index))
            lab.store.put(messages.key_of(index.fixture), msgspec.msgpack.encode(stored))
        for option, value, hits in (("--offset", "payments:3:1234567", 1), ("--key", "account-7", 10)):
            seconds, _, found = _run(lab, "find", "--service", "tiny", option, value)
            assert len(found) == hits
            what = f"`find {option}` in 10 million messages, in a folder"
            yield Figure(what, f"{seconds:.2f} s", "under 2 s", seconds < 2)


def shadowing() -> Figures:
    count = 250_000  # over ten times what the first two segments hold
    with laboratory() as lab:
        sidecar = Sidecar(lab, "--archive", "1h")
        build = _archive_payments(lab, sidecar, count)
        sidecar.process.stop()
        size = sum(listed.size for listed in lab.store.listing("")) / count
        yield Figure("the store, for small payments", f"{size:.0f} bytes a message", "at most 120", size <= 120)

        def shadow(*options: object) -> tuple[float, int, int]:
            seconds, mib, report = _run(
                lab, "shadow", "--service", "tiny", "--since", "1h", "--build", build.folder, *options
            )
            assert report["verdict"] == "ok", report
            return seconds, mib, report["messages"]

        second = coverage.read_indexes(lab.store, "tiny", 0, time.time())[1][1]
        until = datetime.fromtimestamp(second.until).astimezone().isoformat()
        rounds = []
        for _ in range(3):
            with on_one_core():
                on_one = shadow("--jobs", 1, "--until", until), shadow("--jobs", 1)
            rounds.append((*on_one, shadow("--jobs", 2)))
        part, one, two = map(min, zip(*rounds, strict=True))  # a busy machine only ever adds time
        assert one[2] == two[2] == count
        yield Figure("`shadow` on one core", f"{count / one[0]:,.0f} messages a second, {one[1]} MiB")
        yield Figure("two cores against one", f"{one[0] / two[0]:.2f}×", "at least 1.8×", one[0] / two[0] >= 1.8)
        traffic, duration, memory = count / part[2], one[0] / part[0], one[1] / part[1]
        measured, met = (
            f"{duration:.1f}× the time, {memory:.2f}× the memory",
            duration <= 1.1 * traffic and memory < 1.2,
        )
        yield Figure(f"{traffic:.1f} times the traffic", measured, "at most 1.1× in proportion, the same memory", met)


def shadow_workers() -> Figures:
    """Each worker has a core of its own, as it would have a pod. The command and the broker share those cores."""
    with laboratory() as lab:
        for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC, group.TOPIC):
            lab.broker.create_topic(topic, 2)
        sidecar = Sidecar(lab, "--archive", "1h")
        build = _archive_payments(lab, sidecar, 200_000)
        sidecar.process.stop()
        words = "shadow", "--since", "1h", "--bootstrap", lab.broker.address, "--build", "live"
        best = []
        for core in sorted(os.sched_getaffinity(0))[:2]:
            with on_one_core(core):
                start_worker(lab, build)
            wait_for("the worker's build", lambda: lab.store.keys("builds/"))
            runs = [_run(lab, *words) for _ in range(4)]  # the first also waits for the group to form
            for _, _, report in runs:
                assert (report.get("verdict"), report.get("messages")) == ("ok", 200_000), report
            best.append(min(seconds for seconds, _, _ in runs))
        one, two = best
        measured = f"{one / two:.2f}× ({two:.1f} s against {one:.1f} s)"
        yield Figure("`shadow` on two workers against one", measured, "at least 1.8×", one / two >= 1.8)


BENCHMARKS = archiving, window_memory, state_memory, redacted_archive, finding, shadowing, shadow_workers
