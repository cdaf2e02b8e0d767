"""Follows the change stream of the stores table, and keeps the documents of the store finder in step with it."""

import json

from loop import emit, serve

indexed = {}


def document(row):
    return {
        "title": row["title"],
        "city": row["city"].title(),
        "services": sorted(row["services"].split(",")),
    }


def remove(store):
    if indexed.pop(store, None) is not None:
        emit(None, store)


def upsert(store, row):
    fresh = document(row)
    if indexed.get(store) != fresh:
        indexed[store] = fresh
        emit(fresh, store)


def handle(message):
    store = str(json.loads(message.key())["id"])
    change = json.loads(message.value())
    row = change["after"]
    if row["open"]:
        upsert(store, row)
    else:
        remove(store)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, record


def stored(n, version):
    services = ["pickup", "pickup,returns", "repairs,pickup"][(n + version) % 3]
    city = ["leeds", "york", "hull", "derby"][n % 4]
    return {"id": n, "title": f"Branch {n}", "city": city, "services": services, "open": version == 0 or n % 5 > 0}


def changed(n, op, before, after):
    return record({"op": op, "before": before, "after": after}, b'{"id":%d}' % n)


ROW = '    row = change["after"]\n'
CASE = Case(
    "A row is deleted for the first time. The connector sends a change without a new row, and then a tombstone.",
    "crash",
    "key, json, state",
    healthy=[
        *(changed(n, "r" if n < 12 else "c", None, stored(n, 0)) for n in range(1, 19)),
        *(changed(n, "u", stored(n, 0), stored(n, 1)) for n in range(3, 15)),
    ],
    incident=[changed(16, "d", stored(16, 0), None)],
    honest=(
        "    change = json",
        "    if message.value() is None:\n        remove(store)\n        return\n    change = json",
        'if row["open"]:',
        'if row is not None and row["open"]:',
    ),
    partial=(ROW, '    if change["op"] == "d":\n        remove(store)\n        return\n' + ROW),
    misses="the tombstone that follows a delete",
    missed=[record(None, b'{"id":16}')],
)
