"""The seam for reading the clock: the `time` module, `now`, `utcnow` and `today` of `datetime`, and asyncio's clock.

Recording and replay install the same wrappers, and `Tap.reader` either records a value or serves a recorded one.
Where the original would see a mock of `time.time` or `time.monotonic`, the wrapper calls the original.
"""

from __future__ import annotations

import sys
import time
from _warnings import warn
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...core import patching, real
from ...core.builtin_wrappers import is_wrapper, original_of, wrap_class_method
from ...core.patching import Function

if TYPE_CHECKING:
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_UTCNOW_WARNING = (
    "datetime.datetime.utcnow() is deprecated and scheduled for removal in a future version. "
    "Use timezone-aware objects to represent datetimes in UTC: datetime.datetime.now(datetime.UTC)."
)


def record(tap: Tap) -> None:
    _install(tap, real.monotonic)


def replay(player: Replaying) -> None:
    scheduler = player.scheduler
    _install(player, lambda: real.monotonic() + scheduler.loop_skew)


def _install(tap: Tap, loop_clock: Callable[[], float]) -> None:
    # These read for the caller of the wrapper that uses them.
    seconds, nanoseconds, monotonic = (
        tap.reader(name, getattr(time, name), depth=2) for name in ("time", "time_ns", "monotonic")
    )
    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
        patching.replace(time, name, tap.reader(name, getattr(time, name)))
    _patch_conversions(seconds)
    _patch_clock_gettime({time.CLOCK_REALTIME: seconds, time.CLOCK_MONOTONIC: monotonic})
    patching.on_import("_datetime", partial(_patch_datetime, nanoseconds, time.time))
    read_loop_clock = tap.reader("monotonic", loop_clock, depth=2)
    patching.on_import("asyncio.base_events", partial(_patch_event_loop, read_loop_clock, time.monotonic))
    patching.wrap_loading("_time_machine", _call_with_originals)
    patching.on_import("_time_machine", _make_room_for_time_machine)


def _patch_conversions(seconds: Callable[[], float]) -> None:
    """These functions take a time as their last argument, and read the clock if it is left out."""
    real_localtime = time.localtime

    def of_seconds(original: Function) -> Function:
        def convert(*arguments: Any, **keywords: Any) -> Any:
            if not keywords and (not arguments or (arguments[0] is None and not arguments[1:])):
                return original(seconds())
            return original(*arguments, **keywords)

        return convert

    def of_struct_time(original: Function, other_arguments: int) -> Function:
        def convert(*arguments: Any, **keywords: Any) -> Any:
            if keywords or arguments[other_arguments:] or (other_arguments and not arguments):
                return original(*arguments, **keywords)
            return original(*arguments, real_localtime(seconds()))

        return convert

    for name in ("localtime", "gmtime", "ctime"):
        patching.replace(time, name, of_seconds(getattr(time, name)))
    patching.replace(time, "asctime", of_struct_time(time.asctime, 0))
    patching.replace(time, "strftime", of_struct_time(time.strftime, 1))


def _patch_clock_gettime(readers: dict[int, Callable[[], float]]) -> None:
    original = time.clock_gettime

    def clock_gettime(*arguments: Any, **keywords: Any) -> float:
        match arguments:
            case (int(clock),) if clock in readers and not keywords:
                return readers[clock]()
        return original(*arguments, **keywords)

    patching.replace(time, "clock_gettime", clock_gettime)


def _patch_datetime(nanoseconds: Callable[[], int], wrapped_time: Function, module: ModuleType) -> None:
    datetime, utc = module.datetime, module.timezone.utc
    # From the C types, because a subclass's own methods play no part in the originals.
    real_fromtimestamp, real_combine = vars(datetime)["fromtimestamp"].__get__, vars(datetime)["combine"].__get__
    originals = {name: vars(datetime)[name] for name in ("now", "utcnow")} | {"today": vars(module.date)["today"]}
    real_exact_fromtimestamp = datetime.fromtimestamp

    def bind_now(cls: type) -> Function:
        real_convert = real_fromtimestamp(None, cls)

        def now(tz: Any = None, *more: Any, **keywords: Any) -> Any:
            if more or keywords:  # the original refuses these
                return originals["now"](cls, *((tz, *more) if more or tz else ()), **keywords)
            return real_convert(nanoseconds() // 1000 / 1e6, tz)

        return now

    def bind_utcnow(cls: type) -> Function:
        real_join = real_combine(None, cls)

        def utcnow(*arguments: Any, **keywords: Any) -> Any:
            if arguments or keywords:
                return originals["utcnow"](cls, *arguments, **keywords)
            if sys.version_info >= (3, 12):
                warn(_UTCNOW_WARNING, DeprecationWarning, 2)  # as the original does
            return real_join(aware := real_exact_fromtimestamp(nanoseconds() // 1000 / 1e6, utc), aware.time())

        return utcnow

    def bind_today(cls: Any) -> Function:
        real_today = originals["today"]

        def today(*arguments: Any, **keywords: Any) -> Any:
            if arguments or keywords or time.time is not wrapped_time:
                return real_today(cls, *arguments, **keywords)
            return cls.fromtimestamp(nanoseconds() // 1000 / 1e6)  # as the original does

        return today

    for cls, name, bind in (
        (datetime, "now", bind_now),
        (datetime, "utcnow", bind_utcnow),
        (module.date, "today", bind_today),
    ):
        patching.replace_on_type(cls, name, wrap_class_method(cls, name, bind))


def _patch_event_loop(read: Callable[[], float], wrapped_monotonic: Function, base_events: ModuleType) -> None:
    original = base_events.BaseEventLoop.time

    def loop_time(self: object) -> Any:
        return read() if base_events.time.monotonic is wrapped_monotonic else original(self)

    patching.replace(base_events.BaseEventLoop, "time", loop_time)


def _make_room_for_time_machine(module: ModuleType) -> None:
    """time-machine writes into the C structure of each clock function, and would crash on one of the wrappers.

    So it is shown the originals while it loads, patches and unpatches. The wrappers call those, and see its time.
    """
    for name, value in tuple(vars(module).items()):
        if callable(value) and not name.startswith(("_", "original_")):
            patching.wrap(module, name)(_call_with_originals)


def _call_with_originals(function: Function, *arguments: Any, **keywords: Any) -> Any:
    def put(owner: object, name: str, value: object) -> None:
        if isinstance(owner, type):
            patching.replace_on_type(owner, name, value)
        else:
            setattr(owner, name, value)

    c_types = __import__("_datetime")
    owners = time, c_types.datetime, c_types.date
    wrappers = [(owner, name, value) for owner in owners for name, value in vars(owner).items() if is_wrapper(value)]
    for owner, name, wrapper in wrappers:
        put(owner, name, original_of(wrapper))
    try:
        return function(*arguments, **keywords)
    finally:
        for owner, name, wrapper in wrappers:
            put(owner, name, wrapper)
