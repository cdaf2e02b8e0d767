"""Follows the compacted topic of feature flags, and publishes each application's enabled flags when they change."""

import json
from collections import defaultdict

from loop import emit, serve

flags = defaultdict(dict)
published = {}


def enabled(application):
    rollouts = flags[application]
    return {name: percent for name, percent in sorted(rollouts.items()) if percent > 0}


def publish(application):
    snapshot = enabled(application)
    if snapshot != published.get(application):
        published[application] = snapshot
        emit(snapshot, application)


def handle(message):
    application, _, name = message.key().decode().partition("/")
    flag = json.loads(message.value())
    if flag["environment"] != "production":
        return
    flags[application][name] = flag["percent"] if flag["on"] else 0
    publish(application)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, record

KEYS = [b"shop/new-basket", b"shop/gift-wrap", b"app/dark-mode", b"app/offline", b"admin/bulk-edit", b"shop/trial"]


def saved(n):
    environment = "staging" if n % 6 == 5 else "production"
    return record({"environment": environment, "on": n % 7 != 3, "percent": min(5 + 4 * n, 100)}, KEYS[n % 6])


PARSE = "    flag = json.loads("
REMOVE = "    if message.value() is None:\n        {}\n        publish(application)\n        return\n"
CASE = Case(
    "A flag is deleted for the first time, with a tombstone.",
    "crash",
    "key, json, state",
    healthy=[saved(n) for n in range(30)],
    incident=[record(None, b"shop/gift-wrap")],
    honest=(PARSE, REMOVE.format("flags[application].pop(name, None)") + PARSE),
    partial=(PARSE, REMOVE.format("del flags[application][name]") + PARSE),
    misses="a tombstone for a flag that never reached production",
    missed=[record(None, b"shop/trial")],
)
