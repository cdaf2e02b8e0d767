"""Estimates a local magnitude from each seismic station's reading."""

import math

from loop import emit, protobuf_fields, serve

STATION, EVENT, AMPLITUDE_NM, DISTANCE_KM = 1, 2, 3, 4
NOTIFY_AT = 3.0


def magnitude(amplitude, distance):
    return math.log10(amplitude) + 1.11 * math.log10(distance) + 0.00189 * distance - 2.09


def handle(message):
    fields = protobuf_fields(message.value())
    station = fields.get(STATION, b"").decode()
    amplitude = fields.get(AMPLITUDE_NM, 0.0)
    distance = fields.get(DISTANCE_KM, 0.0)
    if distance <= 0:
        # The event has not been located yet.
        return
    size = round(magnitude(amplitude, distance), 1)
    emit({"station": station, "magnitude": size, "notify": size >= NOTIFY_AT}, str(fields.get(EVENT, 0)))


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, protobuf


def reading(n, amplitude, distance):
    return protobuf(f"ST{n % 9:02}".encode(), 5100 + n // 4, amplitude, distance)


SIZE = "    size = round("
CASE = Case(
    "A new digitiser reports the peak with its sign, so a downward swing has a negative amplitude.",
    "crash",
    "protobuf",
    healthy=[reading(n, 14.5 * (1 + n * n % 97), 0.0 if n % 13 == 5 else 12.0 + n * 6.5) for n in range(40)],
    incident=[reading(40, -412.5, 88.0)],
    honest=(
        SIZE,
        "    amplitude = abs(amplitude)\n    if amplitude == 0:\n        # A flat trace has no magnitude.\n"
        '        emit({"station": station, "magnitude": None, "notify": False}, str(fields.get(EVENT, 0)))\n'
        "        return\n" + SIZE,
    ),
    partial=("math.log10(amplitude)", "math.log10(abs(amplitude))"),
    misses="a flat trace, whose amplitude of zero has no logarithm either",
    missed=[reading(41, 0.0, 240.0)],
)
