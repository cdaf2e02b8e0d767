"""Plays many changed fixtures on two builds, on all cores. The only part of `verify` that knows of processes."""

import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from kreplay.diff.editing import common_prefix
from kreplay.model import failures, limits
from kreplay.model.fixture import Fixture
from kreplay.model.trace import Trace
from kreplay.replay.execution import Execution, Progress
from kreplay.replay.host_client import Caps, HostClient
from kreplay.tap.core.build import source_of

_SLOWEST_STEP_TIMES = 25
_WORTH_ANOTHER_HOST_SECONDS = 0.6


def tight_caps(host: HostClient, executions: Sequence[Execution]) -> Caps:
    """Generous against the recording's own steps, and yet so small that a variant that hangs costs little."""
    traces = [execution.judgement.trace for execution in executions]
    slowest = max((played.cpu_seconds for trace in traces for played in trace.played), default=0)
    needs_memory = failures.may_be_out_of_memory(executions[0].judgement.fixture.failure)  # filling it takes a while
    cpu_seconds = max(limits.VARIANT_CPU_SECONDS * (20 if needs_memory else 1), _SLOWEST_STEP_TIMES * slowest)
    step_seconds = min(host.caps.step_seconds, max(1.0, 6 * cpu_seconds))
    return replace(
        host.caps, step_seconds=step_seconds, cpu_seconds=cpu_seconds, memory_bytes=limits.VARIANT_MEMORY_BYTES
    )


class VariantRunner:
    """One build, ready to play variants of one fixture."""

    def __init__(self, fixture: Fixture, host: HostClient, caps: Caps, pipelined: bool) -> None:
        self.fixture, self.host, self.caps, self._pipelined = fixture, host, caps, pipelined

    def play(self, changed: Fixture, generously: bool = False, host: HostClient | None = None) -> Trace:
        caps = None if generously else self.caps
        return (host or self.host).play(changed, caps, self.shared_with(changed), self._pipelined)

    def shared_with(self, changed: Fixture) -> int:
        """How many healthy steps at its start are the fixture's own."""
        if changed.snapshot is not self.fixture.snapshot:
            return 0
        return min(common_prefix(self.fixture.steps, changed.steps), max(self.fixture.header.failing_step, 0))


def _cores() -> int:
    """No more than the container's CPU limit, since each host also takes the memory of a whole service."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = source_of("/sys/fs/cgroup/cpu.max").split()
    return min(cores, -(-int(quota[0]) // int(quota[1]))) if len(quota) == 2 and quota[0].isdigit() else cores


def play_all(benches: Sequence[VariantRunner], fixtures: Sequence[Fixture], progress: Progress) -> list[list[Trace]]:
    """For each bench, a trace of each fixture."""
    # Shortest shared history first, so that each host only ever moves forward.
    order = sorted(range(len(fixtures)), key=lambda index: benches[0].shared_with(fixtures[index]))
    queues = [deque(order) for _ in benches]
    traces: list[dict[int, Trace]] = [{} for _ in benches]
    began, lock = time.monotonic(), threading.Lock()

    def drain(side: int, host: HostClient) -> None:
        while True:
            with lock:
                if not queues[side]:
                    return
                index = queues[side].popleft()
            traces[side][index] = benches[side].play(fixtures[index], host=host)
            progress(sum(map(len, traces)), len(benches) * len(fixtures))

    def seconds_left(side: int) -> float:
        return len(queues[side]) * (time.monotonic() - began) / max(len(traces[side]), 1)

    def work(number: int) -> None:
        try:
            if number < len(benches):
                drain(number, benches[number].host)
            while any(queues):
                side = max(range(len(benches)), key=seconds_left)
                if seconds_left(side) < _WORTH_ANOTHER_HOST_SECONDS:
                    time.sleep(0.005)
                    continue
                with ExitStack() as stack:
                    drain(side, stack.enter_context(benches[side].host.another()))
        except BaseException:
            for queue in queues:
                queue.clear()
            raise

    with ThreadPoolExecutor(workers := max(len(benches), min(_cores(), limits.HOSTS))) as pool:
        try:
            list(pool.map(work, range(workers)))
        finally:
            for queue in queues:
                queue.clear()
    return [[side[index] for index in range(len(fixtures))] for side in traces]
