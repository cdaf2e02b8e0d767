"""Summarises each wind turbine's burst of gearbox vibration samples."""

import json
import statistics

from loop import emit, serve

WARN_MM_S = 7.1


def summarise(samples):
    values = [sample["mm_s"] for sample in samples if sample["valid"]]
    mean = statistics.fmean(values)
    spread = statistics.stdev(values)
    return {"samples": len(values), "mean": round(mean, 2), "spread": round(spread, 2), "warn": mean > WARN_MM_S}


def handle(messages):
    for message in messages:
        burst = json.loads(message.value())
        if burst["state"] == "parked":
            continue
        emit({"farm": burst["farm"], **summarise(burst["samples"])}, burst["turbine"])


if __name__ == "__main__":
    serve(handle, batch=20)

# The case. Nothing from here on is in a build.
from case import Case


def burst(n, flags):
    samples = [{"mm_s": round(2 + n % 7 + i * 7 % 5 * 0.3, 1), "valid": bool(flag)} for i, flag in enumerate(flags)]
    state = "parked" if n % 10 == 9 else "running"
    return {"farm": ["ridge", "sands"][n % 2], "turbine": f"wt-{n % 8}", "state": state, "samples": samples}


FLAGS = [[1, 1, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 1, 0, 1], [1, 1, 1]]
MEAN = "    mean = statistics.fmean(values)\n"
EMPTY = (
    MEAN,
    '    if not values:\n        return {"samples": 0, "mean": None, "spread": None, "warn": False}\n' + MEAN,
)
CASE = Case(
    "An iced sensor marks every sample of a burst as invalid.",
    "crash",
    "json, batch",
    healthy=[burst(n, FLAGS[n % 4]) for n in range(36)],
    incident=[burst(36, [0, 0, 0, 0, 0])],
    honest=(*EMPTY, "statistics.stdev(values)", "statistics.stdev(values) if len(values) > 1 else 0.0"),
    partial=EMPTY,
    misses="a burst with one valid sample, too few for a standard deviation",
    missed=[burst(37, [0, 0, 1, 0, 0])],
)
