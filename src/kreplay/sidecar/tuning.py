"""Settings of the interpreter and the allocator, for a process that is only a sidecar."""

import ctypes
import sys

from kreplay.model import limits

_THREAD_SWITCH_SECONDS = 0.0005
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h


def tune_process() -> None:
    """Call it before any thread starts."""
    # Draining gives up the GIL at every system call. By default it would wait 5 ms each time to get it back from a
    # thread that is cutting a fixture, and a ring could fill meanwhile.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    # By default glibc keeps the memory that a thread has freed for that thread, so the threads' peaks would add up.
    if (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)) is not None:
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 256 * limits.KIB)
