"""Counts the people who pass a shopping centre's doors in five-minute windows, and reports each window as it closes."""

import json
from collections import Counter

from loop import emit, serve

WINDOW = 300
windows = {}


def close_before(start):
    for old in sorted(windows):
        if old < start:
            emit({"window": old, "doors": dict(windows.pop(old))})


def advance(start):
    if not windows or start > max(windows):
        windows[start] = Counter()
        close_before(start)


def handle(message):
    count = json.loads(message.value())
    start = count["at"] - count["at"] % WINDOW
    advance(start)
    if count["direction"] == "in":
        windows[start][count["door"]] += count["people"]


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def counted(n, second):
    passage = {"direction": "out" if n % 5 == 3 else "in", "people": 1 + n * 3 % 4}
    return {"door": ["north", "car-park", "station"][n % 3], "at": 1_780_000_200 + second, **passage}


ADVANCE = "    advance(start)\n    if"
CASE = Case(
    "A door counter loses its connection, and sends a count after its window has closed.",
    "crash",
    "json, state",
    healthy=[counted(n, 44 * n) for n in range(36)],
    incident=[counted(36, 1470)],
    honest=(
        ADVANCE,
        '    advance(start)\n    if start not in windows:\n        reject(message, "too late")\n        return\n    if',
    ),
    partial=(
        ADVANCE,
        "    advance(start)\n    if start + WINDOW in windows:\n        start += WINDOW\n    if",
    ),
    misses="a count that is more than one window late",
    missed=[counted(37, 820)],
)
