"""Plays variants on one build, on all cores. How many cores there are changes only how long that takes."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from kreplay.diff.editing import common_prefix
from kreplay.model import failures, limits
from kreplay.model.fixture import Fixture
from kreplay.model.trace import Trace
from kreplay.replay.execution import Execution
from kreplay.replay.host_client import Caps, HostClient
from kreplay.tap.core.build import source_of

_SLOWEST_STEP_TIMES = 25
_FILLING_MEMORY_TIMES = 20
_PLAYS_WORTH_A_HOST = 8
_COVERED_EARLIER_STEPS = 8


def tight_caps(host: HostClient, executions: Sequence[Execution]) -> Caps:
    """Limits far above what the recording's own steps need, and yet so low that a variant that hangs costs little.

    The limit is on CPU time, which does not depend on the machine's load. Real time is cut short too only after a
    `hang`, where many variants may block without using the CPU.
    """
    incident = executions[0].judgement.fixture.failure
    slowest = max((played.cpu_seconds for it in executions for played in it.judgement.trace.played), default=0)
    least = limits.VARIANT_CPU_SECONDS * (_FILLING_MEMORY_TIMES if failures.may_be_out_of_memory(incident) else 1)
    cpu_seconds, step_seconds = max(least, _SLOWEST_STEP_TIMES * slowest), host.caps.step_seconds
    if incident.kind == "hang":
        step_seconds = min(step_seconds, max(1.0, 6 * cpu_seconds))
    return replace(
        host.caps, step_seconds=step_seconds, cpu_seconds=cpu_seconds, memory_bytes=limits.VARIANT_MEMORY_BYTES
    )


def cores() -> int:
    """No more than the container's CPU limit, since each host also takes the memory of a whole service."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = source_of("/sys/fs/cgroup/cpu.max").split()
    if len(quota) == 2 and quota[0].isdigit():
        count = min(count, -(-int(quota[0]) // int(quota[1])))
    return min(count, limits.HOSTS)


class VariantRunner(ExitStack):
    """One build, ready to play variants of one fixture. On exit it closes the hosts that it started itself."""

    def __init__(self, fixture: Fixture, host: HostClient, caps: Caps, pipelined: bool) -> None:
        super().__init__()
        self._fixture, self._hosts, self._caps, self._pipelined = fixture, [host], caps, pipelined

    @cached_property
    def skips_shared_steps(self) -> bool:
        return self._hosts[0].skips_shared_steps(self._caps, self._pipelined)

    def play(self, variant: Fixture, covered: bool = False) -> Trace:
        return self._play(self._hosts[0], variant, covered)

    def play_plainly(self, variant: Fixture) -> Trace:
        """As `kreplay replay` would: every step, with the ordinary limits and no coverage."""
        return self._hosts[0].play(variant, None, 0, self._pipelined)

    def play_from_the_start(self, variant: Fixture) -> Trace:
        """For a window that has lost steps, and so shares no history with the next one."""
        return self._hosts[0].play(variant, self._caps, 0, self._pipelined)

    def arcs_of_a_step(self, variant: Fixture, step: int) -> frozenset[int]:
        ending = variant.derive(variant.steps[: step + 1], step, variant.header.change)
        shared = min(self._shared_steps(ending), step)
        return self._hosts[0].play(ending, self._caps, shared, self._pipelined, cover_from=step).arcs or frozenset()

    def arcs_of_the_window(self) -> frozenset[int] | None:
        """None if the build's tap is too old to measure them."""
        return self._hosts[0].play(self._fixture, None, 0, self._pipelined, cover_from=0).arcs

    def play_all(
        self,
        variants: Sequence[Fixture],
        most_hosts: int,
        covered: bool = False,
        played: Callable[[], None] = lambda: None,
    ) -> list[Trace]:
        """A trace of each variant, in their order. `played` is called after each, in any thread."""
        wanted = max(1, min(most_hosts, len(variants) // _PLAYS_WORTH_A_HOST))
        while len(self._hosts) < wanted:
            self._hosts.append(self.enter_context(self._hosts[0].another()))
        # The shortest shared history comes first, so that each host only moves forward through the window.
        waiting = deque(sorted(range(len(variants)), key=lambda index: self._shared_steps(variants[index])))
        traces: dict[int, Trace] = {}
        lock = threading.Lock()

        def work(host: HostClient) -> None:
            try:
                while True:
                    with lock:
                        if not waiting:
                            return
                        index = waiting.popleft()
                    traces[index] = self._play(host, variants[index], covered)
                    played()
            finally:
                with lock:
                    waiting.clear()  # after an error or Ctrl-C, the other threads stop too

        with ThreadPoolExecutor(wanted) as pool:
            others = [pool.submit(work, host) for host in self._hosts[1:wanted]]
            work(self._hosts[0])
            for other in others:
                other.result()
        return [traces[index] for index in range(len(variants))]

    def _play(self, host: HostClient, variant: Fixture, covered: bool) -> Trace:
        shared = self._shared_steps(variant)
        cover_from = max(shared, variant.header.failing_step - _COVERED_EARLIER_STEPS) if covered else None
        return host.play(variant, self._caps, shared, self._pipelined, cover_from)

    def _shared_steps(self, variant: Fixture) -> int:
        """How many healthy steps at the variant's start are the fixture's own."""
        if variant.snapshot is not self._fixture.snapshot:
            return 0
        return min(common_prefix(self._fixture.steps, variant.steps), max(self._fixture.header.failing_step, 0))
