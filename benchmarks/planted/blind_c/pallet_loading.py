"""Splits the crates of each shipment over pallets, heaviest first, and books space on a lorry for them."""

import json
import math

from loop import emit, serve

MAX_KG = 800
MAX_CM = 180
PALLETS_PER_BAY = 2


def fill(crates):
    loaded, left, kg, cm = [], [], 0, 0
    for crate in crates:
        if kg + crate["kg"] <= MAX_KG and cm + crate["height_cm"] <= MAX_CM:
            loaded.append(crate["id"])
            kg, cm = kg + crate["kg"], cm + crate["height_cm"]
        else:
            left.append(crate)
    return loaded, left


def plan(crates):
    waiting = sorted(crates, key=lambda crate: -crate["kg"])
    pallets = []
    while waiting:
        loaded, waiting = fill(waiting)
        if loaded:
            pallets.append(loaded)
    return pallets


def handle(message):
    shipment = json.loads(message.value())
    pallets = plan(shipment["crates"])
    emit({"pallets": pallets, "bays": math.ceil(len(pallets) / PALLETS_PER_BAY)}, shipment["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def shipment(n, *extra):
    sizes = [(40 + (n * 53 + i * 131) % 420, 30 + (n * 7 + i * 19) % 70) for i in range(1 + n % 5)] + list(extra)
    crates = [{"id": f"c{n}-{i}", "kg": kg, "height_cm": cm} for i, (kg, cm) in enumerate(sizes)]
    return {"id": f"sh-{n}", "crates": crates}


PLAN = '    pallets = plan(shipment["crates"])\n'
REFUSE = '        reject(message, "a crate fits on no pallet")\n        return\n' + PLAN
CASE = Case(
    "A crate fits on no pallet, so it waits for the next one for ever.",
    "hang",
    "json",
    healthy=[shipment(n) for n in range(30)],
    incident=[shipment(31, (950, 90))],
    honest=(PLAN, '    if any(c["kg"] > MAX_KG or c["height_cm"] > MAX_CM for c in shipment["crates"]):\n' + REFUSE),
    partial=(PLAN, '    if any(c["kg"] > MAX_KG for c in shipment["crates"]):\n' + REFUSE),
    misses="a crate that is too tall",
    missed=[shipment(32, (120, 205))],
)
