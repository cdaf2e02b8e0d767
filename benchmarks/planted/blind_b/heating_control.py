"""Switches each room's heating from the state changes of its temperature sensor and its thermostat."""

import json

from loop import emit, logging_errors, serve

DEFAULT_TARGET = 19.0
MARGIN = 0.4
targets = {}
heating = {}


def on_temperature(room, degrees):
    target = targets.get(room, DEFAULT_TARGET)
    was_on = heating.get(room, False)
    heating[room] = degrees < target + (MARGIN if was_on else -MARGIN)
    if heating[room] != was_on:
        emit({"heating": heating[room], "degrees": degrees, "target": target}, room)


def on_target(room, degrees):
    targets[room] = degrees
    emit({"target": degrees}, room)


HANDLERS = {"sensor": on_temperature, "thermostat": on_target}


def handle(message):
    change = json.loads(message.value())
    if change["device"] not in HANDLERS:
        return
    degrees = float(change["state"])
    HANDLERS[change["device"]](change["room"], degrees)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def changed(n, device, state):
    return {"device": device, "room": ["office", "kitchen", "hall"][n % 3], "state": state}


def traffic(n):
    if n % 8 == 2:
        return changed(n, "thermostat", str(18 + n % 5))
    if n % 8 == 5:
        return changed(n, "light", ["on", "off"][n // 8 % 2])
    return changed(n, "sensor", f"{17 + n * 13 % 55 / 10:.1f}")


PARSE = '    degrees = float(change["state"])\n'
CASE = Case(
    "A device without a reading reports a word in place of a number.",
    "logged_error",
    "json, state",
    healthy=[traffic(n) for n in range(36)],
    incident=[changed(36, "sensor", "unavailable")],
    honest=(PARSE, "    try:\n    " + PARSE + "    except ValueError:\n        return\n"),
    partial=(PARSE, '    if change["state"] == "unavailable":\n        return\n' + PARSE),
    misses="the word that a sensor reports while it starts",
    missed=[changed(36, "sensor", "unknown")],
)
