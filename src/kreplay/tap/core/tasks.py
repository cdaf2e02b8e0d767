"""The service's asyncio tasks: those that are running, for snapshots, and those that have raised, for failures."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakSet, ref

from .records import Mark

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

GRACE_SECONDS = 1.0  # how long the service has to retrieve a task's exception
_GRACE_TICKS = 10  # the same, in ticks of the monitor thread
_RUNNING_MOST = 10_000
_FAILED_MOST = 1_000


class _FailedTask:
    __slots__ = ("at", "identity", "task", "ticks_left")

    def __init__(self, task: Task[object], at: Mark) -> None:
        self.task, self.identity, self.at = ref(task), id(task), at
        self.ticks_left = _GRACE_TICKS


def running_loop() -> AbstractEventLoop | None:
    get = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)  # absent while asyncio is being imported
    return None if get is None else get()


def current_task() -> Task[object] | None:
    return sys.modules["asyncio"].current_task() if running_loop() else None


def unless_handled(task: Task[object], report: Callable[[], object]) -> None:
    """For a failed task's first done callback: call `report` unless one of the others retrieves the exception.

    Nothing here depends on how long other tasks take, since in a replay their sleeps and calls take no time.
    """
    if task._log_traceback:
        task.get_loop().call_soon(lambda: task._log_traceback and report())
    else:  # retrieved by code that was not waiting for the task
        report()


def _is_from_asyncio(callback: object) -> bool:
    """As those of `asyncio.wait` and `wait_for` are, whose caller gets the exception a little later."""
    return str(getattr(getattr(callback, "func", callback), "__module__", "")).startswith("asyncio.")


class Tasks:
    """Holds only weak references, so that no task lives longer than it would without the tap."""

    def __init__(self) -> None:
        self._running: dict[int, ref[Task[object]]] = {}
        self._failed: list[_FailedTask] = []
        self.crashed: WeakSet[Task[object]] = WeakSet()  # polling tasks whose death has been reported
        # By a consumer's id: that of the task that polled it last, and the task's done callbacks at that time
        self._pollers: dict[int, tuple[int, Any]] = {}

    def started(self, task: Task[object]) -> None:
        if len(self._running) < _RUNNING_MOST:
            self._running[id(task)] = ref(task)

    def ended(self, task: Task[object]) -> bool:
        """Returns whether the task polled a consumer, with no function of asyncio's waiting for it."""
        self._running.pop(id(task), None)
        unattended = False
        for consumer, (poller, callbacks) in tuple(self._pollers.items()):
            if poller == id(task):
                self._pollers.pop(consumer, None)
                unattended = not any(_is_from_asyncio(callback) for callback, _ in callbacks or ())
        return unattended

    def polling(self, consumer: object) -> None:
        task = sys.modules["asyncio"].current_task()
        self._pollers[id(consumer)] = id(task), getattr(task, "_callbacks", None)

    def stopping(self, consumer: object) -> None:
        """Stopping a consumer from another task makes its poll raise, and that is an orderly end."""
        poller, _ = self._pollers.get(id(consumer), (0, None))
        reference = self._running.get(poller)
        task = reference() if reference else None
        if task is None or not (task.done() or task is sys.modules["asyncio"].current_task()):
            self._pollers.pop(id(consumer), None)

    def running(self) -> list[Task[object]]:
        """In the order in which they were made."""
        return [task for reference in tuple(self._running.values()) if (task := reference()) is not None]

    def failed(self, task: Task[object], at: Mark) -> None:
        """The task has raised. That is a crash, unless the service retrieves the exception soon."""
        if len(self._failed) < _FAILED_MOST:
            self._failed.append(_FailedTask(task, at))

    def failed_at(self, task: object) -> Mark | None:
        return next((entry.at for entry in self._failed[::-1] if entry.identity == id(task)), None)

    def take_crashes(self, now: bool) -> Iterator[tuple[BaseException | None, Mark]]:
        """Count one tick, and yield the exceptions that were not retrieved in time. `now` ends every wait."""
        for entry in tuple(self._failed):
            entry.ticks_left -= 1
            if now or entry.ticks_left <= 0:
                self._failed.remove(entry)
                task = entry.task()
                # `task.exception()` would count as retrieving it, and silence asyncio's own report.
                if task is not None and task._log_traceback:
                    yield task._exception, entry.at
