"""Services that fork workers. Each worker with a consumer is a run of its own.

A run's *lineage* says which child it was: the third `os.fork`, or the second `multiprocessing.Process`. In replay
the build is not allowed to start anything. The children before that one only seem to start, and that one runs in
the host itself.
"""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...core import patching, ring
from ...core.build import TAP_FOLDER
from ...core.real import getpid, urandom
from ...core.sites import package_of

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying

FORK, PROCESS = "fork", "process"
_FIRST_PRETENDED_PID = 1 << 23  # above any real one


def record(recorder: Recording) -> None:
    counts = {FORK: 0, PROCESS: 0}
    interpreter = urandom(8)  # the same in a forked child, and another in a spawned one

    def descend(kind: str) -> list[tuple[str, int]]:
        counts[kind] += 1
        return [*recorder.lineage, (kind, counts[kind])]

    def become(lineage: list[tuple[str, int]]) -> None:
        recorder.lineage = lineage
        counts.update({FORK: 0, PROCESS: 0})

    @patching.wrap(os, "fork")
    def _(original: Callable[[], int]) -> int:
        lineage = recorder.lineage if _caller_package() == "multiprocessing" else descend(FORK)
        pid = original()
        if pid == 0:
            become(lineage)
        return pid

    @patching.wrap(os, "_exit")
    def _(original: Callable[[int], None], status: int) -> None:
        try:
            recorder.end()
        finally:
            original(status)

    def reaping(original: Callable[..., Any], *arguments: Any) -> Any:
        result = original(*arguments)
        if result[0] > 0 and result[1] and not os.WIFSTOPPED(result[1]) and not os.WIFCONTINUED(result[1]):
            ring.note_status(recorder.settings.spool, recorder.settings.launch, result[0], result[1])
        return result

    for name in ("wait", "waitpid"):
        patching.wrap(os, name)(reaping)

    def patch_multiprocessing(process: Any) -> None:
        @patching.wrap(process.BaseProcess, "start")
        def _(original: Callable[[Any], None], self: Any) -> None:
            # A spawned child is a new interpreter; this travels with the Process and tells it where it came from.
            self._kreplay = interpreter, descend(PROCESS), list(recorder.sink.prologue), recorder.settings.arguments
            try:
                original(self)
            finally:
                del self._kreplay

        @patching.wrap(process.BaseProcess, "_bootstrap")
        def _(original: Callable[..., int], self: Any, *arguments: Any, **keywords: Any) -> int:
            if hasattr(self, "_kreplay"):
                parent, lineage, prologue, command = self._kreplay
                become(lineage)
                if parent != interpreter:
                    recorder.sink.prologue += prologue
                    recorder.settings.arguments = command
            run = self.run

            def watched() -> None:  # `_bootstrap` catches everything, so no hook would see a crash
                try:
                    run()
                except Exception as error:
                    recorder.fail("crash", error)
                    raise

            self.run = watched
            return original(self, *arguments, **keywords)

    patching.on_import("multiprocessing.process", patch_multiprocessing)


def _caller_package() -> str | None:
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(TAP_FOLDER):
        frame = frame.f_back
    return package_of(frame.f_code.co_filename)


def replay(player: Replaying) -> None:
    counts = {FORK: 0, PROCESS: 0}
    pids = itertools.count(_FIRST_PRETENDED_PID)

    def is_the_recorded_child(kind: str) -> bool:
        if not player.lineage:
            player.incomplete("a child process, whose work is not recorded")
        counts[kind] += 1
        if player.lineage[0] != (kind, counts[kind]):
            return False
        del player.lineage[0]
        counts.update({FORK: 0, PROCESS: 0})
        return True

    patching.replace_builtin(os, "fork", lambda _: 0 if is_the_recorded_child(FORK) else next(pids))

    @patching.wrap(os, "kill")
    def _(original: Callable[[int, int], None], pid: int, number: int) -> None:
        # `os.getpid` gives the build the recorded id, which on this machine is some other process.
        if pid not in (getpid(), *player.reads.process_ids):
            player.incomplete(f"to signal process {pid}")
        original(getpid(), number)

    def starts_a_program(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        command = next((word for word in (*arguments, *keywords.values()) if isinstance(word, str | list | tuple)), "")
        name = str(command.split()[:1] if isinstance(command, str) else list(command[:1])).strip("[']")
        # The standard library asks ldconfig or uname about the machine; the kernel's layers confine those.
        if not _asked_by(("ctypes", "platform", "uuid")):
            player.blocked(f"the program {name}")
            player.incomplete(f"the output of the program {name}")
        return original(*arguments, **keywords)

    for name in ("system", "execv", "execve", "posix_spawn", "posix_spawnp", "forkpty"):
        patching.wrap(os, name)(starts_a_program)

    def patch_multiprocessing(process: Any) -> None:
        def start(self: Any) -> None:
            if is_the_recorded_child(PROCESS):
                process._current_process = self
                try:
                    self.run()
                except SystemExit as leaving:
                    os._exit(leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None))
                except Exception as error:
                    player.fail("crash", error)
                os._exit(0)
            wait = lambda *_: player.incomplete("the end of a child process")  # noqa: E731
            self._popen = SimpleNamespace(pid=next(pids), poll=lambda *_: None, wait=wait, sentinel=-1)

        process.BaseProcess.start = start

    patching.on_import("multiprocessing.process", patch_multiprocessing)
    patching.on_import("subprocess", lambda module: patching.wrap(module.Popen, "_execute_child")(starts_a_program))


def _asked_by(packages: tuple[str, ...]) -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and package_of(frame.f_code.co_filename) not in packages:
        frame = frame.f_back
    return frame is not None
