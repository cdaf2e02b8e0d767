"""Flattens survey responses into the columns of a warehouse table, with white space tidied in every answer."""

import json
import re

from loop import emit, serve

MAX_LENGTH = 200


def column_name(*parts):
    return re.sub(r"\W+", "_", "_".join(parts)).lower()


def cell(answer):
    if answer is None or isinstance(answer, int | float):
        return answer
    return " ".join(answer.split())[:MAX_LENGTH]


def columns(answers, prefix):
    row = {}
    for question, answer in answers.items():
        name = column_name(prefix, question)
        row[name] = cell(answer)
    return row


def handle(message):
    response = json.loads(message.value())
    if response["preview"]:
        return
    emit({"survey": response["survey"], **columns(response["answers"], "q")}, response["id"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def answered(n, **more):
    comment = ["Quick delivery", None, "  Box was\ndented ", "Good value"][n % 4]
    answers = {"Overall score": 1 + n * 3 % 10, "Would return": n % 3 > 0, "Comment": comment, **more}
    return {"id": f"rs{n}", "survey": ["delivery", "returns"][n % 2], "preview": n % 14 == 2, "answers": answers}


CELL = "        row[name] = cell(answer)\n"
NESTED = "        if isinstance(answer, dict):\n            row.update(columns(answer, name))\n            continue\n"
LISTED = "        if isinstance(answer, list):\n            answer = {str(n): item for n, item in enumerate(answer)}\n"
CASE = Case(
    "The survey editor gains questions whose answers have several parts.",
    "crash",
    "json",
    healthy=[answered(n) for n in range(28)],
    incident=[answered(28, Ratings={"Speed": 4, "Packaging": 2})],
    honest=(CELL, LISTED + NESTED + CELL),
    partial=(CELL, NESTED + CELL),
    misses="an answer that is a list",
    missed=[answered(29, Reasons=["Price", "Range"])],
)
