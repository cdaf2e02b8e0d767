"""What the benchmarks share."""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.lab import KREPLAY, Lab
from support.servers import Process, free_port, http_get, wait_for

from kreplay.tools.demo.broker import MockBroker

# Runs a command, and then prints the peak KiB of the largest of its processes. It is a small process of its own,
# because a child's peak starts at its parent's.
_PEAK = "import os,sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
WITH_PEAK = sys.executable, "-S", "-c", _PEAK


@dataclass(frozen=True)
class Figure:
    what: str
    measured: str
    target: str = ""
    met: bool | None = None


Figures = Iterator[Figure]
Benchmark = Callable[[], Figures]


@contextmanager
def laboratory() -> Iterator[Lab]:
    """With a broker of its own, and the tap's default settings."""
    with tempfile.TemporaryDirectory() as folder, closing(MockBroker()) as broker, Lab(Path(folder), broker) as lab:
        del lab.env["KREPLAY_SNAPSHOT_SHARE"]
        yield lab


def movements(count: int) -> list[dict[str, Any]]:
    """Messages of 250 bytes, most of them random digits, so that compression flatters nothing."""
    draw = random.Random(0)
    return [
        {"id": 100_000 + n, "account": f"a{10 + n % 50}", "amount": 10 + n % 89, "note": draw.randbytes(96).hex()}
        for n in range(count)
    ]


def once(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def seconds(action: Callable[[], object], times: int = 7) -> float:
    return statistics.median(once(action) for _ in range(times))


@contextmanager
def on_one_core(core: int | None = None) -> Iterator[None]:
    """Also for the processes that are started meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores) if core is None else core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def figure_of(process: Process) -> Any:
    """What a service printed as JSON after the word `figure`."""
    process.wait(600)
    assert "figure " in process.log, process.log
    return json.loads(process.log.partition("figure ")[2].partition("\n")[0])


def cpu_seconds(process: Process) -> float:
    return sum(int(it.read_text().split()[0]) for it in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def peak_mib(process: Process) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


class Sidecar:
    """In a process of its own, so that its time and memory can be told from the rest."""

    def __init__(self, lab: Lab, *options: object, env: dict[str, str] | None = None) -> None:
        port = free_port()
        self._url = f"http://127.0.0.1:{port}/metrics"
        own = ["--spool", lab.spool, "--store", lab.store.url, "--metrics", f"127.0.0.1:{port}"]
        self.process = lab.start("sidecar", *KREPLAY, "sidecar", *own, *options, env=env)
        wait_for("metrics", lambda: http_get(self._url))

    def metric(self, name: str) -> float:
        lines = (line for line in http_get(self._url).splitlines() if line.startswith(f"kreplay_{name}"))
        return sum(float(line.rpartition(" ")[2]) for line in lines)
