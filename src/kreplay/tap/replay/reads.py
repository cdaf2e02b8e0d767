"""Serves clock reads and random draws to a build that may read more, or less, than the recorded run did.

A read gets the first of these that exists:

1. the step's next value that was recorded at the same site (file, function and checksum of the source line);
2. a value whose own site is gone from this build, as after an edit or a rename;
3. an improvised value, which is the same in every replay.

Improvised times come from the replay's own wall clock, which each poll sets to its recorded time. The monotonic and
CPU clocks follow that at a distance, which grows or shrinks as needed to keep them from running backwards.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Sequence
from hashlib import shake_128
from typing import Any

from ..core.clocks import CLOCKS, CPU, UPTIME, WALL
from ..core.recorded import Read
from ..core.sites import Sites
from .unit_order import Owners

# `time` and `time_ns` can stand in for each other, so values are kept by clock. A random source is its own family.
_FAMILIES = {**CLOCKS, **{f"{name}_ns": clock for name, clock in CLOCKS.items()}}
_SECOND_NS = 10**9
# Each improvised read takes a little time, and twice as much after every so many, so that a busy wait ends.
_TICK_NS, _TICKS_PER_DOUBLING, _LONGEST_TICK_NS = 1_000, 32, 10_000_000

SavedClock = tuple[int, int, dict[str, int], dict[str, int], list[int]]  # see `Reads.save`


def _nanoseconds(value: float) -> int:
    """A clock gives either whole nanoseconds, or seconds as a float."""
    return value if isinstance(value, int) else round(value * 1e6) * 1_000


def _in_unit_of(source: str, value: float) -> float:
    if source.endswith("_ns"):
        return _nanoseconds(value)
    return value / _SECOND_NS if isinstance(value, int) else value


class Reads:
    def __init__(self, sites: Sites, root: str, started: float, uptime: float, on_improvised: Callable[[str], None]):
        self._sites, self._root, self._on_improvised = sites, root, on_improvised
        self.now_ns = _nanoseconds(started)
        self.process_ids: set[int] = set()
        # By clock, for the two that must not run backwards: how far each is behind the wall clock, and the highest
        # value that the build has seen.
        self._behind_ns = {UPTIME: self.now_ns - _nanoseconds(uptime), CPU: self.now_ns}
        self._served_ns = {UPTIME: _nanoseconds(uptime), CPU: 0}
        self._polled_ns = self.now_ns  # the time of the latest poll
        self._unused: dict[tuple[str, str], deque[Read]] = {}  # by family and site
        self._repeatable: dict[str, float] = {}  # by clock: a recorded value that may be served once more
        self._gone_sites: dict[str, bool] = {}
        self.owners = Owners()
        self.await_turn: Callable[[Read | None], object] = lambda read: None  # set once the recording has units of work
        self._seed: object = ""
        self._improvised_count = 0

    def begin(self, seed: object, time: float | None, reads: Sequence[Read] | None) -> None:
        """Start a step at its poll's time. If `reads` is None, the unused ones stay and the clock only goes forward."""
        self._seed, self._improvised_count = seed, 0
        self._repeatable.clear()
        if reads is None:
            self.now_ns = max(self.now_ns, _nanoseconds(time or 0))
            return
        if time is not None:
            self._set_by_poll(_nanoseconds(time))
        self._unused = {}
        for read in reads:
            family = _FAMILIES.get(read.source, read.source)
            self._unused.setdefault((family, read.site), deque()).append(read)
            if family in self._behind_ns and isinstance(read.value, int | float):
                # A read that a fix adds before this one must not give a later time.
                latest_ns = _nanoseconds(read.value) - _TICK_NS * _TICKS_PER_DOUBLING
                self._behind_ns[family] = max(self._behind_ns[family], self.now_ns - latest_ns)

    def _set_by_poll(self, time_ns: int) -> None:
        if time_ns < self._polled_ns:  # the recorded machine's clock was set back, which takes no time
            for clock in self._behind_ns:
                self._behind_ns[clock] = min(self._behind_ns[clock], time_ns - self._steady_ns(clock))
        self.now_ns = self._polled_ns = time_ns

    def unused(self) -> list[Read]:
        return [read for reads in self._unused.values() for read in reads]

    @property
    def uptime(self) -> float:
        return self._steady_ns(UPTIME) / _SECOND_NS

    def advance_to(self, time_ns: int) -> None:
        self.now_ns = max(self.now_ns, time_ns)
        self._repeatable.clear()

    def save(self) -> SavedClock:
        return self.now_ns, self._polled_ns, self._behind_ns, self._served_ns, sorted(self.process_ids)

    def restore(self, saved: SavedClock) -> None:
        self.now_ns, self._polled_ns, self._behind_ns, self._served_ns, process_ids = saved
        self.process_ids.update(process_ids)

    def serve(self, source: str, site: str, arguments: tuple[Any, ...], live: object) -> Any:
        """The value for one read. `live` is what the real function gave, for sources that cannot be improvised."""
        family = _FAMILIES.get(source, source)
        if (read := self.take(family, site)) is not None:
            value: Any = read.value  # its type depends on the source
            if source in _FAMILIES:
                return self._recorded_time(source, family, value)
            if source == "getpid":
                self.process_ids.add(value)
            if source == "getrandbits":
                return (int(value, 16) if isinstance(value, str) else value) & ((1 << arguments[0]) - 1)
            if source != "urandom" or len(value) == arguments[0]:
                return value
        if source in _FAMILIES:
            return self._improvised_time(source, family, was_recorded_here=(family, site) in self._unused)
        return self._improvised_draw(source, arguments, live)

    def take(self, family: str, site: str) -> Read | None:
        """Use up the recorded read for this one, if there is any."""
        reads = self._unused.get((family, site)) or self._orphaned(family, site)
        if not self.owners.records:
            return reads.popleft() if reads else None
        read = self.owners.take(reads) if reads else None
        self.await_turn(read)
        return read

    def _orphaned(self, family: str, site: str) -> deque[Read] | None:
        """The unused reads of the site that this one most likely replaces."""
        function, _, checksum = site.rpartition("#")
        best, best_rank = None, 0
        for (other_family, other), reads in self._unused.items():
            if other_family != family or not reads:
                continue
            if self._is_gone(other) and other.startswith(function + "#"):
                rank = 3  # its line was edited
            elif other.endswith("#" + checksum):
                rank = 2  # its line was moved to another function
            else:
                rank = 1 if self._is_gone(other) else 0
            if rank > best_rank:
                best, best_rank = reads, rank
        return best

    def _is_gone(self, site: str) -> bool:
        if site not in self._gone_sites:
            file, checksum = site.rpartition(":")[0], site.rpartition("#")[2]
            self._gone_sites[site] = checksum.encode() not in self._sites.checksums(os.path.join(self._root, file))
        return self._gone_sites[site]

    def _recorded_time(self, source: str, clock: str, value: float) -> float:
        self._repeatable[clock], value_ns = value, _nanoseconds(value)
        if clock == WALL:
            self.now_ns = value_ns
        else:
            self._behind_ns[clock] = self.now_ns - value_ns
            self._served_ns[clock] = max(self._served_ns[clock], value_ns)
        return _in_unit_of(source, value)

    def _improvised_time(self, source: str, clock: str, was_recorded_here: bool) -> float:
        self._on_improvised(source)
        # A read that a fix adds through the same helper function has taken this one's value. Both get it.
        if was_recorded_here and clock in self._repeatable:
            return _in_unit_of(source, self._repeatable.pop(clock))
        self._improvised_count += 1
        doublings = min(self._improvised_count // _TICKS_PER_DOUBLING, 20)
        tick_ns = min(_TICK_NS << doublings, _LONGEST_TICK_NS)
        if clock == WALL:
            self.now_ns += tick_ns
            return _in_unit_of(source, self.now_ns)
        value_ns = self._served_ns[clock] = self._steady_ns(clock) + tick_ns
        self.now_ns += tick_ns
        return _in_unit_of(source, value_ns)

    def _steady_ns(self, clock: str) -> int:
        """The monotonic or the CPU clock. After the wall clock has gone back, it goes on from its highest value."""
        self._behind_ns[clock] = min(self._behind_ns[clock], self.now_ns - self._served_ns[clock])
        return self.now_ns - self._behind_ns[clock]

    def _improvised_draw(self, source: str, arguments: tuple[Any, ...], live: object) -> object:
        self._on_improvised(source)
        self._improvised_count += 1
        stream = shake_128(f"{self._seed} {self._improvised_count}".encode())
        if source == "random":
            return (int.from_bytes(stream.digest(8), "big") >> 11) / (1 << 53)
        if source == "getrandbits":
            return int.from_bytes(stream.digest(arguments[0] // 8 + 1), "big") & ((1 << arguments[0]) - 1)
        if source == "urandom":
            return stream.digest(arguments[0])
        if source == "getpid" and self.process_ids:
            return min(self.process_ids)
        return stream.digest(16) if source == "uuid" else live
