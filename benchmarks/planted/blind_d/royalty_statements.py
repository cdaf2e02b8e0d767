"""Works out the royalty on each track's monthly plays."""

import io
import json
from decimal import Decimal

import fastavro
from loop import emit, serve

SCHEMA = {
    "type": "record",
    "name": "Plays",
    "fields": [
        {"name": "isrc", "type": "string"},
        {"name": "plays", "type": "long"},
        {"name": "rate_micros", "type": "int"},
        {"name": "advance", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]},
        {"name": "licence_ends", "type": ["null", {"type": "int", "logicalType": "date"}]},
    ],
}


def handle(message):
    usage = fastavro.schemaless_reader(io.BytesIO(message.value()), SCHEMA)
    earned = (Decimal(usage["plays"] * usage["rate_micros"]) / 1_000_000).quantize(Decimal("0.01"))
    line = {
        "earned": str(earned),
        "payable": str(max(earned - (usage["advance"] or 0), Decimal("0.00"))),
        "advance": usage["advance"],
        "licence_ends": usage["licence_ends"],
    }
    emit(json.dumps(line).encode(), usage["isrc"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, avro


def played(n, advance=None, ends=None):
    rate = [3100, 4200, 800][n % 3]
    fields = {"isrc": f"ZZA0125{n:05}", "plays": 40 + n**3 * 11, "rate_micros": rate}
    return avro(json.dumps(SCHEMA), **fields, advance=advance, licence_ends=ends)


CASE = Case(
    "The first track with an advance arrives. Avro gives it as a Decimal, which JSON cannot write.",
    "crash",
    "avro",
    healthy=[played(n) for n in range(34)],
    incident=[played(34, advance=Decimal("500.00"))],
    honest=("json.dumps(line)", "json.dumps(line, default=str)"),
    partial=('"advance": usage["advance"]', '"advance": None if usage["advance"] is None else str(usage["advance"])'),
    misses="a track whose licence has an end date, which JSON cannot write either",
    missed=[played(35, ends=20_635)],
)
