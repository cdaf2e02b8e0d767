"""Packs each toll passage into the fixed binary record that the clearing house takes."""

import json
import struct

from loop import emit, serve

# Tag, gantry, axles, weight in kg, charge in cents.
LAYOUT = struct.Struct(">QHBHH")
CENTS_PER_AXLE_KM = 9


def charge(passage):
    cents = passage["axles"] * passage["km"] * CENTS_PER_AXLE_KM
    return cents * 3 // 2 if passage["peak"] else cents


def handle(message):
    passage = json.loads(message.value())
    if passage["exempt"]:
        return
    packed = LAYOUT.pack(passage["tag"], passage["gantry"], passage["axles"], passage["weight_kg"], charge(passage))
    emit(packed, str(passage["tag"]))


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def passed(n, axles, weight, km):
    return {
        "tag": 9_200_000_000 + n * 37,
        "gantry": 100 + n % 14,
        "axles": axles,
        "weight_kg": weight,
        "km": km,
        "peak": n % 3 == 0,
        "exempt": n % 17 == 5,
    }


VEHICLES = [(2, 1400), (2, 2100), (3, 17_500), (5, 38_000), (2, 900), (6, 43_000)]
PACK = (
    '    packed = LAYOUT.pack(passage["tag"], passage["gantry"], passage["axles"], passage["weight_kg"], '
    "charge(passage))\n"
)
REFUSE = '        reject(message, "does not fit the clearing record; bill by hand")\n        return\n'
CASE = Case(
    "A heavy transport weighs more than the record's 16 bits can hold.",
    "crash",
    "json",
    healthy=[passed(n, VEHICLES[n % 6][0], VEHICLES[n % 6][1] + n * 10, 8 + n * 29 % 400) for n in range(44)],
    incident=[passed(44, 9, 88_000, 60)],
    honest=(PACK, "    try:\n    " + PACK + "    except struct.error:\n" + REFUSE),
    partial=(PACK, '    if passage["weight_kg"] > 65_535:\n' + REFUSE + PACK),
    misses="a long trip at peak time, whose charge overflows its 16 bits",
    missed=[passed(45, 7, 58_000, 720)],
)
