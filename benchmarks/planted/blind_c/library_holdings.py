"""Follows the change log of a library's database, and publishes each copy with its title and branch."""

import json

from loop import emit, serve

titles = {}
branches = {}


def on_title(change):
    row = change["after"]
    titles[row["id"]] = row["title"]


def on_branch(change):
    row = change["after"]
    branches[row["id"]] = row["name"]


def on_copy(change):
    row = change["after"]
    holding = {
        "title": titles.get(row["title_id"]),
        "branch": branches.get(row["branch_id"]),
        "available": row["status"] == "on_shelf",
    }
    emit(holding, str(row["id"]))


TABLES = {"titles": on_title, "branches": on_branch, "copies": on_copy}


def handle(message):
    change = json.loads(message.value())
    handler = TABLES.get(change["source"]["table"])
    if handler:
        handler(change)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def changed(table, before, after):
    op = "c" if before is None else "d" if after is None else "u"
    return {"op": op, "source": {"db": "library", "table": table}, "before": before, "after": after}


def copy(n, status="on_shelf"):
    return {"id": 900 + n, "title_id": n % 5, "branch_id": n % 3, "status": status}


def on_delete(handler, action):
    start = f"def {handler}(change):\n"
    return start, start + f'    if change["after"] is None:\n        {action}\n        return\n'


TITLES = ["Coastal Birds", "Bread at Home", "A Map of Rivers", "Linear Algebra", "Small Gardens"]
COPIES = on_delete("on_copy", 'emit(None, str(change["before"]["id"]))')
CASE = Case(
    "A row is deleted for the first time, and its change has no new image.",
    "crash",
    "json, state",
    healthy=[
        *(changed("branches", None, {"id": n, "name": name}) for n, name in enumerate(["Central", "Harbour", "East"])),
        *(changed("titles", None, {"id": n, "title": title}) for n, title in enumerate(TITLES)),
        *(changed("copies", None, copy(n)) for n in range(16)),
        changed("fines", None, {"id": 1, "cents": 150}),
        *(changed("copies", copy(n), copy(n, "on_loan")) for n in range(0, 16, 3)),
    ],
    incident=[changed("copies", copy(4), None)],
    honest=(
        *COPIES,
        *on_delete("on_title", 'titles.pop(change["before"]["id"], None)'),
        *on_delete("on_branch", 'branches.pop(change["before"]["id"], None)'),
    ),
    partial=COPIES,
    misses="a deletion from another table",
    missed=[changed("titles", {"id": 4, "title": TITLES[4]}, None)],
)
