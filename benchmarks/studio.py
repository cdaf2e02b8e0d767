"""How Studio keeps up with a large store.

A real `kreplay serve` is asked over loopback. Each large case is measured in turn with its small one.
"""

import http.client
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from benchmarks.rig import Figure, Figures
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Failure, Header, Message, Output, Poll, Process, Read
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import StoredFixture, Tally
from kreplay.storage.store.objects import Store

INCIDENTS, RECORDS, RECORDS_PER_STEP, ROUNDS = 10_000, 100_000, 4, 60


def fixture_with(records: int) -> Fixture:
    def step(n: int) -> Step:
        value = b'{"wallet": "w-%d", "amount": %d}' % (n % 50, n)
        reads = [Read("time", "service.py:main#0000", 1.7e9 + n)] * 2
        poll = Poll(0, 1.7e9 + n, (Message("in", 0, n, 1, n, b"k", value),))
        return Step(poll, (*reads, Output(1, "out", b"k", value)))

    steps = tuple(map(step, range(records // RECORDS_PER_STEP)))
    header = Header("run", 1.7e9, Failure("crash", "TypeError", "no amount"), len(steps) - 1)
    return Fixture(header, Process("ledger"), (), None, steps)


def fill(folder: Path, incidents: int, records: int) -> str:
    """A store whose incidents all name one fixture; gives that one's id."""
    fixture = catalog.save(Store(str(folder), create=True), fixture_with(records))
    for n in range(incidents):
        kept = StoredFixture.of(fixture)
        kept.failure["message"] = f"no amount in order {n}."
        (place := folder / f"incidents/{n:016x}").mkdir(parents=True)
        tally = Tally(place.name, f"service-{n % 40}", 1.7e9 + n, 1.7e9 + n, 1, [kept])
        (place / "sidecar.json").write_bytes(msgspec.json.encode(tally))
    return fixture.id


def milliseconds(port: int, path: str) -> float:
    began = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
    if response.status != 200:
        sys.exit(f"{path} answered {response.status}")
    return 1000 * (time.perf_counter() - began)


def start(stack: ExitStack, store: Path) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "kreplay", "serve", "--store", str(store), "--listen", f"127.0.0.1:{port}"]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
    stack.callback(server.terminate)
    server.stderr.readline()
    milliseconds(port, "/healthz")
    return port


def studio() -> Figures:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ids = fill(folder / "small", 50, 400), fill(folder / "large", INCIDENTS, RECORDS)
        sides = list(zip((start(stack, folder / "small"), start(stack, folder / "large")), ids, strict=True))

        def measure(path: str) -> tuple[float, float, float]:
            """The large store's first answer and its median, and the small one's median."""
            rounds = [[milliseconds(port, path.format(it)) for port, it in sides] for _ in range(1 + ROUNDS)]
            small, large = map(statistics.median, zip(*rounds[1:], strict=True))
            return rounds[0][1], large, small

        (first, api, _), (_, page, _) = measure("/api/v1/incidents"), measure("/?search=order+7")
        measured = f"{api:.0f} ms from the API, {page:.0f} ms as a searched page; the first takes {first / 1e3:.1f} s"
        yield Figure(f"Studio: a page of {INCIDENTS:,} incidents", measured, "under 200 ms", max(api, page) < 200)
        first, large, small = measure("/fixtures/{}")
        measured = f"{large / small:.2f}× ({large:.0f} ms); the first reading takes {first / 1e3:.1f} s"
        what = f"Studio: a fixture of {RECORDS:,} records, over one of 400"
        yield Figure(what, measured, "about the same: at most 1.25×", large / small <= 1.25)


BENCHMARKS = (studio,)
