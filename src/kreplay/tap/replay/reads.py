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
from typing import Any, cast

from ..core import wire
from ..core.clocks import CLOCKS, CPU, UPTIME, WALL
from ..core.real import RLock
from ..core.recorded import SITE, SOURCE, VALUE, Read, named
from ..core.sites import Sites
from .unit_order import Owners

# `time` and `time_ns` can stand in for each other, so values are kept by clock. A random source is its own family.
_FAMILIES = {**CLOCKS, **{f"{name}_ns": clock for name, clock in CLOCKS.items()}}
_STEADY_SOURCES = frozenset(source for source, clock in _FAMILIES.items() if clock != WALL)
_SECOND_NS = 10**9
# Each improvised read takes a little time, and twice as much after every so many, so that a busy wait ends.
_TICK_NS, _TICKS_PER_DOUBLING, _LONGEST_TICK_NS = 1_000, 32, 10_000_000

_BySite = dict[tuple[str, str], deque[Read]]  # by family and site
SavedClock = tuple[int, float, dict[str, int], dict[str, int], list[int]]  # see `Reads.save`


def _nanoseconds(value: float) -> int:
    """A clock gives either whole nanoseconds, or seconds as a float."""
    return value if isinstance(value, int) else round(value * 1e6) * 1_000


def _in_unit_of(source: str, value: float) -> float:
    if source.endswith("_ns"):
        return _nanoseconds(value)
    return value / _SECOND_NS if isinstance(value, int) else value


def _place_of(read: wire.Record) -> tuple[str, str]:
    source: str = read[SOURCE]
    return _FAMILIES.get(source, source), read[SITE]


class Reads:
    def __init__(self, sites: Sites, root: str, started: float, uptime: float, on_improvised: Callable[[str], None]):
        self._sites, self._root, self._on_improvised = sites, root, on_improvised
        self._now = started  # as a clock gave it, since few steps need it in nanoseconds
        self.process_ids: set[int] = set()
        # By clock, for the two that must not run backwards: how far each is behind the wall clock, and the highest
        # value that the build has seen.
        self._behind_ns = {UPTIME: self.now_ns - _nanoseconds(uptime), CPU: self.now_ns}
        self._served_ns = {UPTIME: _nanoseconds(uptime), CPU: 0}
        self._polled_at = started  # the time of the latest poll
        # The step's reads are served from the end of `_ahead`, until the build first asks for another than the next.
        # Then those that are left go into `_by_site`.
        self._recorded: Sequence[wire.Record] = ()
        self._ahead: list[wire.Record] = []
        self._by_site: _BySite | None = None
        self._lock = RLock()
        self._repeatable: dict[str, float] = {}  # by clock: a recorded value that may be served once more
        self._gone_sites: dict[str, bool] = {}
        self.owners = Owners()
        self.await_turn: Callable[[Read | None], object] = lambda read: None  # set once the recording has units of work
        self._seed: object = ""
        self._improvised_count = 0

    @property
    def now_ns(self) -> int:
        return _nanoseconds(self._now)

    @now_ns.setter
    def now_ns(self, time_ns: int) -> None:
        self._now = time_ns

    def begin(self, seed: object, time: float | None, reads: list[wire.Record]) -> None:
        """Start a step at its poll's time."""
        if time is not None:
            if time < self._polled_at:
                self._set_back(_nanoseconds(time))
            self._now = self._polled_at = time
        self._seed, self._improvised_count = seed, 0
        self._recorded, self._ahead, self._by_site = reads, reads[::-1], None
        for read in reads:
            if read[SOURCE] in _STEADY_SOURCES and isinstance(read[VALUE], int | float):
                # A read that a fix adds before this one must not give a later time.
                clock, latest_ns = _FAMILIES[read[SOURCE]], _nanoseconds(read[VALUE]) - _TICK_NS * _TICKS_PER_DOUBLING
                self._behind_ns[clock] = max(self._behind_ns[clock], self.now_ns - latest_ns)

    def ignore_order(self) -> None:
        """For a step with units of work, where the next read may be another unit's."""
        self._unused()

    def go_on(self, seed: object, time: float | None) -> None:
        """Start a step in which the unused reads stay, and the clock only goes forward."""
        self.advance_to(_nanoseconds(time or 0))
        self._seed, self._improvised_count = seed, 0

    def _set_back(self, time_ns: int) -> None:
        """The recorded machine's clock was set back, which takes no time."""
        for clock in self._behind_ns:
            self._behind_ns[clock] = min(self._behind_ns[clock], time_ns - self._steady_ns(clock))

    def _unused(self) -> _BySite:
        """It has an entry for each site of the step, also where all reads are used up."""
        with self._lock:
            if (by_site := self._by_site) is not None:
                return by_site
            recorded, ahead, self._ahead = self._recorded, self._ahead, []
            by_site = {_place_of(read): deque() for read in recorded}
            for read in reversed(ahead):
                by_site[_place_of(read)].append(cast(Read, named(read)))
            used = recorded[: len(recorded) - len(ahead)]
            repeatable = {_FAMILIES[read[SOURCE]]: read[VALUE] for read in used if read[SOURCE] in _FAMILIES}
            if self._recorded is recorded:  # or else another thread has begun the next step meanwhile
                self._by_site, self._repeatable = by_site, repeatable
            return by_site

    def unused(self) -> list[Read]:
        return [read for reads in self._unused().values() for read in reads]

    @property
    def uptime(self) -> float:
        return self._steady_ns(UPTIME) / _SECOND_NS

    def advance_to(self, time_ns: int) -> None:
        self._unused()
        self.now_ns = max(self.now_ns, time_ns)
        self._repeatable.clear()

    def save(self) -> SavedClock:
        return self.now_ns, self._polled_at, self._behind_ns, self._served_ns, sorted(self.process_ids)

    def restore(self, saved: SavedClock) -> None:
        self.now_ns, self._polled_at, self._behind_ns, self._served_ns, process_ids = saved
        self.process_ids.update(process_ids)

    def serve(self, source: str, site: str, arguments: tuple[Any, ...], live: object) -> Any:
        """The value for one read. `live` is what the real function gave, for sources that cannot be improvised."""
        ahead = self._ahead
        if ahead and (first := ahead[-1])[SITE] == site and first[SOURCE] == source:
            del ahead[-1]  # with no call since the test above, no other thread has come in between
            value = first[VALUE]
            # The two commonest reads get here what the lines below would give them.
            if source == "time" and type(value) is float:
                self._now = value
                return value
            if source == "urandom" and len(value) == arguments[0]:
                return value
            read: wire.Record | None = first
        else:
            read = self.take(_FAMILIES.get(source, source), site)
        if source in _FAMILIES:
            return self._improvised_time(source, site) if read is None else self._recorded_time(source, read[VALUE])
        if read is not None:
            value = read[VALUE]  # its type depends on the source
            if source == "getpid":
                self.process_ids.add(value)
            if source == "getrandbits":
                return (int(value, 16) if isinstance(value, str) else value) & ((1 << arguments[0]) - 1)
            if source != "urandom" or len(value) == arguments[0]:
                return value
        return self._improvised_draw(source, arguments, live)

    def take(self, family: str, site: str) -> Read | None:
        """Use up the recorded read for this one, if there is any."""
        reads = self._unused().get((family, site)) or self._orphaned(family, site)
        if not self.owners.records:
            return reads.popleft() if reads else None
        read = self.owners.take(reads) if reads else None
        self.await_turn(read)
        return read

    def _orphaned(self, family: str, site: str) -> deque[Read] | None:
        """The unused reads of the site that this one most likely replaces."""
        function, _, checksum = site.rpartition("#")
        best, best_rank = None, 0
        for (other_family, other), reads in self._unused().items():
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

    def _recorded_time(self, source: str, value: float) -> float:
        clock, value_ns = _FAMILIES[source], _nanoseconds(value)
        self._repeatable[clock] = value
        if clock == WALL:
            self.now_ns = value_ns
        else:
            self._behind_ns[clock] = self.now_ns - value_ns
            self._served_ns[clock] = max(self._served_ns[clock], value_ns)
        return _in_unit_of(source, value)

    def _improvised_time(self, source: str, site: str) -> float:
        clock = _FAMILIES[source]
        self._on_improvised(source)
        # A read that a fix adds through the same helper function has taken this one's value. Both get it.
        if (clock, site) in self._unused() and clock in self._repeatable:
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
