"""Turns the readings of water meters into flow rates, and reports a leak when the flow stays high."""

import json
from collections import Counter

from loop import emit, serve

LEAK_LITRES_PER_HOUR = 120
LEAK_AFTER = 3
latest = {}
high_runs = Counter()


def flow(before, after):
    hours = (after["at"] - before["at"]) / 3600
    return (after["litres"] - before["litres"]) / hours


def watch_for_leak(meter, rate):
    high_runs[meter] = high_runs[meter] + 1 if rate > LEAK_LITRES_PER_HOUR else 0
    if high_runs[meter] == LEAK_AFTER:
        emit({"leak": True, "litres_per_hour": round(rate)}, meter, ".alerts")


def handle(message):
    reading = json.loads(message.value())
    meter = reading["meter"]
    before = latest.get(meter)
    latest[meter] = reading
    if before is None:
        return
    rate = flow(before, reading)
    emit({"at": reading["at"], "litres_per_hour": round(rate, 1)}, meter)
    watch_for_leak(meter, rate)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def read(n, **changes):
    meter, step = n % 4, n // 4
    litres = 48_000 + 7_300 * meter + step * [6, 14, 41, 9][meter] + step % 3
    reading = {"meter": f"wm-{meter}", "at": 1_781_000_000 + 900 * step + meter, "litres": litres}
    return {**reading, "gateway": f"gw-{meter // 2}", "rssi": -70 - n * 7 % 23, **changes}


KEEP = "    latest[meter] = reading\n"
CASE = Case(
    "A reading arrives twice, so no time has passed between the two.",
    "crash",
    "json, state",
    healthy=[read(n) for n in range(36)],
    incident=[read(35)],
    honest=(KEEP, '    if before and reading["at"] <= before["at"]:\n        return\n' + KEEP),
    partial=(KEEP, "    if reading == before:\n        return\n" + KEEP),
    misses="the same reading relayed by a second gateway",
    missed=[read(36), read(36, gateway="gw-1", rssi=-101)],
)
