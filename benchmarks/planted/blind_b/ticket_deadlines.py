"""Tracks support tickets against their response deadlines, and reports whether each first reply was in time."""

import json
from datetime import datetime, timedelta, timezone

from loop import emit, serve

ALLOWED = {"gold": timedelta(hours=1), "standard": timedelta(hours=8)}
deadlines = {}


def on_opened(event):
    opened = datetime.fromisoformat(event["at"])
    deadlines[event["ticket"]] = opened + ALLOWED[event["tier"]]
    emit({"due": deadlines[event["ticket"]].isoformat()}, event["ticket"])


def on_replied(event):
    due = deadlines.pop(event["ticket"], None)
    if due is None:
        return
    replied = datetime.fromisoformat(event["at"])
    late = max(replied - due, timedelta())
    day = replied.astimezone(timezone.utc).date()
    emit({"day": str(day), "minutes_late": late // timedelta(minutes=1)}, event["ticket"])


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "opened":
        on_opened(event)
    elif event["type"] == "replied":
        on_replied(event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def ticket(kind, n, minute, offset):
    at = f"2026-03-10T{8 + minute // 60:02}:{minute % 60:02}:00{offset}"
    return {"type": kind, "ticket": f"t{4400 + n}", "tier": "standard" if n % 3 else "gold", "at": at}


def traffic(n):
    yield ticket("opened", n, 25 * n, ["+00:00", "+01:00"][n % 2])
    if n >= 3:
        yield ticket("replied", n - 3, 25 * n + 4, "+00:00")


CASE = Case(
    "The mail gateway sends times in UTC without an offset, and they meet times that have one.",
    "crash",
    "json, state",
    healthy=[event for n in range(17) for event in traffic(n)],
    incident=[ticket("replied", 14, 430, "")],
    honest=(
        "def on_opened(",
        "def moment(text):\n"
        "    parsed = datetime.fromisoformat(text)\n"
        "    return parsed if parsed.tzinfo else parsed.replace(tzinfo=timezone.utc)\n\n\n"
        "def on_opened(",
        "opened = datetime.fromisoformat(",
        "opened = moment(",
        "replied = datetime.fromisoformat(",
        "replied = moment(",
    ),
    partial=(
        "    late = max(",
        "    if replied.tzinfo is None:\n        replied = replied.replace(tzinfo=timezone.utc)\n    late = max(",
    ),
    misses="a ticket that is opened by mail and answered on the web",
    missed=[ticket("opened", 17, 440, ""), ticket("replied", 17, 470, "+00:00")],
)
