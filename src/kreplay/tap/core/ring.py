"""The ring: one memory-mapped file per run, written by the tap and drained by the sidecar.

The file starts with a page of 64-bit fields. Two circular buffers follow, called lanes. The *steps* lane carries
polls, outputs, reads and calls. The *notes* lane carries the prologue, snapshots and failures, so that these are not
lost when the steps lane is full. A position is a count of bytes since the run began. Only the tap moves a lane's
head, after the bytes are in place, and only the sidecar moves its tail.

Threads write without a lock. CPython switches threads and runs signal handlers only at calls and jumps, and the
writer has neither between reading `at` and moving the head. Keep it so: in Python 3.10, even an `if` whose condition
is false counts as a jump.

The file is allocated in full and never truncated, because a missing page would kill the service with SIGBUS. The
service's process holds a lock on the file. The kernel releases that lock however the process dies, which is how the
sidecar learns of the death.
"""

from __future__ import annotations

import fcntl
import mmap
import os
from collections.abc import Callable

from . import limits, real, records, wire

SUFFIX, STACKS_SUFFIX, SIDECAR_LOCK = ".ring", ".stacks", "sidecar.lock"
MAGIC = int.from_bytes(b"KRING\0\0\1", "big")  # the last byte is the layout's version
HEADER_BYTES = 4096

(
    FORMAT,
    STEPS_BYTES,
    NOTES_BYTES,
    ENDED,  # the interpreter shut down in good order
    FAILED,  # the tap has reported a failure of the current step
    STATUS,  # 1 + the wait status, from whoever reaped the process
    STOPPING,  # the launcher has passed on a request to stop
    PULSE,  # counts the monitor thread's rounds; it stops while native code holds the GIL
    HANG_AFTER_MS,
    FROZEN,  # the launcher has seen PULSE unchanged for HANG_AFTER_MS
    MESSAGES,
    DRAINED,  # a sidecar has found this ring
    COUNTED_MESSAGES,  # how far a sidecar's metrics have got, so that the next sidecar carries on from there
    COUNTED_DROPPED,
    STOPPED_WITH_LAUNCHER,  # the service has stopped itself, because the launcher got SIGSTOP
) = range(15)
# Each lane's fields. Head and tail are a cache line apart, since two cores write them.
STEPS, NOTES = 32, 64
HEAD, DROPPED, GAP, TAIL = 0, 1, 2, 16


class Lane:
    """The writing end of a lane. It never blocks or raises. A record that does not fit is dropped and counted."""

    def __init__(self, mapped: mmap.mmap, fields: memoryview, base: int, start: int, capacity: int) -> None:
        self._fields, self._base, self._capacity = fields, base, capacity
        self.on_gap: Callable[[], None] = lambda: None
        # Closure variables are quicker to reach than attributes. The lane is known to be free from `at` to `limit`.
        head, gap, at, limit, origin = base + HEAD, base + GAP, start, start + capacity, -start

        def write(data: bytes) -> None:
            nonlocal at
            end = len(data) + (begin := at)
            if end <= limit:
                mapped[begin:end] = data
                at = end
                fields[head] = origin + end
            else:
                write_slowly(data)

        def write_slowly(data: bytes) -> None:
            """The rare cases: see how far the sidecar has read, wrap around, and write a GAP after lost records."""
            nonlocal at, limit, origin
            if lost := fields[gap]:
                data = wire.encode(records.gap(lost)) + data
            size = len(data)
            # After a gap, wait until a quarter of the lane is free, or there would be a gap every few records.
            needed = size + capacity // 4 if lost else size
            position = origin + at
            room = capacity - position + fields[base + TAIL]
            if needed <= room <= capacity and fields[gap] == lost:
                offset = position % capacity
                wrapped = (offset + size > capacity) * (offset + size - capacity)  # not `max`: no calls here
                mapped[start + offset : start + offset + size - wrapped] = data[: size - wrapped]
                mapped[start : start + wrapped] = data[size - wrapped :]
                position += size
                offset = position % capacity
                at, origin = start + offset, position - offset - start
                unread = capacity - offset - (room - size)  # between `at` and the lane's end
                limit = start + capacity - (unread > 0) * unread
                fields[head] = position
                fields[gap] = 0
                if lost:
                    self.on_gap()
            else:
                drop()

        def drop() -> None:
            nonlocal limit
            limit = 0
            fields[gap] += 1
            fields[base + DROPPED] += 1

        self.write, self.drop = write, drop

    @property
    def position(self) -> int:
        return self._fields[self._base + HEAD]

    @property
    def room(self) -> int:
        return self._capacity - self.position + self._fields[self._base + TAIL]

    @property
    def lost(self) -> int:
        """Records dropped since the last one that was written."""
        return self._fields[self._base + GAP]

    def put(self, record: wire.Record) -> None:
        try:
            data = wire.encode(record)
        except Exception:
            self.drop()
        else:
            self.write(data)


class Ring:
    """A new ring in the spool. Raises OSError when the spool cannot hold it."""

    def __init__(self, spool: str, run: str, steps_bytes: int) -> None:
        self.path = os.path.join(spool, run + SUFFIX)
        # Only rings of ended runs count, since a service may start many workers before a sidecar finds the first.
        if (
            sum(not read_field(path, DRAINED) and not _is_path_locked(path) for path in rings_in(spool))
            >= limits.UNDRAINED_RINGS
        ):
            raise OSError(f"{limits.UNDRAINED_RINGS} earlier rings are still waiting for a sidecar")
        size = HEADER_BYTES + steps_bytes + limits.NOTES_BYTES
        unfinished = self.path + ".new"
        self._file = create(unfinished)
        try:
            _allocate(self._file, size)
            self.map = mmap.mmap(self._file, size)
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.fields = memoryview(self.map)[:HEADER_BYTES].cast("Q")
            self.fields[STEPS_BYTES], self.fields[NOTES_BYTES] = steps_bytes, limits.NOTES_BYTES
            self.fields[FORMAT] = MAGIC
            os.rename(unfinished, self.path)
        except OSError:
            real.close(self._file)
            os.unlink(unfinished)
            raise
        self.steps = Lane(self.map, self.fields, STEPS, HEADER_BYTES, steps_bytes)
        self.notes = Lane(self.map, self.fields, NOTES, HEADER_BYTES + steps_bytes, limits.NOTES_BYTES)


def create(path: str) -> int:
    """Open a new spool file that only this user and group can read."""
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o660)
    os.fchmod(file, 0o660)  # whatever the umask: the sidecar may be another user of the group
    return file


def _allocate(file: int, size: int) -> None:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file, 0, size)
    elif real.write(file, bytes(size)) != size:
        raise OSError("the spool's disk is full")


def rings_in(spool: str, prefix: str = "") -> list[str]:
    try:
        names = os.listdir(spool)
    except OSError:
        return []
    return [os.path.join(spool, name) for name in sorted(names) if name.startswith(prefix) and name.endswith(SUFFIX)]


def read_field(path: str, field: int) -> int:
    """A field of another process's ring, or 0. Not for this process's ring: closing the file would drop its lock."""
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return 0
    try:
        return memoryview(os.pread(file, 8, 8 * field).ljust(8, b"\0")).cast("Q")[0]
    finally:
        real.close(file)


def write_field(path: str, field: int, value: int) -> None:
    """Set a field of another process's ring, if the ring is still there."""
    packed = memoryview(bytearray(8)).cast("Q")
    packed[0] = value
    try:
        file = os.open(path, os.O_WRONLY)
        try:
            os.pwrite(file, packed, 8 * field)
        finally:
            real.close(file)
    except OSError:
        pass


def note_status(spool: str, launch: str, pid: int, status: int) -> None:
    """Tell the sidecar how a recorded process ended. `status` is its wait status."""
    for path in rings_in(spool, f"{launch}-{pid}-"):
        write_field(path, STATUS, 1 + status)


def is_locked(file: int) -> bool:
    """Whether another process holds the lock on this file."""
    try:
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.lockf(file, fcntl.LOCK_UN)
    return False


def _is_path_locked(path: str) -> bool:
    try:
        file = os.open(path, os.O_RDONLY)  # not `open`, which the file seam would record
    except OSError:
        return False
    try:
        return is_locked(file)
    finally:
        real.close(file)


def has_sidecar(spool: str) -> bool:
    return _is_path_locked(os.path.join(spool, SIDECAR_LOCK))
