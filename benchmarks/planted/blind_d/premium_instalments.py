"""Lays out the instalments of a new insurance policy."""

import json
from datetime import date

from loop import emit, serve

MONTHS_APART = {"annual": 12, "half-yearly": 6, "quarterly": 3, "monthly": 1}


def months_after(start, months):
    years, month = divmod(start.month - 1 + months, 12)
    return date(start.year + years, month + 1, start.day)


def handle(message):
    policy = json.loads(message.value())
    start = date.fromisoformat(policy["starts"])
    offsets = range(0, 12, MONTHS_APART.get(policy["plan"], 12))
    share, rest = divmod(policy["premium_cents"], len(offsets))
    instalments = [
        {"due": months_after(start, offset).isoformat(), "cents": share + (rest if offset == 0 else 0)}
        for offset in offsets
    ]
    emit({"instalments": instalments}, policy["number"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def sold(n, starts, plan):
    return {"number": f"POL-{n:05}", "starts": starts, "plan": plan, "premium_cents": 31_000 + n * 1_237}


PLANS = ["annual", "monthly", "quarterly", "half-yearly", "monthly"]
CASE = Case(
    "A quarterly policy starts on the 31st, and its next instalment falls in a month of 30 days.",
    "crash",
    "json",
    healthy=[sold(n, f"2025-01-{1 + n * 27 // 39:02}", PLANS[n % 5]) for n in range(40)],
    incident=[sold(40, "2025-01-31", "quarterly")],
    honest=(
        "import json\n",
        "import calendar\nimport json\n",
        "start.day)",
        "min(start.day, calendar.monthrange(start.year + years, month + 1)[1]))",
    ),
    partial=("start.day)", "min(start.day, 30))"),
    misses="an instalment that falls at the end of February",
    missed=[sold(41, "2025-01-31", "monthly")],
)
