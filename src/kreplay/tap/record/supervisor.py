"""What the launcher does while the service lives: forwards signals, reaps, and looks after its rings."""

from __future__ import annotations

import os
import signal
import sys
import time

from ..core import ring, settings
from .launcher import FORWARDED, STACKS_SIGNAL

_TICK_SECONDS = 0.5
_SIDECAR_PATIENCE_TICKS = 10
_SI_KERNEL = 0x80


def _next_signal() -> tuple[int, bool] | None:
    """The next signal within a tick, and whether a terminal sent it, in which case the service has it too."""
    if sys.platform == "linux":
        info = signal.sigtimedwait({*FORWARDED, signal.SIGCHLD}, _TICK_SECONDS)
        return (info.si_signo, info.si_code == _SI_KERNEL) if info else None
    for _ in range(10):
        if pending := signal.sigpending() & {*FORWARDED, signal.SIGCHLD}:
            number = signal.sigwait(pending)
            return number, number == signal.SIGINT and os.isatty(0)
        time.sleep(_TICK_SECONDS / 10)
    return None


class Supervisor:
    def __init__(self, spool: str, launch_id: str, child: int) -> None:
        self._spool, self._id, self._child = spool, launch_id, child
        self._still: dict[str, tuple[int, int]] = {}  # ring: its last pulse, and for how many ticks
        self._undrained_ticks = 0

    def wait(self) -> int:
        while True:
            arrived = _next_signal()
            if arrived is None:
                self._look()
            elif arrived[0] != signal.SIGCHLD:
                self._forward(*arrived)
            elif (status := self._reap()) is not None:
                if self._undrained_ticks < _SIDECAR_PATIENCE_TICKS and self._unattended():
                    self._warn_of_no_sidecar()
                return status

    def _rings(self) -> list[str]:
        return ring.rings_in(self._spool, self._id)

    def _forward(self, number: int, from_terminal: bool) -> None:
        if number in (signal.SIGTERM, signal.SIGINT):
            for path in self._rings():
                ring.write_field(path, ring.STOPPING, 1)
        if not from_terminal:
            os.kill(self._child, number)

    def _reap(self) -> int | None:
        while True:  # any child: as process 1 of a container, the launcher inherits orphans
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return None
            ring.note_status(self._spool, self._id, pid, status)
            if pid == self._child:
                return status

    def _look(self) -> None:
        self._still = {path: self._check_pulse(path) for path in self._rings()}
        if self._undrained_ticks < _SIDECAR_PATIENCE_TICKS and self._unattended():
            self._undrained_ticks += 1
            if self._undrained_ticks == _SIDECAR_PATIENCE_TICKS:
                self._warn_of_no_sidecar()

    def _unattended(self) -> bool:
        undrained = any(not ring.read_field(path, ring.DRAINED) for path in self._rings())
        return undrained and not ring.has_sidecar(self._spool)

    def _warn_of_no_sidecar(self) -> None:
        settings.warn(f"no sidecar is draining {self._spool}; no fixture is cut until `kreplay sidecar` runs there")

    def _check_pulse(self, path: str) -> tuple[int, int]:
        """Catch the hang that the tap's own watcher cannot: native code, such as a regex, that keeps the GIL."""
        pulse, pid = ring.read_field(path, ring.PULSE), int(os.path.basename(path).split("-")[1])
        last, ticks = self._still.get(path, (-1, 0))
        if pulse != last or ring.read_field(path, ring.ENDED) or not _is_running(pid):
            return pulse, 0
        hang_after = ring.read_field(path, ring.HANG_AFTER_MS) / 1000
        if hang_after and ticks == int(hang_after / _TICK_SECONDS) + 1:
            os.kill(pid, STACKS_SIGNAL)
            time.sleep(0.1)
            ring.write_field(path, ring.FROZEN, pulse + 1)
        return pulse, ticks + 1


def _is_running(pid: int) -> bool:
    """False for a process that is gone, or stopped by a signal or a debugger."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] in (b"R", b"S", b"D")
    except (OSError, IndexError):
        return False
