"""Records clock reads and random draws. This is one of the tap's three hot paths, with polls and produces.

A READ record is the same for each read at one site, but for its value. So its start is encoded once, and kept by the
calling instruction. A read then costs one look-up and one write. Whatever else can happen to it is an exception.
"""

from __future__ import annotations

from collections.abc import Callable
from marshal import dumps
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from ..core import limits, wire
from ..core.guard import Guard
from ..core.sites import Sites
from .sink import RecordSink

# By the offset of an instruction: the last code that read there, in whichever function, and the start of its records.
# The start is None if they are not recorded.
_Cache = dict[int, tuple[CodeType | None, bytes | None]]


class Readers:
    def __init__(self, sites: Sites, sink: RecordSink, guard: Guard) -> None:
        self._sites, self._sink, self._guard = sites, sink, guard
        self._caches: list[_Cache] = []

    def make(self, source: str, real: Callable[..., Any], depth: int, size: int) -> Callable[..., Any]:
        """See `interfaces.tap.Tap.reader`."""
        sites, sink, guard = self._sites, self._sink, self._guard
        starts: dict[bytes, bytes] = {}
        cache: _Cache = {}
        self._caches.append(cache)
        size_prefix = dumps(bytes(size), 2)[:-size] if size else b""

        def look_up(frame: FrameType) -> bytes | None:
            code, site, start = frame.f_code, sites.find(frame), None
            if site is not None and (start := starts.get(site)) is None:
                start = wire.opening(wire.READ, source.encode(), site) + size_prefix  # of `records.read`
                if len(starts) < limits.CALL_SITES:
                    starts[site] = start
            # Code such as `random.choice` reads for whoever calls it, so its entry must never match.
            cache[frame.f_lasti] = None if sites.is_transparent(code) else code, start
            return start

        def recover(error: Exception, value: Any) -> None:
            """Handles a read that is not in the cache yet, a read with no frame above it, and a fault."""
            try:
                try:
                    frame = _getframe(depth + 1)
                except ValueError:  # the reader was called from C
                    return
                if type(error) is not KeyError or error.args != (frame.f_lasti,):
                    raise error
                if guard.on and (start := look_up(frame)) is not None:
                    sink.write(start + (value if size else dumps(value, 2)))
            except Exception as fault:
                self._fault(fault)

        def read(*arguments: Any, **keywords: Any) -> Any:
            value = real(*arguments, **keywords) if keywords else real(*arguments) if arguments else real()
            try:
                frame = _getframe(depth)
                code, start = cache[frame.f_lasti]
                if code is not frame.f_code:
                    start = look_up(frame)
                if start is not None:
                    write = sink.write  # CPython loads an attribute faster than it calls one as a method
                    write(start + dumps(value, 2))
                return value
            except Exception as error:
                recover(error, value)
                return value

        def read_bytes(count: int) -> bytes:
            """`read` where `count` is always `size`. Written out, since shared code would add a call to every UUID."""
            value: bytes = real(count)
            try:
                frame = _getframe(depth)
                code, start = cache[frame.f_lasti]
                if code is not frame.f_code:
                    start = look_up(frame)
                if start is not None:
                    write = sink.write
                    write(start + value)
                return value
            except Exception as error:
                recover(error, value)
                return value

        return read_bytes if size else read

    def _fault(self, error: Exception) -> None:
        """A read that is in a cache does not ask the guard, so emptying the caches is what switches the seam off."""
        self._guard.fault(error)
        if not self._guard.on:
            for cache in self._caches:
                cache.clear()
