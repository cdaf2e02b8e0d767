"""Routes building permit applications to a desk, and carries the request's trace along."""

import json

from loop import emit, serve

DESKS = {"extension": "residential", "loft": "residential", "shopfront": "commercial", "demolition": "structural"}
COMMITTEE_M2 = 150


def context(message):
    headers = {name: value.decode() for name, value in message.headers() or []}
    return headers.get("council", "central"), headers.get("trace-id")


def handle(message):
    council, trace = context(message)
    application = json.loads(message.value())
    routed = {
        "council": council,
        "desk": DESKS.get(application["works"], "general"),
        "committee": application["listed"] or application["area_m2"] > COMMITTEE_M2,
        "trace": trace,
    }
    emit(routed, application["reference"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, record


def applied(n, *extra):
    works = ["extension", "loft", "shopfront", "demolition", "fence"][n % 5]
    body = {"reference": f"BP-{2500 + n}", "works": works, "area_m2": 12 + n * 23 % 190, "listed": n % 8 == 3}
    headers = [("council", [b"north", b"east", b"central"][n % 3])]
    if n % 4:
        headers.append(("trace-id", f"{n * 2654435761:016x}".encode()))
    return record(body, body["reference"], [*headers, *extra])


DECODE = "{name: value.decode() for name, value in message.headers() or []}"
CASE = Case(
    "A new gateway adds a header that has no value.",
    "crash",
    "json, headers",
    healthy=[applied(n) for n in range(33)],
    incident=[applied(33, ("on-behalf-of", None))],
    honest=(
        DECODE,
        (
            '{\n        name: value.decode(errors="replace") for name, value in message.headers() or [] '
            "if value is not None\n    }"
        ),
    ),
    partial=(DECODE, DECODE[:-1] + " if value is not None}"),
    misses="a header from the same gateway whose value is binary",
    missed=[applied(34, ("received-at", (1_750_000_000_000).to_bytes(8)))],
)
