"""Runs pdb inside a replay, for `kreplay debug`. Its input and output go through the controller."""

from __future__ import annotations

import os
import sys
from types import FrameType, TracebackType
from typing import Any

from ...core import limits
from ...core.build import TAP_FOLDER
from ...core.sites import innermost_own_frame
from .probe import Probe


class _Terminal:
    """pdb's input and output. What it has written travels with its next request for a line."""

    encoding = "utf-8"

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._written: list[str] = []
        self._logged = probe.player.server.logged_bytes()

    def write(self, text: str) -> int:
        self._written.append(text)
        return len(text)

    def flush(self) -> None:
        pass

    def isatty(self) -> bool:
        return False

    def readline(self) -> str:
        server = self._probe.player.server
        log, self._logged = server.log_since(self._logged), server.logged_bytes()
        text, self._written = log.decode(errors="replace") + "".join(self._written), []
        return str(self._probe.ask("line", text[-limits.MIB :].encode(errors="backslashreplace"))) + "\n"


def _debugger(probe: Probe) -> Any:  # a pdb.Pdb, whose private attributes are used too
    import pdb  # only now: the build must find its own modules of the names that pdb imports

    class Debugger(pdb.Pdb):
        has_stopped = False

        def stop_here(self, frame: FrameType) -> bool:
            """Never stop in the tap. The first stop must be in the build's own files, not in a library."""
            filename = frame.f_code.co_filename
            if filename.startswith(TAP_FOLDER) or not (self.has_stopped or probe.player.code.name_of(filename)):
                return False
            return super().stop_here(frame)

        def set_stepinstr(self) -> None:
            self.set_step()  # from 3.13, `set_trace` would stop before the poll's result is assigned

        def user_return(self, frame: FrameType, value: Any) -> None:
            if self.has_stopped:  # do not make the first stop at the return of a helper that only polls
                super().user_return(frame, value)

        def interaction(self, frame: FrameType | None, traceback: Any) -> None:
            with probe.lock:  # one thread at a time has the terminal
                self.has_stopped = True
                super().interaction(frame, traceback)

        def get_stack(self, frame: FrameType | None, traceback: TracebackType | None) -> Any:
            """The stack without the tap's frames. After a failure, the build's innermost frame is selected."""
            whole, index = super().get_stack(frame, traceback)
            stack = [it for it in whole if not it[0].f_code.co_filename.startswith(TAP_FOLDER)]
            own = [at for at, it in enumerate(stack) if probe.player.code.name_of(it[0].f_code.co_filename)]
            if frame is not None and whole[index] in stack:
                return stack, stack.index(whole[index])
            return (stack, own[-1] if own else len(stack) - 1) if stack else (whole, index)

        def do_quit(self, arg: str) -> Any:
            probe.ask("quit")
            os._exit(0)

        do_q = do_exit = do_quit

        def do_run(self, arg: str) -> Any:
            self.error("to start again, quit and run kreplay debug")

        do_restart = do_run

    terminal: Any = _Terminal(probe)
    return Debugger(stdin=terminal, stdout=terminal, nosigint=True, readrc=False)


class ConsoleProbe(Probe):
    _pdb: Any = None

    def starts(self) -> None:
        sys.breakpointhook = lambda *_, **__: self._stop_at_next_line("at a breakpoint()")

    def _announce_stop(self, where: str) -> Any:
        self.tell("stop", (self.player.step_number - 1, where))
        self._pdb = self._pdb or _debugger(self)
        return self._pdb

    def _stop_at_next_line(self, why: str) -> None:
        debugger = self._announce_stop(why)
        debugger.has_stopped = False
        debugger.set_trace(sys._getframe())
        debugger.set_step()

    def step_begins(self, index: int) -> None:
        if index == self.settings["step"]:
            self.settings["step"] = None
            self._stop_at_next_line("before the step")

    def fails(self, what: str, error: BaseException | None, fatal: bool) -> None:
        while error is not None and type(error).__name__.endswith("ExceptionGroup"):
            error = error.exceptions[0]  # type: ignore[attr-defined]
        traceback, frame = error and error.__traceback__, innermost_own_frame(self.player.code)
        if traceback is None and frame is None:
            return
        sys.settrace(None)
        debugger = self._announce_stop(what)
        debugger.reset()
        debugger.interaction(None if traceback else frame, traceback)
        if not fatal and (debugger.breaks or debugger.stoplineno != -1):  # the user wants to go on stepping
            stepping = debugger.stoplineno != -1
            debugger.has_stopped = False
            debugger.set_trace(sys._getframe())
            if stepping:
                debugger.set_step()
            else:
                debugger.set_continue()
