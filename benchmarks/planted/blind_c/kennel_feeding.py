"""Plans the meals of the animals at a boarding kennel, and tells the kitchen how much food each day needs."""

import json

from loop import emit, serve

KCAL_PER_GRAM = {"dry": 3.6, "wet": 1.0, "raw": 1.6}
ACTIVITY = {"dog": 1.6, "cat": 1.2}
guests = {}


def daily_grams(animal):
    resting = 70 * animal["weight_kg"] ** 0.75
    return round(resting * ACTIVITY[animal["species"]] / KCAL_PER_GRAM[animal["food"]])


def on_check_in(event):
    animal = event["animal"]
    guests[event["stay"]] = animal
    emit({"food": animal["food"], "grams": daily_grams(animal)}, event["stay"])


def on_check_out(event):
    guests.pop(event["stay"], None)


def on_day_start(event):
    needed = dict.fromkeys(KCAL_PER_GRAM, 0)
    for animal in guests.values():
        needed[animal["food"]] += daily_grams(animal)
    emit({"day": event["day"], "grams": needed}, to=".kitchen")


HANDLERS = {"check_in": on_check_in, "check_out": on_check_out, "day_start": on_day_start}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def arrived(n, weight):
    animal = {"species": "dog" if n % 3 else "cat", "weight_kg": weight, "food": ["dry", "wet", "dry", "raw"][n % 4]}
    return {"type": "check_in", "stay": f"stay-{n}", "animal": animal}


def day(n):
    return {"type": "day_start", "day": f"2026-07-{n:02}"}


PLAN = '    emit({"food": animal["food"], '
CASE = Case(
    "An animal is checked in before it has been weighed.",
    "crash",
    "json, state",
    healthy=[
        *(arrived(n, 6.5 + n * 7 % 25 if n % 3 else 4.2) for n in range(12)),
        day(1),
        *({"type": "check_out", "stay": f"stay-{n}"} for n in (0, 2, 5, 7)),
        day(2),
        *(arrived(n, 9.5 + n % 11 if n % 3 else 3.8) for n in range(12, 22)),
        day(3),
    ],
    incident=[arrived(22, None)],
    honest=(
        "guests = {}",
        'USUAL_KG = {"dog": 15, "cat": 4}\nguests = {}',
        'animal["weight_kg"] **',
        '(animal["weight_kg"] or USUAL_KG[animal["species"]]) **',
    ),
    partial=(PLAN, '    if animal["weight_kg"] is None:\n        return\n' + PLAN),
    misses="the next kitchen order, which still counts the unweighed animal",
    missed=[day(4)],
)
