"""Watches a forked child while it plays a plan, and kills it if it hangs or takes too much memory.

Time that the child spends waiting for a core does not count, so a busy machine does not turn a slow step into a hang.
"""

from __future__ import annotations

import mmap
import select
import signal
from os import kill, listdir, waitpid

from ..core import limits, threads
from ..core.build import source_of
from ..core.host_protocol import HANG_SIGNAL, Plan
from ..core.real import clock_gettime_ns, monotonic

_LOOK_SECONDS = 0.02
_LEAST_COUNTED = 0.05  # of the time that passes, so that the wait ends however little of a core the child gets
_STACK_DUMP_SECONDS = 1

STARTING, IN_STEP, SAVING_OR_RESTORING, AT_CHECKPOINT = range(4)
_ACTIVITY, _COUNT, _BASE_BYTES = range(3)


class Progress:
    """What a child is doing, in memory that it shares with its parent."""

    def __init__(self, grown_bytes: int = 0) -> None:
        self._numbers = memoryview(mmap.mmap(-1, 3 * 8)).cast("q")
        self.grown_bytes = grown_bytes  # in the child: by how much the steps had grown its memory when it last left one

    def enter(self, activity: int) -> None:
        """In the child. This starts the time limit afresh, also if the activity stays the same."""
        numbers = self._numbers
        if numbers[_ACTIVITY] != activity:
            # Only what steps add to the memory counts as growth; start-up and restored state do not.
            if numbers[_ACTIVITY] == IN_STEP:
                self.grown_bytes = _resident_bytes("self") - numbers[_BASE_BYTES]
            elif activity == IN_STEP:
                numbers[_BASE_BYTES] = _resident_bytes("self") - self.grown_bytes
            numbers[_ACTIVITY] = activity
        numbers[_COUNT] += 1

    @property
    def activity(self) -> int:
        return self._numbers[_ACTIVITY]

    @property
    def count(self) -> int:
        return self._numbers[_COUNT]

    @property
    def base_bytes(self) -> int:
        return self._numbers[_BASE_BYTES]


def watch(child: int, ended: int, progress: Progress, plan: Plan) -> int:
    """Wait for the child to end, and return its status. The descriptor `ended` becomes readable when it has."""
    seconds_allowed = {
        STARTING: max(limits.BUILD_START_SECONDS, plan.step_seconds),
        IN_STEP: plan.step_seconds,
        SAVING_OR_RESTORING: max(limits.RESTORE_SECONDS, plan.step_seconds),
    }
    count, used_seconds = 0, 0.0
    looked_at, cpu_before = monotonic(), 0.0
    while not select.select([ended], [], [], _LOOK_SECONDS)[0]:
        now, cpu = monotonic(), _cpu_seconds(child)
        activity = progress.activity
        if activity == AT_CHECKPOINT:
            break
        if progress.count != count:
            count, used_seconds = progress.count, 0.0
        elif _wants_a_core(child):
            used_seconds += min(now - looked_at, max(cpu - cpu_before, _LEAST_COUNTED * (now - looked_at)))
        else:
            used_seconds += min(now - looked_at, 2 * _LOOK_SECONDS)  # more means that this process had to wait
        looked_at, cpu_before = now, cpu
        if activity == IN_STEP and _resident_bytes(child) > progress.base_bytes + plan.memory_bytes:
            kill(child, signal.SIGKILL)  # as the OOM killer would; the build could catch a MemoryError
        elif used_seconds > seconds_allowed[activity]:
            kill(child, HANG_SIGNAL)  # faulthandler writes the stacks, and then the signal ends the child
            if not select.select([ended], [], [], _STACK_DUMP_SECONDS)[0]:
                kill(child, signal.SIGKILL)
            waitpid(child, 0)
            return int(HANG_SIGNAL)
    return waitpid(child, 0)[1]


def _wants_a_core(pid: int) -> bool:
    try:
        return any(threads.state_of(pid, thread) == b"R" for thread in listdir(f"/proc/{pid}/task"))
    except OSError:  # without /proc, all time counts
        return False


def _cpu_seconds(pid: int) -> float:
    try:
        return clock_gettime_ns(~pid << 3 | 2) / 1e9  # Linux's id for the CPU clock of a process
    except OSError:
        return 0.0


def _resident_bytes(pid: int | str) -> int:
    pages = source_of(f"/proc/{pid}/statm", 256).split()[1:2]
    return int(pages[0]) * mmap.PAGESIZE if pages else 0
