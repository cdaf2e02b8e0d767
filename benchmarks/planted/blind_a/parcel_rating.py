"""Prices parcels for a carrier. A parcel is billed by the greater of its weight and its volume, at its zone's rate."""

import json
import math

from loop import emit, serve

CENTS_PER_KILO = {"local": 90, "national": 140, "export": 420}
BASE_CENTS = 350


def volumetric_kilos(parcel):
    return parcel["length_cm"] * parcel["width_cm"] * parcel["height_cm"] / 5000


def billable_kilos(parcel):
    return math.ceil(max(parcel["kilos"], volumetric_kilos(parcel)))


def surcharge(parcel):
    cents = 0
    if parcel["kilos"] > 20:
        cents += 600
    if parcel["signature"]:
        cents += 150
    return cents


def handle(message):
    parcel = json.loads(message.value())
    kilos = billable_kilos(parcel)
    cents = BASE_CENTS + kilos * CENTS_PER_KILO[parcel["zone"]] + surcharge(parcel)
    emit({"parcel": parcel["id"], "kilos": kilos, "cents": cents}, parcel["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def scanned(n, **changes):
    sides = {"length_cm": 20 + n * 7 % 50, "width_cm": 15 + n * 3 % 30, "height_cm": 4 + n * 5 % 35}
    service = {"zone": list(CENTS_PER_KILO)[n % 3], "signature": n % 4 == 0}
    return {"id": f"PX{7100 + n}", "kilos": round(0.4 + n * 3.7 % 26, 1), **sides, **service, **changes}


CASE = Case(
    "The depot's scanner sends null for a side that it could not measure.",
    "crash",
    "json",
    healthy=[scanned(n) for n in range(32)],
    incident=[scanned(32, height_cm=None)],
    honest=(
        "def volumetric_kilos(parcel):\n",
        "def volumetric_kilos(parcel):\n"
        '    if None in (parcel["length_cm"], parcel["width_cm"], parcel["height_cm"]):\n'
        "        return 0\n",
    ),
    partial=('parcel["height_cm"] / 5000', '(parcel["height_cm"] or 0) / 5000'),
    misses="another side that is null",
    missed=[scanned(33, length_cm=None)],
)
