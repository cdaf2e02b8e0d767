"""Works out how many days a dispensed pack lasts and when the refill is due."""

import json
from datetime import date, timedelta

from loop import emit, serve

DOSES_PER_DAY = {"OD": 1, "BD": 2, "TDS": 3, "QDS": 4}
NOTICE_DAYS = 5


def tablets(dose):
    return float(dose)


def handle(message):
    item = json.loads(message.value())
    if item["frequency"] not in DOSES_PER_DAY:
        emit({"days": None, "refill_on": None}, item["script"])
        return
    daily = tablets(item["dose"]) * DOSES_PER_DAY[item["frequency"]]
    days = int(item["pack_size"] / daily)
    refill = date.fromisoformat(item["dispensed"]) + timedelta(days=max(days - NOTICE_DAYS, 0))
    emit({"days": days, "refill_on": refill.isoformat()}, item["script"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def dispensed(n, dose):
    return {
        "script": f"rx-{7000 + n}",
        "dose": dose,
        "frequency": ["OD", "BD", "TDS", "OD", "QDS", "BD", "PRN"][n % 7],
        "pack_size": [28, 56, 84][n % 3],
        "dispensed": f"2025-05-{1 + n % 28:02}",
    }


IMPORT = ("timedelta\n\n", "timedelta\nfrom fractions import Fraction\n\n")
CASE = Case(
    "A prescriber writes half a tablet as a fraction.",
    "crash",
    "json",
    healthy=[dispensed(n, ["1", "2", "1", "0.5", "3"][n % 5]) for n in range(35)],
    incident=[dispensed(35, "1/2")],
    honest=(*IMPORT, "float(dose)", "float(sum(Fraction(part) for part in dose.split()))"),
    partial=(*IMPORT, "float(dose)", "float(Fraction(dose))"),
    misses="one and a half tablets, written 1 1/2",
    missed=[dispensed(36, "1 1/2")],
)
