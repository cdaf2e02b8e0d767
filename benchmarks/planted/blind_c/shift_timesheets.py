"""Works out the paid and overtime minutes of each finished shift, and keeps a weekly total per badge."""

import json
from collections import Counter
from datetime import UTC, datetime

from loop import emit, serve

STANDARD_MINUTES = 8 * 60
weekly = Counter()


def moment(text):
    return datetime.fromisoformat(text)


def minutes(start, end):
    return int((end - start).total_seconds() // 60)


def unpaid(shift):
    return sum(minutes(moment(pause["from"]), moment(pause["to"])) for pause in shift["breaks"])


def handle(message):
    shift = json.loads(message.value())
    start = moment(shift["clock_in"])
    end = moment(shift["clock_out"])
    paid = minutes(start, end) - unpaid(shift)
    week = start.astimezone(UTC).strftime("%G-W%V")
    weekly[shift["badge"], week] += paid
    line = {"week": week, "paid": paid, "overtime": max(0, paid - STANDARD_MINUTES)}
    emit({**line, "week_total": weekly[shift["badge"], week]}, shift["badge"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def worked(n, **changes):
    day = f"2026-03-{2 + n // 3:02}T"
    breaks = [{"from": f"{day}12:00:00+00:00", "to": f"{day}12:{20 + n % 25}:00+00:00"}] if n % 4 else []
    clock = {"clock_in": f"{day}0{6 + n % 3}:{n * 7 % 60:02}:00+00:00", "clock_out": f"{day}{15 + n % 4}:10:00+00:00"}
    return {"badge": f"b{410 + n % 3}", **clock, "breaks": breaks, **changes}


END = '    end = moment(shift["clock_out"])\n'
CASE = Case(
    "A forgotten punch is filled in through a form that writes no UTC offset.",
    "crash",
    "json, state",
    healthy=[worked(n) for n in range(30)],
    incident=[worked(30, clock_out="2026-03-12T16:00:00")],
    honest=(
        "    return datetime.fromisoformat(text)",
        "    parsed = datetime.fromisoformat(text)\n    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)",
    ),
    partial=(END, END + "    if end.tzinfo is None:\n        end = end.replace(tzinfo=UTC)\n"),
    misses="a clock-in that was filled in the same way",
    missed=[worked(31, clock_in="2026-03-12T07:00:00")],
)
