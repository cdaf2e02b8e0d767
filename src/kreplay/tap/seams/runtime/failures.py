"""Notices uncaught exceptions, in any thread or task, and exceptions that are logged as errors."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.build import installed_path
from ...core.sites import is_plumbing_package, package_of

if TYPE_CHECKING:
    from ...core.interfaces.tap import Tap

_ERROR = 40


def record(tap: Tap) -> None:
    earlier_hook = sys.excepthook

    def excepthook(cls: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, Exception):
            tap.fail("crash", error)
        earlier_hook(cls, error, traceback)

    sys.excepthook = excepthook
    patching.on_import("threading", lambda module: _watch_threads(tap, module))
    patching.on_import("asyncio.base_events", lambda module: _watch_tasks(tap, module))
    patching.on_import("logging", lambda module: _watch_logging(tap, module))
    patching.on_import("loguru._handler", lambda module: _watch_loguru(tap, module))
    patching.on_import("structlog._output", lambda module: _watch_structlog(tap, module))


replay = record


def _watch_threads(tap: Tap, threading: Any) -> None:
    @patching.wrap(threading.Thread, "start")
    def _(original: Callable[[Any], None], thread: Any) -> None:
        # Each thread's own hook, since a service is free to replace `threading.excepthook`.
        if (invoke := getattr(thread, "_invoke_excepthook", None)) is not None:

            def crashed(thread: Any) -> None:
                if isinstance(error := sys.exc_info()[1], Exception):
                    tap.fail("crash", error)
                invoke(thread)

            thread._invoke_excepthook = crashed
        tap.enable_thread_tagging()
        original(thread)


def _watch_tasks(tap: Tap, base_events: Any) -> None:
    def done(task: Any) -> None:
        tap.tasks.ended(task)
        # Not `task.exception()`, which would count as someone having come for it.
        if isinstance(getattr(task, "_exception", None), Exception):
            tap.tasks.failed(task, tap.mark())

    @patching.wrap(base_events.BaseEventLoop, "create_task")
    def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        task = original(*arguments, **keywords)
        tap.tasks.started(task)
        task.add_done_callback(done)
        return task

    @patching.wrap(base_events.BaseEventLoop, "call_exception_handler")
    def _(original: Callable[..., None], loop: Any, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and _passed_through_build(tap, error):
            at = tap.tasks.failed_at(context.get("future"))
            tap.fail("crash", error, at=tap.mark() if at is None else at)
        original(loop, context)


def _passed_through_build(tap: Tap, error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback is not None and not tap.code.name_of(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next
    return traceback is not None


def _logged(tap: Tap, error: object, filename: str = "") -> None:
    """An error-level line counts when it carries an exception or is written while one is being handled."""
    error = error if isinstance(error, Exception) else sys.exc_info()[1]
    if isinstance(error, Exception):
        package = package_of(filename)
        plumbing = package is not None and (is_plumbing_package(package) or installed_path(filename) is None)
        if not plumbing or _passed_through_build(tap, error):
            tap.fail("logged_error", error)


def _watch_logging(tap: Tap, logging: Any) -> None:
    original = logging.Logger.callHandlers

    def callHandlers(self: Any, record: Any) -> None:
        if (record.levelno or 0) >= _ERROR:
            carried = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
            _logged(tap, carried, str(record.pathname))
        original(self, record)

    logging.Logger.callHandlers = callHandlers


def _watch_loguru(tap: Tap, handler: Any) -> None:
    @patching.wrap(handler.Handler, "emit")
    def _(original: Callable[..., None], self: Any, record: Any, *arguments: Any, **keywords: Any) -> None:
        if record["level"].no >= _ERROR:
            _logged(tap, record["exception"] and record["exception"].value)
        original(self, record, *arguments, **keywords)


def _watch_structlog(tap: Tap, output: Any) -> None:
    def write(original: Callable[..., None], *arguments: Any) -> None:
        _logged(tap, None)
        original(*arguments)

    for cls in (output.PrintLogger, output.WriteLogger, output.BytesLogger):
        for name in ("error", "exception", "critical"):
            patching.wrap(cls, name)(write)
