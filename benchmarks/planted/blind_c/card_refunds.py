"""Keeps what was captured and refunded on each card payment, and reports what the merchant is owed."""

import json
from collections import Counter

from loop import emit, serve

from kreplay import invariant

payments = {}
owed = Counter()


def on_capture(event):
    if event["payment"] in payments:
        return
    payments[event["payment"]] = {"merchant": event["merchant"], "captured": event["cents"], "refunded": 0}
    owed[event["merchant"]] += event["cents"]
    emit({"payment": event["payment"], "owed": owed[event["merchant"]]}, event["merchant"])


def on_refund(event):
    payment = payments.get(event["payment"])
    if payment is None:
        return
    cents = event["cents"]
    payment["refunded"] += cents
    owed[payment["merchant"]] -= cents
    emit({"payment": event["payment"], "refund": cents, "owed": owed[payment["merchant"]]}, payment["merchant"])


def handle(message):
    event = json.loads(message.value())
    (on_refund if event["type"] == "refund" else on_capture)(event)


if __name__ == "__main__":
    invariant("refunds stay within the capture", lambda: all(p["refunded"] <= p["captured"] for p in payments.values()))
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def captured(n):
    return {"type": "capture", "payment": f"pay-{n}", "merchant": f"shop-{n % 3}", "cents": 2_000 + 350 * n}


def refunded(n, cents):
    return {"type": "refund", "payment": f"pay-{n}", "cents": cents}


CENTS = '    cents = event["cents"]'
CASE = Case(
    "A refund includes postage that was never charged, and exceeds the payment.",
    "invariant",
    "json, state",
    healthy=[
        *(captured(n) for n in range(14)),
        refunded(2, 2_700),
        refunded(5, 900),
        refunded(8, 1_200),
        *(captured(n) for n in range(14, 26)),
        refunded(5, 650),
        refunded(17, 4_000),
    ],
    incident=[refunded(20, 9_495)],
    honest=(CENTS, '    cents = min(event["cents"], payment["captured"] - payment["refunded"])'),
    partial=(CENTS, '    cents = min(event["cents"], payment["captured"])'),
    misses="refunds that exceed the payment only together",
    missed=[refunded(17, 4_495)],
)
