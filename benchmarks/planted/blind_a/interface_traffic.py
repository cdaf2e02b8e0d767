"""Turns the running byte counters of network ports into the traffic that each customer is billed for."""

import json

from kreplay import invariant
from loop import emit, serve

counters = {}
last_usage = {}
billed = {}


def usage_since_last(port, octets):
    previous = counters.get(port)
    counters[port] = octets
    if previous is None:
        return 0
    return octets - previous


def handle(message):
    sample = json.loads(message.value())
    if not sample["billable"]:
        return
    port = f"{sample['switch']}/{sample['port']}"
    last_usage[port] = usage_since_last(port, sample["octets"])
    billed[sample["customer"]] = billed.get(sample["customer"], 0) + last_usage[port]
    emit({"port": port, "octets": last_usage[port], "total": billed[sample["customer"]]}, sample["customer"])


if __name__ == "__main__":
    invariant("usage is never negative", lambda: all(octets >= 0 for octets in last_usage.values()))
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def polled(n, octets):
    port = n % 5
    return {
        "switch": f"edge-{port % 2}",
        "port": port + 1,
        "customer": f"acct-{port % 3}",
        "billable": port != 4,
        "octets": octets,
    }


RETURN = "    return octets - previous\n"
CASE = Case(
    "A switch restarts, and its counters start again.",
    "invariant",
    "json, state",
    healthy=[polled(n, 9_000_000 * (1 + n % 5) + n * n * 1730) for n in range(35)],
    incident=[polled(35, 0)],
    honest=(RETURN, "    return octets - previous if octets >= previous else octets\n"),
    partial=("    if previous is None:", "    if previous is None or octets == 0:"),
    misses="a port that carried traffic between the restart and the poll",
    missed=[polled(37, 48_213)],
)
