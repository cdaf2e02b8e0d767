"""How fast `verify`, `export` and a library run are, and what the pytest plugin costs."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from support.lab import KREPLAY

from benchmarks.rig import WITH_PEAK, Figure, Figures, seconds
from kreplay.model.approximate import MARK
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Failure, Header, Message, MessageHeader, Output, Poll, Process, Read
from kreplay.model.rules import Rules
from kreplay.replay.builds import Build
from kreplay.storage.store import fixtures
from kreplay.tools.cases.adding import CaseOptions, add_case

LEDGER = Path(__file__).parents[1] / "examples" / "ledger"
CASES, STEPS = 50, 60_000


def printed(*command: object, cwd: Path | None = None) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, capture_output=True, text=True).stdout


def poll(offset: int, value: bytes) -> Poll:
    headers = (MessageHeader("source", b"checkout"),)
    return Poll(0, 1e9 + offset, (Message("wallet.events", 0, offset, 1, offset, b"w-1", value, headers),))


def long_fixture(steps: int) -> Fixture:
    """Each step has a message and an output of about 200 bytes, a clock read and a random draw."""

    def step(offset: int) -> Step:
        value = json.dumps({"n": offset, "note": f"{hash(str(offset)):x}" * 11}).encode()
        reads = Read("time", "service.py:main#0000", 1e9 + offset), Read("urandom", "service.py:main#0001", value[-16:])
        return Step(poll(offset, value), (*reads, Output(1, "wallet.entries", b"w-1", value)))

    return Fixture(
        Header("run", 1e9, Failure("manual"), 0), Process("ledger"), (), None, tuple(map(step, range(steps)))
    )


def streaming() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.kreplay"), Path(folder, "long.kreplay")
        for path, steps in ((short, STEPS // 4), (long, STEPS)):
            path.write_bytes(fixtures.encode(long_fixture(steps))[1])
        for verb, *options in (["verify"], ["export", "--output", "/dev/null"]):
            rate = 4 * STEPS / seconds(partial(printed, *KREPLAY, verb, long, *options), 3)
            peaks = (printed(*WITH_PEAK, *KREPLAY, verb, it, *options) for it in (short, long))
            small, large = (int(it.split()[-1]) / 1024 for it in peaks)
            measured = f"{rate:,.0f} records a second in {large:.0f} MiB; {small:.0f} MiB for a quarter of them"
            met = rate >= 50_000 and large < 1.1 * small
            yield Figure(f"`{verb}` of {4 * STEPS:,} records", measured, "50,000 a second, in flat memory", met)


def _fill_library(folder: Path) -> None:
    lines = (LEDGER / "events.jsonl").read_bytes().splitlines()
    steps = tuple(Step(poll(offset, line)) for offset, line in enumerate(lines))
    process = Process("ledger", arguments=("service.py",))
    fixture = Fixture(Header("run", 1e9, Failure("manual"), len(steps) - 1), process, (MARK,), None, steps)
    for name in ("service.py", "wallets.py"):
        (folder / name).write_bytes((LEDGER / name).read_bytes())
    people = {"why": "speed", "owner": "nobody", "audience": "anyone"}
    options = CaseOptions(
        library=folder / "tests/incidents", service_folder=folder, redaction=None, shrink=False, **people
    )
    first = add_case(fixture, Build(".", folder, (), {"KAFKA_BOOTSTRAP": "none"}), options, Rules()).path
    for number in range(1, CASES):
        first.with_name(f"{number}.kreplay.toml").write_bytes(first.read_bytes())
        first.with_name(f"{number}.kreplay").write_bytes(first.with_suffix("").read_bytes())
    (folder / "wallets.py").write_bytes((LEDGER / "fixes/full/wallets.py").read_bytes())


def library() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        _fill_library(Path(folder).resolve())
        taken = seconds(partial(printed, *KREPLAY, "library", "run", cwd=Path(folder)), 3)
        yield Figure(f"`library run` of {CASES} cases of 8 messages", f"{taken:.1f} s", "under 15 s", taken < 15)
    code = "import pytest, time; t = time.process_time(); import pytest_kreplay; print(time.process_time() - t)"
    loading = min(float(printed(sys.executable, "-c", code)) for _ in range(3))
    yield Figure("loading the pytest plugin", f"{loading * 1e3:.1f} ms")


BENCHMARKS = streaming, library
