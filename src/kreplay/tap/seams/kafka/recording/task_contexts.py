"""Tells asyncio tasks apart, so that each record ends up in the right step.

A record belongs to the latest step of the consumer that its *context* polled last. A context is normally a thread.
Tasks take turns within one thread, so here each task is a context of its own, with two exceptions. A task whose polls
are made by a helper thread shares that thread's context. A thread that a task hands work to shares the task's.
"""

from __future__ import annotations

from asyncio import _get_running_loop, current_task
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ....core.real import get_ident

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class TaskContexts:
    """Get it with `recorder.session(TaskContexts)`. From then on the recorder tells tasks apart."""

    def __init__(self, recorder: Recording) -> None:
        # The id of the task that polled, and its context.
        self._poller: ContextVar[tuple[int, int] | None] = ContextVar("kreplay_poller", default=None)
        recorder.sink.context_id = self._context_id
        recorder.enable_thread_tagging()

    def note_poller(self, thread: int | None = None) -> None:
        """The running task polls, either itself or through this thread."""
        task = id(current_task())
        self._poller.set((task, thread or task))

    def _context_id(self) -> int:
        task = current_task() if _get_running_loop() else None
        if (poller := self._poller.get()) is not None:
            polling_task, context_id = poller
            if task is None or id(task) == polling_task:
                return context_id
        return get_ident() if task is None else id(task)
