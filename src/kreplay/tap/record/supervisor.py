"""What the launcher does while the service runs: it passes on every signal, and waits for the service to end.

All signals are blocked in the launcher, and it takes them one at a time. SIGKILL and SIGSTOP cannot be taken. The
kernel kills the service along with the launcher, and the service's monitor thread stops it along with the launcher.
"""

from __future__ import annotations

import os
import signal
import sys

from ..core import ring
from .ring_checks import RingChecks

_SI_KERNEL = 0x80
_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_STOP_REQUESTS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
# A terminal sends these to the whole process group, which the service is in too.
_GROUP_SIGNALS = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, *_STOP_REQUESTS}
# A terminal that hangs up sends these to the session's leader. The group gets them only when that has ended.
_HANG_UP_SIGNALS = {signal.SIGHUP, signal.SIGCONT}


class Supervisor:
    def __init__(self, spool: str, launch_id: str, service: int) -> None:
        self._spool, self._launch_id, self._service = spool, launch_id, service
        self._has_terminal = os.isatty(0)
        self._stop_requested = False
        self._stopped_by = 0  # the signal that has stopped the service, or 0 while it runs

    def wait(self) -> int:
        """Returns the service's wait status."""
        _close_inherited_files()
        checks = RingChecks(self._spool, self._launch_id)
        checks.start()
        while True:
            number, is_for_service = self._next_signal()
            self._note(number)
            if is_for_service:
                os.kill(self._service, number)
            if number == signal.SIGCHLD and (status := self._reap()) is not None:
                checks.finish()
                return status
            if self._stop_requested and self._stopped_by:
                self._stop_like_service()

    def _next_signal(self) -> tuple[int, bool]:
        """Wait for a signal, and say whether to pass it on.

        There is no time limit, because after a SIGSTOP CPython's `sigtimedwait` can return a signal that never came.
        """
        if sys.platform != "linux":  # nothing says who sent the signal
            number = signal.sigwait(_SIGNALS)
            return number, number != signal.SIGCHLD and not (self._has_terminal and number in _GROUP_SIGNALS)
        info = signal.sigwaitinfo(_SIGNALS)
        number = info.si_signo
        if info.si_code <= 0:  # from a process; from this one, it is a SIGPIPE for a warning that nobody read
            return number, info.si_pid != os.getpid()
        if number in _HANG_UP_SIGNALS:
            return number, os.getsid(0) == os.getpid()
        return number, number != signal.SIGCHLD and not (info.si_code == _SI_KERNEL and number in _GROUP_SIGNALS)

    def _note(self, number: int) -> None:
        if number in (signal.SIGTERM, signal.SIGINT):  # so that the end which follows is not taken for a failure
            for path in ring.rings_in(self._spool, self._launch_id):
                ring.write_field(path, ring.STOPPING, 1)
        elif number in _STOP_REQUESTS:
            self._stop_requested = True
        elif number == signal.SIGCONT:
            self._stop_requested, self._stopped_by = False, 0

    def _reap(self) -> int | None:
        """Collect news of every child, since as process 1 of a container the launcher inherits orphans."""
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if pid == 0:
                return None
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                ring.note_status(self._spool, self._launch_id, pid, status)
                if pid == self._service:
                    return status
            elif pid == self._service:
                self._stopped_by = os.WSTOPSIG(status) if os.WIFSTOPPED(status) else 0

    def _stop_like_service(self) -> None:
        """After Ctrl-Z, the shell waits for the launcher to stop. It stops only if the service did."""
        number, self._stop_requested = self._stopped_by, False
        if number in _STOP_REQUESTS and signal.SIGCONT not in signal.sigpending():
            signal.raise_signal(number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
            signal.pthread_sigmask(signal.SIG_BLOCK, {number})


def _close_inherited_files() -> None:
    """When the service closes a pipe or a socket, the other end must see that. Only standard error is kept."""
    null = os.open(os.devnull, os.O_RDWR)
    for file in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else "01"):
        try:
            if file != 2 and os.get_inheritable(file):
                os.dup2(null, file)
        except OSError:
            pass  # the descriptor that the listing itself used
