"""Reads a process's state and parent from Linux's /proc. Elsewhere, or if the process is gone, they are None."""

from __future__ import annotations

from collections.abc import Callable
from os import O_RDONLY, pread
from os import open as open_descriptor

from .real import close

# Values of `ProcessStatus.state`. A process that a debugger has stopped has yet another.
RUNNING, SLEEPING, WAITING_FOR_DISK, STOPPED = "R", "S", "D", "T"
_STAT_BYTES = 256  # the state and the parent come right after the name, which is short


class ProcessStatus:
    """Keeps the file open, so that it can be read often and never describes a later process with the same id."""

    def __init__(self, pid: int, read: Callable[[int, int, int], bytes] = pread) -> None:
        self._pid, self._read = pid, read
        try:
            self._file = open_descriptor(f"/proc/{pid}/stat", O_RDONLY)
        except OSError:
            self._file = -1

    def __enter__(self) -> ProcessStatus:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file >= 0:
            close(self._file)

    def state(self) -> str | None:
        fields = self._fields()
        return fields[0].decode() if fields else None

    def parent(self) -> int | None:
        fields = self._fields()
        return int(fields[1]) if fields else None

    def _fields(self) -> list[bytes]:
        try:
            line = self._read(self._file, _STAT_BYTES, 0)
        except OSError:
            return []
        # The service may have closed the descriptor, and opened a file of its own with that number.
        return line.rpartition(b")")[2].split() if line.startswith(b"%d (" % self._pid) else []


def state_of(pid: int) -> str | None:
    with ProcessStatus(pid) as status:
        return status.state()
