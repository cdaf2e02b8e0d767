"""Schedules the next inspection of a lift after each visit, and orders a repair for each defect found."""

import json
from datetime import date, timedelta

from loop import emit, serve

MONTHS_BETWEEN = {"hospital": 1, "passenger": 3, "goods": 6}
REPAIR_DAYS = {"minor": 30, "major": 7}


def months_later(day, months):
    years, month = divmod(day.month - 1 + months, 12)
    return date(day.year + years, month + 1, day.day)


def on_a_weekday(day):
    return day - timedelta(days=max(0, day.weekday() - 4))


def order_repairs(visit, visited):
    for defect in visit["defects"]:
        due = visited + timedelta(days=REPAIR_DAYS[defect["severity"]])
        emit({"part": defect["part"], "due": due.isoformat()}, visit["lift"], ".repairs")


def handle(message):
    visit = json.loads(message.value())
    visited = date.fromisoformat(visit["date"])
    due = on_a_weekday(months_later(visited, MONTHS_BETWEEN[visit["use"]]))
    emit({"next_inspection": due.isoformat()}, visit["lift"])
    order_repairs(visit, visited)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def visited(n, day, use):
    found = [{"part": "door sensor", "severity": "minor"}, {"part": "brake", "severity": "major"}]
    return {"lift": f"L-{2200 + n}", "date": day, "use": use, "defects": found[: [0, 0, 1, 0, 2][n % 5]]}


USES = ["passenger", "goods", "passenger", "hospital"]
CASE = Case(
    "A visit on the 31st is next due in a month of 30 days.",
    "crash",
    "json",
    healthy=[visited(n, f"2026-08-{3 + n * 25 // 31:02}", USES[n % 4]) for n in range(32)],
    incident=[visited(32, "2026-08-31", "passenger")],
    honest=(
        "import json\n",
        "import calendar\nimport json\n",
        "month + 1, day.day)",
        "month + 1, min(day.day, calendar.monthrange(day.year + years, month + 1)[1]))",
    ),
    partial=("month + 1, day.day)", "month + 1, min(day.day, 30))"),
    misses="an inspection that falls due at the end of February",
    missed=[visited(33, "2026-08-31", "goods")],
)
