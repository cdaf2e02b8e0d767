"""Keeps the build from starting or signalling any process, and follows the lineage to the recorded worker.

The children before the recorded one only seem to start. When the build starts the recorded one, this process
becomes that child and runs its code.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from ....core import patching
from ....core.real import getpid
from ....core.sites import package_of
from .common import FORK, MACHINE_QUERY_PACKAGES, PROCESS, ChildCounter

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_FIRST_FAKE_PID = 1 << 23  # above any real one


def replay(player: Replaying) -> None:
    seam = _ProcessPlayer(player)
    patching.replace(os, "fork", seam.fork)
    patching.wrap(os, "kill")(seam.kill)
    for name in ("system", "execv", "execve", "posix_spawn", "posix_spawnp", "forkpty"):
        patching.wrap(os, name)(seam.start_program)
    patching.on_import("subprocess", lambda module: patching.wrap(module.Popen, "_execute_child")(seam.start_program))
    patching.on_import("multiprocessing.process", seam.patch_multiprocessing)


class _ProcessPlayer:
    def __init__(self, player: Replaying) -> None:
        self._player, self._children = player, ChildCounter()
        self._fake_pids = itertools.count(_FIRST_FAKE_PID)

    def _enter_if_recorded_child(self, kind: str) -> bool:
        lineage = self._player.lineage
        if not lineage:
            self._player.incomplete("a child process, whose work is not recorded")
        if lineage[0] != self._children.next(kind):
            return False
        del lineage[0]
        self._children.reset()
        return True

    def fork(self) -> int:
        return 0 if self._enter_if_recorded_child(FORK) else next(self._fake_pids)

    def kill(self, original: Callable[[int, int], None], pid: int, number: int) -> None:
        # `os.getpid` gives the build the recorded id, which on this machine belongs to some other process.
        if pid not in (getpid(), self._player.process_id, *self._player.reads.process_ids):
            self._player.incomplete(f"to signal process {pid}")
        original(getpid(), number)

    def start_program(self, original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if not _is_called_from(MACHINE_QUERY_PACKAGES):
            name = _program_name((*arguments, *keywords.values()))
            self._player.blocked(f"the program {name}")
            self._player.incomplete(f"the output of the program {name}")
        return original(*arguments, **keywords)

    def patch_multiprocessing(self, module: Any) -> None:
        def wait(*_: object) -> NoReturn:
            self._player.incomplete("the end of a child process")

        def start(process: Any) -> None:
            if self._enter_if_recorded_child(PROCESS):
                module._current_process = process
                self._run_as_child(process.run)
            process._popen = SimpleNamespace(pid=next(self._fake_pids), poll=lambda *_: None, wait=wait, sentinel=-1)

        patching.replace(module.BaseProcess, "start", start)

    def _run_as_child(self, run: Callable[[], object]) -> NoReturn:
        try:
            run()
        except SystemExit as leaving:
            os._exit(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
        except Exception as error:
            self._player.fail("crash", error)
        os._exit(0)


def _program_name(arguments: tuple[object, ...]) -> str:
    """The first word of the first argument that can be a command. The other words may hold secrets."""
    command = next((argument for argument in arguments if isinstance(argument, str | list | tuple)), "")
    words = command.split() if isinstance(command, str) else command
    return os.fsdecode(words[0]) if words and isinstance(words[0], str | bytes | os.PathLike) else ""


def _is_called_from(packages: tuple[str, ...]) -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and package_of(frame.f_code.co_filename) not in packages:
        frame = frame.f_back
    return frame is not None
