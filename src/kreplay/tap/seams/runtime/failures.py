"""The seam for failures: uncaught exceptions in any thread or asyncio task, and exceptions that are logged as errors.

Recording and replay install the same hooks. Threads, tasks and logging each have their own guard, so that a fault
with one logging library does not hide a crash.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.build import installed_path
from ...core.guard import Guard, strict_guard
from ...core.sites import is_plumbing_package, package_of
from ...core.tasks import unless_handled

if TYPE_CHECKING:
    from asyncio import Task
    from logging import LogRecord

    from ...core.interfaces.recording import Recording
    from ...core.interfaces.tap import Tap

_ERROR_LEVEL = 40


def record(recorder: Recording) -> None:
    _install(recorder, recorder.guard)


def replay(player: Tap) -> None:
    _install(player, strict_guard)


def _install(tap: Tap, guard_named: Callable[[str], Guard]) -> None:
    _patch_excepthook(tap, guard_named("failures"))
    for module, patch, name in (
        ("threading", _patch_threads, "threads"),
        ("asyncio.base_events", partial(_patch_tasks, "BaseEventLoop"), "tasks"),
        ("uvloop", partial(_patch_tasks, "Loop"), "tasks"),
        ("logging", _patch_logging, "logging"),
        ("loguru._handler", _patch_loguru, "logging"),
        ("structlog._output", _patch_structlog, "logging"),
    ):
        guard = guard_named(name)
        patching.on_import(module, partial(patch, tap, guard), guard)


def _note_crash(tap: Tap, error: object) -> None:
    if isinstance(error, Exception):  # not SystemExit or KeyboardInterrupt
        tap.fail("crash", error)


def _patch_excepthook(tap: Tap, guard: Guard) -> None:
    @patching.wrap(sys, "excepthook", guard)
    def _(original: Callable[..., Any], cls: object, error: object, traceback: object) -> Any:
        _note_crash(tap, error)
        return original(cls, error, traceback)


def _patch_threads(tap: Tap, guard: Guard, threading: ModuleType) -> None:
    def invoke_excepthook(original: Callable[[object], None], thread: object) -> None:
        guard.run(lambda: _note_crash(tap, sys.exc_info()[1]))
        original(thread)

    @patching.wrap(threading.Thread, "start", guard)
    def _(original: Callable[[object], None], thread: Any) -> None:
        tap.enable_thread_tagging()
        # The thread's own hook, because a service is free to replace `threading.excepthook`.
        if hasattr(thread, "_invoke_excepthook"):
            thread._invoke_excepthook = partial(invoke_excepthook, thread._invoke_excepthook)
        return original(thread)


def _patch_tasks(class_name: str, tap: Tap, guard: Guard, module: ModuleType) -> None:
    loop_class = getattr(module, class_name)

    def task_done(task: Task[object]) -> None:
        try:
            unattended = tap.tasks.ended(task)
            # `task.exception()` would count as retrieving the exception, and silence asyncio's own report.
            if isinstance(raised := getattr(task, "_exception", None), Exception):
                if unattended and _passed_through_build(tap, raised):
                    unless_handled(task, partial(guard.run, tap.polling_task_died, task, tap.mark()))
                tap.task_failed(task)
        except Exception as error:
            guard.fault(error)

    @patching.wrap(loop_class, "create_task", guard)
    def _(original: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        task = original(*arguments, **keywords)
        tap.tasks.started(task)
        task.add_done_callback(task_done)
        return task

    @patching.wrap(loop_class, "call_exception_handler", guard)
    def _(original: Callable[..., None], loop: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and _passed_through_build(tap, error):
            tap.fail("crash", error, at=tap.tasks.failed_at(context.get("future")) or tap.mark())
        return original(loop, context)


def _passed_through_build(tap: Tap, error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback is not None and not tap.code.name_of(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next
    return traceback is not None


def _note_error_line(tap: Tap, attached: object, filename: str = "") -> None:
    """An error-level line is a failure if an exception is attached to it, or is being handled while it is written.

    A line from the standard library or a networking library counts only if the exception passed through the build.
    """
    error = attached if isinstance(attached, Exception) else sys.exc_info()[1]
    if isinstance(error, Exception):
        package = package_of(filename)
        is_plumbing = package is not None and (is_plumbing_package(package) or installed_path(filename) is None)
        if not is_plumbing or _passed_through_build(tap, error):
            tap.fail("logged_error", error)


def _patch_logging(tap: Tap, guard: Guard, logging: ModuleType) -> None:
    """`Logger.filter` sees each record, and returns before the handlers run.

    That matters because some handlers walk up the stack to find who logged, and would stop at a frame of the tap's.
    """
    original, record_class = logging.Logger.filter, logging.LogRecord

    def filter(self: object, record: LogRecord) -> Any:
        passed = original(self, record)
        try:
            if passed and (record.levelno or 0) >= _ERROR_LEVEL and guard.on:
                kept = passed if isinstance(passed, record_class) else record  # a filter may return a new record
                attached = kept.exc_info[1] if isinstance(kept.exc_info, tuple) else None
                _note_error_line(tap, attached, str(kept.pathname))
        except Exception as error:
            guard.fault(error)
        return passed

    patching.replace(logging.Logger, "filter", filter)
    filter.__qualname__ = "Logger.filter"  # the original is inherited, and pickle finds a function by this name


def _patch_loguru(tap: Tap, guard: Guard, handler: ModuleType) -> None:
    original = handler.Handler.emit

    def emit(self: object, record: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            if record["level"].no >= _ERROR_LEVEL and guard.on:
                _note_error_line(tap, record["exception"] and record["exception"].value)
        except Exception as error:
            guard.fault(error)
        return original(self, record, *arguments, **keywords)

    patching.replace(handler.Handler, "emit", emit)


def _patch_structlog(tap: Tap, guard: Guard, output: ModuleType) -> None:
    def write(original: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
        _note_error_line(tap, None)
        return original(*arguments, **keywords)

    for cls in (output.PrintLogger, output.WriteLogger, output.BytesLogger):
        for name in ("error", "exception", "critical"):
            patching.wrap(cls, name, guard)(write)
