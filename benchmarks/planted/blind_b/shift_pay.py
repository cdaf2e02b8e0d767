"""Works out the pay for each approved shift. Breaks are unpaid, and a long shift with a short break earns a premium."""

import json
from collections import Counter

from loop import emit, serve

CENTS_PER_HOUR = {"picker": 1380, "driver": 1620, "lead": 1890}
LONG_SHIFT = 9 * 60
worked = Counter()


def paid_minutes(shift):
    return shift["end_minute"] - shift["start_minute"] - shift["break_minutes"]


def premium(shift):
    is_long = shift["end_minute"] - shift["start_minute"] > LONG_SHIFT
    if is_long and shift["break_minutes"] < 45:
        return CENTS_PER_HOUR[shift["role"]]
    return 0


def handle(message):
    shift = json.loads(message.value())
    if not shift["approved"]:
        return
    minutes = paid_minutes(shift)
    worked[shift["employee"]] += minutes
    cents = minutes * CENTS_PER_HOUR[shift["role"]] // 60 + premium(shift)
    emit({"shift": shift["id"], "cents": cents, "minutes_so_far": worked[shift["employee"]]}, shift["employee"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def clocked(n, minutes, **breaks):
    start = 360 + 30 * (n % 7)
    who = {"employee": f"e{n % 6}", "role": list(CENTS_PER_HOUR)[n % 3]}
    return {
        "id": f"s{n}",
        **who,
        "approved": n % 12 != 5,
        "start_minute": start,
        "end_minute": start + minutes,
        **breaks,
    }


CASE = Case(
    "A new time clock leaves the break out when none was taken.",
    "crash",
    "json, state",
    healthy=[clocked(n, [480, 360, 600, 510, 570][n % 5], break_minutes=[30, 45, 20, 60][n % 4]) for n in range(30)],
    incident=[clocked(30, 240)],
    honest=("    minutes = paid", '    shift.setdefault("break_minutes", 0)\n    minutes = paid'),
    partial=('- shift["break_minutes"]', '- shift.get("break_minutes", 0)'),
    misses="a long shift without a break",
    missed=[clocked(31, 585)],
)
