"""The reading end of a ring. A ring is untrusted: it is never mapped, and every field is checked."""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kreplay.model import limits, text
from kreplay.storage.journal.local import RUN_ID
from kreplay.tap.core import ring

_ORPHAN_SECONDS = 60


class BadRing(Exception):
    """The file is not a ring, or no longer makes sense."""


class RingReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not RUN_ID.fullmatch(path.stem) or not stat.S_ISREG(path.lstat().st_mode):
            raise BadRing("it is not a ring")
        self._file = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            self.refresh()
            steps, notes = self.fields[ring.STEPS_BYTES], self.fields[ring.NOTES_BYTES]
            if self.fields[ring.FORMAT] != ring.MAGIC:
                raise BadRing("it is not a ring of this version of kreplay")
            if not (0 < steps <= limits.RING_BYTES_MOST and 0 < notes <= limits.RING_BYTES):
                raise BadRing("its sizes are out of range")
            self._lanes = {ring.STEPS: (ring.HEADER_BYTES, steps), ring.NOTES: (ring.HEADER_BYTES + steps, notes)}
            self.set(ring.DRAINED, 1)
        except BaseException:
            self.close()
            raise

    def refresh(self) -> None:
        # A read may catch a field half written. Fields only grow, so the smaller of two reads is never too large.
        one, other = (memoryview(self._read(0, 1024)).cast("Q") for _ in range(2))
        self.fields: Sequence[int] = one if one == other else list(map(min, one, other))

    def _read(self, at: int, size: int) -> bytes:
        data = os.pread(self._file, size, at)
        if len(data) != size:
            raise BadRing("it has been truncated")
        return data

    def set(self, field: int, value: int) -> None:
        packed = memoryview(bytearray(8)).cast("Q")
        packed[0] = value
        os.pwrite(self._file, packed, 8 * field)

    def is_alive(self) -> bool:
        return ring.is_locked(self._file)

    def head(self, lane: int) -> int:
        head, tail = self.fields[lane + ring.HEAD], self.tail(lane)
        if head - tail > self._lanes[lane][1] or max(head, tail) >> 62:
            raise BadRing("its head is out of range")
        return max(head, tail)

    def tail(self, lane: int) -> int:
        return self.fields[lane + ring.TAIL]

    def fill(self, lane: int) -> float:
        return (self.head(lane) - self.tail(lane)) / self._lanes[lane][1]

    def read(self, lane: int, position: int, size: int) -> bytes:
        start, capacity = self._lanes[lane]
        first = min(size, capacity - position % capacity)
        return self._read(start + position % capacity, first) + self._read(start, size - first)

    def release(self, lane: int, position: int) -> None:
        self.set(lane + ring.TAIL, position)

    def stacks(self) -> str:
        """What faulthandler has written for this run."""
        return text.decode(self.read_companion(self.path.name + ring.STACKS_SUFFIX, limits.MIB) or b"")

    def read_companion(self, name: str, most_bytes: int) -> bytes | None:
        """Reads one of this run's other files. `name` is untrusted, so a name outside the run gives None."""
        if not self._is_companion(name):
            return None
        try:
            with open(os.open(self.path.with_name(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(most_bytes)
        except OSError:
            return None

    def remove_companion(self, name: str) -> None:
        if self._is_companion(name):
            _unlink(self.path.with_name(name))

    def _is_companion(self, name: str) -> bool:
        return name.startswith(self.path.name + ".") and name.isascii() and name.isprintable() and "/" not in name

    def close(self) -> None:
        os.close(self._file)


def remove(path: Path) -> None:
    """Removes the ring before its other files: a ring left without them would be reported differently."""
    path.unlink(missing_ok=True)
    for file in path.parent.glob(path.name + ".*"):
        _unlink(file)


def remove_orphans(spool: Path) -> None:
    """Removes what a killed process has left: a half-made ring, or the other files of a ring that is gone."""
    for file in spool.glob(f"*{ring.SUFFIX}.*"):
        owner = spool / (file.name.partition(ring.SUFFIX)[0] + ring.SUFFIX)
        with suppress(OSError):
            if time.time() - file.lstat().st_mtime > _ORPHAN_SECONDS and not owner.exists():
                file.unlink()


def _unlink(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
