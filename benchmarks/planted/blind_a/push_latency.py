"""Measures how long push messages take to reach phones, in a histogram with doubling buckets for each platform."""

import json
import math
from collections import Counter, defaultdict

from loop import emit, serve

REPORT_EVERY = 5
LAST_BUCKET = 16
histograms = defaultdict(Counter)


def bucket_of(receipt):
    millis = receipt["received_ms"] - receipt["sent_ms"]
    return min(int(math.log2(millis)), LAST_BUCKET)


def report(platform):
    histogram = histograms[platform]
    buckets = {str(2**bucket): count for bucket, count in sorted(histogram.items())}
    emit({"receipts": sum(histogram.values()), "from_ms": buckets}, platform)


def handle(message):
    receipt = json.loads(message.value())
    histogram = histograms[receipt["platform"]]
    histogram[bucket_of(receipt)] += 1
    if sum(histogram.values()) % REPORT_EVERY == 0:
        report(receipt["platform"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def received(n, millis):
    sent = 1_780_000_000_000 + 731 * n
    platform = ["android", "ios", "android", "web"][n % 4]
    return {"push": f"n{n}", "platform": platform, "sent_ms": sent, "received_ms": sent + millis}


ELAPSED = 'receipt["received_ms"] - receipt["sent_ms"]'
CASE = Case(
    "A phone's clock is behind the server's, so the time that passed is not positive.",
    "crash",
    "json, state",
    healthy=[received(n, 35 + n**3 * 7 % 4200) for n in range(40)],
    incident=[received(40, -1840)],
    honest=(ELAPSED, f"max({ELAPSED}, 1)"),
    partial=(ELAPSED, f"abs({ELAPSED})"),
    misses="a clock that is behind by just the time of the delivery",
    missed=[received(41, 0)],
)
