"""What the sidecar keeps up with, and what it and the worker cost a pod. CPU time and memory are from /proc."""

import json
import os
import time
from dataclasses import dataclass

import redis
from support.lab import KREPLAY
from support.servers import Minio, Redis, wait_for

from benchmarks.rig import Figure, Figures, Sidecar, cpu_seconds, figure_of, laboratory, movements, peak_mib
from kreplay.model.triggers import TRIGGERS_TOPIC

SECONDS, IDLE_SECONDS = 10, 20
# No Python service consumes this fast, so this one hands the tap the thin loop's records, encoded beforehand.
FIREHOSE = """
import marshal, mmap
RATE, SECONDS, SIZE, STEPS = int(os.environ["RATE"]), int(os.environ["SECONDS"]), 250, 40_000
pool = mmap.mmap(os.open("movements", os.O_RDONLY), 0, prot=mmap.PROT_READ)
noise = os.open("/dev/urandom", os.O_RDONLY)

def step(n):
    now = 1.8e9 + n / RATE
    yield 1, 0, now, ((IN, 0, n, (1, n), b"a10", pool[n * SIZE : (n + 1) * SIZE], None, 0, None, None),)
    yield 3, b"urandom", b"service.py:main#0000", (draw := os.read(noise, 16))
    yield 3, b"time", b"service.py:main#0001", now
    yield 2, 1, OUT, b"a10", '{"id": "%s", "at": %f, "balance": %d}' % (draw.hex(), now, n)

def main(tap, clock=lambda: time.clock_gettime_ns(time.CLOCK_BOOTTIME) / 1e9):
    ready, ends = mmap.mmap(-1, 1_000 * STEPS), [0]
    for first in range(0, min(STEPS, RATE * SECONDS), 100):
        ready.write(b"".join(marshal.dumps(it, 2) for n in range(first, first + 100) for it in step(n)))
        ends.append(ready.tell())
    began = clock()
    for hundred in range(RATE * SECONDS // 100):
        consumer.poll(0)
        time.sleep(max(0, began + 100 * hundred / RATE - clock()))
        at = hundred % (len(ends) - 1)
        tap.sink.write(ready[ends[at] : ends[at + 1]])
        tap.schedule.messages += 100
    print("figure", RATE * SECONDS / (clock() - began), flush=True)

main(sys._kreplay_active_tap)
"""
RELAY = "for message in messages(): producer.produce(OUT, message.value()[:100]); producer.poll(0)"


@dataclass(frozen=True)
class Load:
    rate: float  # messages a second, of all runs
    dropped: float
    core_share: float
    peak_mib: int
    share_in_redis: float  # bytes that reached Redis, over those drained; compression makes it less than 1


def _pin(pid: int, cores: list[int]) -> None:
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), cores)


def _load(rate: int, runs: int = 1, window: int = 1_000) -> Load:
    """The sidecar has one core. The runs and Redis have the others."""
    own, *others = sorted(os.sched_getaffinity(0))
    with laboratory() as lab:
        journal = Redis(lab)
        sidecar = Sidecar(lab, "--journal", journal.url)
        _pin(sidecar.process.pid, [own])
        build = lab.build(FIREHOSE, files={"movements": "".join(map(json.dumps, movements(40_000)))})
        before, env = cpu_seconds(sidecar.process), {"RATE": str(rate), "SECONDS": str(SECONDS)}
        services = [lab.run(build, "--window", window, env=env) for _ in range(runs)]
        for process in (journal.process, *services):
            _pin(process.pid, others or [own])  # a launcher has not started its service yet
        achieved = sum(map(figure_of, services))
        lab.wait_until_drained()
        assert sidecar.metric("recorded_messages_total") == runs * rate * SECONDS
        with redis.Redis.from_url(journal.url) as client:
            sent = client.info("stats")["total_net_input_bytes"] / sidecar.metric("recorded_bytes_total")
        share = (cpu_seconds(sidecar.process) - before) / SECONDS
        return Load(achieved, sidecar.metric("dropped_records_total"), share, peak_mib(sidecar.process), sent)


def throughput() -> Figures:
    load = _load(205_000)
    measured = f"{load.rate:,.0f} a second on {load.core_share:.0%} of a core, {load.dropped:.0f} dropped"
    measured += f", {load.peak_mib} MiB; Redis got {load.share_in_redis:.2f} bytes for each one drained"
    met = load.rate >= 200_000 and not load.dropped and load.peak_mib < 100
    yield Figure(
        "sidecar into Redis, 250-byte messages", measured, "200,000 a second, none dropped, under 100 MiB", met
    )


def scaling() -> Figures:
    one = _load(1_000)
    yield Figure(
        "a sidecar with one run of 1,000 messages a second", f"{one.core_share:.1%} of a core, {one.peak_mib} MiB"
    )
    for what, load in {
        "ten such runs": _load(1_000, runs=10),
        "ten times the window": _load(1_000, window=10_000),
    }.items():
        cpu, memory = load.core_share / one.core_share, load.peak_mib / one.peak_mib
        met = max(cpu, memory) <= 10 and not load.dropped
        yield Figure(f"the same with {what}", f"{cpu:.1f}× the CPU, {memory:.2f}× the memory", "at most 10×", met)


def _pod(message_bytes: int, messages: int, idle: bool) -> Figures:
    with laboratory() as lab:
        lab.broker.create_topic(TRIGGERS_TOPIC)
        minio, build = Minio(lab), lab.build(RELAY)
        shared = ["--store", minio.url, "--journal", Redis(lab).url, "--bootstrap", lab.broker.address]
        began = time.monotonic()
        sidecar = Sidecar(lab, *shared, "--start-anyway", env=minio.env)
        ready = time.monotonic() - began
        lab.run(build)
        options = ["--build", f"live={build.folder}", "--", *build.command]
        worker = lab.start("worker", *KREPLAY, "worker", *shared, *options, env=minio.env)
        if idle:
            yield Figure("from a sidecar's start to its metrics", f"{ready:.1f} s", "within 2 s", ready <= 2)
            worker.wait_for_line("assigned")
            before = cpu_seconds(sidecar.process)
            time.sleep(IDLE_SECONDS)
            share, memory = (cpu_seconds(sidecar.process) - before) / IDLE_SECONDS, peak_mib(sidecar.process)
            measured, met = f"{share:.1%} of a core, {memory} MiB", share < 0.01 and memory < 100
            yield Figure("a sidecar beside an idle service", measured, "under 1% and 100 MiB", met)
        batch = 2_000_000 // message_bytes  # the mock broker keeps only 5 MiB
        for sent in range(batch, messages + 1, batch):
            lab.feed([os.urandom(message_bytes // 2).hex().encode() for _ in range(batch)], boom=False)
            wait_for("the batch", lambda sent=sent: sidecar.metric("recorded_messages_total") == sent)
        window = sidecar.metric("window_bytes") / 2**20
        lab.feed([])
        worker.wait_for_line("still_failing")
        what = f"peak memory through an incident, with {message_bytes // 1000} kB messages ({window:.0f} MiB of window)"
        measured = f"sidecar {peak_mib(sidecar.process)} MiB, worker {peak_mib(worker)} MiB"
        yield Figure(what, measured, "sidecar under 100 MiB", peak_mib(sidecar.process) < 100)


def pod() -> Figures:
    """With Redis, MinIO and a broker, as in a cluster."""
    yield from _pod(1_000, 20_000, idle=True)
    yield from _pod(20_000, 2_000, idle=False)


BENCHMARKS = throughput, scaling, pod
