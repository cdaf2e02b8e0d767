"""Follows the sessions at electric vehicle chargers, shows their progress and bills them when they stop."""

import json

from loop import emit, serve

CENTS_PER_KWH = {"ac": 39, "dc": 62}
sessions = {}


def cost(session, meter_wh):
    return round((meter_wh - session["start_wh"]) * CENTS_PER_KWH[session["plug"]] / 1000)


def on_start(event):
    sessions[event["session"]] = {"card": event["card"], "plug": event["plug"], "start_wh": event["meter_wh"]}


def on_meter(event):
    session = sessions[event["session"]]
    emit({"cents_so_far": cost(session, event["meter_wh"])}, session["card"])


def on_stop(event):
    session = sessions.pop(event["session"])
    emit({"session": event["session"], "cents": cost(session, event["meter_wh"])}, session["card"], ".bills")


HANDLERS = {"start": on_start, "meter": on_meter, "stop": on_stop}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def sent(kind, n, used):
    event = {"type": kind, "session": f"s{n}", "meter_wh": 510_000 + 9_100 * n + used}
    return {**event, "card": f"card-{n % 5}", "plug": "ac" if n % 3 else "dc"} if kind == "start" else event


def pair(n):
    steps = [("start", 0), ("meter", 2_400 + n), ("meter", 7_900 + n), ("stop", 11_000 + 310 * n)]
    return [sent(kind, each, used) for kind, used in steps for each in (n, n + 1)]


DISPATCH = '    HANDLERS[event["type"]](event)\n'
LOOK_UP = '    session = sessions[event["session"]]\n'
CASE = Case(
    "A charger that was offline reports on a session whose start never arrived.",
    "crash",
    "json, state",
    healthy=[event for n in range(0, 8, 2) for event in pair(n)],
    incident=[sent("meter", 8, 5_200)],
    honest=(
        DISPATCH,
        '    if event["type"] != "start" and event["session"] not in sessions:\n'
        '        reject(message, "unknown session")\n        return\n' + DISPATCH,
    ),
    partial=(LOOK_UP, '    session = sessions.get(event["session"])\n    if session is None:\n        return\n'),
    misses="the stop of that session",
    missed=[sent("stop", 8, 9_800)],
)
