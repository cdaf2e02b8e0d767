"""Replay only: a sleep or timeout in the service's code passes on the replay's clock, and takes no real time."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching, waiting

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying


def replay(player: Replaying) -> None:
    _patch_sleep(player)
    _patch_events(player)
    patching.on_import("asyncio", partial(_patch_asyncio, player))


def _is_build_code(player: Replaying, depth: int) -> bool:
    """Whether the frame `depth` above the caller runs one of the build's own files."""
    return player.code.name_of(sys._getframe(depth + 1).f_code.co_filename) is not None


def _patch_sleep(player: Replaying) -> None:
    @patching.wrap(time, "sleep")
    def _(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        seconds = arguments[0] if len(arguments) == 1 and not keywords else None
        if isinstance(seconds, int | float) and seconds > 0 and player.sites.find(sys._getframe(2)):
            if not player.units.skips_sleep():
                waiting.run(player.scheduler.sleep(seconds, blocking=True))  # in a task, this stops the whole loop
        else:
            original(*arguments, **keywords)


def _patch_events(player: Replaying) -> None:
    """`Event.wait(timeout)` is a common way to sleep until shutdown."""
    scheduler = player.scheduler
    sleepers: dict[threading.Event, list[waiting.Wakeup]] = {}

    def sleep_until_set(event: threading.Event, seconds: float) -> waiting.Waits[None]:
        if scheduler.owns_the_clock():
            yield waiting.SETTLE  # another thread may be about to set the event
        if event.is_set():
            return
        for wait in scheduler.sleep(seconds, sleepers.setdefault(event, [])):
            if event.is_set():
                return
            yield wait

    @patching.wrap(threading.Event, "wait")
    def _(original: Callable[..., bool], event: threading.Event, timeout: float | None = None) -> bool:
        if not timeout or event.is_set() or not _is_build_code(player, 2):
            return original(event, timeout)
        waiting.run(sleep_until_set(event, timeout))
        return event.is_set()

    @patching.wrap(threading.Event, "set")
    def _(original: Callable[..., None], event: threading.Event) -> None:
        original(event)
        if sleepers:
            for wakeup in sleepers.pop(event, ()):
                wakeup.notify()


def _patch_asyncio(player: Replaying, asyncio: ModuleType) -> None:
    real_sleep = asyncio.sleep

    async def sleep_on_replay_clock(seconds: float, result: Any) -> Any:
        await real_sleep(0)
        await player.units.tasks.sleep(waiting.run_async(player.scheduler.sleep(seconds)))
        return result

    def sleep(delay: float, result: Any = None) -> Any:
        if delay > 0 and _is_build_code(player, 1):
            return sleep_on_replay_clock(delay, result)
        return real_sleep(delay, result)

    patching.replace(asyncio, "sleep", sleep)

    @patching.wrap(asyncio.BaseEventLoop, "call_at")
    def _(original: Callable[..., Any], loop: Any, when: float, *arguments: Any, **keywords: Any) -> Any:
        if player.sites.find(sys._getframe(2)):  # the caller computed `when` from the replay's clock, not the loop's
            when += loop.time() - player.reads.uptime
        return original(loop, when, *arguments, **keywords)
