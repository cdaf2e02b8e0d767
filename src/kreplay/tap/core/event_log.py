"""Where a host keeps the events of a play. An event outlives a segfault from the moment that it is added.

The first events go into a buffer, which is a mapped file, since a system call for each would add a tenth to a quick
service's replay. Once the buffer is *closed*, all later events are appended to a second file. It is closed when it is
full, and by `seccomp_listener.py` before that appends an event from its own process. So the buffer's events always
come first.
"""

from __future__ import annotations

import mmap
import os
from marshal import dumps

from . import limits, wire
from .real import write

# In the scratch folder. `seccomp_listener.py` cannot import these names, nor that the buffer's first byte closes it.
BUFFER_FILE, OVERFLOW_FILE = "events.buffer", "events"
_CLOSED, _END = range(2)  # the numbers at the buffer's start
_START = 2 * 8
_BUFFER_BYTES = 16 * limits.MIB


class EventLog:
    def __init__(self, scratch: str) -> None:
        flags = os.O_RDWR | os.O_CREAT
        with open(os.open(os.path.join(scratch, BUFFER_FILE), flags, 0o600), "rb+") as file:
            file.truncate(_BUFFER_BYTES)
            self._buffer = mmap.mmap(file.fileno(), _BUFFER_BYTES)
        # Bound now, since the build may name `mmap` as a boundary, which replaces its methods.
        self._write, self._seek, self._tell = self._buffer.write, self._buffer.seek, self._buffer.tell
        self._numbers = memoryview(self._buffer)[:_START].cast("q")
        self._overflow = os.open(os.path.join(scratch, OVERFLOW_FILE), flags | os.O_APPEND, 0o600)
        self.clear()

    def clear(self) -> None:
        os.ftruncate(self._overflow, 0)
        self._seek(_START)
        self._numbers[_CLOSED], self._numbers[_END] = 0, _START

    def add(self, event: wire.Record) -> None:
        try:
            data = dumps(event, 2)  # as `wire.encode` begins, with one call less
        except ValueError:
            data = wire.encode(event)
        if not self._numbers[_CLOSED]:
            try:
                self._write(data)
                self._numbers[_END] = self._tell()
                return
            except ValueError:  # it is full
                self._numbers[_CLOSED] = 1
        write(self._overflow, data)

    def close_buffer(self) -> None:
        """For another process than the one that has been adding events, since each has its own place in the buffer."""
        self._numbers[_CLOSED] = 1

    def finish(self) -> None:
        """Called before the play ends. Two threads may have noted their ends out of order."""
        self._numbers[_END] = self._tell()

    def everything(self) -> bytes:
        size = min(os.fstat(self._overflow).st_size, limits.REPLAY_FILE_BYTES)
        return self._buffer[_START : self._numbers[_END]] + os.pread(self._overflow, size, 0)


def buffered_since(buffer_file: int, position: int, most_bytes: int) -> bytes:
    """For the controller: the events that a host has put into its buffer so far, from some byte on."""
    end = memoryview(os.pread(buffer_file, _START, 0).ljust(_START, b"\0")).cast("q")[_END]
    return os.pread(buffer_file, max(0, min(most_bytes, end - _START - position)), _START + position)
