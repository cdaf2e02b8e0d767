"""Turns greenhouse climate samples into the binary commands that each zone's vent controller takes."""

import io
import json
import struct
from functools import cache
from pathlib import Path

import fastavro
from loop import dead_lettering, emit, serve

RESTING = 96
STEPS_PER_DEGREE = 16
STORM_KMH = 55
positions = {}


@cache
def schema():
    return fastavro.parse_schema(json.loads(Path("climate.avsc").read_text()))


def opening(sample):
    if sample["wind_kmh"] >= STORM_KMH:
        return 0
    return round(RESTING + STEPS_PER_DEGREE * (sample["celsius"] - sample["target"]))


def command(zone, position):
    frame = struct.pack(">BHB", 0xA5, zone, position)
    return frame + bytes([sum(frame) % 256])


def handle(message):
    sample = fastavro.schemaless_reader(io.BytesIO(message.value()), schema())
    zone, position = sample["zone"], opening(sample)
    if positions.get(zone) != position:
        emit(command(zone, position), str(zone))
        positions[zone] = position


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case, avro, avsc

CLIMATE = avsc("Climate", zone="int", celsius="double", target="double", wind_kmh="int")


def sample(n, celsius, wind=12):
    return avro(CLIMATE, zone=1 + n % 4, celsius=celsius, target=22.0 if n % 2 else 24.0, wind_kmh=wind)


STEPS = 'round(RESTING + STEPS_PER_DEGREE * (sample["celsius"] - sample["target"]))'
CASE = Case(
    "On a hot day the vent position no longer fits in a byte.",
    "dead_letter",
    "avro, state",
    healthy=[sample(n, 20.5 + n * 7 % 18 / 2, n * 11 % 60) for n in range(36)],
    incident=[sample(37, 34.5)],
    honest=(STEPS, f"max(0, min(255, {STEPS}))"),
    partial=(STEPS, f"min(255, {STEPS})"),
    misses="a cold night, which gives a negative position",
    missed=[sample(38, 15.0)],
    files={"climate.avsc": CLIMATE},
)
