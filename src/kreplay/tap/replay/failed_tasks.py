"""Notices an asyncio task that has died while its event loop lives on, as under uvicorn.

While recording, the monitor thread reports a task's exception that nobody has retrieved for a second. A replay has no
such thread, so here a task waits that long on the replay's clock.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..core import waiting
from ..core.base import BaseTap, Mark
from ..core.tasks import GRACE_SECONDS
from ..core.waiting import SETTLE, Waits

if TYPE_CHECKING:
    from asyncio import Task


class FailedTasks:
    def __init__(self, tap: BaseTap, sleep: Callable[[float], Waits[None]], is_finished: Callable[[], bool]) -> None:
        self._tap, self._sleep, self._is_finished = tap, sleep, is_finished
        self._watchers: set[Task[None]] = set()  # an event loop keeps only weak references to its tasks

    def watch(self, task: Task[object]) -> None:
        watcher = task.get_loop().create_task(waiting.run_async(self._report_if_unretrieved(task, self._tap.mark())))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)

    def _report_if_unretrieved(self, task: Task[object], at: Mark) -> Waits[None]:
        yield SETTLE
        if task._log_traceback:
            yield from self._sleep(GRACE_SECONDS)
        # If polling has gone on, so does the replay, and the crash is reported at its end.
        if task._log_traceback and self._tap.mark() == at and not self._is_finished():
            self._tap.fail("crash", task._exception)
