"""Lets an editor debug a replay with debugpy, for `kreplay debug --listen`.

Nothing in the sandbox can listen or connect, so the controller accepts the editor's connection and passes it in.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module, util
from importlib.machinery import PathFinder
from types import ModuleType, TracebackType

from ...core.build import TAP_FOLDER
from ...core.sites import innermost_own_frame
from .probe import Probe


class EditorProbe(Probe):
    def starts(self) -> None:
        import socket

        self._debugpy = self._import_debugpy()
        self._pydevd = import_module("pydevd")
        self.tell("editor")
        with socket.socket(fileno=os.dup(self.player.server.link)) as link:
            connection = socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])
        vars(self._pydevd)["start_client"] = lambda host, port: connection
        hidden = TAP_FOLDER, self._debugpy.__path__[0]
        self._pydevd.settrace("editor", suspend=False, notify_stdin=False, dont_trace_start_patterns=hidden)
        self._debugpy.wait_for_client()

    def _import_debugpy(self) -> ModuleType:
        """The build's own debugpy, or else the controller's. Nothing else of the controller's environment is used."""
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
        if util.find_spec("debugpy") is None:
            spec = PathFinder.find_spec("debugpy", [self.settings["debugpy"]])
            assert spec is not None and spec.loader is not None  # the controller has found it there
            sys.modules["debugpy"] = util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["debugpy"])
        import_module("debugpy.server")  # sets pydevd up to speak the editor's protocol
        return sys.modules["debugpy"]

    def _suspend(self) -> None:
        """Stop at the line after the build's poll. If a library polls for the build, stop as soon as possible."""
        if not self._debugpy.is_client_connected():
            return
        caller = sys._getframe()
        while caller.f_code.co_filename.startswith(TAP_FOLDER) and caller.f_back is not None:
            caller = caller.f_back
        frame = caller if self.player.code.name_of(caller.f_code.co_filename) else None
        self._pydevd.settrace(suspend=True, stop_at_frame=frame, trace_only_current_thread=True, notify_stdin=False)

    def step_begins(self, index: int) -> None:
        if index == self.settings["step"]:
            self.settings["step"] = None
            self.tell("stop", (index, "before the step"))
            self._suspend()

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        self.tell("stop", (self.player.step_number - 1, what))
        frame = innermost_own_frame(self.player.code)
        if error is None and frame is not None:  # an editor's post-mortem needs an exception
            error = RuntimeError(what).with_traceback(TracebackType(None, frame, frame.f_lasti, frame.f_lineno))
        if error is not None and hasattr(self._debugpy, "trigger_exception_handler"):
            self._debugpy.trigger_exception_handler(error, as_uncaught=False)
