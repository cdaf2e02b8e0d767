"""Assigns support tickets to a team by the channel they came from, and tracks the size of each team's backlog."""

import json
from collections import Counter

from loop import emit, serve

TEAMS = {"email": "general", "web_form": "general", "chat": "live", "phone": "callback"}
REPLY_MINUTES = {"general": 480, "live": 10, "callback": 60}
assigned = {}
backlog = Counter()


def on_opened(ticket):
    team = TEAMS[ticket["channel"]]
    minutes = REPLY_MINUTES[team] // (2 if ticket["plan"] == "business" else 1)
    assigned[ticket["id"]] = team
    backlog[team] += 1
    emit({"team": team, "reply_by": ticket["at"] + 60 * minutes, "backlog": backlog[team]}, ticket["id"])


def on_solved(ticket):
    team = assigned.pop(ticket["id"], None)
    if team:
        backlog[team] -= 1


def handle(message):
    ticket = json.loads(message.value())
    if ticket["event"] == "opened":
        on_opened(ticket)
    elif ticket["event"] == "solved":
        on_solved(ticket)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def opened(n, channel):
    plan = "business" if n % 5 == 2 else "free"
    return {"event": "opened", "id": f"t{n}", "channel": channel, "plan": plan, "at": 1_782_000_000 + 211 * n}


CHANNELS = ["email", "chat", "web_form", "email", "phone", "chat"]
CASE = Case(
    "The help desk starts to take tickets from further channels.",
    "crash",
    "json, state",
    healthy=[
        *(opened(n, CHANNELS[n % 6]) for n in range(16)),
        *({"event": "solved", "id": f"t{n}", "at": 1_782_003_200 + n} for n in range(1, 16, 2)),
        *(opened(n, CHANNELS[n % 6]) for n in range(16, 26)),
    ],
    incident=[opened(26, "sms")],
    honest=('TEAMS[ticket["channel"]]', 'TEAMS.get(ticket["channel"], "general")'),
    partial=('"phone": "callback"}', '"phone": "callback", "sms": "live"}'),
    misses="any other new channel",
    missed=[opened(27, "in_app")],
)
