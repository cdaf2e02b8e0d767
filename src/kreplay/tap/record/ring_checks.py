"""A thread in the launcher that looks at the service's rings twice a second, for what the service cannot see itself.

It finds a hang in native code that holds the GIL, such as a regular expression, which stops the monitor thread too.
It also warns when no sidecar reads the rings.
"""

from __future__ import annotations

import os
import signal

from ..core import procfs, ring, settings
from ..core.real import allocate_lock, sleep, start_new_thread
from .stack_dumps import DUMP_SIGNAL

_TICK_SECONDS = 0.5
_TICKS_BEFORE_SIDECAR_WARNING = 10
_DUMP_SECONDS = 0.1
_NOT_STOPPED = (procfs.RUNNING, procfs.SLEEPING, procfs.WAITING_FOR_DISK)


class RingChecks:
    def __init__(self, spool: str, launch_id: str) -> None:
        self._spool, self._launch_id = spool, launch_id
        self._pulses: dict[str, tuple[int, int]] = {}  # ring → its last pulse, and the ticks since that changed
        self._ticks_without_sidecar = 0
        self._lock = allocate_lock()  # held during a tick, and for good after `finish`

    def start(self) -> None:
        try:
            start_new_thread(self._run, ())
        except RuntimeError as error:  # the container's limit on processes
            settings.warn(f"hangs in native code will not be found: {error}")

    def finish(self) -> None:
        """Called when the service has ended. A run too short for the usual warning gets it now."""
        self._lock.acquire()
        if self._ticks_without_sidecar < _TICKS_BEFORE_SIDECAR_WARNING and self._lacks_sidecar():
            self._warn_of_no_sidecar()

    def _run(self) -> None:
        while True:
            sleep(_TICK_SECONDS)
            with self._lock:
                self._tick()

    def _tick(self) -> None:
        self._pulses = {path: self._check(path) for path in ring.rings_in(self._spool, self._launch_id)}
        if self._ticks_without_sidecar < _TICKS_BEFORE_SIDECAR_WARNING and self._lacks_sidecar():
            self._ticks_without_sidecar += 1
            if self._ticks_without_sidecar == _TICKS_BEFORE_SIDECAR_WARNING:
                self._warn_of_no_sidecar()

    def _lacks_sidecar(self) -> bool:
        rings = ring.rings_in(self._spool, self._launch_id)
        return any(not ring.read_field(path, ring.DRAINED) for path in rings) and not ring.has_sidecar(self._spool)

    def _warn_of_no_sidecar(self) -> None:
        settings.warn(f"no sidecar is draining {self._spool}; no fixture is cut until `kreplay sidecar` runs there")

    def _check(self, path: str) -> tuple[int, int]:
        """Returns the ring's new entry in `_pulses`."""
        pulse, pid = ring.read_field(path, ring.PULSE), int(os.path.basename(path).split("-")[1])
        last_pulse, ticks = self._pulses.get(path, (-1, 0))
        if pulse != last_pulse or ring.read_field(path, ring.ENDED):
            return pulse, 0
        state = procfs.state_of(pid)
        if state == procfs.STOPPED and ring.read_field(path, ring.STOPPED_WITH_LAUNCHER):
            _send(pid, signal.SIGCONT)  # it stopped just after the launcher had passed SIGCONT on
        if state not in _NOT_STOPPED:
            return pulse, 0
        hang_after = ring.read_field(path, ring.HANG_AFTER_MS) / 1000
        if hang_after and ticks == int(hang_after / _TICK_SECONDS) + 1:
            _send(pid, DUMP_SIGNAL)
            sleep(_DUMP_SECONDS)
            ring.write_field(path, ring.FROZEN, pulse + 1)
        return pulse, ticks + 1


def _send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass  # it has just ended, or has become another user's
