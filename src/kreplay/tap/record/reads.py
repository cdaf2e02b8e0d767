"""Records clock reads and random draws. This is one of the tap's three hot paths, with polls and produces.

A READ record is the same for each read at one site, but for its value. So its start is encoded once, and kept by the
calling instruction. A read then costs one look-up and one write.
"""

from __future__ import annotations

from _struct import Struct
from collections.abc import Callable
from marshal import dumps
from operator import add
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from ..core import limits, wire
from ..core.guard import Guard
from ..core.sites import Sites
from .sink import RecordSink

_FLOAT_SOURCES = ("time", "monotonic", "perf_counter", "process_time", "thread_time", "random")

# Completes a record from its start and a value of a fixed size, faster than marshal. None for other values.
_Pack = Callable[[bytes, Any], bytes] | None
# The code that reads, the start of its records (empty if they are not recorded), and how to complete them.
_Entry = tuple[CodeType | None, bytes, _Pack]
_NOT_RECORDED = b"", None
_NO_ARGUMENT = object()


def make_reader(
    source: str, real: Callable[..., Any], depth: int, size: int, sites: Sites, sink: RecordSink, guard: Guard
) -> Callable[..., Any]:
    """See `interfaces.tap.Tap.reader`."""
    starts: dict[bytes | None, tuple[bytes, _Pack]] = {None: _NOT_RECORDED}
    by_instruction: dict[int, _Entry] = {}  # the last code that read at this offset, in whichever function

    def look_up(frame: FrameType) -> _Entry:
        code, site = frame.f_code, sites.find(frame)
        if (encoded := starts.get(site)) is None:
            encoded = _encode_start(source, site, size)
            if len(starts) < limits.CALL_SITES:
                starts[site] = encoded
        start, pack = encoded
        # Code such as `random.choice` reads for whoever calls it, so its entry must never match.
        entry = by_instruction[frame.f_lasti] = None if sites.is_transparent(code) else code, start, pack
        return entry

    def read(argument: Any = _NO_ARGUMENT, /, *more: Any, **keywords: Any) -> Any:
        # A call with `*` is slower, so it is kept for arguments that `real` will refuse, in its own words.
        if argument is _NO_ARGUMENT:
            value = real(**keywords) if keywords else real()
        else:
            value = real(argument, *more, **keywords) if more or keywords else real(argument)
        try:
            try:
                frame = _getframe(depth)
                code, start, pack = by_instruction[frame.f_lasti]
                if code is not frame.f_code:
                    code, start, pack = look_up(frame)
            except KeyError:
                code, start, pack = look_up(frame)
            except ValueError:  # called from C, with no frame above
                return value
            if start and guard.on:
                write = sink.write  # CPython loads an attribute faster than it calls one as a method
                write(start + dumps(value, 2) if pack is None else pack(start, value))
        except Exception as error:
            guard.fault(error)
        return value

    return read


def _encode_start(source: str, site: bytes | None, size: int) -> tuple[bytes, _Pack]:
    """The encoding of `records.read`, as far as it is the same for every value."""
    start = wire.opening(wire.READ, source.encode(), site)
    if size:
        return start + dumps(bytes(size), 2)[:-size], add
    if source in _FLOAT_SOURCES:
        start += dumps(0.0, 2)[:-8]
        return start, Struct(f"<{len(start)}sd").pack
    return start, None
