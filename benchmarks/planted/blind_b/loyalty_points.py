"""Keeps the points of a loyalty scheme's members, who earn them on purchases and get bonuses for referrals."""

import json
from collections import Counter

from kreplay import invariant
from loop import emit, serve

REFERRAL_POINTS = 250
balances = Counter()
postings = Counter()


def post(event, points):
    postings[event["id"]] += 1
    balances[event["member"]] += points
    emit({"event": event["id"], "points": points, "balance": balances[event["member"]]}, event["member"])


def on_purchase(event):
    multiplier = 2 if event["promotion"] else 1
    post(event, event["cents"] // 100 * multiplier)


def on_referral(event):
    post(event, REFERRAL_POINTS)


HANDLERS = {"purchase": on_purchase, "referral": on_referral}


def handle(message):
    event = json.loads(message.value())
    if handler := HANDLERS.get(event["type"]):
        handler(event)


if __name__ == "__main__":
    invariant("each event is posted once", lambda: all(count == 1 for count in postings.values()))
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def earned(n):
    event = {"id": f"ev{n}", "member": f"m{n % 7}"}
    if n % 6 == 4:
        return {**event, "type": "referral", "referred": f"m{50 + n}"}
    return {**event, "type": "purchase", "cents": 450 + n * 1237 % 9000, "promotion": n % 4 == 1}


ONCE = '    if event["id"] in postings:\n        return\n'
CASE = Case(
    "The outbox relay restarts, and sends events that it had already sent.",
    "invariant",
    "json, state",
    healthy=[earned(n) for n in range(30)],
    incident=[earned(27)],
    honest=("def post(event, points):\n", "def post(event, points):\n" + ONCE),
    partial=("def on_purchase(event):\n", "def on_purchase(event):\n" + ONCE),
    misses="a referral that is sent again",
    missed=[earned(28)],
)
