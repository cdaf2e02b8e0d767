"""Runs a function in a copy of the service's process, in such a way that the service cannot tell.

`os.fork` would not do. It runs the service's at-fork hooks, which may write to its connections. Its child sends
SIGCHLD when it ends, and `os.wait()` returns that child or waits for it. So this makes Linux's `clone` call itself,
and asks for no signal at the end. Only a wait with `__WALL` sees such a child, and the parent runs no hook at all.

The price is paid in the child. The C library did not prepare for the fork, so another thread may have held a lock of
`malloc`, and the child then sleeps for ever. It holds none of the service's files by then, and is killed (`poll`).
"""

from __future__ import annotations

import _imp
import gc
import mmap
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import chain, starmap, tee
from operator import methodcaller
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from ..core import limits, procfs, real
from ..core.guard import describe_fault

if TYPE_CHECKING:
    import signal
else:  # gevent and eventlet patch `signal`, but not this
    import _signal as signal

_CLONE_BY_MACHINE = {"x86_64": 56, "aarch64": 220, "riscv64": 220, "ppc64le": 120, "s390x": 120}
_CLOSE_RANGE = 436  # the same on all of these; Linux 5.9 and later
_PR_SET_PDEATHSIG = 1
_WAIT_ALL = 0x40000000
_LAST_FILE = 0x7FFF_FFFF
_UNCACHED_BYTES = 1 << 16  # `malloc` takes its lock for a block of this size
_START_WAIT_MILLISECONDS = 100
_ASLEEP_POLLS_MOST = 20
_PROBLEM_BYTES = 200


class ForkHooks:
    """Gives the child a way to skip the service's `os.register_at_fork` hooks.

    Create it at start-up: finding the interpreter's list of hooks means looking at every object.
    """

    def __init__(self, after_in_child: Callable[[], None]) -> None:
        """Registers the tap's own hook, which runs after every fork, hidden or not."""
        os.register_at_fork(after_in_child=after_in_child)
        lists = [holder for holder in gc.get_referrers(after_in_child) if type(holder) is list]
        self.drop_all_others = [partial(hooks.__setitem__, slice(None), (after_in_child,)) for hooks in lists]


class Ended(NamedTuple):
    problem: str  # empty if the work was done
    cpu_seconds: float


class HiddenChild:
    def __init__(self, work: Callable[[], None], hooks: ForkHooks, kept_file: int | None) -> None:
        """Starts the child, which closes every file but `kept_file`. Raises OSError if it cannot be started."""
        self._has_started = mmap.mmap(-1, 1)  # shared with the child, which sets it
        self._problem = mmap.mmap(-1, _PROBLEM_BYTES)  # where the child describes its exception
        self._began, self._asleep_polls = real.monotonic(), 0
        # The child keeps all signals blocked, so it never runs one of the service's handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())  # read first, since a pending handler can raise below
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            self._pid = _clone(partial(_run_child, work, kept_file, self._problem), hooks, kept_file, self._has_started)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def is_deadlocked(self) -> bool:
        """Waits, usually for a millisecond or two, to see whether the child gets past its first `malloc`."""
        for _ in range(_START_WAIT_MILLISECONDS):
            if procfs.state_of(self._pid) == procfs.SLEEPING or self._has_started[0]:
                return not self._has_started[0]
            real.sleep(0.001)
        return False

    def kill(self) -> None:
        """Blocks until the child is gone."""
        os.kill(self._pid, signal.SIGKILL)
        real.wait4(self._pid, _WAIT_ALL)

    def poll(self) -> Ended | None:
        """Called ten times a second. Kills a child that is deadlocked or past its time limit."""
        try:
            pid, status, usage = real.wait4(self._pid, os.WNOHANG | _WAIT_ALL)
        except ChildProcessError:  # the service waited with `__WALL`, as a debugger does
            return Ended("the service waited for the child", 0.0)
        if pid:
            problem = self._problem[:].rstrip(b"\0").decode(errors="replace")
            if os.WIFSIGNALED(status):
                problem = f"the child ended by signal {os.WTERMSIG(status)}"
            return Ended(problem or ("the child could not start" if status else ""), usage.ru_utime + usage.ru_stime)
        self._asleep_polls = self._asleep_polls + 1 if procfs.state_of(self._pid) == procfs.SLEEPING else 0
        if self._asleep_polls > _ASLEEP_POLLS_MOST or real.monotonic() - self._began > limits.SNAPSHOT_CHILD_SECONDS:
            os.kill(self._pid, signal.SIGKILL)
        return None


def _clone(run_child: Callable[[], NoReturn], hooks: ForkHooks, kept_file: int | None, has_started: mmap.mmap) -> int:
    number = _CLONE_BY_MACHINE.get(os.uname().machine)
    if sys.platform != "linux" or number is None or sys.maxsize < 1 << 32 or not hooks.drop_all_others:
        raise OSError(0, "that needs CPython on 64-bit Linux")
    import ctypes

    libc = ctypes.PyDLL(None, use_errno=True)  # a PyDLL holds the GIL during its calls
    libc.syscall.argtypes = (ctypes.c_long,) * 6
    closed = [(0, _LAST_FILE)] if kept_file is None else [(0, max(0, kept_file - 1)), (kept_file + 1, _LAST_FILE)]
    first_steps: list[Callable[[], object]] = [
        gc.disable,  # a finalizer might remove a file of the service's
        *(partial(libc.syscall, _CLOSE_RANGE, first, last, 0, 0, 0) for first, last in closed),
        partial(libc.prctl, _PR_SET_PDEATHSIG, int(signal.SIGKILL)),
        partial(bytes, _UNCACHED_BYTES),
        partial(has_started.write_byte, 1),
        gc.get_objects,  # its result keeps alive what only the hooks and the other threads refer to
        *hooks.drop_all_others,
        ctypes.pythonapi["PyOS_AfterFork_Child"],
        run_child,
    ]
    # Until `PyOS_AfterFork_Child`, the child must run no bytecode: it could hand the GIL to a thread that it does not
    # have. So iterators, which are written in C, make the call and then take the steps if it returned 0.
    pids, same_pids = tee(starmap(libc.syscall, [(number, 0, 0, 0, 0, 0)]))
    steps_if_child = chain.from_iterable(map({0: first_steps}.get, same_pids, [[]]))
    parent = real.getpid()
    _imp.acquire_lock()  # as `os.fork` does; `PyOS_AfterFork_Child` releases the child's
    try:
        list(map(methodcaller("__call__"), steps_if_child))
    finally:
        if real.getpid() != parent:
            real.exit_now(1)  # a step has raised, and the child must not go on as a second service
        _imp.release_lock()
    pid: int = next(pids)
    if pid < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pid


def _run_child(work: Callable[[], None], kept_file: int | None, problem: mmap.mmap) -> NoReturn:
    status = 1
    try:
        # For kernels without `close_range`.
        os.closerange(0, kept_file or 0)
        os.closerange(0 if kept_file is None else kept_file + 1, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))
        os.nice(10)
        _be_first_for_oom_killer()
        work()
        status = 0
    except Exception as error:
        problem.write(describe_fault(error).encode()[:_PROBLEM_BYTES])
    finally:
        real.exit_now(status)


def _be_first_for_oom_killer() -> None:
    try:
        real.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
    except OSError:
        pass  # a process that has changed its user may not write there
