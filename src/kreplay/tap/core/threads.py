"""Lets the build's other threads finish what they are doing, so that each step happens alone."""

from __future__ import annotations

import threading

from .build import source_of
from .real import clock_gettime_ns, getpid, monotonic, sleep

# A thread that uses this much, or stays runnable for this long, may never come to rest.
_PATIENCE_CPU_NS, _PATIENCE_SECONDS = 10**9, 4.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.0001, 0.002  # looking takes the GIL from those who are looked at
_restless: set[int] = set()  # such threads; they are not waited for again until they have


def others() -> list[int]:
    me, main = threading.get_native_id(), threading.main_thread()
    # After a fork, the main thread may still claim its parent's id.
    ids = (getpid() if thread is main else thread.native_id for thread in threading.enumerate())
    return [thread for thread in ids if thread and thread != me]


def _busy(threads: list[int]) -> set[int]:
    """Reading /proc frees the GIL, which wakes any thread that can run."""
    before = {thread: _cpu_time(thread) for thread in threads}
    runnable = set()
    for thread in threads:
        if _is_runnable(thread):
            runnable.add(thread)
            if not _restless:  # one is enough
                break
    return runnable | {thread for thread in threads if _cpu_time(thread) != before[thread]}


def are_at_rest() -> bool:
    threads = others()
    return _busy(threads) <= _restless and others() == threads


def settle() -> None:
    """Return once no other thread is running or about to."""
    if threading.active_count() == 1:
        return
    deadline = monotonic() + _PATIENCE_SECONDS
    first_seen: dict[int, int] = {}
    pause = _FIRST_PAUSE_SECONDS
    while threads := others():
        busy = _busy(threads)
        _restless.intersection_update(busy)
        if busy <= _restless and others() == threads:
            return
        for thread in busy:
            used = _cpu_time(thread)
            if used - first_seen.setdefault(thread, used) > _PATIENCE_CPU_NS:
                _restless.add(thread)
        if monotonic() > deadline:
            _restless.update(busy)
            return
        sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _cpu_time(thread: int) -> int:
    try:
        return clock_gettime_ns(~thread << 3 | 6)  # Linux's id for a thread's CPU clock
    except OSError:
        return 0


def _is_runnable(thread: int) -> bool:
    return source_of(f"/proc/self/task/{thread}/stat", 512).rpartition(b")")[2].split()[:1] in ([b"R"], [b"D"])
