"""Smooths each station's particle readings, names their band and announces when a station changes band."""

from collections import defaultdict, deque

from loop import emit, protobuf_fields, serve

BANDS = ["good", "fair", "moderate", "poor", "very poor"]
BAND_WIDTH = 25
recent = defaultdict(lambda: deque(maxlen=3))
announced = {}


def smoothed(station, micrograms):
    recent[station].append(micrograms)
    return sum(recent[station]) / len(recent[station])


def band_of(micrograms):
    return BANDS[int(micrograms // BAND_WIDTH)]


def announce(station, band):
    if announced.get(station) != band:
        announced[station] = band
        emit({"band": band}, station, ".changes")


def handle(message):
    fields = protobuf_fields(message.value())
    station, taken_at, micrograms = fields.get(1, b"").decode(), fields.get(2, 0), fields.get(3, 0.0)
    level = smoothed(station, micrograms)
    band = band_of(level)
    emit({"at": taken_at, "level": round(level, 1), "band": band}, station)
    announce(station, band)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, protobuf


def reading(n, micrograms):
    return protobuf([b"harbour", b"ring-road", b"park"][n % 3], 1_780_000_000 + 200 * n, micrograms)


CASE = Case(
    "Smoke from a fire takes a station past the last band.",
    "crash",
    "protobuf, state",
    healthy=[reading(n, round(6.5 + n * 2.4 + n * 7 % 13, 1)) for n in range(33)],
    incident=[reading(33, 248.0)],
    honest=("int(micrograms // BAND_WIDTH)", "min(int(micrograms // BAND_WIDTH), len(BANDS) - 1)"),
    partial=('"very poor"]', '"very poor", "hazardous"]'),
    misses="a level past the added band",
    missed=[reading(36, 310.0)],
)
