"""Compares each milking with the cow's last one, and flags a sharp drop for the vet."""

import io

import fastavro
from loop import emit, serve

BASE = [{"name": "ear_tag", "type": "string"}, {"name": "litres", "type": "double"}]
FAT = {"name": "fat_percent", "type": "double"}
# By schema registry id. The subject is fully compatible: a version may only add fields at the end.
SCHEMAS = {
    11: {"type": "record", "name": "Milking", "fields": BASE},
    14: {"type": "record", "name": "Milking", "fields": [*BASE, FAT]},
}
last = {}


def read(payload):
    schema = SCHEMAS[int.from_bytes(payload[1:5])]
    return fastavro.schemaless_reader(io.BytesIO(payload[5:]), schema)


def handle(message):
    milking = read(message.value())
    cow, litres = milking["ear_tag"], milking["litres"]
    dropped = litres < last.get(cow, 0) * 0.7
    last[cow] = litres
    emit({"litres": litres, "fat_percent": milking.get("fat_percent"), "see_vet": dropped}, cow)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case, avro, avsc


def milked(n, schema_id, **extra):
    fields = {"ear_tag": f"IE-{400 + n % 11}", "litres": 9.5 + n * 5 % 13 * 0.75, **extra}
    schema = avsc("Milking", ear_tag="string", litres="double", **dict.fromkeys(extra, "double"))
    return avro(schema, b"\0" + schema_id.to_bytes(4), **fields)


CASE = Case(
    "A milking robot is upgraded and writes with a newer schema, whose id the service does not know.",
    "crash",
    "avro, state",
    healthy=[milked(n, 14, fat_percent=3.5 + n % 5 * 0.25) if n % 3 else milked(n, 11) for n in range(40)],
    incident=[milked(40, 19, fat_percent=4.0, conductivity=5.2)],
    honest=(
        "    schema = SCHEMAS[int.from_bytes(payload[1:5])]\n",
        (
            "    # Later versions only append fields, so the newest known schema reads the start of them.\n"
            "    schema = SCHEMAS[min(int.from_bytes(payload[1:5]), max(SCHEMAS))]\n"
        ),
    ),
    partial=(
        "}\nlast = {}",
        (
            '    19: {"type": "record", "name": "Milking", "fields": [*BASE, FAT, '
            '{"name": "conductivity", "type": "double"}]},\n}\nlast = {}'
        ),
    ),
    misses="the next version of the schema",
    missed=[milked(41, 23, fat_percent=3.75, conductivity=4.9, temperature=37.5)],
)
