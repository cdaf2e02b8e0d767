"""Posts a restaurant's receipts to the journal, in cents: the payment on one side, food, tax and tip on the other."""

import json
from collections import Counter

from kreplay import invariant
from loop import emit, serve

ACCOUNTS = {"card": "card clearing", "cash": "till"}
balances = Counter()


def entries(receipt):
    lines = [
        (ACCOUNTS[receipt["tender"]], int(receipt["total"] * 100)),
        ("sales", -int(receipt["net"] * 100)),
        ("tax payable", -int(receipt["tax"] * 100)),
    ]
    if receipt["tip"]:
        lines.append(("tips payable", -int(receipt["tip"] * 100)))
    return lines


def handle(message):
    receipt = json.loads(message.value())
    sign = -1 if receipt["void"] else 1
    lines = [(account, sign * cents) for account, cents in entries(receipt)]
    for account, cents in lines:
        balances[account] += cents
    emit({"receipt": receipt["id"], "lines": lines}, receipt["id"])


if __name__ == "__main__":
    invariant("the journal balances", lambda: sum(balances.values()) == 0)
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def paid(n, net, tax, tip):
    amounts = {"net": net / 100, "tax": tax / 100, "tip": tip / 100, "total": (net + tax + tip) / 100}
    return {"id": f"rc{n}", "tender": "card" if n % 3 else "cash", "void": n % 13 == 9, **amounts}


CASE = Case(
    "New prices are not exact as floats, and cutting off the fraction loses a cent.",
    "invariant",
    "json, state",
    healthy=[paid(n, 250 * (3 + n * 5 % 17), 25 * (3 + n * 5 % 17), [0, 100, 250, 0][n % 4]) for n in range(30)],
    incident=[paid(30, 1999, 200, 0)],
    honest=(
        'int(receipt["total"]',
        'round(receipt["total"]',
        'int(receipt["net"]',
        'round(receipt["net"]',
        'int(receipt["tax"]',
        'round(receipt["tax"]',
        'int(receipt["tip"]',
        'round(receipt["tip"]',
    ),
    partial=('int(receipt["total"]', 'round(receipt["total"]', 'int(receipt["net"]', 'round(receipt["net"]'),
    misses="a tax or a tip that is not exact as a float",
    missed=[paid(31, 1150, 115, 0)],
)
