"""Says whose step a record belongs to, in an asyncio service.

A record finds its step by its *strand*: the consumer that this strand polled last. Tasks take turns within a thread,
so each task is a strand. One that has its polls made by a thread takes that thread's strand, and a thread that a
task hands work to takes the task's.
"""

from __future__ import annotations

from _thread import get_ident
from asyncio import _get_running_loop, current_task
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording

_polled: ContextVar[tuple[int, int] | None] = ContextVar("kreplay_polled", default=None)  # the task, and its strand


def _strand() -> int:
    task, polled = current_task() if _get_running_loop() else None, _polled.get()
    if polled is not None and (task is None or id(task) == polled[0]):
        return polled[1]
    return get_ident() if task is None else id(task)


def tell_tasks_apart(recorder: Recording) -> None:
    recorder.sink.context_id = _strand
    recorder.enable_thread_tagging()


def has_polled(thread: int | None = None) -> None:
    """The running task has, itself or by way of this thread."""
    task = id(current_task())
    _polled.set((task, thread or task))
