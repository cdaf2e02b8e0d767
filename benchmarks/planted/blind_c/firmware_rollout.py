"""Offers firmware updates to the devices that check in, as far as each model's staged rollout has come."""

import json
import zlib

from loop import emit, logging_errors, serve

releases = {}


def version(text):
    return tuple(int(part) for part in text.split("."))


def in_stage(device, percent):
    return zlib.crc32(device.encode()) % 100 < percent


def on_release(event):
    releases[event["model"]] = event


def on_check_in(event):
    release = releases.get(event["model"])
    if release is None:
        return
    behind = version(event["firmware"]) < version(release["firmware"])
    ready = event["battery"] >= 30 and in_stage(event["device"], release["percent"])
    emit({"install": release["firmware"] if behind and ready else None}, event["device"])


def handle(message):
    event = json.loads(message.value())
    (on_release if event["type"] == "release" else on_check_in)(event)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def checked_in(n, firmware):
    model = "lock" if n % 3 else "doorbell"
    return {"type": "check_in", "device": f"dev-{n}", "model": model, "firmware": firmware, "battery": n * 17 % 101}


VERSIONS = ["2.3.0", "2.9.4", "2.10.1", "1.12.7"]
CASE = Case(
    "A device runs a build whose semantic version has a suffix.",
    "logged_error",
    "json, state",
    healthy=[
        {"type": "release", "model": "lock", "firmware": "2.10.1", "percent": 50},
        {"type": "release", "model": "doorbell", "firmware": "2.9.4", "percent": 100},
        *(checked_in(n, VERSIONS[n % 4]) for n in range(18)),
        {"type": "release", "model": "lock", "firmware": "2.10.1", "percent": 90},
        *(checked_in(n, VERSIONS[n % 4]) for n in range(18, 30)),
    ],
    incident=[checked_in(31, "2.11.0-rc1")],
    honest=("import zlib", "import re\nimport zlib", 'text.split(".")', 're.split("[-+]", text)[0].split(".")'),
    partial=('text.split(".")', 'text.split("-")[0].split(".")'),
    misses="a version with build metadata",
    missed=[checked_in(32, "2.10.1+b418")],
)
