"""Tells the van crews which bike stations need bikes brought or taken away."""

import json

from loop import emit, serve

LOW, HIGH = 0.2, 0.85


def advice(station):
    usable = station["docks"] - station["docks_out_of_order"]
    bikes = station["bikes"]["classic"] + station["bikes"]["electric"]
    fill = bikes / usable
    target = usable // 2
    if fill < LOW:
        return {"action": "bring", "bikes": target - bikes, "fill": round(fill, 2)}
    if fill > HIGH:
        return {"action": "take", "bikes": bikes - target, "fill": round(fill, 2)}
    return {"action": "none", "bikes": 0, "fill": round(fill, 2)}


def handle(message):
    station = json.loads(message.value())
    emit({"zone": station["zone"], **advice(station)}, station["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def status(n, docks, broken, classic, electric):
    return {
        "id": f"st-{n % 15}",
        "zone": ["centre", "harbour", "campus"][n % 3],
        "docks": docks,
        "docks_out_of_order": broken,
        "bikes": {"classic": classic, "electric": electric},
    }


CLOSED = '        return {"action": "closed", "bikes": 0, "fill": None}\n'
FILL = "    fill = bikes / usable\n"
CASE = Case(
    "A station is lifted out for roadworks and reports no docks.",
    "crash",
    "json",
    healthy=[status(n, 18 + n % 3 * 4, n % 5 // 2, n * 5 % 14, n % 4) for n in range(45)],
    incident=[status(45, 0, 0, 0, 0)],
    honest=(FILL, "    if usable <= 0:\n" + CLOSED + FILL),
    partial=(FILL, '    if station["docks"] == 0:\n' + CLOSED + FILL),
    misses="a station without power, whose docks are all out of order",
    missed=[status(46, 22, 22, 0, 0)],
)
