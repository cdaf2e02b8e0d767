"""Serves clock reads and random draws to a build that may read more or less than was recorded.

A read gets, in this order: the step's next value from the same site; a value whose own site is gone from this
build, as after an edit or a rename; or an improvised one, which is the same in every replay.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from hashlib import shake_128
from typing import Any

from ..core.sites import Sites

WALL, UPTIME = "wall", "uptime"
CLOCKS = {"time": WALL, "monotonic": UPTIME, "perf_counter": UPTIME, "process_time": "cpu", "thread_time": "cpu"}
_FAMILIES = {**CLOCKS, **{f"{name}_ns": family for name, family in CLOCKS.items()}}
_SECOND = 10**9
_CREEP_NS, _CREEP_MOST_NS = 1_000, 10_000_000


def _nanoseconds(value: float) -> int:
    return value if isinstance(value, int) else round(value * 1e6) * 1_000


def _as(source: str, value: float) -> float:
    if source.endswith("_ns"):
        return _nanoseconds(value)
    return value / _SECOND if isinstance(value, int) else value


class Reads:
    def __init__(self, sites: Sites, root: str, started: float, uptime: float, improvised: Callable[[str], None]):
        self._sites, self._root, self._improvised = sites, root, improvised
        self.now_ns = _nanoseconds(started)
        self._behind = {WALL: 0, UPTIME: self.now_ns - _nanoseconds(uptime), "cpu": self.now_ns}
        self._waiting: dict[tuple[str, str], deque[Any]] = {}
        self._last: dict[str, float] = {}  # by family: a recorded value that may be served once more
        self._gone: dict[str, bool] = {}
        self._seed: object = ""
        self._count = 0
        self.process_ids: set[int] = set()  # what the build has been told its own id is

    def begin(self, seed: object, time: float | None, reads: list[Any] | None) -> None:
        """Start a step. Without `reads`, the ones that are waiting stay."""
        self._seed, self._count = seed, 0
        self._last.clear()
        if time is not None:
            self.now_ns = max(self.now_ns, _nanoseconds(time)) if reads is None else _nanoseconds(time)
        if reads is not None:
            self._waiting = {}
            for _, source, site, value in reads:
                self._waiting.setdefault((_FAMILIES.get(source, source), site), deque()).append(value)

    @property
    def uptime(self) -> float:
        return (self.now_ns - self._behind[UPTIME]) / _SECOND

    def advance(self, seconds: float) -> None:
        self.now_ns += int(seconds * _SECOND)
        self._last.clear()

    def advance_to(self, time_ns: int) -> None:
        self.now_ns = max(self.now_ns, time_ns)
        self._last.clear()

    def serve(self, source: str, site: str, arguments: tuple[Any, ...], live: object) -> Any:
        family = _FAMILIES.get(source, source)
        values = self._waiting.get((family, site)) or self._unclaimed(family, site)
        if family in self._behind:
            return self._clock(source, family, values, (family, site) in self._waiting)
        if values:
            value = values.popleft()
            if source == "getpid":
                self.process_ids.add(value)
            if source == "getrandbits":
                return (int(value, 16) if isinstance(value, str) else value) & ((1 << arguments[0]) - 1)
            if source != "urandom" or len(value) == arguments[0]:
                return value
        return self._draw(source, arguments, live)

    def _unclaimed(self, family: str, site: str) -> deque[Any] | None:
        function, _, line = site.rpartition("#")
        best, rank = None, 0
        for (other_family, other), values in self._waiting.items():
            if other_family == family and values:
                moved, edited = other.endswith("#" + line), self._is_gone(other)
                if (score := 3 if edited and other.startswith(function + "#") else 2 if moved else edited) > rank:
                    best, rank = values, score
        return best

    def _is_gone(self, site: str) -> bool:
        if site not in self._gone:
            file, line = site.rpartition(":")[0], site.rpartition("#")[2]
            self._gone[site] = line.encode() not in self._sites.checksums(os.path.join(self._root, file))
        return self._gone[site]

    def _clock(self, source: str, family: str, values: deque[Any] | None, was_recorded_here: bool) -> float:
        if values:
            value = self._last[family] = values.popleft()
            if family == WALL:
                self.now_ns = _nanoseconds(value)
            else:
                self._behind[family] = self.now_ns - _nanoseconds(value)
            return _as(source, value)
        self._improvised(source)
        if was_recorded_here and family in self._last:  # an added read through the same helper came first
            return _as(source, self._last.pop(family))
        self._count += 1
        self.now_ns += min(_CREEP_NS << min(self._count // 32, 20), _CREEP_MOST_NS)  # so that a busy wait ends
        return _as(source, self.now_ns - self._behind[family])

    def _draw(self, source: str, arguments: tuple[Any, ...], live: object) -> Any:
        self._improvised(source)
        self._count += 1
        stream = shake_128(f"{self._seed} {self._count}".encode())
        if source == "random":
            return (int.from_bytes(stream.digest(8), "big") >> 11) / (1 << 53)
        if source == "getrandbits":
            return int.from_bytes(stream.digest(arguments[0] // 8 + 1), "big") & ((1 << arguments[0]) - 1)
        if source == "urandom":
            return stream.digest(arguments[0])
        if source == "getpid" and self.process_ids:
            return min(self.process_ids)
        return stream.digest(16) if source == "uuid" else live
