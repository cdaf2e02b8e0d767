"""The clock: `time`, and `now`, `utcnow` and `today` of `datetime`, and an event loop's. In replay, sleeping too."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.real import monotonic

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")


def record(tap: Tap, loop_clock: Callable[[], float] = monotonic) -> None:
    seconds, nanoseconds = tap.reader("time", time.time, depth=2), tap.reader("time_ns", time.time_ns, depth=2)
    by_id = {time.CLOCK_REALTIME: seconds, time.CLOCK_MONOTONIC: tap.reader("monotonic", time.monotonic, depth=2)}
    localtime, clock_gettime = time.localtime, time.clock_gettime
    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
        patching.replace_builtin(time, name, tap.reader(name, getattr(time, name)))

    def defaulting_to_now(real: Callable[..., Any], position: int, convert: Callable[[float], Any]) -> Any:
        def wrapper(_: object, *arguments: Any) -> Any:
            if len(arguments) == position or (arguments == (None,) and convert is float):
                return real(*arguments[:position], convert(seconds(None)))
            return real(*arguments)

        return wrapper

    for name in ("localtime", "gmtime", "ctime"):
        patching.replace_builtin(time, name, defaulting_to_now(getattr(time, name), 0, float))
    patching.replace_builtin(time, "asctime", defaulting_to_now(time.asctime, 0, localtime))
    patching.replace_builtin(time, "strftime", defaulting_to_now(time.strftime, 1, localtime))
    patching.replace_builtin(time, "clock_gettime", lambda _, id: by_id[id](None) if id in by_id else clock_gettime(id))
    patching.on_import("datetime", lambda module: _patch_datetime(module, nanoseconds))
    loop_time = tap.reader("monotonic", loop_clock)
    patching.on_import("asyncio.base_events", lambda module: setattr(module.BaseEventLoop, "time", loop_time))


def _patch_datetime(module: ModuleType, nanoseconds: Callable[..., int]) -> None:
    # Taken from the C types, so that a subclass's own `fromtimestamp` stays out of it, as it does in `now`.
    from_timestamp, utc = vars(module.datetime)["fromtimestamp"], module.timezone.utc

    def now(cls: Any, tz: Any = None) -> Any:
        return from_timestamp(cls, nanoseconds(None) // 1000 / 1e6, tz)

    def utcnow(cls: Any) -> Any:
        return from_timestamp(cls, nanoseconds(None) // 1000 / 1e6, utc).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(nanoseconds(None) // 1000 / 1e6)

    for cls, function in ((module.datetime, now), (module.datetime, utcnow), (module.date, today)):
        function.__qualname__ = f"{cls.__name__}.{function.__name__}"
        patching.replace_on_type(cls, function.__name__, classmethod(function))


def replay(player: Replaying) -> None:
    import threading

    from ...core import waiting

    scheduler, real_sleep = player.scheduler, time.sleep
    record(player, lambda: monotonic() + scheduler.loop_skew)
    waiting_on: dict[threading.Event, list[waiting.Wakeup]] = {}

    def is_own(depth: int) -> bool:
        return player.code.name_of(sys._getframe(depth + 1).f_code.co_filename) is not None

    def sleep(_: object, seconds: float) -> None:
        if seconds > 0 and player.sites.find(sys._getframe(1)):
            waiting.run(scheduler.sleep(seconds))
        else:
            real_sleep(seconds)

    patching.replace_builtin(time, "sleep", sleep)

    def until_set(event: threading.Event, seconds: float) -> waiting.Waits[None]:
        if scheduler.owns_the_clock():
            yield waiting.SETTLE  # another thread may be about to set it
        for wait in () if event.is_set() else scheduler.sleep(seconds, waiting_on.setdefault(event, [])):
            if event.is_set():
                return
            yield wait

    @patching.wrap(threading.Event, "wait")
    def _(original: Callable[..., bool], event: threading.Event, timeout: float | None = None) -> bool:
        if not timeout or event.is_set() or not is_own(2):
            return original(event, timeout)
        waiting.run(until_set(event, timeout))
        return event.is_set()

    @patching.wrap(threading.Event, "set")
    def _(original: Callable[..., None], event: threading.Event) -> None:
        original(event)
        for wakeup in waiting_on.pop(event, ()) if waiting_on else ():
            wakeup.notify()

    def patch_asyncio(asyncio: Any) -> None:
        real = asyncio.sleep

        async def virtual(seconds: float, result: Any) -> Any:
            await real(0)
            await waiting.run_async(scheduler.sleep(seconds))
            return result

        def sleep(delay: float, result: Any = None) -> Any:
            return virtual(delay, result) if delay > 0 and is_own(1) else real(delay, result)

        asyncio.sleep = sleep

        @patching.wrap(asyncio.BaseEventLoop, "call_at")
        def _(original: Callable[..., Any], loop: Any, when: float, *arguments: Any, **keywords: Any) -> Any:
            if player.sites.find(sys._getframe(2)):  # the caller had `when` from the replay's clock, not the loop's
                when += loop.time() - player.reads.uptime
            return original(loop, when, *arguments, **keywords)

    patching.on_import("asyncio", patch_asyncio)
