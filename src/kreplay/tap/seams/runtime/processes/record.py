"""Gives each child process its lineage, and notes how it ended: by `os._exit`, by a crash, or with a wait status."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from ....core import patching, procfs, real, ring, settings
from ....core.build import TAP_FOLDER
from ....core.sites import package_of
from .common import FORK, PROCESS, ChildCounter

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _Inheritance(NamedTuple):
    """What a `multiprocessing` child needs to know. A spawned one is a new interpreter, and gets this by pickle."""

    interpreter: bytes
    lineage: list[tuple[str, int]]
    prologue: list[bytes]
    arguments: list[str]


def record(recorder: Recording) -> None:
    seam = _ProcessRecorder(recorder)
    patching.wrap(os, "fork", seam.guard)(seam.fork)
    patching.wrap(os, "_exit", seam.guard)(seam.exit)
    patching.wrap(os, "wait", seam.guard)(seam.wait)
    patching.wrap(os, "waitpid", seam.guard)(seam.wait)
    patching.wrap(os, "getppid", seam.guard)(seam.getppid)
    patching.on_import("multiprocessing.process", seam.patch_multiprocessing)


class _ProcessRecorder:
    def __init__(self, recorder: Recording) -> None:
        self._recorder, self.guard = recorder, recorder.guard("processes")
        self._children = ChildCounter()
        self._interpreter = real.urandom(8)  # a forked child has the same value, and a spawned one has another

    def fork(self, original: Callable[[], int]) -> int:
        lineage = self._recorder.lineage
        if _caller_package() != "multiprocessing":  # which has counted this child already
            lineage = [*lineage, self._children.next(FORK)]
        pid = original()
        if pid == 0:
            self._become_child(lineage)
        return pid

    def _become_child(self, lineage: list[tuple[str, int]]) -> None:
        self._recorder.lineage = lineage
        self._children.reset()

    def exit(self, original: Callable[[int], None], status: int) -> None:
        try:
            if isinstance(status, int):
                self._recorder.end()
        finally:
            original(status)

    def wait(self, original: Callable[..., tuple[int, int]], *arguments: int) -> tuple[int, int]:
        """A killed process cannot report its own end, so its parent writes the wait status into its ring."""
        pid, status = result = original(*arguments)
        if pid > 0 and status and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
            ring.note_status(self._recorder.settings.spool, self._recorder.settings.launch, pid, status)
        return result

    def getppid(self, original: Callable[[], int]) -> int:
        """Skips the launcher, which would send a signal meant for the service's parent back to the service."""
        parent = original()
        if str(parent) != settings.unrecorded(settings.LAUNCHER_PID):
            return parent
        with procfs.ProcessStatus(parent) as launcher:
            return parent if (grandparent := launcher.parent()) is None else grandparent

    def patch_multiprocessing(self, process: ModuleType) -> None:
        patching.wrap(process.BaseProcess, "start", self.guard)(self._start)
        patching.wrap(process.BaseProcess, "_bootstrap", self.guard)(self._bootstrap)

    def _start(self, original: Callable[[Any], None], process: Any) -> None:
        recorder = self._recorder
        lineage = [*recorder.lineage, self._children.next(PROCESS)]
        inheritance = _Inheritance(self._interpreter, lineage, [*recorder.sink.prologue], recorder.settings.arguments)
        vars(process)["_kreplay"] = tuple(inheritance)  # a plain tuple, since the child may be running without the tap
        try:
            original(process)
        finally:
            vars(process).pop("_kreplay", None)

    def _bootstrap(self, original: Callable[..., int], process: Any, *arguments: Any, **keywords: Any) -> int:
        """Runs in the child."""
        recorder, real_run = self._recorder, process.run
        if (fields := vars(process).pop("_kreplay", None)) is not None:
            inheritance = _Inheritance(*fields)
            self._become_child(inheritance.lineage)
            if inheritance.interpreter != self._interpreter:
                recorder.sink.prologue += inheritance.prologue
                recorder.settings.arguments = inheritance.arguments

        def run() -> None:  # `_bootstrap` catches every exception, so no hook would see a crash
            try:
                real_run()
            except Exception as error:
                recorder.fail("crash", error)
                raise

        process.run = run
        return original(process, *arguments, **keywords)


def _caller_package() -> str | None:
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(TAP_FOLDER):
        frame = frame.f_back
    return package_of(frame.f_code.co_filename)
