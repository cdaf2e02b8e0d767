"""Decides how much of a run the journal keeps, from the entries' positions and counts, without decoding them."""

from collections import deque
from dataclasses import dataclass

from kreplay.model import limits
from kreplay.storage.journal.base import Entry


@dataclass(frozen=True)
class _Start:
    """A point from which a replay can start: the first step of the run, or a snapshot."""

    position: int
    messages: int
    empty_polls: int
    size: int = 0  # of its snapshot


class WindowIndex:
    def __init__(self) -> None:
        self._chunks: deque[tuple[int, int, float]] = deque()  # number, end position, time
        self._starts = deque([_Start(0, 0, 0)])
        self._from = 0
        self.number = 0  # of the last entry
        self.position = 0  # of the end of the steps
        self.noted_at = 0
        self.prologue_bytes = 0

    def add(self, entry: Entry) -> None:
        self.number, self.noted_at = max(self.number, entry.number), max(self.noted_at, entry.noted_at)
        if entry.kind == "steps":
            if not self._chunks and entry.position > 0:  # taken over from an earlier sidecar
                self._from = entry.position
                self._starts = deque(start for start in self._starts if start.position >= entry.position)
            self.position = entry.position + entry.size
            self._chunks.append((entry.number, self.position, entry.time))
        elif entry.kind == "prologue":
            self.prologue_bytes += entry.size
        elif entry.position >= self._from:
            self._starts.append(_Start(entry.position, entry.messages, entry.empty_polls, entry.size))

    @property
    def bytes(self) -> int:
        return self.position - self._from

    @property
    def oldest_time(self) -> float | None:
        return self._chunks[0][2] if self._chunks else None

    def messages(self, seen: int) -> int:
        """Messages in the window. The tap updates `seen` only now and then, so a snapshot's count may be higher."""
        return max(seen, self._starts[-1].messages) - self._starts[0].messages if self._starts else 0

    def trim(self, wanted_messages: int) -> int | None:
        """Drops all before the oldest start still needed. Returns the first entry number to keep, if that changed."""
        starts = self._starts
        while len(starts) > 1 and (
            starts[-1].messages - starts[1].messages >= wanted_messages
            or self.position - starts[0].position > limits.WINDOW_BYTES
            or self.position - starts[0].position + sum(it.size for it in starts) > limits.WINDOW_BYTES_STRETCHED
            or starts[-1].empty_polls - starts[0].empty_polls > limits.WINDOW_EMPTY_POLLS
        ):
            starts.popleft()
        if starts and self.position - starts[0].position > limits.WINDOW_BYTES_STRETCHED:
            starts.popleft()  # no snapshot came: from here on the window has a gap at its start
        keep_from = starts[0].position if starts else self.position - limits.WINDOW_BYTES
        moved = False
        while len(self._chunks) > 1 and self._chunks[0][1] < keep_from:
            self._from, moved = self._chunks.popleft()[1], True
        return self._chunks[0][0] if moved else None
