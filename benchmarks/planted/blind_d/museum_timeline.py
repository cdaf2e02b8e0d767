"""Places each catalogued museum object on the collection's timeline."""

import json

from loop import emit, serve

PERIODS = [(1945, "contemporary"), (1860, "modern"), (1500, "early modern"), (500, "medieval")]


def year_made(text):
    return int(text)


def period(year):
    return next((name for start, name in PERIODS if year >= start), "ancient")


def handle(message):
    item = json.loads(message.value())
    year = year_made(item["made"]) if item.get("made") else None
    entry = {"title": item["title"], "department": item["department"], "year": year, "period": "undated"}
    if year is not None:
        entry["period"] = period(year)
    emit(entry, item["accession"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


OBJECTS = [("Storage jar", "ceramics"), ("Harbour at dusk", "paintings"), ("Pocket sundial", "instruments")]


def catalogued(n, made):
    title, department = OBJECTS[n % 3]
    return {"accession": f"{1990 + n % 30}.{n + 1}", "title": title, "department": department, "made": made}


CASE = Case(
    "A curator gives an approximate date, c. 1890.",
    "crash",
    "json",
    healthy=[catalogued(n, None if n % 11 == 4 else str(1985 - n * n)) for n in range(39)],
    incident=[catalogued(40, "c. 1890")],
    honest=(
        "import json\n",
        "import json\nimport re\n",
        "    return int(text)\n",
        (
            "    try:\n        return int(text)\n    except ValueError:\n"
            "        # Free text: take the first year in it, if there is one.\n"
            '        found = re.search(r"(?<![0-9])[0-9]{3,4}(?![0-9])", text)\n'
            '        return int(found[0]) * (-1 if "BC" in text else 1) if found else None\n'
        ),
    ),
    partial=("int(text)", 'int(text.removeprefix("c."))'),
    misses="a span of years",
    missed=[catalogued(43, "1890-1895")],
)
