"""The small parent that stays behind: it picks the hash seed, forwards signals and notes how the service ended.

From inside, a process cannot report its own SIGKILL, and a Python handler for SIGTERM would delay its exit.
"""

from __future__ import annotations

import os

from ..core import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:  # the service waits for each import here, and these two take longer than all the rest
    import _signal as signal

STACKS_SIGNAL = signal.SIGURG  # ignored by default, so it is harmless if the tap's handler is gone
FORWARDED = {getattr(signal, f"SIG{name}") for name in ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "ABRT")}
_PR_SET_PDEATHSIG = 1


def launch(command: list[str], environment: dict[str, str]) -> int:
    """Run the command with the tap, and return its wait status."""
    spool = os.path.abspath(environment["KREPLAY_SPOOL"])
    launch_id = os.urandom(6).hex()
    try:
        os.makedirs(spool, exist_ok=True)
        if not os.access(spool, os.W_OK | os.X_OK):
            raise PermissionError(0, "Permission denied")
    except OSError as error:
        settings.warn(f"not recording: cannot write to the spool {spool}: {error.strerror}")
        execute(command, {**environment, "KREPLAY_ENABLED": "0"})
    environment = {**environment, settings.LAUNCH: launch_id, "KREPLAY_SPOOL": spool}
    if not environment.get("PYTHONHASHSEED", "").isdigit():
        environment["PYTHONHASHSEED"] = str(1 + int.from_bytes(os.urandom(3), "big"))
    path = environment.get("PYTHONPATH", "")
    if settings.BOOT_FOLDER not in path.split(os.pathsep):
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [settings.BOOT_FOLDER, path]))

    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED, signal.SIGCHLD})
    child = os.fork()
    if child == 0:
        _die_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN if signal.getsignal(signal.SIGINT) == 1 else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        execute(command, environment)
    from .supervisor import Supervisor

    return Supervisor(spool, launch_id, child).wait()


def execute(command: list[str], environment: dict[str, str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        settings.warn(f"cannot start {command[0]}: {error.strerror}")
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _die_with_parent() -> None:
    """SIGKILL cannot be forwarded; without this it would leave the service running unseen."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    except (ImportError, AttributeError, OSError):
        pass


def end_as(status: int) -> NoReturn:
    """End this process the way the service ended."""
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
        code = 128 - code  # process 1 of a container does not die of its own signals
    os._exit(code)
