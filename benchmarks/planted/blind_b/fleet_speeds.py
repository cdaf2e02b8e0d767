"""Derives each lorry's speed from successive odometer reports, and flags the ones that are over the limit."""

from loop import emit, protobuf_fields, serve

LIMIT_KMH = 90
latest = {}


def parse(message):
    fields = protobuf_fields(message.value())
    return fields.get(1, b"").decode(), {"at": fields.get(2, 0), "metres": fields.get(3, 0)}


def speed_kmh(before, after):
    return 3.6 * (after["metres"] - before["metres"]) / (after["at"] - before["at"])


def activity(kmh):
    if kmh < 2:
        return "standing"
    return "speeding" if kmh > LIMIT_KMH else "driving"


def handle(message):
    lorry, report = parse(message)
    previous = latest.get(lorry)
    latest[lorry] = report
    if previous is None:
        return
    kmh = speed_kmh(previous, report)
    emit({"at": report["at"], "kmh": round(kmh, 1), "activity": activity(kmh)}, lorry)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, protobuf


def reported(n, further=0):
    lorry, step = n % 4, n // 4
    metres = 52_000_000 * (lorry + 1) + step * [410, 0, 760, 620][lorry] + step * step * lorry // 2
    return protobuf(b"lorry-%d" % lorry, 1_780_000_000 + 30 * step + lorry, metres + further)


FIRST = "    if previous is None:"
CASE = Case(
    "Two reports from a lorry have the same second, and the speed divides by zero.",
    "crash",
    "protobuf, state",
    healthy=[reported(n) for n in range(36)],
    incident=[reported(35)],
    honest=(FIRST, '    if previous is None or report["at"] == previous["at"]:'),
    partial=(FIRST, "    if previous is None or report == previous:"),
    misses="two different reports in one second",
    missed=[reported(34, further=14)],
)
