"""Records clock reads and random draws. This is one of the tap's three hot paths, with polls and produces.

A READ record is the same for each read at one site, but for its value. So its start is encoded once, and kept by the
calling instruction. A read then costs one look-up and one write.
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

# The code that reads, and the start of its records. The start is None if they are not recorded.
_Entry = tuple[CodeType | None, bytes | None]


def make_reader(
    source: str, real: Callable[..., Any], depth: int, size: int, sites: Sites, sink: RecordSink, guard: Guard
) -> Callable[..., Any]:
    """See `interfaces.tap.Tap.reader`."""
    starts: dict[bytes, bytes] = {}
    by_instruction: dict[int, _Entry] = {}  # the last code that read at this offset, in whichever function
    size_prefix = dumps(bytes(size), 2)[:-size] if size else b""

    def look_up(frame: FrameType) -> bytes | None:
        code, site, start = frame.f_code, sites.find(frame), None
        if site is not None and (start := starts.get(site)) is None:
            start = wire.opening(wire.READ, source.encode(), site) + size_prefix  # of `records.read`
            if len(starts) < limits.CALL_SITES:
                starts[site] = start
        # Code such as `random.choice` reads for whoever calls it, so its entry must never match.
        by_instruction[frame.f_lasti] = None if sites.is_transparent(code) else code, start
        return start

    def read(*arguments: Any, **keywords: Any) -> Any:
        value = real(*arguments, **keywords) if keywords else real(*arguments) if arguments else real()
        try:
            try:
                frame = _getframe(depth)
                code, start = by_instruction[frame.f_lasti]
                if code is not frame.f_code:
                    start = look_up(frame)
            except KeyError:
                start = look_up(frame)
            except ValueError:  # called from C, with no frame above
                return value
            if start is not None and guard.on:
                write = sink.write  # CPython loads an attribute faster than it calls one as a method
                write(start + dumps(value, 2))
        except Exception as error:
            guard.fault(error)
        return value

    def read_bytes(count: int) -> bytes:
        """`read` where `count` is always `size`. Written out, since shared code would add a call to every UUID."""
        value: bytes = real(count)
        try:
            try:
                frame = _getframe(depth)
                code, start = by_instruction[frame.f_lasti]
                if code is not frame.f_code:
                    start = look_up(frame)
            except KeyError:
                start = look_up(frame)
            except ValueError:
                return value
            if start is not None and guard.on:
                write = sink.write
                write(start + value)
        except Exception as error:
            guard.fault(error)
        return value

    return read_bytes if size else read
