"""Keeps the time spent on snapshots within a share of the run's time.

Each snapshot is paid off by waiting: with a share of 1%, one that took a millisecond takes a tenth of a second. Some
of that may be owed, so that a burst of messages gets snapshots from its start. The wait after each of those doubles.
Otherwise the first moments of a burst would use up all the credit, on snapshots that are out of date at once.
"""

from __future__ import annotations

from collections.abc import Callable

from ..core.real import monotonic

_CREDIT_SECONDS = 1.0  # the most that may be owed


class SnapshotBudget:
    def __init__(self, share: float, clock: Callable[[], float] = monotonic) -> None:
        self._share, self._clock = share, clock
        self._began = self._paid_at = self._allowed_at = clock()
        self._spent = 0.0
        self._spacing = 1.0  # from one snapshot's start to the next one's, in multiples of its cost

    def allows(self) -> bool:
        return self._clock() >= self._allowed_at

    def charge(self, seconds: float) -> None:
        """Called when work that took so long has ended."""
        now = self._clock()
        self._spacing = min(2 * self._spacing, 1 / self._share) if now < self._paid_at else 1.0
        self._paid_at = max(self._paid_at, now) + seconds / self._share
        self._spent += seconds
        # The state may be growing, so the run as a whole must also afford a snapshot that costs twice as much.
        affordable_at = self._began + (self._spent + 2 * seconds) / self._share
        in_credit_at = max(self._paid_at, affordable_at) - _CREDIT_SECONDS
        self._allowed_at = max(in_credit_at, now + seconds * (self._spacing - 1))
