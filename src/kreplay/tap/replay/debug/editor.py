"""debugpy, over a connection that the controller has accepted: nothing in the sandbox can listen or connect."""

from __future__ import annotations

import os
import sys
from importlib import import_module, util
from importlib.machinery import PathFinder
from typing import Any

from ...core.build import TAP_FOLDER
from ..reporter import innermost_own_frame
from .probe import Probe


class EditorProbe(Probe):
    _pydevd: Any = None

    def starts(self) -> None:
        import socket

        self._debugpy = self._import_debugpy()
        self._pydevd = import_module("pydevd")
        self.tell("editor")
        with socket.socket(fileno=os.dup(self.player.server.link)) as link:
            connection = socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])
        vars(self._pydevd)["start_client"] = lambda host, port: connection
        hidden = TAP_FOLDER, os.path.dirname(self._debugpy.__file__)
        self._pydevd.settrace("editor", suspend=False, notify_stdin=False, dont_trace_start_patterns=hidden)
        self._debugpy.wait_for_client()

    def _import_debugpy(self) -> Any:
        """The build's own, or else the controller's, with nothing else from that environment."""
        os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
        if util.find_spec("debugpy") is None:
            spec: Any = PathFinder.find_spec("debugpy", [self.settings["debugpy"]])
            sys.modules["debugpy"] = util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["debugpy"])
        import_module("debugpy.server")  # sets pydevd up to speak the editor's protocol
        return sys.modules["debugpy"]

    def _suspend(self) -> None:
        if self._debugpy.is_client_connected():
            self._pydevd.settrace(suspend=True, trace_only_current_thread=True, notify_stdin=False)

    def step_begins(self, index: int) -> None:
        if index == self.settings["step"]:
            self.settings["step"] = None
            self.tell("stop", (index, "before the step"))
            self._suspend()

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        from types import TracebackType

        self.tell("stop", (self.player.step_number - 1, what))
        frame = innermost_own_frame(self.player.code)
        if error is None and frame is not None:  # an editor stops after the fact only at an exception
            error = RuntimeError(what).with_traceback(TracebackType(None, frame, frame.f_lasti, frame.f_lineno))
        if error is not None and hasattr(self._debugpy, "trigger_exception_handler"):
            self._debugpy.trigger_exception_handler(error, as_uncaught=False)
