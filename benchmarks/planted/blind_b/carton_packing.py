"""Packs the items of an order into cartons, heaviest first, within a carton's limits of weight and volume."""

import json

from loop import emit, serve

MAX_GRAMS = 20_000
MAX_LITRES = 60


def fill(items):
    """The items that go into one carton, and the rest."""
    packed, rest, grams, litres = [], [], 0, 0
    for item in items:
        if grams + item["grams"] <= MAX_GRAMS and litres + item["litres"] <= MAX_LITRES:
            packed.append(item["sku"])
            grams, litres = grams + item["grams"], litres + item["litres"]
        else:
            rest.append(item)
    return packed, rest


def cartons_for(order):
    cartons = []
    items = sorted(order["items"], key=lambda item: -item["grams"])
    while items:
        packed, items = fill(items)
        if packed:
            cartons.append(packed)
    return cartons


def handle(message):
    order = json.loads(message.value())
    emit({"cartons": cartons_for(order)}, order["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case

STOCK = [("kettle", 1400, 9), ("compost", 12_000, 25), ("pillow", 700, 32), ("paint", 7200, 6), ("bulbs", 180, 1)]


def ordered(n, *more):
    goods = [*(STOCK[(n + k * k) % 5] for k in range(1 + n % 4)), *more]
    return {"id": f"o{n}", "items": [{"sku": sku, "grams": grams, "litres": litres} for sku, grams, litres in goods]}


CASE = Case(
    "An item fits in no carton, and packing never ends.",
    "hang",
    "json",
    healthy=[ordered(n) for n in range(28)],
    incident=[ordered(28, ("parasol base", 27_000, 18))],
    honest=(
        "            cartons.append(packed)\n",
        '            cartons.append(packed)\n        else:\n            cartons.append([items.pop(0)["sku"]])\n',
    ),
    partial=(
        "    while items:\n",
        '    while items and items[0]["grams"] > MAX_GRAMS:\n'
        '        cartons.append([items.pop(0)["sku"]])\n'
        "    while items:\n",
    ),
    misses="an item that is light but too bulky",
    missed=[ordered(29, ("beanbag", 4500, 210))],
)
