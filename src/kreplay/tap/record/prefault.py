"""Takes the page faults of a busy ring's first lap in the monitor thread, so that a poll does not wait for them."""

from __future__ import annotations

from ..core import limits, ring
from .libc import SystemCalls

_PIECE_BYTES = 4 * limits.MIB  # the service's own `mmap` calls wait for a piece, which takes a few milliseconds
_BUSY_BYTES = 128 * limits.KIB  # written in one tick
_TICKS_AHEAD = 2


class Prefaulter:
    def __init__(self, own: ring.Ring, calls: SystemCalls) -> None:
        self._ring, self._populate = own, calls.populate
        self._last_head = -_BUSY_BYTES  # as if it were busy already, since a service often starts with a backlog
        self._done_to = 0

    def tick(self) -> None:
        """Slow services are left alone. Their pages would be written to the disk before they held any record."""
        head = self._ring.steps.position
        written, self._last_head = head - self._last_head, head
        start = max(self._done_to, head - head % _PIECE_BYTES)
        size = min(_PIECE_BYTES, self._ring.fields[ring.STEPS_BYTES] - start)
        if written >= _BUSY_BYTES and size > 0 and start < head + _TICKS_AHEAD * written:
            self._populate(self._ring.map, start, size)
            self._done_to = start + _PIECE_BYTES
