"""Flags laboratory results against their reference ranges, and notes a sharp change from a patient's last one."""

import json
from decimal import Decimal

from loop import emit, logging_errors, serve

RANGES = {"glucose": ("3.9", "7.8"), "potassium": ("3.5", "5.1"), "crp": ("0", "5"), "tsh": ("0.4", "4.0")}
previous = {}


def flag(test, value):
    low, high = map(Decimal, RANGES[test])
    if value < low:
        return "low"
    return "high" if value > high else "normal"


def changed_sharply(patient, test, value):
    last = previous.get((patient, test))
    previous[patient, test] = value
    return last is not None and abs(value - last) > last / 2


def handle(message):
    result = json.loads(message.value())
    test = result["test"]
    value = Decimal(result["value"])
    report = {"test": test, "value": result["value"], "flag": flag(test, value)}
    report["sharp_change"] = changed_sharply(result["patient"], test, value)
    emit(report, result["sample"])


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def measured(n, test, value):
    return {"sample": f"S{77_000 + n}", "patient": f"P{n % 5}", "test": test, "value": value}


TESTS = ["glucose", "potassium", "crp", "tsh"]
PARSE = '    value = Decimal(result["value"])\n'
CASE = Case(
    "An analyser reports a result as text instead of a number.",
    "logged_error",
    "json, state",
    healthy=[measured(n, TESTS[n % 4], f"{2.8 + n * 13 % 37 / 10:.1f}") for n in range(36)],
    incident=[measured(36, "crp", "<0.5")],
    honest=(
        "import Decimal",
        "import Decimal, InvalidOperation",
        PARSE,
        "    try:\n    " + PARSE + "    except InvalidOperation:\n"
        '        emit({"test": test, "value": result["value"], "flag": "review"}, result["sample"])\n        return\n',
    ),
    partial=('Decimal(result["value"])', 'Decimal(result["value"].lstrip("<>"))'),
    misses="a remark in place of the number",
    missed=[measured(37, "potassium", "haemolysed")],
)
