"""Exports a water laboratory's released results as CSV rows for the regulator, with a mark on those over the limit."""

import csv
import io
import json

from loop import emit, serve

COLUMNS = ["sample", "site", "analyte", "value", "unit", "over_limit"]
LIMITS = {"nitrate": 50.0, "lead": 0.01, "copper": 2.0}


def row_of(result):
    row = {name: value for name, value in result.items() if name != "status"}
    limit = LIMITS.get(result["analyte"])
    row["over_limit"] = "Y" if limit is not None and result["value"] > limit else "N"
    return row


def as_csv(row):
    buffer = io.StringIO()
    csv.DictWriter(buffer, COLUMNS, lineterminator="\n").writerow(row)
    return buffer.getvalue().encode()


def handle(message):
    result = json.loads(message.value())
    if result["status"] == "released":
        emit(as_csv(row_of(result)), result["site"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def tested(n, **more):
    analyte, scale = [("nitrate", 60), ("lead", 0.012), ("copper", 1.5), ("calcium", 140)][n % 4]
    reading = {"analyte": analyte, "value": round(scale * (1 + n * 7 % 10) / 10, 4), "unit": "mg/l"}
    status = "draft" if n % 9 == 5 else "released"
    return {"sample": f"W26-{700 + n}", "site": f"well-{n % 5}", **reading, "status": status, **more}


CASE = Case(
    "The laboratory's system adds optional fields, which the CSV writer refuses.",
    "crash",
    "json",
    healthy=[tested(n) for n in range(30)],
    incident=[tested(30, comment="Bottle arrived warm")],
    honest=("COLUMNS, lineterminator", 'COLUMNS, extrasaction="ignore", lineterminator'),
    partial=('name != "status"', 'name not in ("status", "comment")'),
    misses="another new field",
    missed=[tested(31, retest_of="W26-712")],
)
