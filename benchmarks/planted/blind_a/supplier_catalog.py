"""Turns a supplier's product feed, converted from XML upstream, into listings for the shop."""

import json
from decimal import Decimal

from loop import emit, serve


def cheapest(product):
    offers = product["offers"]["offer"]
    return min(Decimal(offer["price"]) for offer in offers)


def gallery(product):
    images = product["images"]["image"]
    return [image["path"] for image in sorted(images, key=lambda image: int(image["position"]))]


def listing(product):
    return {
        "sku": product["sku"],
        "title": product["title"].strip(),
        "from_price": str(cheapest(product)),
        "images": gallery(product),
    }


def handle(message):
    product = json.loads(message.value())
    if product["status"] == "discontinued":
        emit(None, product["sku"])
    else:
        emit(listing(product), product["sku"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def converted(n, offers, images):
    def repeated(elements):
        return elements[0] if len(elements) == 1 else elements

    return {
        "sku": f"HW-{300 + n}",
        "title": ["Claw hammer", "Spirit level ", "Hex key set", "Tape measure 5 m"][n % 4],
        "status": "discontinued" if n % 9 == 4 else "active",
        "offers": {"offer": repeated([{"pack": str(k + 1), "price": f"{6 + n + 4 * k}.90"} for k in range(offers)])},
        "images": {"image": repeated([{"position": str(images - k), "path": f"{n}/{k}.jpg"} for k in range(images)])},
    }


CASE = Case(
    "The XML converter gives an object, not a list, for an element that occurs once.",
    "crash",
    "json",
    healthy=[converted(n, 2 + n % 2, 2 + n % 3) for n in range(28)],
    incident=[converted(28, 1, 3)],
    honest=(
        "def cheapest(",
        "def as_list(value):\n    return value if isinstance(value, list) else [value]\n\n\ndef cheapest(",
        'product["offers"]["offer"]',
        'as_list(product["offers"]["offer"])',
        'product["images"]["image"]',
        'as_list(product["images"]["image"])',
    ),
    partial=("    return min(", "    if isinstance(offers, dict):\n        offers = [offers]\n    return min("),
    misses="a product with one image",
    missed=[converted(29, 2, 1)],
)
