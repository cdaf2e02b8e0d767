"""How long the commands take, from their start to their exit."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.lab import KREPLAY, Lab, Recording
from support.servers import wait_for

from benchmarks.rig import Figure, Figures, laboratory, movements, seconds
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC

REPLAYS, TRIGGERS = 1_000, 60
WALLETS = """
balances = {}
for event in events():
    pass
    balances[event["account"]] = balances.get(event["account"], 0) + event["amount"]
    out(balances[event["account"]], time.time())
"""
ARBITRARY = """
import datetime, random, secrets, uuid
seen = set()
for event in events():
    seen.add(event["account"])
    out(list(seen), datetime.datetime.now(), time.monotonic(), random.random(), uuid.uuid4(), secrets.token_hex())
"""


def _under(what: str, taken: float, most: float) -> Figure:
    return Figure(what, f"{taken:.2f} s", f"under {most:g} s", taken < most)


def _timed(lab: Lab, expected: str, *words: object, times: int = 7, cwd: Path | None = None) -> float:
    """The median, of a command that must print what is expected of it."""

    def run() -> None:
        done = lab.kreplay(*words, cwd=cwd)
        assert expected in done.stdout, done.stdout + done.stderr

    return seconds(run, times)


def demo() -> Figures:
    with laboratory() as lab:
        yield _under("`kreplay demo`", _timed(lab, "fixed", "demo", times=3), 20)
        folder = lab.folder / "kreplay-demo"
        [incident] = lab.ask("list", cwd=folder)[1]
        size = Path(incident["uri"]).stat().st_size
        yield Figure("the demo's fixture", f"{size:,} bytes", "under 4 kB", size < 4_000)
        replay = "replay", incident["id"], "--build", "crashing"
        yield _under("`replay` of it", _timed(lab, "still_failing", *replay, cwd=folder), 0.5)
        diff = "diff", incident["id"], "--old", "crashing", "--new", "full"
        count = lab.ask(*diff, cwd=folder)[1]["variants"]["generated"]
        yield _under(f"`diff` on it, {count:,} variants", _timed(lab, "that break", *diff, cwd=folder), 15)
        fewer = _timed(lab, "that break", *diff, "--budget", 50, cwd=folder)
        yield _under("the same with `--budget 50`", fewer, 1.5)


def _thousand_and_a_null(lab: Lab) -> Recording:
    return lab.record(WALLETS, [*movements(1_000), {**movements(1)[0], "amount": None}], boom=False)


def long_window() -> Figures:
    with laboratory() as lab:
        recording = _thousand_and_a_null(lab)
        fixed = recording.edited("    pass\n    bal", "    if type(event.get('amount')) is not int: continue\n    bal")
        uri, old = lab.incidents()[0]["uri"], recording.build.folder
        diff = _timed(lab, "that break", "diff", uri, "--old", old, "--new", fixed.folder, times=3)
        yield _under("`diff` on 1,000 messages", diff, 15)
        shrink = _timed(lab, "→ 1", "shrink", uri, "--build", old, "--output", "small.kreplay", times=3)
        yield _under("`shrink` of them", shrink, 20)


def determinism() -> Figures:
    """Each replay has a host of its own. The service writes out clocks, draws and the order of a set."""
    with laboratory() as lab, ThreadPoolExecutor(2) as pool:
        recording = lab.record(ARBITRARY, movements(20))
        first = recording.check(outputs=20)
        outcomes = Counter(pool.map(lambda _: recording.replay().as_json() == first, range(REPLAYS)))
        what, target = "replays of one fixture that come out identical", f"all {REPLAYS:,}"
        yield Figure(what, f"{outcomes[True]:,} of {REPLAYS:,}", target, not outcomes[False])


def _triggers_a_second(workers: int) -> float:
    with laboratory() as lab:
        lab.broker.create_topic(TRIGGERS_TOPIC, 2)
        lab.broker.create_topic(RESULTS_TOPIC)
        recording = _thousand_and_a_null(lab)
        options = ["--bootstrap", lab.broker.address, "--store", lab.store.url]
        options += ["--kafka-option", "session.timeout.ms=6000", "--build", f"live={recording.build.folder}"]
        started = [lab.start("worker", *KREPLAY, "worker", *options) for _ in range(workers)]
        for worker in started:
            worker.wait_for_line(f"partitions={2 // workers}")
        asked = [
            {"fixture": recording.fixture.id, "build": "live", "idempotency_key": f"n{n}"} for n in range(TRIGGERS)
        ]
        began = time.perf_counter()
        lab.feed([({"topic": TRIGGERS_TOPIC, "value": it, "partition": n % 2},) for n, it in enumerate(asked)], False)
        wait_for("results", lambda: sum(it.log.count("still_failing") for it in started) == TRIGGERS, 300)
        return TRIGGERS / (time.perf_counter() - began)


def workers() -> Figures:
    one, two = _triggers_a_second(1), _triggers_a_second(2)
    what = f"two workers against one, on {TRIGGERS} triggers for a fixture of 1,000 messages"
    yield Figure(what, f"{two / one:.2f}× ({two:.1f} triggers a second against {one:.1f})")


BENCHMARKS = demo, long_window, determinism, workers
