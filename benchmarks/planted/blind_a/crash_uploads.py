"""Unpacks the gzipped crash reports that devices upload, and groups them by release and top frame."""

import gzip
import json
from collections import Counter

from loop import emit, logging_errors, serve

ESCALATE_AT = 4
seen = Counter()


def unpack(message):
    return json.loads(gzip.decompress(message.value()))


def signature(report):
    own = [frame for frame in report["frames"] if frame.startswith("app.")]
    return f"{report['release']}:{own[0] if own else 'system'}"


def handle(message):
    report = unpack(message)
    group = signature(report)
    seen[group] += 1
    emit({"group": group, "model": report["model"], "count": seen[group]}, group)
    if seen[group] == ESCALATE_AT:
        emit({"group": group}, group, ".escalated")


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case

STACKS = [["libc.abort", "app.player.seek"], ["app.cache.evict", "app.main"], ["gpu.flush"]]


def upload(n):
    report = {"release": f"4.{n % 2}.0", "model": f"box-{100 + n % 5}", "frames": STACKS[n % 3], "uptime": 97 * n}
    return gzip.compress(json.dumps(report).encode(), mtime=0)


UNPACK = "    report = unpack(message)\n"
GUARDED = (
    "    try:\n"
    "        report = unpack(message)\n"
    "    except {}:\n"
    '        reject(message, "damaged upload")\n'
    "        return\n"
)
CASE = Case(
    "A device loses power while it writes its report, and uploads a damaged file.",
    "logged_error",
    "bytes, state",
    healthy=[upload(n) for n in range(30)],
    incident=[upload(30)[:60]],
    honest=(
        "import json\n",
        "import json\nimport zlib\n",
        UNPACK,
        GUARDED.format("(EOFError, OSError, ValueError, zlib.error)"),
    ),
    partial=(UNPACK, GUARDED.format("EOFError")),
    misses="a file of the full length whose end was never written",
    missed=[upload(31)[:-12] + bytes(12)],
)
