"""One way to wait, for threads and for asyncio tasks.

Code that has to wait is written once, as a generator. It yields SETTLE to let all else come to rest, or a bell and
the longest real time to wait for it. `run` drives it in a thread, and `run_async` in a task.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from . import threads

Result = TypeVar("Result")
Waits = Generator["tuple[Wakeup, float] | None", None, Result]

SETTLE = None
_LOOP_TURNS = 1_000  # a task may spin for ever
_BLIND_LOOP_TURNS = 20  # for a loop that does not show what is ready, such as uvloop's


class Wakeup:
    """Wakes one waiter, once. Any thread may ring it."""

    def __init__(self) -> None:
        self.notified = False
        self.wake: Callable[[], object] = lambda: None

    def notify(self) -> None:
        self.notified = True
        self.wake()


def running_loop() -> Any:
    asyncio = sys.modules.get("asyncio")
    return getattr(asyncio, "_get_running_loop", lambda: None)()


def current_task() -> Any:
    return sys.modules["asyncio"].current_task() if running_loop() else None


def whoever() -> object:
    """The running task, or else the running thread."""
    return current_task() or threading.current_thread()


def run(waits: Waits[Result]) -> Result:
    try:
        while True:
            if (wait := next(waits)) is None:
                threads.settle()
            else:
                event = threading.Event()
                wait[0].wake = event.set
                if not wait[0].notified:
                    event.wait(wait[1])
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        waits.close()


async def run_async(waits: Waits[Result]) -> Result:
    try:
        while True:
            wait = next(waits)
            await (settle_loop() if wait is None else _hear(*wait))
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


def _end(future: Any) -> None:
    if not future.done():
        future.set_result(None)


async def _hear(wakeup: Wakeup, seconds: float) -> None:
    loop = running_loop()
    future = loop.create_future()
    wakeup.wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(_end, future)
    if not wakeup.notified:
        timer = loop.call_later(seconds, _end, future)
        try:
            await future
        finally:
            timer.cancel()


def seconds_to_next_timer() -> float | None:
    """Of the running loop, leaving out the ones of this module."""
    loop = running_loop()
    timers = [it for it in getattr(loop, "_scheduled", ()) if not it.cancelled() and it._callback is not _end]
    return max(0.0, min(timer.when() for timer in timers) - loop.time()) if timers else None
