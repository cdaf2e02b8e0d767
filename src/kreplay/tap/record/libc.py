"""The monitor thread's system calls, made through ctypes so that each keeps the GIL or gives it up as it should.

A thread that waits for the GIL is woken whenever a busy service lets go of it, and mostly comes too late. The service
pays for each of these wake-ups, often a hundred in a row. So a short call should keep the GIL, and only a long one
should give it up.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from mmap import mmap
from typing import NamedTuple

_MADV_POPULATE_WRITE = 23  # from Linux 5.14: makes pages writable, and leaves their bytes as they are


class SystemCalls(NamedTuple):
    pread: Callable[[int, int, int], bytes]  # keeps the GIL, so it is only for files that never wait for a disk
    populate: Callable[[mmap, int, int], object]  # faults in a map's pages from an offset; gives up the GIL


def load() -> SystemCalls:
    """Without Linux or ctypes recording works the same, and costs a little more."""
    try:
        if sys.platform == "linux":
            return _with_ctypes()
    except Exception:  # the service may also forbid ctypes with an audit hook
        pass
    return SystemCalls(os.pread, lambda mapped, offset, size: None)


def _with_ctypes() -> SystemCalls:
    import ctypes

    c_pread, madvise = ctypes.PyDLL(None).pread, ctypes.CDLL(None).madvise

    def pread(file: int, size: int, offset: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        count = c_pread(file, buffer, ctypes.c_size_t(size), ctypes.c_long(offset))
        return buffer.raw[: max(0, count)]

    def populate(mapped: mmap, offset: int, size: int) -> object:
        start = ctypes.byref(ctypes.c_char.from_buffer(mapped, offset))
        return madvise(start, ctypes.c_size_t(size), _MADV_POPULATE_WRITE)

    return SystemCalls(pread, populate)
