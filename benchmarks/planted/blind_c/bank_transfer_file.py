"""Writes approved supplier payments as the fixed-width ASCII lines of a bank's transfer file."""

import json
from collections import Counter

from loop import emit, serve

counts = Counter()
totals = Counter()


def column(text, width):
    return text.upper()[:width].ljust(width).encode("ascii")


def number(value, width):
    return b"%0*d" % (width, value)


def on_payment(payment):
    run = payment["run"]
    line = b"6" + number(payment["account"], 10) + number(payment["cents"], 12)
    line += column(payment["payee"], 27) + column(payment["reference"], 18)
    counts[run] += 1
    totals[run] += payment["cents"]
    emit(line, run)


def on_close(event):
    run = event["run"]
    emit(b"9" + number(counts.pop(run, 0), 6) + number(totals.pop(run, 0), 14), run)


def handle(message):
    event = json.loads(message.value())
    (on_close if event["type"] == "close" else on_payment)(event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def payment(n, payee):
    details = {"account": 40_118_200 + 977 * (n % 4), "cents": 1_250 + n * 7_919 % 90_000, "reference": f"inv {n + 70}"}
    return {"type": "payment", "run": f"run-{n // 18}", "payee": payee, **details}


PAYEES = ["Harbour Paper Ltd", "North Road Tyres", "Print & Post", "Valley Office Cleaning Services Ltd"]
CASE = Case(
    "A payee's name has a letter outside ASCII.",
    "crash",
    "json, state",
    healthy=[
        *(payment(n, PAYEES[n % 4]) for n in range(18)),
        {"type": "close", "run": "run-0"},
        *(payment(n, PAYEES[n % 4]) for n in range(18, 30)),
    ],
    incident=[payment(30, "Bürobedarf Süd GmbH")],
    honest=(
        "import json\n",
        "import json\nimport unicodedata\n",
        'text.upper()[:width].ljust(width).encode("ascii")',
        'unicodedata.normalize("NFKD", text).encode("ascii", "ignore").upper()[:width].ljust(width)',
    ),
    partial=("text.upper()[", 'text.upper().replace("Ä", "AE").replace("Ö", "OE").replace("Ü", "UE")['),
    misses="any letter outside ASCII that is no umlaut",
    missed=[payment(31, "Café du Port")],
)
