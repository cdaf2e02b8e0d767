"""Tells the controller what goes wrong in a replay, and ends the replay where it cannot go on."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NoReturn

from ..core import host_protocol, records, wire
from ..core.base import BaseTap, Mark
from ..core.sites import innermost_own_frame
from . import turns
from .fork_server import ForkServer
from .observer import Observer
from .step_queue import StepQueue

_FULL_TRACEBACKS = 20  # formatting is slow, so later failures that the build survives are reported without one


class Reporter:
    def __init__(self, tap: BaseTap, server: ForkServer, state: turns.Turns, steps: StepQueue) -> None:
        self._tap, self._server, self._turns, self._steps = tap, server, state, steps
        self.observer = Observer()
        self.reported_once: set[wire.Record] = set()
        self.failure_count = 0
        self.unproven_unit: Callable[[], str | None] = lambda: None  # the player sets it
        self._improvised: dict[str, Mark] = {}  # by source: the step in which it was last reported
        self._last_crash: BaseException | None = None

    def once(self, event: wire.Record) -> None:
        if event not in self.reported_once:
            self.reported_once.add(event)
            self._server.emit(event)

    def improvised(self, source: str) -> None:
        if self._improvised.get(source) != (step := self._tap.mark()) and self._turns.phase != turns.FINISHED:
            self._improvised[source] = step
            self._server.emit(host_protocol.improvised(source))

    def fail(
        self, kind: str, error: BaseException | None, subject: str, message: str, at: Mark | None, survived: bool
    ) -> None:
        """`survived` says that the recorded run had a failure of this kind in this step, and went on."""
        if kind == "manual" or (kind == "logged_error" and self._turns.phase == turns.STARTING):
            return
        if not survived:
            self.observer.failure(kind, error, subject, message)
        if error is not None and error is self._last_crash:
            return
        self.failure_count += 1
        brief = kind != "crash" and self.failure_count > _FULL_TRACEBACKS and not self._steps.is_empty
        failure = records.failure(self._tap.failures.describe(kind, error, subject, message, brief))
        self._server.emit(failure if at is None else host_protocol.late_failure(at[0], failure))
        if kind == "crash":
            self._last_crash = error
            # If the recorded run outlived the crash of one of its threads or tasks, then so does this one.
            on_main_thread = threading.current_thread() is threading.main_thread()
            if at is None and (on_main_thread or not survived):
                self._server.end()

    def hang(self, seconds: float) -> NoReturn:
        self.observer.stops("hang")
        failure = self._tap.failures.describe_hang(f"no poll for {seconds:g} s", threading.get_ident())
        self._server.emit(records.failure(failure))
        self._server.end()

    def incomplete(self, needed: str) -> NoReturn:
        """After the last step the recording has no answers at all, so there the replay just ends."""
        if self._turns.phase != turns.FINISHED:
            self.observer.stops(f"incomplete: the build needs {needed}")
            frame = innermost_own_frame(self._tap.code)
            where = "" if frame is None else f" ({self._tap.code.name_of(frame.f_code.co_filename)}:{frame.f_lineno})"
            self._server.emit(host_protocol.incomplete(needed + where))
        self.end()

    def end(self) -> NoReturn:
        self._tap.report_failed_tasks(now=True)
        if self._turns.phase == turns.FINISHED and (function := self.unproven_unit()) is not None:
            needed = f"more time or answers: {function}, which failed in the recording, was still running at the end"
            self._server.emit(host_protocol.incomplete(needed))
        self._server.end()
