"""Parses the durations, sizes and times that a user types. Each function raises UsageError, naming the option."""

import re
from datetime import datetime, timezone

from kreplay.model.errors import UsageError

_AGE_UNITS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_AGE_UNITS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_DURATION_UNITS = _AGE_UNITS | {"m": 60}
_SIZE_UNITS = {"b": 1, "byte": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def _amount(text: str, units: dict[str, int]) -> int | None:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]+)", text.strip().lower())
    unit = match and units.get(match[2].removesuffix("s") if len(match[2]) > 3 else match[2])
    return int(float(match[1]) * unit) if match and unit else None


def _required(text: str, units: dict[str, int], option: str, examples: str) -> int:
    if (amount := _amount(text, units)) is None:
        raise UsageError(f"{option} takes a number with a unit, not {text[:40]!r}", f"Write, for example, {examples}.")
    return amount


def duration(text: str, option: str) -> int:
    """In seconds."""
    return _required(text, _DURATION_UNITS, option, "90m, 24h or 7d")


def age(text: str, option: str) -> int:
    """A duration for a command that deletes. A bare `m` is refused there, since it could be meant as months."""
    return _required(text, _AGE_UNITS, option, "90min, 12h, 30d or 6w")


def size(text: str, option: str) -> int:
    """In bytes."""
    return _required(text, _SIZE_UNITS, option, "500MB or 20GiB")


def point_in_time(text: str, option: str, now: float) -> float:
    """A duration ago, or an ISO 8601 time, which is in UTC unless it says otherwise. In seconds since 1970."""
    if (ago := _amount(text.strip().lower().removesuffix("ago"), _DURATION_UNITS)) is not None:
        return max(0.0, now - ago)
    try:
        parsed = datetime.fromisoformat(re.sub(r"\s*(Z|UTC)$", "+00:00", text.strip().upper()))
        return max(0.0, parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp())
    except (ValueError, OverflowError):
        hint = "Write, for example, 90m, 24h, 2026-03-10 or 2026-03-10T14:30:00+01:00."
        raise UsageError(f"{option} takes a duration ago or an ISO 8601 time, not {text[:40]!r}", hint) from None


def period(since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """The times that --since and --until name. One that is not given sets no bound."""
    first = point_in_time(since, "--since", now) if since else 0.0
    last = point_in_time(until, "--until", now) if until else float("inf")
    if first > last:
        raise UsageError("--since is later than --until", "A duration counts back from now: --since 24h --until 12h.")
    return first, last
