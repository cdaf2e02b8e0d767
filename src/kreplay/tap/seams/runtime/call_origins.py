"""Finds the line of the build that an event comes from, and whether a seam recorded it.

A thread or task that a library starts has no frame of the build's. After `install`, which only
`kreplay doctor` can afford, it is attributed to the line that started it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core import patching
from ...core.build import STDLIB_FOLDER, TAP_FOLDER, installed_path
from ...core.sites import package_of

if TYPE_CHECKING:
    from ...core.guard import Guard
    from ...core.interfaces.recording import Recording

# Frames in these files only pass a call on. Any other frame of the tap belongs to a seam that records the call.
_PASS_THROUGH = tuple(
    os.path.join(TAP_FOLDER, path) for path in ("core/patching.py", "core/guard.py", "seams/runtime/")
)
_EVENT_LOOP = os.path.join(STDLIB_FOLDER, "asyncio", "events.py")
# Naming these as a boundary would be no use: what they return is a socket, a thread or a task.
_NO_CLIENTS = ("asyncio", "concurrent", "contextlib", "functools", "importlib", "socket", "ssl", "threading")


class Origin(NamedTuple):
    file: str = ""
    line: int = 0
    packages: tuple[str, ...] = ()  # between that line and the event, innermost first
    library: str = ""  # the outermost of those packages that is not in the standard library
    recorded: bool = False
    in_call: bool = False  # inside a recorded call, where even the build's own lines are not replayed
    boundaries: tuple[str, ...] = ()  # the values of `--boundary` that would record the call from that line


class OriginFinder:
    def __init__(self, recorder: Recording, guard: Guard) -> None:
        self._recorder, self._guard = recorder, guard
        self._task_origin: ContextVar[Origin | None] = ContextVar("kreplay_task_origin", default=None)
        self._follows = False

    def install(self) -> None:
        self._follows = True
        patching.on_import("threading", self._follow_threads)
        patching.on_import("asyncio.base_events", self._follow_tasks)

    def find(self) -> Origin:
        """The origin of what the calling thread is doing now."""
        starter = self._task_origin.get() or _thread_origin() or Origin()
        in_call = recorded = self._recorder.sink.inside_call or starter.in_call
        code, library = self._recorder.code, ""
        packages: dict[str, None] = {}  # an ordered set
        library_frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            filename = frame.f_code.co_filename
            if code.name_of(filename) is not None:
                place = code.label(filename), frame.f_lineno or 0
                names = () if recorded else _boundaries(library_frames[::-1])
                return Origin(*place, tuple(packages), library, recorded, in_call, names)
            # Further out is only the line that runs the loop.
            if filename == _EVENT_LOOP and (starter.file or not self._follows):
                break
            if filename.startswith(TAP_FOLDER):
                recorded = recorded or not filename.startswith(_PASS_THROUGH)
            elif package := package_of(filename):
                packages[package] = None
                if package not in _NO_CLIENTS:
                    library_frames.append(frame)
                library = package if installed_path(filename) else library
            frame = frame.f_back
        packages.update(dict.fromkeys(starter.packages))
        library, recorded = starter.library or library, recorded or starter.recorded
        return Origin(starter.file, starter.line, tuple(packages), library, recorded, in_call, starter.boundaries)

    def _follow_threads(self, threading: ModuleType) -> None:
        @patching.wrap(threading.Thread, "start", self._guard)
        def _(original: Callable[[object], None], thread: object) -> None:
            vars(thread)["_kreplay_origin"] = self.find()
            return original(thread)

    def _follow_tasks(self, base_events: ModuleType) -> None:
        @patching.wrap(base_events.BaseEventLoop, "create_task", self._guard)
        def _(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            token = self._task_origin.set(self.find())  # the new task copies the context
            try:
                return original(*arguments, **keywords)
            finally:
                self._task_origin.reset(token)


def _boundaries(frames: list[FrameType]) -> tuple[str, ...]:
    """`frames` lead from the build's line to the event. Names the library's function that the line calls, if it calls
    one, and the first of that library's classes on the way, since that is the client or connection."""
    names: list[str] = []
    for frame in frames:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if package_of(code.co_filename) != package_of(frames[0].f_code.co_filename):
            break
        if code.co_varnames[:1] == ("self",) and "self" in frame.f_locals:
            cls = type(frame.f_locals["self"])
            if cls.__module__ != "__main__" and "<" not in cls.__qualname__:
                return (*names, f"{cls.__module__}:{cls.__qualname__}.*")
        elif not names and code.co_name in frame.f_globals:
            names.append(f"{module}:{code.co_name}")
    return tuple(names)


def _thread_origin() -> Origin | None:
    if (threading := sys.modules.get("threading")) is None or not hasattr(threading, "_active"):
        return None
    # `current_thread()` would register a thread that `threading` does not know.
    return getattr(threading._active.get(threading.get_ident()), "_kreplay_origin", None)
