"""Keeps the standing bids on each lot and publishes who leads and what the next bid must be."""

import json
from collections import defaultdict

from loop import emit, serve

STEPS = [(10_000, 500), (1_000, 50), (0, 10)]
bids = defaultdict(dict)


def next_bid(amount):
    return amount + next(step for floor, step in STEPS if amount >= floor)


def handle(message):
    event = json.loads(message.value())
    standing = bids[event["lot"]]
    if event["action"] == "bid":
        standing[event["paddle"]] = event["amount"]
    else:
        del standing[event["paddle"]]
    leader = max(standing, key=standing.get, default=None)
    asking = event["opening"] if leader is None else next_bid(standing[leader])
    emit({"leader": leader, "asking": asking, "bidders": len(standing)}, event["lot"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def bid(n, lot, paddle):
    return {"event_id": f"e{n}", "action": "bid", "lot": lot, "paddle": paddle, "amount": 200 + n * 340, "opening": 200}


def withdrawn(n, lot, paddle):
    return {"event_id": f"e{n}", "action": "withdraw", "lot": lot, "paddle": paddle, "opening": 200}


CASE = Case(
    "The saleroom retries a withdrawal that had already gone through.",
    "crash",
    "json, state",
    healthy=[
        *(bid(n, f"lot-{n % 5}", f"p{n % 7}") for n in range(33)),
        withdrawn(33, "lot-1", "p1"),
        withdrawn(34, "lot-2", "p0"),
        bid(35, "lot-1", "p9"),
    ],
    incident=[bid(36, "lot-3", "p8"), withdrawn(37, "lot-3", "p8"), withdrawn(37, "lot-3", "p8")],
    honest=('del standing[event["paddle"]]', 'standing.pop(event["paddle"], None)'),
    partial=(
        "bids = defaultdict(dict)\n",
        "bids = defaultdict(dict)\nhandled = set()\n",
        "    standing = bids[",
        (
            '    if event["event_id"] in handled:\n        return\n    handled.add(event["event_id"])\n'
            "    standing = bids["
        ),
    ),
    misses="a second click on withdraw, which has an event id of its own",
    missed=[withdrawn(38, "lot-3", "p8")],
)
