"""Mutators for what the failing step reads from the clock and from random sources: each hour, and rare draws."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, tzinfo

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.editing import Steps
from kreplay.diff.mutators.candidate import WORLD, Candidate, Stream
from kreplay.diff.mutators.world import DRAWS, LATEST_TIME
from kreplay.model.fixture import Step
from kreplay.model.records import Read, Record
from kreplay.tap.core.clocks import WALL

# No build has this call site, so replay gives these values to any draw that has no recorded value of its own.
_ANY_SITE = "<variant>:draw#0"
_SPARE_DRAWS = 8
_ALL_ONES = 2**62 - 1  # replay keeps as many low bits as the build asks for
# `randrange(n)` draws again while the result is n or more. Counting down from all ones, it stops at n - 1.
_COUNTDOWN = 128
_SITES = 4
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _times(now: datetime) -> Iterator[tuple[str, datetime]]:
    """All are later than now, so that the clock does not run backwards."""
    for hours in range(1, 24):
        later = datetime.fromtimestamp(now.timestamp() + hours * 3_600, now.tzinfo)
        yield f"at {later:%H:%M}", later
    midnight = (now + timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
    yield "at midnight", midnight
    yield "in the last second of the day", midnight + timedelta(days=1, seconds=-1)
    for days in range(1, 7):
        later = now + timedelta(days=days)
        yield f"on a {_DAYS[later.weekday()]}", later
    first = (now.replace(day=28) + timedelta(days=4)).replace(day=1)
    yield "on the first day of a month", first
    yield "on the last day of a month", (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)


def time_of_day(steps: Steps, failing_step: int, zone: tzinfo) -> Stream:
    """The failing step and those after it happen in each other hour of the day, and on each other day of the week."""
    then = editing.time_at(steps, failing_step)
    if not 0 < then < LATEST_TIME:
        return
    for words, later in _times(datetime.fromtimestamp(then, zone)):
        shifted = (editing.shifted(step, later.timestamp() - then, [WALL]) for step in steps[failing_step:])
        window = (*steps[:failing_step], *shifted)
        yield Candidate(WORLD, f"the failing step happens {words}", window, failing_step)


def _lowest(draw: Read) -> list[Read]:
    if isinstance(draw.value, bytes):
        return [_with_ends(draw, draw.value, b"\0")]
    return [structs.replace(draw, value=0.0 if draw.source == "random" else 0)]


def _highest(draw: Read) -> list[Read]:
    if isinstance(draw.value, bytes):
        return [_with_ends(draw, draw.value, b"\xff")]
    if draw.source == "random":
        return [structs.replace(draw, value=1 - 2**-53)]
    return [structs.replace(draw, value=_ALL_ONES - count) for count in range(_COUNTDOWN)]


def _with_ends(draw: Read, value: bytes, byte: bytes) -> Read:
    """The middle of a long value stays, so that UUIDs still differ from each other."""
    ends = byte * min(len(value) // 2, 4)
    return structs.replace(draw, value=ends + value[4:-4] + ends if len(value) > 8 else byte * len(value))


def _between(number: int, fraction: float) -> Callable[[Read], list[Read]]:
    def redraw(draw: Read) -> list[Read]:
        if isinstance(draw.value, bytes):
            return [draw]
        return [structs.replace(draw, value=fraction if draw.source == "random" else number)]

    return redraw


_RARE_DRAWS = {
    "the lowest possible": _lowest,
    "the highest possible": _highest,
    **{
        f"{fraction:g} (or {number}, for a whole number)": _between(number, fraction)
        for number, fraction in enumerate((0.005, 0.995, 0.07, 0.93, 0.2, 0.8, 0.4, 0.6), 1)
    },
}


def rare_draws(steps: Steps, failing_step: int, sources: set[str]) -> Stream:
    """The failing step's random draws are extreme: all of them, then those of each call site by itself.

    `sources` are the kinds of draw that the service makes anywhere. A build that gets further than the recording
    makes draws that the step lacks, so spare ones are added for these.
    """
    step = steps[failing_step]
    kept = [record for record in step.records if not (isinstance(record, Read) and record.site == _ANY_SITE)]
    spare = [Read(source, _ANY_SITE, 0) for source in ("random", "getrandbits") if source in sources]
    records = [*kept, *spare * _SPARE_DRAWS]
    draws = [record for record in records if isinstance(record, Read) and record.source in DRAWS]
    sites = list(dict.fromkeys(draw.site for draw in draws))

    def redrawn(words: str, redraw: Callable[[Read], list[Read]], chosen: list[str]) -> Stream:
        changed: list[Record] = []
        for record in records:
            if isinstance(record, Read) and record.source in DRAWS and record.site in chosen:
                changed += redraw(record)
            elif record not in spare:
                changed.append(record)
        if tuple(changed) != step.records:
            window = editing.replacing(steps, failing_step, Step(step.opener, tuple(changed)))
            yield Candidate(WORLD, words, window, failing_step)

    for value, redraw in _RARE_DRAWS.items():
        yield from redrawn(f"each random draw of the failing step is {value}", redraw, sites)
    for site in sites[:_SITES] if len(sites) > 1 else ():
        place = "that the recording lacks" if site == _ANY_SITE else f"in {site.rpartition('#')[0]}"
        for value, redraw in list(_RARE_DRAWS.items())[:2]:
            yield from redrawn(f"a random draw {place} is {value}", redraw, [site])
