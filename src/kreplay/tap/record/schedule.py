"""Decides at which poll the recorder next has work, and at which it takes a snapshot. It only counts messages.

A snapshot is due every half window, so that a window of any length has one near its start.
"""

from __future__ import annotations

_NEVER = 1 << 62
_MESSAGES_BETWEEN_OFFERS = 128
_RETRIES_PER_INTERVAL = 8  # at first


class SnapshotSchedule:
    """Implements `interfaces.recording.Schedule`, where the fields are explained."""

    __slots__ = ("_interval", "_retry_after", "_snapshot_due", "_window", "due", "empty_polls", "messages")

    def __init__(self, window: int) -> None:
        self._window, self._interval = window, max(1, window // 2)
        self.messages = self.empty_polls = 0
        self.due = 0
        self._snapshot_due = _NEVER
        self._retry_after = 0  # messages

    @property
    def snapshot_is_due(self) -> bool:
        return self.messages >= self._snapshot_due

    def wake(self) -> None:
        self.due = 0

    def snapshot_at(self, messages: int) -> None:
        self._snapshot_due, self._retry_after = messages, 0
        self.due = min(self.due, messages)

    def postpone(self) -> None:
        self._snapshot_due = self.messages + self._window

    def snapshot_taken(self) -> None:
        """Also called for the baseline, at the first poll."""
        self._snapshot_due = self.messages + self._interval
        self._retry_after //= 2

    def snapshot_refused(self) -> None:
        """Snapshots have used up their share of the time for now. Asking costs time too, so each wait is longer."""
        soonest = max(1, self._interval // _RETRIES_PER_INTERVAL)
        self._retry_after = min(max(soonest, 2 * self._retry_after), self._interval)
        self._snapshot_due = self.messages + self._retry_after

    def rest(self) -> None:
        """There is no work between steps until the next snapshot, apart from offering the monitor thread the GIL."""
        self.due = min(self._snapshot_due, self.messages + _MESSAGES_BETWEEN_OFFERS)

    def stop(self) -> None:
        self.due = self._snapshot_due = _NEVER
