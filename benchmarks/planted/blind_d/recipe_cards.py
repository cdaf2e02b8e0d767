"""Summarises recipes for the recipe box. The publisher's XML is turned into JSON upstream."""

import json

from loop import emit, serve

ALLERGENS = {"flour": "gluten", "butter": "milk", "cream": "milk", "egg": "egg", "almonds": "nuts"}
QUICK_MINUTES = 30


def summary(recipe):
    ingredients = recipe["ingredients"]["ingredient"]
    steps = recipe["method"]["step"]
    minutes = sum(int(step["minutes"]) for step in steps)
    return {
        "title": recipe["title"],
        "grams": sum(int(item["grams"]) for item in ingredients),
        "allergens": sorted({ALLERGENS[item["name"]] for item in ingredients if item["name"] in ALLERGENS}),
        "minutes": minutes,
        "quick": minutes <= QUICK_MINUTES,
    }


def handle(message):
    recipe = json.loads(message.value())["recipe"]
    emit(summary(recipe), recipe["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


FOODS = ["flour", "butter", "leek", "egg", "rice", "cream", "almonds", "tomato"]
ACTIONS = ["Chop", "Mix", "Simmer", "Bake", "Rest"]


def converted(elements):
    return elements[0] if len(elements) == 1 else elements


def published(n, foods, steps):
    items = [{"name": FOODS[(n + i) % 8], "grams": str(25 * (1 + (n + i) % 9))} for i in range(foods)]
    method = [{"text": ACTIONS[i], "minutes": str(3 + (n + i * 5) % 17)} for i in range(steps)]
    return {
        "recipe": {
            "id": f"r{n}",
            "title": f"{FOODS[n % 8].title()} {['tart', 'soup', 'gratin'][n % 3]}",
            "ingredients": {"ingredient": converted(items)},
            "method": {"step": converted(method)},
        }
    }


CASE = Case(
    "The converter gives an object, and no list, for an element that occurs once: here a recipe's only step.",
    "crash",
    "json",
    healthy=[published(n, 2 + n % 5, 2 + n % 4) for n in range(30)],
    incident=[published(30, 3, 1)],
    honest=(
        "def summary(",
        "def listed(element):\n    return element if isinstance(element, list) else [element]\n\n\ndef summary(",
        'recipe["ingredients"]["ingredient"]',
        'listed(recipe["ingredients"]["ingredient"])',
        'recipe["method"]["step"]',
        'listed(recipe["method"]["step"])',
    ),
    partial=("    minutes = sum(", "    if isinstance(steps, dict):\n        steps = [steps]\n    minutes = sum("),
    misses="a recipe with one ingredient",
    missed=[published(36, 1, 2)],
)
