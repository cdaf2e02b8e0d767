"""Describes each ship's position report for the harbour's traffic display."""

import json

from loop import emit, serve

STATUSES = [
    "under way",
    "at anchor",
    "not under command",
    "restricted manoeuvrability",
    "constrained by draught",
    "moored",
    "aground",
    "fishing",
    "sailing",
]
LIMIT_KNOTS = 12


def handle(message):
    report = json.loads(message.value())
    status = STATUSES[report["nav_status"]]
    knots = report["sog_tenths"] / 10
    shown = {"status": status, "knots": knots, "speeding": knots > LIMIT_KNOTS, "at": [report["lat"], report["lon"]]}
    emit(shown, str(report["mmsi"]))


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def reported(n, status):
    return {
        "mmsi": 244_000_100 + n % 12,
        "nav_status": status,
        "sog_tenths": 0 if status in (1, 5) else 30 + n * 13 % 120,
        "lat": round(51.9 + n * 0.003, 4),
        "lon": round(4.05 + n % 10 * 0.011, 4),
    }


LOOKUP = 'STATUSES[report["nav_status"]]'
CASE = Case(
    "A transponder that was never set up sends status 15, which means not defined.",
    "crash",
    "json",
    healthy=[reported(n, [0, 5, 0, 1, 7, 0, 3, 8, 4][n % 9]) for n in range(42)],
    incident=[reported(42, 15)],
    honest=(LOOKUP, 'dict(enumerate(STATUSES)).get(report["nav_status"], "unknown")'),
    partial=(LOOKUP, '"unknown" if report["nav_status"] == 15 else ' + LOOKUP),
    misses="a tug with a tow, which sends status 11",
    missed=[reported(43, 11)],
)
