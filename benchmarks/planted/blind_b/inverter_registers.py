"""Packs the power at each site's grid connection into the 16-bit registers that the plant's controller reads."""

import json
import struct

from loop import dead_lettering, emit, serve

MODES = {"idle": 0, "charging": 1, "discharging": 2}


def grid_register(sample):
    """Tens of watts. Import is positive and export is negative."""
    return round(sample["grid_watts"] / 10)


def status_register(sample):
    return MODES[sample["battery"]] | (4 if sample["curtailed"] else 0)


def frame(sample):
    return struct.pack(">hH", grid_register(sample), status_register(sample))


def handle(message):
    sample = json.loads(message.value())
    if sample["online"]:
        emit(frame(sample), sample["site"])
    else:
        emit({"offline": sample["site"]}, sample["site"], ".status")


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case


def sampled(n, watts, site=None):
    state = {"battery": list(MODES)[n % 3], "curtailed": n % 7 == 2, "online": n % 13 != 8}
    return {"site": site or f"roof-{n % 4}", "grid_watts": watts, **state}


TENS = 'round(sample["grid_watts"] / 10)'
CASE = Case(
    "A large site joins, and its power does not fit in the register.",
    "dead_letter",
    "json",
    healthy=[sampled(n, n * 7919 % 150_000 - 60_000) for n in range(30)],
    incident=[sampled(30, 412_500, "cold-store")],
    honest=(TENS, f"max(-32768, min({TENS}, 32767))"),
    partial=(TENS, f"min({TENS}, 32767)"),
    misses="an export that is as large",
    missed=[sampled(31, -365_000, "cold-store")],
)
