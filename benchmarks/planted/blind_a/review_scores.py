"""Keeps each product's star rating up to date as reviews are posted, withdrawn and moderated."""

import json
from collections import defaultdict
from statistics import mean

from loop import emit, serve

reviews = defaultdict(dict)


def publish(product):
    stars = list(reviews[product].values())
    emit({"count": len(stars), "average": round(mean(stars), 2)}, product)


def on_posted(event):
    reviews[event["product"]][event["review"]] = event["stars"]
    publish(event["product"])


def on_withdrawn(event):
    reviews[event["product"]].pop(event["review"], None)
    publish(event["product"])


def on_moderated(event):
    if event["decision"] == "hide":
        reviews[event["product"]].pop(event["review"], None)
        publish(event["product"])


HANDLERS = {"posted": on_posted, "withdrawn": on_withdrawn, "moderated": on_moderated}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def review(kind, n, product=None, **more):
    return {"type": kind, "review": f"r{n}", "product": product or f"sku-{n % 5}", **more}


CASE = Case(
    "A product loses its only review, and there is nothing to average.",
    "crash",
    "json, state",
    healthy=[
        *(review("posted", n, stars=1 + n * n % 7 % 5) for n in range(18)),
        review("withdrawn", 3),
        review("moderated", 6, decision="hide"),
        review("posted", 40, "sku-8", stars=2),
        review("moderated", 7, decision="keep"),
        review("posted", 41, "sku-9", stars=1),
        *(review("posted", n, stars=3 + n % 3) for n in range(18, 26)),
        review("withdrawn", 12),
    ],
    incident=[review("withdrawn", 40, "sku-8")],
    honest=("round(mean(stars), 2)", "round(mean(stars), 2) if stars else None"),
    partial=(
        '    publish(event["product"])\n\n\ndef on_moderated',
        '    if not reviews[event["product"]]:\n'
        '        emit({"count": 0, "average": None}, event["product"])\n'
        "        return\n"
        '    publish(event["product"])\n\n\ndef on_moderated',
    ),
    misses="an only review that a moderator hides",
    missed=[review("moderated", 41, "sku-9", decision="hide")],
)
