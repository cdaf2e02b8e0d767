"""One way to wait, for threads and for asyncio tasks.

Replay code that has to wait is written once, as a generator. It yields SETTLE to let all other threads and tasks come
to rest, or a `Wakeup` and the most real seconds to wait for it. `run` drives it in a thread, and `run_async` in a task.

asyncio is never imported here: it is used only once the build has imported it.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, TypeVar

from . import threads
from .tasks import current_task, running_loop

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future, Task

Result = TypeVar("Result")
Waits = Generator["tuple[Wakeup, float] | None", None, Result]

SETTLE = None
_LOOP_TURNS = 1_000  # a task may spin for ever
_BLIND_LOOP_TURNS = 20  # for a loop that does not show which tasks are ready, such as uvloop's


class Wakeup:
    """Wakes one waiter, once. Any thread may notify it."""

    def __init__(self) -> None:
        self.notified = False
        self.wake: Callable[[], object] = lambda: None

    def notify(self) -> None:
        self.notified = True
        self.wake()


def is_loop_idle() -> bool:
    """Whether no other task of the caller's event loop is ready to run, as far as the loop shows that."""
    return not getattr(running_loop(), "_ready", None)


def current_task_or_thread() -> Task[object] | threading.Thread:
    return current_task() or threading.current_thread()


def name_of(runner: Task[object] | threading.Thread) -> str:
    return runner.name if isinstance(runner, threading.Thread) else runner.get_name()


def run(waits: Waits[Result]) -> Result:
    try:
        while True:
            if (wait := next(waits)) is None:
                threads.settle()
            else:
                _block_on(*wait)
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        waits.close()


def _block_on(wakeup: Wakeup, seconds: float) -> None:
    event = threading.Event()
    wakeup.wake = event.set
    if not wakeup.notified:
        event.wait(seconds)


async def run_async(waits: Waits[Result]) -> Result:
    try:
        while True:
            wait = next(waits)
            await (settle_loop() if wait is None else _await(*wait))
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        waits.close()


async def settle_loop() -> None:
    """Return once no other task or thread is running or about to."""
    loop, sleep = running_loop(), sys.modules["asyncio"].tasks.sleep
    for _ in range(_LOOP_TURNS if hasattr(loop, "_ready") else _BLIND_LOOP_TURNS):
        await sleep(0)
        if not getattr(loop, "_ready", None):
            threads.settle()
            if not getattr(loop, "_ready", True):
                return


def _end(future: Future[None]) -> None:
    if not future.done():
        future.set_result(None)


async def _await(wakeup: Wakeup, seconds: float) -> None:
    loop: AbstractEventLoop = sys.modules["asyncio"].get_running_loop()
    future = loop.create_future()
    wakeup.wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(_end, future)
    if not wakeup.notified:
        timer = loop.call_later(seconds, _end, future)
        try:
            await future
        finally:
            timer.cancel()


def seconds_to_next_timer() -> float | None:
    """When the running loop's next timer is due, leaving out this module's own. None if it has none."""
    loop = running_loop()
    timers = [it for it in getattr(loop, "_scheduled", ()) if not it.cancelled() and it._callback is not _end]
    return max(0.0, min(timer.when() for timer in timers) - loop.time()) if loop and timers else None
