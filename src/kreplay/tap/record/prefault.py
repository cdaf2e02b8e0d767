"""Takes the page faults of a busy ring's first lap in the monitor thread, so that a poll does not wait for them.

This needs Linux 5.14 and ctypes. Without them nothing is lost: the thread that writes takes the faults itself.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from mmap import mmap

from ..core import limits, ring

_MADV_POPULATE_WRITE = 23  # makes pages writable, and leaves their bytes as they are
_PIECE_BYTES = 512 * limits.KIB  # the service's own `mmap` calls wait while a piece is faulted in
_TICKS_AHEAD = 4


class Prefaulter:
    def __init__(self, own: ring.Ring) -> None:
        self._ring, self._populate = own, _make_populate(own.map)
        self._last_head = -_PIECE_BYTES  # as if it were busy already, since a service often starts with a backlog
        self._next_piece = 0

    def tick(self) -> None:
        """Slow services are left alone. Their pages would be written to the disk before they held any record."""
        head = self._ring.steps.position
        ahead, self._last_head = _TICKS_AHEAD * (head - self._last_head), head
        if self._populate is None or ahead < _PIECE_BYTES:
            return
        end = min(head + ahead, self._ring.fields[ring.STEPS_BYTES])
        for piece in range(max(self._next_piece, head // _PIECE_BYTES), end // _PIECE_BYTES):
            self._populate(piece * _PIECE_BYTES)
            self._next_piece = piece + 1


def _make_populate(mapped: mmap) -> Callable[[int], object] | None:
    """A function that faults in the piece at an offset. `mmap.madvise` would hold the GIL meanwhile."""
    if sys.platform != "linux":
        return None
    try:
        import ctypes

        madvise, first_byte = ctypes.CDLL(None).madvise, ctypes.c_char.from_buffer(mapped)
    except Exception:  # the service may forbid ctypes with an audit hook
        return None
    size = ctypes.c_size_t(_PIECE_BYTES)
    return lambda offset: madvise(ctypes.byref(first_byte, offset), size, _MADV_POPULATE_WRITE)
