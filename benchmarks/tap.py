"""What recording costs the service. A sidecar drains into Redis meanwhile."""

import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis
from support.lab import Lab
from support.servers import Redis, wait_for

from benchmarks import loop, peer
from benchmarks.rig import Figure, Figures, Sidecar, figure_of, laboratory
from kreplay.replay.builds import Build
from kreplay.tap.core import settings

Runs = Sequence[list[float]]  # what each printed
MESSAGES, ROUNDS = 40_000, 21
FIRST_POLL = """
consumer.poll(0)
print("figure", time.clock_gettime_ns(time.CLOCK_BOOTTIME), flush=True)
os._exit(0)
"""
LARGE_STATE = """
import posix
table = {f"key-{number}": number for number in range(1_000_000)}

def main():
    longest, began = 0, posix.times().elapsed
    while posix.times().elapsed - began < SECONDS:
        before = time.perf_counter()
        consumer.poll(0)
        longest = max(longest, time.perf_counter() - before)
        table["key-1"] += 1
        time.sleep(0.01)
    used = posix.times()
    print("figure", json.dumps([longest, (used.children_user + used.children_system) / SECONDS]), flush=True)
    raise Boom
main()
"""
LARGE_STATE_SECONDS, SHARE = 100, 0.05  # the default share would pay for its first snapshot only after minutes


@contextmanager
def _drained(messages: int, *options: str) -> Iterator[tuple[Lab, Sidecar, Redis]]:
    with laboratory() as lab:
        loop.feed(lab, messages)
        journal = Redis(lab)
        sidecar = Sidecar(lab, "--journal", journal.url, *options)
        yield lab, sidecar, journal
        assert sidecar.metric("recorded_messages_total") >= messages and not sidecar.metric("dropped_records_total")


def _bare(lab: Lab, build: Build) -> Any:
    return figure_of(lab.start("bare", *build.command, cwd=build.folder, env=lab.env))


def _in_turn(lab: Lab, build: Build, *others: Callable[[], Any]) -> list[Runs]:
    """Bare, recorded, and in any other ways."""
    ways = lambda: _bare(lab, build), lambda: figure_of(lab.run(build)), *others
    return list(zip(*([way() for way in ways] for _ in range(ROUNDS)), strict=True))


def _ratios(runs: Runs, bare: Runs) -> list[float]:
    """Each run against the bare one beside it, since a shared machine changes its speed within seconds."""
    return [statistics.fmean(run) / statistics.fmean(beside) for run, beside in zip(runs, bare, strict=True)]


def _over_bare(what: str, bare: Runs, recorded: Runs, most: float | None = None) -> Figure:
    low, ratio, high = statistics.quantiles(_ratios(recorded, bare))
    base = statistics.median(map(statistics.fmean, bare))
    measured = f"{ratio:.2f}× (quartiles {low:.2f} and {high:.2f}; bare, {base:.0f} µs a message)"
    return Figure(f"{what}, recorded over bare", measured, f"at most {most}×" * bool(most), most and ratio <= most)


def thin_loop() -> Figures:
    with _drained(MESSAGES) as (lab, _, _):
        build, trace = loop.build(lab, MESSAGES), lab.folder / "loop.retrace"
        bare, recorded, theirs = _in_turn(lab, build, lambda: figure_of(peer.record(lab, build, trace)))
        yield _over_bare("thin loop", bare, recorded, 1.35)
        ours, its = (statistics.median(_ratios(side, bare)) for side in (recorded, theirs))
        measured = f"{(share := (ours - 1) / (its - 1)):.2f} (Retrace is {its:.1f}× the bare loop)"
        yield Figure("added time, over Retrace's on that loop", measured, "at most 0.1", share <= 0.1)
        # The tap's uuid4 is quicker than the standard library's, which hides some of its cost above.
        plainer = loop.build(lab, MESSAGES, name='event["id"]')
        yield _over_bare("the thin loop without its `uuid4()`", *_in_turn(lab, plainer))


def archived_loop() -> Figures:
    with _drained(MESSAGES, "--archive", "1h") as (lab, sidecar, _):

        def catch_up() -> None:  # or the sidecar's work would slow the next bare run
            lab.wait_until_drained()
            wait_for("an empty backlog", lambda: not any((lab.spool / "archive").iterdir()), 60)

        bare, recorded, _ = _in_turn(lab, loop.build(lab, MESSAGES), catch_up)
        assert sidecar.metric("archived_messages_total") == ROUNDS * MESSAGES
        yield _over_bare("thin loop with the archive on", bare, recorded, 1.35)


def handler() -> Figures:
    work = "sum(n * n % 7 for n in range({}))"
    turns = int(1_000 * 190e-6 / (min(timeit.repeat(work.format(1_000), number=100)) / 100))
    with _drained(3_000) as (lab, _, _):
        build = loop.build(lab, 3_000, work=work.format(turns), stretch=100)
        yield _over_bare("a 200 µs handler", *_in_turn(lab, build), most=1.03)


def latency() -> Figures:
    with _drained(MESSAGES) as (lab, sidecar, _):
        sides = _in_turn(lab, loop.build(lab, MESSAGES, stretch=1, clock=loop.WALL))
        bare, recorded = (statistics.median(statistics.quantiles(run, n=100)[-1] for run in it) for it in sides)
        bare_longest, longest = (statistics.median(map(max, it)) for it in sides)
        snapshots = sidecar.metric("snapshots_total") / ROUNDS
        what = f"added time a message, 99th percentile, with {snapshots:.0f} snapshots a run"
        yield Figure(what, f"{recorded - bare:.1f} µs", "under 50 µs", recorded - bare < 50)
        yield Figure("the longest message of a run", f"{longest / 1e3:.1f} ms; bare, {bare_longest / 1e3:.1f} ms")


def journal_bytes() -> Figures:
    with _drained(MESSAGES) as (lab, sidecar, journal):
        build, trace = loop.build(lab, MESSAGES), lab.folder / "loop.retrace"
        figure_of(lab.run(build, "--window", MESSAGES))
        lab.wait_until_drained()
        with redis.Redis.from_url(journal.url) as client:
            wait_for("the run's end in Redis", lambda: client.dbsize() and not client.scard("kreplay:runs"))
            ours = sum(client.memory_usage(key, samples=0) for key in client.keys("kreplay:{*")) / MESSAGES
        figure_of(peer.record(lab, build, trace))
        theirs = trace.stat().st_size / MESSAGES
        measured = f"{ours / theirs:.2f} ({ours:.0f} bytes of Redis's memory against {theirs:.0f})"
        what = "bytes a message in the journal, over Retrace's trace"
        yield Figure(what, measured, "under 0.5", ours / theirs < 0.5)
        yield Figure("the same in the ring", f"{sidecar.metric('recorded_bytes_total') / MESSAGES:.0f} bytes")


def start_up() -> Figures:
    with laboratory() as lab:
        build = lab.build(FIRST_POLL, python=peer.python())
        Sidecar(lab)
        tapped = {"PYTHONPATH": settings.BOOT_FOLDER, "KREPLAY_SPOOL": str(lab.spool)}
        ways = [{}, tapped | {settings.LAUNCH: "launch"}, tapped]

        def to_first_poll(env: dict[str, str]) -> float:
            began = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            return (figure_of(lab.start("service", *build.command, cwd=build.folder, env=lab.env | env)) - began) / 1e6

        rounds = [[to_first_poll(env) for env in ways] for _ in range(ROUNDS)]
        bare, alone, launched = map(statistics.median, zip(*rounds, strict=True))
        measured = f"{alone - bare:.0f} ms; with the launcher, {launched - bare:.0f} ms"
        yield Figure("added to the time until the first poll", measured, "under 40 ms", launched - bare < 40)


def large_state() -> Figures:
    with laboratory() as lab:
        Sidecar(lab)
        lab.feed(range(100 * LARGE_STATE_SECONDS), boom=False)
        build = lab.build(LARGE_STATE.replace("SECONDS", str(LARGE_STATE_SECONDS)))
        service = lab.run(build, "--window", 100, "--snapshot-share", SHARE)
        service.wait_for_line("figure", 2 * LARGE_STATE_SECONDS)
        crashed = time.perf_counter()
        wait_for("fixture", lab.incidents)
        stored, (longest, share) = time.perf_counter() - crashed, figure_of(service)
        what = "with a million entries of state"
        yield Figure(f"the longest poll, {what}", f"{longest * 1e3:.0f} ms", "at most 50 ms", longest <= 0.05)
        assert lab.incidents()[0]["start"] == "snapshot"
        what_share = f"snapshots' share of {LARGE_STATE_SECONDS} s with `--snapshot-share {SHARE}`, {what}"
        yield Figure(what_share, f"{share:.1%}", "within that share", share <= SHARE)
        yield Figure(f"from the crash to the stored fixture, {what}", f"{stored:.1f} s", "within 2 s", stored <= 2)


BENCHMARKS = thin_loop, archived_loop, handler, latency, journal_bytes, start_up, large_state
