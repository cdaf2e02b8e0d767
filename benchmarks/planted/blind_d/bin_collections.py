"""Totals the bins that a refuse lorry emptied in a street, from its on-board unit's upload."""

import json
from collections import Counter

from loop import dead_lettering, emit, serve

HEAVY_KG = 45


def decoded(payload):
    return json.loads(payload)


def handle(message):
    upload = decoded(message.value())
    weights = Counter()
    for lift in upload["lifts"]:
        weights[lift["stream"]] += lift["kg"]
    heavy = [lift["bin"] for lift in upload["lifts"] if lift["kg"] > HEAVY_KG]
    emit({"street": upload["street"], "kg": dict(weights), "heavy_bins": heavy}, upload["lorry"])


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
import gzip
import zlib

from case import Case


def uploaded(n, bins):
    streams = ["general", "paper", "glass", "garden"]
    lifts = [{"bin": f"b{n}-{i}", "stream": streams[(n + i) % 4], "kg": 6 + (n * 7 + i * 13) % 48} for i in range(bins)]
    return {"lorry": f"rcv-{n % 4}", "street": f"street-{200 + n}", "lifts": lifts}


LOADS = "    return json.loads(payload)\n"
CASE = Case(
    "After an update, the on-board units compress long uploads: gzip on one model, zlib on the other.",
    "dead_letter",
    "json, compressed",
    healthy=[uploaded(n, n * 3 % 8) for n in range(30)],
    incident=[gzip.compress(json.dumps(uploaded(30, 24)).encode(), mtime=0)],
    honest=(
        "import json\nfrom",
        "import json\nimport zlib\nfrom",
        LOADS,
        '    if payload.startswith((b"\\x1f\\x8b", b"\\x78")):\n'
        "        # With 32 added, zlib takes either wrapper.\n"
        "        payload = zlib.decompress(payload, zlib.MAX_WBITS + 32)\n" + LOADS,
    ),
    partial=(
        "import json\nfrom",
        "import gzip\nimport json\nfrom",
        LOADS,
        '    if payload.startswith(b"\\x1f\\x8b"):\n        payload = gzip.decompress(payload)\n' + LOADS,
    ),
    misses="a long upload from the model that uses zlib",
    missed=[zlib.compress(json.dumps(uploaded(31, 26)).encode())],
)
