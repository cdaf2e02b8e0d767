"""Schedules a subscription's next charge, and the reminder before it, whenever a payment goes through."""

import json
from datetime import date, timedelta

from loop import emit, serve

MONTHS = {"monthly": 1, "quarterly": 3, "yearly": 12}
cancelled = set()


def add_months(day, months):
    years, month = divmod(day.month - 1 + months, 12)
    return date(day.year + years, month + 1, day.day)


def on_paid(event):
    if event["subscription"] in cancelled:
        return
    due = add_months(date.fromisoformat(event["on"]), MONTHS[event["plan"]])
    notice = timedelta(days=14 if event["plan"] == "yearly" else 3)
    emit({"charge_on": str(due), "remind_on": str(due - notice)}, event["subscription"])


def on_cancelled(event):
    cancelled.add(event["subscription"])
    emit(None, event["subscription"])


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "paid":
        on_paid(event)
    elif event["type"] == "cancelled":
        on_cancelled(event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def billed(n, on, plan, kind="paid"):
    return {"type": kind, "subscription": f"sub-{500 + n}", "plan": plan, "on": on}


CASE = Case(
    "A payment falls on a day that the month of renewal does not have.",
    "crash",
    "json, state",
    healthy=[
        billed(n, f"2026-08-{n + 1:02}", list(MONTHS)[n * n % 7 % 3], "cancelled" if n % 8 == 5 else "paid")
        for n in range(30)
    ],
    incident=[billed(30, "2026-08-31", "monthly")],
    honest=(
        "import json\n",
        "import calendar\nimport json\n",
        "month + 1, day.day)",
        "month + 1, min(day.day, calendar.monthrange(day.year + years, month + 1)[1]))",
    ),
    partial=(
        "    return date(day.year + years, month + 1, day.day)\n",
        "    try:\n"
        "        return date(day.year + years, month + 1, day.day)\n"
        "    except ValueError:\n"
        "        return date(day.year + years, month + 1, 30)\n",
    ),
    misses="a renewal in February",
    missed=[billed(31, "2026-11-30", "quarterly")],
)
