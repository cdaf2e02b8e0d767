"""Reads the indexes of a period, and sums up what the archive holds of it and what it lacks."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from kreplay.model.errors import NotFound
from kreplay.storage.archive import index as indexes
from kreplay.storage.archive.index import GAP_CAUSES, Index, ListedIndex
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store, in_parallel

_LISTED_GAPS = 50
_PERIODS = 48


class NoArchive(NotFound):
    """The store has no archive of the service. The hint names the services that it has."""


def read_indexes(
    store: Store,
    service: str,
    since: float,
    until: float,
    is_wanted: Callable[[Index], bool] = lambda index: True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[list[Index], list[Index]]:
    """All indexes of the period, and the wanted ones that have a segment; oldest first. Raises NoArchive.

    `is_wanted` sees the filter of keys and the offsets. They are then dropped, since they are most of an index.
    """

    def read(listed: ListedIndex) -> tuple[Index, bool] | None:
        index = indexes.fetch(store, listed.key, Index)
        if index is None or index.until < since or index.since > until:
            return None
        return msgspec.structs.replace(index, key_filter=b"", offsets=()), bool(index.fixture) and is_wanted(index)

    listed = list(indexes.listing(store, service, since, until))
    if not listed and indexes.folder_name(service) not in indexes.service_folders(store):
        known = indexes.services(store)
        hint = f"It has archives of: {', '.join(known[:20])}." if known else "Give its sidecar --archive 24h."
        raise NoArchive(f"{store.url} has no archive of {service.strip()[:100]}", hint)
    found = [pair for pair in in_parallel(read, listed, progress) if pair is not None]
    found.sort(key=lambda pair: (pair[0].since, pair[0].run, pair[0].start))
    return [index for index, _ in found], [index for index, wanted in found if wanted]


def other_periods(store: Store, service: str) -> list[str]:
    """For a period that has no traffic: a sentence on the times that the archive does hold, if there are any."""
    hours = store.folders(indexes.FOLDER + indexes.folder_name(service))
    listed = [it for hour in {*hours[:1], *hours[-1:]} for it in indexes.in_hour(store, hour)]
    if not listed:
        return []
    first, last = min(it.since for it in listed), max(it.until for it in listed) + 1
    return [f"The whole archive reaches from {iso_time(first)} to {iso_time(last)}."]


def gaps_in(found: Iterable[Index]) -> list[Index]:
    """The recorded gaps, and the stretches whose index is missing. Neighbours with the same cause are joined."""
    gaps: list[Index] = []
    previous = None
    for index in sorted(found, key=lambda it: (it.run, it.start, it.end)):
        new = [index] if index.gap else []
        if previous is not None and previous.run == index.run and previous.end < index.start:
            missing = {"start": previous.end, "end": index.start, "since": previous.until, "until": index.since}
            new.insert(0, msgspec.structs.replace(index, **missing, messages=0, gap="removed"))
        for gap in new:
            if gaps and (gaps[-1].run, gaps[-1].end, gaps[-1].gap) == (gap.run, gap.start, gap.gap):
                messages = gaps[-1].messages + gap.messages
                gaps[-1] = msgspec.structs.replace(gaps[-1], end=gap.end, until=gap.until, messages=messages)
            else:
                gaps.append(gap)
        previous = index
    return sorted(gaps, key=lambda gap: gap.since)


def summary(found: list[Index]) -> dict[str, Any]:
    """As JSON. It counts whole segments, also those that lie only partly in the period."""
    segments, gaps = [index for index in found if index.fixture], gaps_in(found)
    return {
        "since": iso_time(min(index.since for index in segments)) if segments else None,
        "until": iso_time(max(index.until for index in segments)) if segments else None,
        "segments": len(segments),
        "messages": sum(index.messages for index in segments),
        "runs": len({index.run for index in segments}),
        "builds": len({index.build for index in segments}),
        "gap_count": len(gaps),
        "gap_messages": sum(gap.messages for gap in gaps),
        "gaps": [
            {"since": iso_time(gap.since), "until": iso_time(gap.until), "messages": gap.messages or None}
            | {"cause": gap.gap, "reason": GAP_CAUSES.get(gap.gap, gap.gap), "hostname": gap.hostname}
            for gap in gaps[:_LISTED_GAPS]
        ],
        "over_time": _over_time(segments, gaps),
    }


def _over_time(segments: list[Index], gaps: list[Index]) -> dict[str, Any] | None:
    """Equal periods of whole seconds, with the messages of each and which have a gap.

    An index has no time for each message, so a segment's messages are spread evenly over its time, and no period is
    shorter than a segment. A period's span is widened to the segments that it counts, so a search of it finds them.
    """
    if not segments and not gaps:
        return None
    start = math.floor(min(index.since for index in [*segments, *gaps]))
    length = math.floor(max(index.until for index in [*segments, *gaps])) + 1 - start
    segments = [segment for segment in segments if segment.messages]
    longest = max((math.floor(it.until) + 1 - math.floor(it.since) for it in segments), default=1)
    seconds = max(1, longest, math.ceil(length / _PERIODS))
    messages = [0.0] * max(1, math.ceil(length / seconds))
    spans = [(start + period * seconds, start + (period + 1) * seconds) for period in range(len(messages))]

    def shares(index: Index) -> Iterable[tuple[int, float]]:
        first, last = ((max(time, start) - start) / seconds for time in sorted((index.since, index.until)))
        for period in range(int(first), min(int(last) + 1, len(messages))):
            yield period, (min(last, period + 1) - max(first, period)) / (last - first) if last > first else 1

    for segment in segments:
        for period, share in shares(segment):
            messages[period] += share * segment.messages
            since, until = spans[period]
            spans[period] = min(since, math.floor(segment.since)), max(until, math.floor(segment.until) + 1)
    totals = [0, *map(round, itertools.accumulate(messages))]  # rounding each period by itself would not add up
    with_gaps = sorted({period for gap in gaps for period, share in shares(gap) if share})
    return {
        "since": iso_time(start),
        "seconds": seconds,
        "messages": [after - before for before, after in itertools.pairwise(totals)],
        "gaps": with_gaps,
        "spans": [[*map(iso_time, span)] for span in spans],
    }


def gap_text(gap: dict[str, Any]) -> str:
    """One of the gaps of a `summary`, in words."""
    lost = f"{gap['messages']:,} messages" if gap["messages"] else "traffic"
    return f"From {gap['since']} to {gap['until']}, {lost} of {gap['hostname'] or 'one run'}: {gap['reason']}"


def gaps_text(covered: dict[str, Any]) -> str:
    count, lost = covered["gap_count"], covered["gap_messages"]
    return f"{count:,} gap{'' if count == 1 else 's'}" + (f" of {lost:,} messages or more" if lost else "")


def sentence(covered: dict[str, Any]) -> str:
    """A `summary` in words."""
    gaps = f", with {gaps_text(covered)}" if covered["gap_count"] else ""
    if not covered["segments"]:
        return f"The archive holds no traffic of that period{gaps}."
    period = f"from {covered['since']} to {covered['until']}"
    return f"The archive holds {covered['messages']:,} messages {period}{gaps or ', with no gap'}."
