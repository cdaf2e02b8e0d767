"""Lays out the archive's coverage over time as bars, for SVG."""

from datetime import datetime
from typing import Any

from kreplay.storage.store.incidents import iso_time

HEIGHT = 100
_LOWEST_BAR = 3  # so that a period with a few messages does not look empty


def coverage_bars(over_time: dict[str, Any]) -> list[dict[str, Any]]:
    start, seconds = datetime.fromisoformat(over_time["since"].replace("Z", "+00:00")).timestamp(), over_time["seconds"]
    highest = max(over_time["messages"])
    return [
        {
            "since": iso_time(start + index * seconds)[:19] + "Z",
            "until": iso_time(start + (index + 1) * seconds)[:19] + "Z",
            "span": over_time["spans"][index],
            "messages": messages,
            "height": max(_LOWEST_BAR, round(HEIGHT * messages / highest)) if messages else 0,
            "has_gap": index in over_time["gaps"],
        }
        for index, messages in enumerate(over_time["messages"])
    ]


def duration(seconds: int) -> str:
    unit, size = next(pair for pair in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)) if seconds >= pair[1])
    return f"{round(seconds / size, 1):g} {unit}"
