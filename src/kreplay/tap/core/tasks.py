"""The service's asyncio tasks: those that are running, for snapshots, and those that have raised, for failures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import ref

from .records import Mark

if TYPE_CHECKING:
    from asyncio import Task

GRACE_SECONDS = 1.0  # how long the service has to retrieve a task's exception
_GRACE_TICKS = 10  # the same, in ticks of the monitor thread
_RUNNING_MOST = 10_000
_FAILED_MOST = 1_000


class _FailedTask:
    __slots__ = ("at", "identity", "task", "ticks_left")

    def __init__(self, task: Task[object], at: Mark) -> None:
        self.task, self.identity, self.at = ref(task), id(task), at
        self.ticks_left = _GRACE_TICKS


class Tasks:
    """Holds only weak references, so that no task lives longer than it would without the tap."""

    def __init__(self) -> None:
        self._running: dict[int, ref[Task[object]]] = {}
        self._failed: list[_FailedTask] = []

    def started(self, task: Task[object]) -> None:
        if len(self._running) < _RUNNING_MOST:
            self._running[id(task)] = ref(task)

    def ended(self, task: Task[object]) -> None:
        self._running.pop(id(task), None)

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
