"""Turns orders into pick lists for the warehouse. A bundle is picked as the articles that it contains."""

import json
from collections import Counter

from loop import emit, serve


def articles(line):
    if "contains" in line:
        return [(part["sku"], part["count"] * line["count"]) for part in line["contains"]]
    return [(line["sku"], line["count"])]


def pick_list(order):
    counts = Counter()
    for line in order["lines"]:
        for sku, count in articles(line):
            counts[sku] += count
    return [{"sku": sku, "count": count} for sku, count in sorted(counts.items())]


def handle(message):
    order = json.loads(message.value())
    if order["held"]:
        return
    picks = pick_list(order)
    trolley = "large" if sum(pick["count"] for pick in picks) > 8 else "small"
    emit({"picks": picks, "trolley": trolley}, order["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def item(sku, count=1):
    return {"sku": sku, "count": count}


def bundle(name, *parts):
    return {"bundle": name, "count": 1, "contains": list(parts)}


def ordered(n, *lines):
    return {"id": f"o{2000 + n}", "held": n % 11 == 6, "lines": list(lines)}


TEA = bundle("tea set", item("POT-1"), item("CUP-2", 4))
BREAKFAST = bundle("breakfast set", TEA, item("PLATE-3", 4))
LINES = [item("JUG-7"), TEA, item("CUP-2", 2), bundle("bar set", item("GLASS-5", 6), item("TRAY-1")), item("BOWL-4", 3)]
PARTS = '[(part["sku"], part["count"] * line["count"]) for part in line["contains"]]'
CASE = Case(
    "The shop starts to sell bundles that contain bundles.",
    "crash",
    "json",
    healthy=[ordered(n, *(LINES[(n + 2 * k) % 5] for k in range(1 + n % 3))) for n in range(30)],
    incident=[ordered(30, item("JUG-7"), BREAKFAST)],
    honest=(PARTS, '[(sku, count * line["count"]) for part in line["contains"] for sku, count in articles(part)]'),
    partial=(
        "        return " + PARTS,
        "        found = []\n"
        '        for part in line["contains"]:\n'
        '            if "contains" in part:\n'
        '                sets = part["count"] * line["count"]\n'
        '                found += [(inner["sku"], inner["count"] * sets) for inner in part["contains"]]\n'
        "            else:\n"
        '                found.append((part["sku"], part["count"] * line["count"]))\n'
        "        return found",
    ),
    misses="a third level of bundles",
    missed=[ordered(31, bundle("new home set", BREAKFAST, item("PAN-9")))],
)
