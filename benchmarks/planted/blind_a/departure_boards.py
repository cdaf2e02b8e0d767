"""Breaks service notices into pages of short lines for the boards on station platforms."""

import json

from loop import emit, serve

COLUMNS = {"platform": 24, "concourse": 40}
ROWS = 3


def wrap(text, width):
    lines, rest = [], " ".join(text.split())
    while len(rest) > width:
        cut = rest.rfind(" ", 0, width + 1) + 1
        if line := rest[:cut].strip():
            lines.append(line)
        rest = rest[cut:]
    return [*lines, rest]


def pages(notice):
    text = notice["text"].upper() if notice["urgent"] else notice["text"]
    lines = wrap(text, COLUMNS[notice["board"]])
    return [lines[start : start + ROWS] for start in range(0, len(lines), ROWS)]


def handle(message):
    notice = json.loads(message.value())
    emit({"notice": notice["id"], "pages": pages(notice), "flash": notice["urgent"]}, notice["station"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case

TEXTS = [
    "Lift out of order",
    "Trains to the airport leave from platform 4 until further notice",
    "Delays of up to 20 minutes after a signal fault. Tickets are accepted on local buses.",
    "Please keep your luggage with you",
    "The last train tonight is replaced by a bus from the station forecourt",
]


def posted(n, text, board="platform"):
    return {"id": n, "station": f"st-{n % 6}", "board": board, "urgent": n % 7 == 3, "text": text}


CUT = '        cut = rest.rfind(" ", 0, width + 1) + 1\n'
CASE = Case(
    "A notice has a word that is wider than the board, and wrapping makes no progress.",
    "hang",
    "json",
    healthy=[posted(n, TEXTS[n % 5], "platform" if n % 3 else "concourse") for n in range(28)],
    incident=[posted(28, "Works this weekend, see https://rail.example/engineering-works")],
    honest=(CUT, CUT[:-1] + " or width\n"),
    partial=(
        "    lines = wrap(",
        '    text = " ".join("our website" if word.lower().startswith("http") else word for word in text.split())\n'
        "    lines = wrap(",
    ),
    misses="a long word that is not a link",
    missed=[posted(29, "No trains to Airport/Fairground/University today")],
)
