"""Prices each load of grapes from the weighbridge's CSV line."""

import csv
from decimal import Decimal

from loop import emit, serve

COLUMNS = ["ticket", "grower", "variety", "gross_kg", "tare_kg", "brix"]
PRICE_PER_KG = {"merlot": Decimal("0.92"), "syrah": Decimal("1.05"), "riesling": Decimal("1.20")}
TABLE_PRICE = Decimal("0.60")


def price(load, net):
    rate = PRICE_PER_KG.get(load["variety"], TABLE_PRICE)
    if float(load["brix"]) >= 24:
        rate *= Decimal("1.1")
    return (rate * net).quantize(Decimal("0.01"))


def handle(message):
    row = next(csv.reader([message.value().decode()]))
    load = dict(zip(COLUMNS, row, strict=True))
    net = int(load["gross_kg"]) - int(load["tare_kg"])
    emit({"ticket": load["ticket"], "net_kg": net, "due": str(price(load, net))}, load["grower"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def weighed(n):
    variety = ["merlot", "syrah", "riesling", "gamay"][n % 4]
    return f"W{4100 + n},G{n % 6},{variety},{5200 + n * 173},{2900 + n % 5 * 120},{21 + n % 9 * 0.5}".encode()


ROW = "    row = next(csv.reader([message.value().decode()]))\n"
CASE = Case(
    "After a restart the weighbridge opens a new export file, and the shipper sends its heading line as a load.",
    "crash",
    "csv",
    healthy=[weighed(n) for n in range(38)],
    incident=[b"ticket,grower,variety,gross_kg,tare_kg,brix"],
    honest=(
        ROW,
        (
            "    row = next(csv.reader([message.value().decode()]), [])\n"
            "    # Export files have a heading line and end with a blank one.\n"
            "    if not row or row == COLUMNS:\n        return\n"
        ),
    ),
    partial=(ROW, ROW + "    if row == COLUMNS:\n        return\n"),
    misses="the blank line that ends an export file",
    missed=[b"\r\n"],
)
