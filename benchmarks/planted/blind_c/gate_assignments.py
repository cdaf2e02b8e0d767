"""Keeps track of which flight has which airport gate, and updates the screen at each gate."""

import json

from loop import emit, serve

from kreplay import invariant

gate_of = {}
flight_at = {}


def release(flight):
    gate = gate_of.pop(flight, None)
    if gate is not None:
        flight_at.pop(gate, None)
        emit({"flight": None}, gate)


def on_assigned(event):
    flight, gate = event["flight"], event["gate"]
    gate_of[flight] = gate
    flight_at[gate] = flight
    emit({"flight": flight, "to": event["to"]}, gate)


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "assigned":
        on_assigned(event)
    elif event["type"] in ("departed", "cancelled"):
        release(event["flight"])


def consistent():
    return len(gate_of) == len(flight_at) and all(flight_at.get(gate) == flight for flight, gate in gate_of.items())


if __name__ == "__main__":
    invariant("flights and gates pair up", consistent)
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def assigned(n, gate):
    return {"type": "assigned", "flight": f"ZZ{300 + n}", "gate": f"B{gate}", "to": ["OSL", "LIS", "VIE"][n % 3]}


def gone(n):
    return {"type": "cancelled" if n % 7 == 3 else "departed", "flight": f"ZZ{300 + n}"}


ASSIGN = "    gate_of[flight] = gate\n"
CASE = Case(
    "A new assignment replaces an earlier one, half of which stays behind.",
    "invariant",
    "json, state",
    healthy=[
        *(assigned(n, 1 + n) for n in range(6)),
        *(event for n in range(13) for event in (gone(n), assigned(n + 6, 1 + n % 6))),
    ],
    incident=[assigned(16, 9)],
    honest=(ASSIGN, "    release(flight)\n    if gate in flight_at:\n        release(flight_at[gate])\n" + ASSIGN),
    partial=(ASSIGN, "    release(flight)\n" + ASSIGN),
    misses="a gate that is given to a flight while another still holds it",
    missed=[assigned(19, 2)],
)
