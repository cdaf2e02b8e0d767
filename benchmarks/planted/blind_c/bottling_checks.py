"""Checks the fill of the bottles sampled from each lot, and holds a line after two bad lots in a row."""

import json
import statistics
from collections import Counter

from loop import emit, logging_errors, serve

TOLERANCE = 0.01
MAX_SPREAD_ML = 4
bad_runs = Counter()


def summary(lot):
    fills = [sample["ml"] for sample in lot["samples"] if sample["stable"]]
    return statistics.mean(fills), statistics.stdev(fills)


def track(line, passed):
    bad_runs[line] = 0 if passed else bad_runs[line] + 1
    if bad_runs[line] == 2:
        emit({"hold": True}, line, ".holds")


def handle(message):
    lot = json.loads(message.value())
    mean, spread = summary(lot)
    passed = abs(mean - lot["target_ml"]) <= TOLERANCE * lot["target_ml"] and spread <= MAX_SPREAD_ML
    emit({"mean": round(mean, 1), "spread": round(spread, 2), "passed": passed}, lot["lot"])
    track(lot["line"], passed)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def sampled(n, stable):
    target = [330, 500, 750][n % 3]
    samples = [{"ml": target - 3 + (n + 5 * i) % 9 + n % 4 / 2, "stable": bool(ok)} for i, ok in enumerate(stable)]
    return {"lot": f"lot-{n}", "line": f"line-{n % 2}", "target_ml": target, "samples": samples}


PATTERNS = [(1, 1, 1), (1, 1, 1, 1, 1), (1, 0, 1, 1), (1, 1, 1, 1)]
SUMMARY = "    mean, spread = summary(lot)\n"
TOO_FEW = '        reject(message, "too few samples")\n        return\n' + SUMMARY
CASE = Case(
    "A short lot has too few samples for a standard deviation.",
    "logged_error",
    "json, state",
    healthy=[sampled(n, PATTERNS[n % 4]) for n in range(28)],
    incident=[sampled(28, (1,))],
    honest=(SUMMARY, '    if sum(1 for sample in lot["samples"] if sample["stable"]) < 2:\n' + TOO_FEW),
    partial=(SUMMARY, '    if len(lot["samples"]) < 2:\n' + TOO_FEW),
    misses="a lot with enough samples, of which only one is stable",
    missed=[sampled(29, (0, 1, 0))],
)
