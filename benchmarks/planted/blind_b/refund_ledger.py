"""Records captured payments and the refunds against them, and tells the payment provider what to pay back."""

import json

from kreplay import invariant
from loop import emit, reject, serve

payments = {}


def on_captured(event):
    payments.setdefault(event["payment"], {"captured": event["cents"], "refunded": 0})
    emit({"captured": event["cents"]}, event["payment"])


def on_refund(event):
    payment = payments[event["payment"]]
    cents = event["cents"]
    payment["refunded"] += cents
    emit({"pay_back": cents, "left": payment["captured"] - payment["refunded"]}, event["payment"])


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "captured":
        on_captured(event)
    elif event["payment"] in payments:
        on_refund(event)
    else:
        reject(message, "unknown payment")


def is_covered():
    return all(payment["refunded"] <= payment["captured"] for payment in payments.values())


if __name__ == "__main__":
    invariant("no more is refunded than was captured", is_covered)
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def moved(kind, n, cents):
    return {"type": kind, "payment": f"pay-{n}", "cents": cents}


def traffic(n):
    yield moved("captured", n, 2000 + 350 * n)
    if n % 3 == 2:
        yield moved("refund", n - 1, 2000 + 350 * (n - 1) if n % 2 else 900)


CENTS = '    cents = event["cents"]\n'
CASE = Case(
    "A refund is for the list price, although the customer paid less.",
    "invariant",
    "json, state",
    healthy=[*(event for n in range(22) for event in traffic(n)), moved("refund", 7, 495)],
    incident=[moved("refund", 20, 9999)],
    honest=(CENTS, '    cents = min(event["cents"], payment["captured"] - payment["refunded"])\n'),
    partial=(CENTS, '    cents = min(event["cents"], payment["captured"])\n'),
    misses="a full refund after a part was refunded",
    missed=[moved("refund", 13, 6550)],
)
