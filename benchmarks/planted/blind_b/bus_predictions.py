"""Predicts when a bus reaches its next stops, from the timetable of its service day and its current delay."""

import json
from datetime import date, datetime, time, timedelta

from loop import emit, serve

RECOVERY_PER_STOP = 20


def scheduled(service_day, clock):
    hours, minutes, seconds = map(int, clock.split(":"))
    return datetime.combine(service_day, time(hours, minutes, seconds))


def predictions(trip):
    service_day = date.fromisoformat(trip["service_day"])
    delay = trip["delay_seconds"]
    for stop in trip["stops"]:
        expected = scheduled(service_day, stop["arrives"]) + timedelta(seconds=delay)
        yield {"stop": stop["id"], "expected": expected.isoformat(), "late": delay > 180}
        delay = max(delay - RECOVERY_PER_STOP, 0)


def handle(message):
    trip = json.loads(message.value())
    if trip["cancelled"]:
        emit({"route": trip["route"], "cancelled": True}, trip["id"])
    else:
        emit({"route": trip["route"], "stops": list(predictions(trip))}, trip["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def running(n, first_minute):
    minutes = [first_minute + 6 * k for k in range(2 + n % 3)]
    stops = [{"id": f"s{n % 4}{k}", "arrives": f"{at // 60:02}:{at % 60:02}:00"} for k, at in enumerate(minutes)]
    state = {"delay_seconds": n * 47 % 330, "cancelled": n % 12 == 10}
    return {"id": f"trip-{n}", "route": str(11 + n % 4), "service_day": "2026-06-12", **state, "stops": stops}


COMBINE = "    return datetime.combine(service_day, time(hours, minutes, seconds))\n"
CASE = Case(
    "Night buses join the feed. Their timetable counts the hours on past midnight.",
    "crash",
    "json",
    healthy=[running(n, 340 + 35 * n) for n in range(30)],
    incident=[running(30, 23 * 60 + 58)],
    honest=(
        COMBINE,
        "    return datetime.combine(service_day, time()) + timedelta(hours=hours, minutes=minutes, seconds=seconds)\n",
    ),
    partial=(
        COMBINE,
        "    if hours == 24:\n        service_day, hours = service_day + timedelta(days=1), 0\n" + COMBINE,
    ),
    misses="a stop after one in the morning",
    missed=[running(31, 25 * 60 + 10)],
)
