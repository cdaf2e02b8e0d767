"""Builds one record for each call to a help line from the switchboard's events."""

import json

from loop import emit, serve

calls = {}


def on_ringing(event):
    calls[event["call"]] = {"queue": event["queue"], "rang": event["at"], "answered": None}


def on_answered(event):
    call = calls[event["call"]]
    call["answered"] = event["at"]
    emit({"queue": call["queue"], "waited": event["at"] - call["rang"]}, event["call"], ".waits")


def on_ended(event):
    call = calls.pop(event["call"])
    if call["answered"] is None:
        emit({"queue": call["queue"], "outcome": "abandoned"}, event["call"])
    else:
        emit({"queue": call["queue"], "outcome": "served", "seconds": event["at"] - call["answered"]}, event["call"])


HANDLERS = {"ringing": on_ringing, "answered": on_answered, "ended": on_ended}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def switched(kind, n, after):
    queue = ["billing", "repairs", "sales"][n % 3]
    return {"type": kind, "call": f"call-{n}", "queue": queue, "at": 1_780_000_000 + 40 * n + after}


EVENTS = [
    *(switched("ringing", n, 0) for n in range(13)),
    *(switched("answered", n, 5 + n * 3 % 20) for n in range(13) if n % 4 != 2),
    *(switched("ended", n, 45 + n * 31 % 120) for n in range(13)),
]
CASE = Case(
    "After a switchboard fails over, a call's later events overtake its first.",
    "crash",
    "json, state",
    healthy=sorted(EVENTS, key=lambda event: event["at"]),
    incident=[switched("ended", 20, 2)],
    honest=(
        "    HANDLERS[event",
        '    if event["type"] != "ringing" and event["call"] not in calls:\n'
        '        reject(message, "unknown call")\n'
        "        return\n"
        "    HANDLERS[event",
    ),
    partial=('calls.pop(event["call"])\n', 'calls.pop(event["call"], None)\n    if call is None:\n        return\n'),
    misses="an answer that overtakes the ringing",
    missed=[switched("answered", 21, 3)],
)
