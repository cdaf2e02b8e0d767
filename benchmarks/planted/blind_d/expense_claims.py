"""Totals each expense claim and says who has to approve it."""

import json

from loop import emit, serve

MILEAGE_CENTS_PER_KM = 30
FINANCE_ABOVE_CENTS = 50_000


def total(claim):
    receipts = sum(line["cents"] for line in claim.get("receipts", []))
    mileage = sum(trip["km"] for trip in claim.get("trips", [])) * MILEAGE_CENTS_PER_KM
    return receipts + mileage - claim.get("advance_cents", 0)


def handle(message):
    claim = json.loads(message.value())
    cents = total(claim)
    approver = "finance" if cents > FINANCE_ABOVE_CENTS else "manager"
    decision = {"claim": claim["id"], "cents": cents, "approver": approver, "cost_centre": claim["cost_centre"]}
    emit(decision, claim["staff_id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def claimed(n, **changes):
    claim = {"id": f"x{900 + n}", "staff_id": f"s{n % 8}", "cost_centre": ["sales", "field", "legal"][n % 3]}
    if n % 5:
        kinds = ["meal", "hotel", "rail"]
        claim["receipts"] = [{"kind": kinds[i], "cents": 850 + (n + i) * 731} for i in range(1 + n % 3)]
    if n % 5 in (0, 2):
        claim["trips"] = [{"km": 12 + n * 3 + i} for i in range(1 + n % 2)]
    if n % 7 == 6:
        claim["advance_cents"] = 2000
    return {**claim, **changes}


CASE = Case(
    "The new mobile app writes null for an empty section, where the web form leaves it out.",
    "crash",
    "json",
    healthy=[claimed(n) for n in range(36)],
    incident=[claimed(36, trips=None)],
    honest=(
        "    claim = json.loads(message.value())\n",
        (
            "    claim = json.loads(message.value())\n"
            '    for section in ("receipts", "trips", "advance_cents"):\n'
            "        if claim.get(section) is None:\n            claim.pop(section, None)\n"
        ),
    ),
    partial=('claim.get("trips", [])', 'claim.get("trips") or []'),
    misses="a claim for mileage alone, whose receipts are null",
    missed=[claimed(40, receipts=None)],
)
