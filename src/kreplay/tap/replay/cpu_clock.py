"""The process's CPU time, for timing steps. Asking the kernel at every step would slow a quick service's replay."""

from __future__ import annotations

from ..core.real import monotonic, process_time

_ESTIMATED_SECONDS = 0.001


class CpuClock:
    def __init__(self) -> None:
        self._asked_at, self._behind = float("-inf"), 0.0

    def read(self) -> float:
        """For a millisecond after it has asked the kernel, it counts real time as CPU time."""
        now = monotonic()
        if now - self._asked_at > _ESTIMATED_SECONDS:
            self._asked_at, self._behind = now, now - process_time()
        return now - self._behind

    def after_fork(self) -> None:
        """A child's CPU time starts at zero."""
        self._asked_at = float("-inf")
