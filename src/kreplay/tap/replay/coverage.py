"""Measures which arcs a replay takes in the build's own files, for the search in `kreplay.diff`.

An arc is a jump from one line to the next within a function; line 0 stands for entering or leaving the function.
It is packed into one number: 24 bits for the file, then 20 bits for each line.
Each new arc is stored at once in memory that the fork server shares, so the arcs outlive a crash or a kill.
"""

from __future__ import annotations

import itertools
import mmap
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any
from zlib import crc32

from ..core import limits, patching
from ..core.build import OwnCode

_LINE_BITS = 20
_LINE_MASK = (1 << _LINE_BITS) - 1
_ARC_BYTES = 8
_MONITORING_TOOL = 4  # an id that CPython has not reserved for debuggers, profilers or coverage.py


def lines_of(file: str, arcs: frozenset[int] | set[int]) -> set[tuple[int, int]]:
    """Those of the arcs that are in this file, as pairs of lines."""
    wanted = _file_bits(file) >> 2 * _LINE_BITS
    return {(it >> _LINE_BITS & _LINE_MASK, it & _LINE_MASK) for it in arcs if it >> 2 * _LINE_BITS == wanted}


def lines_run(arcs: frozenset[int]) -> set[int]:
    """The lines that the arcs lead to, in any file, as numbers that are only good for comparing."""
    return {it & ~(_LINE_MASK << _LINE_BITS) for it in arcs if it & _LINE_MASK}


def _file_bits(file: str) -> int:
    return (crc32(file.encode(errors="replace")) >> 8 | 1) << 2 * _LINE_BITS


class ArcTable:
    """Shared memory that a forked child fills with arcs, and that its parent empties."""

    def __init__(self) -> None:
        self._slots = memoryview(mmap.mmap(-1, limits.COVERED_ARCS * _ARC_BYTES)).cast("Q")
        self._free_slots = itertools.count()  # next() is atomic, so threads need no lock
        self._seen: set[int] = set()

    def add(self, packed: int) -> None:
        if packed not in self._seen:
            self._seen.add(packed)
            if (slot := next(self._free_slots)) < len(self._slots):
                self._slots[slot] = packed

    def take(self) -> bytes:
        """In the parent, once the child has ended: its arcs as unsigned 64-bit numbers."""
        count = next((slot for slot, packed in enumerate(self._slots) if not packed), len(self._slots))
        arcs = self._slots[:count].tobytes()
        self._slots[:count] = memoryview(bytes(len(arcs))).cast("Q")
        return arcs


class Coverage:
    """Created before the build's first line, in hosts that may be asked for coverage. Idle until `start`."""

    def __init__(self, code: OwnCode, table: ArcTable) -> None:
        self._code, self._add = code, table.add
        self._bits_by_filename: dict[str, int] = {}  # 0 for a file that is not the build's
        self._started = False
        if not hasattr(sys, "monitoring"):
            self._prepare_threads()

    def start(self) -> None:
        """Measure from now on, in every thread, and in the functions that are already running too."""
        if self._started:
            return
        self._started = True
        if hasattr(sys, "monitoring"):
            self._monitor()
            return
        for top in sys._current_frames().values():
            frame: FrameType | None = top
            while frame is not None:
                frame.f_trace = self._line_tracer(frame, frame.f_lineno)
                frame = frame.f_back
        sys.settrace(self._on_call)

    def _bits(self, code: CodeType) -> int:
        bits = self._bits_by_filename.get(code.co_filename)
        if bits is None:
            name = self._code.name_of(code.co_filename)
            bits = self._bits_by_filename[code.co_filename] = 0 if name is None else _file_bits(name)
        return bits

    # Python 3.12 and later

    def _monitor(self) -> None:
        monitoring: Any = vars(sys)["monitoring"]
        last_lines: dict[int, int] = {}  # by the id of a frame

        def on_line(code: CodeType, line: int) -> object:
            if not (bits := self._bits(code)):
                return monitoring.DISABLE
            frame = id(sys._getframe(1))
            self._add(bits | last_lines.get(frame, 0) << _LINE_BITS | line)
            last_lines[frame] = line
            return None

        def on_start(code: CodeType, _offset: int) -> object:
            last_lines.pop(id(sys._getframe(1)), None)  # left by an earlier frame at this address, which raised
            return None if self._bits(code) else monitoring.DISABLE

        def on_return(code: CodeType, _offset: int, _value: object) -> object:
            if not (bits := self._bits(code)):
                return monitoring.DISABLE
            self._add(bits | last_lines.pop(id(sys._getframe(1)), 0) << _LINE_BITS)
            return None

        events = monitoring.events
        callbacks = {events.LINE: on_line, events.PY_START: on_start, events.PY_RETURN: on_return}
        monitoring.use_tool_id(_MONITORING_TOOL, "kreplay")
        for event, callback in callbacks.items():
            monitoring.register_callback(_MONITORING_TOOL, event, callback)
        monitoring.set_events(_MONITORING_TOOL, sum(callbacks))

    # Python 3.10 and 3.11

    def _prepare_threads(self) -> None:
        """`settrace` affects only the calling thread, so once there are several, each needs the hook in advance."""
        threading.settrace(self._on_call)

        @patching.wrap(threading.Thread, "start")
        def _(original: Callable[..., None], *arguments: Any) -> None:
            sys.settrace(self._on_call)
            original(*arguments)

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        if not self._started:
            return None
        return frame.f_trace or self._line_tracer(frame, 0)  # a resumed generator has its tracer already

    def _line_tracer(self, frame: FrameType, last_line: int) -> Any:
        if not (bits := self._bits(frame.f_code)):
            return None
        add = self._add

        def on_event(frame: FrameType, event: str, _argument: object) -> Any:
            nonlocal last_line
            if event == "line":
                add(bits | last_line << _LINE_BITS | frame.f_lineno)
                last_line = frame.f_lineno
            elif event == "return":
                add(bits | last_line << _LINE_BITS)
            return frame.f_trace

        return on_event
