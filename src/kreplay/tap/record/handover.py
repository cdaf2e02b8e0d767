"""Lets the monitor thread have the GIL when it is waiting for it, which a quick poll loop would otherwise not do.

Each poll lets go of the GIL for a microsecond. That wakes the waiting thread, which comes too late, and starts the
wait after which Python forces a switch all over again. This can go on for 50 ms, and the service pays for every
wake-up. One short pause is much cheaper.
"""

from __future__ import annotations

from ..core import real

_PAUSE_SECONDS = 0.0001  # long enough for a thread to wake on another core
_PAUSES_MOST = 4  # in a row: the thread may be waiting for something else


class GilHandover:
    def __init__(self) -> None:
        self._wanted_at, self._pauses_left = 0.0, 0

    def want_in(self, seconds: float) -> None:
        """Called by the monitor thread before it gives up the GIL."""
        self._wanted_at, self._pauses_left = real.monotonic() + seconds, _PAUSES_MOST

    def offer(self) -> None:
        """Called by a polling thread between two steps."""
        if self._pauses_left > 0 and real.monotonic() >= self._wanted_at:
            self._pauses_left -= 1
            real.sleep(_PAUSE_SECONDS)
