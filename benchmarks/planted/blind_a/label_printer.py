"""Renders shipping labels as commands for the warehouse's thermal printers, which take Latin-1."""

import json

from loop import emit, serve

PRINTERS = {"standard": "dock-1", "express": "dock-2"}
LINE_WIDTH = 35


def printable(text):
    return " ".join(text.split())[:LINE_WIDTH]


def address_lines(shipment):
    to = shipment["to"]
    lines = [to["company"], to["street"], f"{to['postcode']} {to['city']}"]
    if shipment.get("note"):
        lines.append(shipment["note"])
    return [printable(line) for line in lines]


def render(shipment):
    fields = [f"^FO40,{40 + 45 * row}^FD{line}^FS" for row, line in enumerate(address_lines(shipment))]
    barcode = f"^FO40,300^BC^FD{shipment['tracking']}^FS"
    return "".join(["^XA", *fields, barcode, "^XZ"]).encode("latin-1")


def handle(message):
    shipment = json.loads(message.value())
    emit(render(shipment), PRINTERS[shipment["service"]])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case

PLACES = [("Marktplatz", "50667", "Köln"), ("Rue du Port", "44000", "Nantes"), ("Calle Mayor", "29001", "Málaga")]


def parcel(n, note="", place=None):
    street, postcode, city = place or PLACES[n % 3]
    to = {"company": f"Store {10 + n}", "street": f"{street} {1 + n}", "postcode": postcode, "city": city}
    return {"tracking": f"TR{880_000 + n}", "service": "standard" if n % 4 else "express", "to": to, "note": note}


CASE = Case(
    "A note typed on a phone has a curly apostrophe, which Latin-1 lacks.",
    "crash",
    "json",
    healthy=[parcel(n, ["", "Ring twice", "", "Don't  stack", "Goods entrance"][n % 5]) for n in range(30)],
    incident=[parcel(30, "Don’t leave outside")],
    honest=('.encode("latin-1")', '.encode("latin-1", errors="replace")'),
    partial=(
        "def printable(text):\n",
        'def printable(text):\n    text = text.replace("’", "\'").replace("‘", "\'")\n',
    ),
    misses="any other character outside Latin-1",
    missed=[parcel(31, place=("Rynek", "50-101", "Wrocław"))],
)
