"""Starts the service with the tap, as the child of a small process that stays behind: the launcher.

The launcher exists because a process cannot report its own SIGKILL, and because the hash seed must be chosen before
Python starts. Whoever started the command knows only the launcher's id, so the launcher passes every signal on
(`supervisor.py`) and ends as the service ended.
"""

from __future__ import annotations

import os

from ..core import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:  # the service waits for each import here, and `signal` and `typing` take longer than all the rest
    import _signal as signal

_PR_SET_PDEATHSIG = 1
# systemd names the process that its sockets and its watchdog are meant for.
_PID_VARIABLES = ("LISTEN_PID", "WATCHDOG_PID")


def launch(command: list[str], environment: dict[str, str]) -> int:
    """Run the command with the tap, and return its wait status. All signals stay blocked in this process."""
    spool = os.path.abspath(environment["KREPLAY_SPOOL"])
    try:
        os.makedirs(spool, exist_ok=True)
        if not os.access(spool, os.W_OK | os.X_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        settings.warn(f"not recording: cannot write to the spool {spool}: {error.strerror}")
        execute(command, {**environment, "KREPLAY_ENABLED": "0"})
    launch_id, launcher = os.urandom(6).hex(), os.getpid()
    environment = _with_tap(environment)
    environment |= {settings.LAUNCH: launch_id, settings.LAUNCHER_PID: str(launcher), "KREPLAY_SPOOL": spool}

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child_signal = signal.signal(signal.SIGCHLD, lambda *_: None)  # if it were ignored, there would be no status
    child = os.fork()
    if child == 0:
        _die_with(launcher)
        # Start with the signal settings that the launcher inherited.
        signal.signal(signal.SIGCHLD, on_child_signal)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        renamed = {name: str(os.getpid()) for name in _PID_VARIABLES if environment.get(name) == str(launcher)}
        execute(command, environment | renamed)
    from .supervisor import Supervisor

    return Supervisor(spool, launch_id, child).wait()


def _with_tap(environment: dict[str, str]) -> dict[str, str]:
    environment = dict(environment)
    if not environment.get("PYTHONHASHSEED", "").isdigit():
        environment["PYTHONHASHSEED"] = str(1 + int.from_bytes(os.urandom(3), "big"))
    path = environment.get("PYTHONPATH", "")
    if settings.BOOT_FOLDER not in path.split(os.pathsep):
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [settings.BOOT_FOLDER, path]))
    return environment


def execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Replace this process with the command. Exits as a shell does if the command cannot be started."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        settings.warn(f"cannot start {command[0]}: {error.strerror}")
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _die_with(launcher: int) -> None:
    """SIGKILL cannot be passed on, so ask Linux to kill the service when the launcher dies."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    except (ImportError, AttributeError, OSError):
        return  # not Linux, or a Python without ctypes
    if os.getppid() != launcher:  # it died before the request
        os.kill(os.getpid(), signal.SIGKILL)


def end_as(status: int) -> NoReturn:
    """End this process the way the service ended: with its exit code, or by its signal."""
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        import resource

        number = -code
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump of the launcher could overwrite the service's
        if number in signal.valid_signals() - {signal.SIGKILL}:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        os.kill(os.getpid(), number)
        code = 128 + number  # process 1 of a container does not die of its own signals
    os._exit(code)
