"""Reads hourly advert statistics, and reports each campaign's rates and how much of its budget is spent."""

import io
from collections import Counter

import fastavro.schema
from loop import emit, logging_errors, serve

SCHEMA_FILE = "hour.avsc"
spent = Counter()


def rates(hour):
    return {
        "click_rate": round(hour["clicks"] / hour["impressions"], 4),
        "cost_per_click": round(hour["cost_cents"] / hour["clicks"], 1),
        "cost_per_order": round(hour["cost_cents"] / hour["orders"], 1),
    }


def pace(hour):
    spent[hour["campaign"]] += hour["cost_cents"]
    left = hour["budget_cents"] - spent[hour["campaign"]]
    if left <= 0:
        return "stop"
    return "slow" if left < 2 * hour["cost_cents"] else "run"


def handle(message):
    hour = fastavro.schemaless_reader(io.BytesIO(message.value()), fastavro.schema.load_schema(SCHEMA_FILE))
    emit({"hour": hour["hour"], **rates(hour), "pace": pace(hour)}, hour["campaign"])


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case, avro, avsc

COUNTS = dict.fromkeys(["impressions", "clicks", "orders", "cost_cents", "budget_cents"], "long")
SCHEMA = avsc("Hour", campaign="string", hour="int", **COUNTS)


def measured(n, impressions, clicks, orders):
    counts = {"impressions": impressions, "clicks": clicks, "orders": orders, "cost_cents": impressions // 3}
    return avro(SCHEMA, campaign=f"c{n % 3}", hour=12 + n // 3, budget_cents=12_000 + 9000 * (n % 3), **counts)


CASE = Case(
    "A quiet hour has a count of zero, and the rates divide by it.",
    "logged_error",
    "avro, state",
    healthy=[measured(n, 2500 + n * 371 % 4000, 30 + n * 13 % 70, 1 + n % 6) for n in range(30)],
    incident=[measured(30, 640, 7, 0)],
    honest=(
        "def rates(",
        "def ratio(part, whole, digits):\n    return round(part / whole, digits) if whole else None\n\n\ndef rates(",
        'round(hour["clicks"] / hour["impressions"], 4)',
        'ratio(hour["clicks"], hour["impressions"], 4)',
        'round(hour["cost_cents"] / hour["clicks"], 1)',
        'ratio(hour["cost_cents"], hour["clicks"], 1)',
        'round(hour["cost_cents"] / hour["orders"], 1)',
        'ratio(hour["cost_cents"], hour["orders"], 1)',
    ),
    partial=('hour["orders"], 1)', 'hour["orders"], 1) if hour["orders"] else None'),
    misses="an hour without clicks",
    missed=[measured(31, 120, 0, 0)],
    files={"hour.avsc": SCHEMA},
)
