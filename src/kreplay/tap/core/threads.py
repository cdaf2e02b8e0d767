"""Lets the build's other threads finish what they are doing, so that each replayed step runs alone."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .build import source_of
from .real import clock_gettime_ns, getpid, monotonic, sleep

# A thread that uses this much CPU time, or stays runnable for this long, may never come to rest.
_PATIENCE_CPU_NS, _PATIENCE_SECONDS = 10**9, 4.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.0001, 0.002  # each look takes the GIL from the others
_always_busy: set[int] = set()  # such threads; nobody waits for one again until it has been seen at rest
_waiting_for_native_threads: set[int] = set()
_settling: set[int] = set()  # the threads that are inside `settle`
_STARTING = -1  # stands for a thread that has been started, and has yet to run and learn its id


@contextmanager
def counted_as_busy() -> Iterator[None]:
    """For a thread that waits for a library's native threads. Those are not looked at, so it would seem to be idle."""
    _waiting_for_native_threads.add(thread := threading.get_native_id())
    try:
        yield
    finally:
        _waiting_for_native_threads.discard(thread)


def others() -> list[int]:
    """The kernel's ids of all Python threads but the caller."""
    me, main = threading.get_native_id(), threading.main_thread()
    # After a fork, the main thread may still claim its parent's id.
    ids = (getpid() if thread is main else thread.native_id or _STARTING for thread in threading.enumerate())
    return [thread for thread in ids if thread != me]


def _busy(threads: list[int]) -> set[int]:
    """Those that are running or ready to. Reading /proc frees the GIL, so a thread that only waited for it shows."""
    before = {thread: _cpu_time(thread) for thread in threads}
    runnable = {_STARTING, *_waiting_for_native_threads}.intersection(threads)
    for thread in threads:
        if state_of("self", thread) in (b"R", b"D"):
            runnable.add(thread)
            if not _always_busy:  # one is enough
                break
    return runnable | {thread for thread in threads if _cpu_time(thread) != before[thread]}


def are_at_rest() -> bool:
    """For a caller that is `counted_as_busy`, a thread in `settle` is at rest, since it only waits for the caller."""
    threads = others()
    waiting_for_caller = _settling.copy() if threading.get_native_id() in _waiting_for_native_threads else ()
    return _busy([it for it in threads if it not in waiting_for_caller]) <= _always_busy and others() == threads


def settle() -> None:
    """Return once no other thread is running or about to."""
    if threading.active_count() == 1:
        return
    _settling.add(thread := threading.get_native_id())
    try:
        _wait_for_rest()
    finally:
        _settling.discard(thread)


def _wait_for_rest() -> None:
    deadline = monotonic() + _PATIENCE_SECONDS
    first_seen: dict[int, int] = {}
    pause = _FIRST_PAUSE_SECONDS
    while threads := others():
        busy = _busy(threads)
        _always_busy.intersection_update(busy)
        if busy <= _always_busy and others() == threads:
            return
        for thread in busy:
            used = _cpu_time(thread)
            if used - first_seen.setdefault(thread, used) > _PATIENCE_CPU_NS:
                _always_busy.add(thread)
        if monotonic() > deadline:
            _always_busy.update(busy)
            return
        sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _cpu_time(thread: int) -> int:
    if thread == _STARTING:
        return 0
    try:
        return clock_gettime_ns(~thread << 3 | 6)  # Linux's id for a thread's CPU clock
    except OSError:
        return 0


def state_of(process: int | str, thread: int | str) -> bytes:
    """The letter that `ps` shows: R is running or ready, and D waits for a disk. Empty if the thread is gone."""
    return source_of(f"/proc/{process}/task/{thread}/stat", 512).rpartition(b")")[2][1:2]
