"""Meters the calls that each tenant makes to a translation API, and warns when a quota is nearly used up."""

import json
from collections import Counter

from loop import emit, logging_errors, serve

QUOTA = 20_000
RATES = {"translate": 1.0, "detect": 0.1, "glossary": 0.5}
used = Counter()
warned = set()


def context(message):
    headers = dict(message.headers())
    return headers["tenant"].decode(), headers["traceparent"].decode().split("-")[1]


def warn(tenant):
    if used[tenant] >= 0.8 * QUOTA and tenant not in warned:
        warned.add(tenant)
        emit({"used": used[tenant], "quota": QUOTA}, tenant, ".warnings")


def handle(message):
    tenant, trace = context(message)
    call = json.loads(message.value())
    units = round(call["characters"] * RATES[call["operation"]])
    used[tenant] += units
    emit({"units": units, "used": used[tenant], "trace": trace}, tenant)
    warn(tenant)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case, record


def called(n, **headers):
    call = {"operation": ["translate", "detect", "translate", "glossary"][n % 4], "characters": 40 + n * 811 % 5_000}
    return record(call, b"call-%d" % n, [(name, value.encode()) for name, value in headers.items()])


def trace(n):
    return f"00-{(n + 1) * 0x9E3779B97F4A7C15:032x}-{(n + 1) * 0x5851F42D:016x}-01"


CONTEXT = '    return headers["tenant"].decode(), headers["traceparent"].decode().split("-")[1]\n'
CASE = Case(
    "A producer without tracing leaves out a header.",
    "logged_error",
    "headers, json, state",
    healthy=[called(n, tenant=f"tenant-{n % 3}", traceparent=trace(n)) for n in range(33)],
    incident=[called(33, tenant="tenant-1")],
    honest=(
        "dict(message.headers())",
        "dict(message.headers() or [])",
        CONTEXT,
        '    trace = headers["traceparent"].decode().split("-")[1] if "traceparent" in headers else None\n'
        '    return headers.get("tenant", b"unattributed").decode(), trace\n',
    ),
    partial=('headers["traceparent"]', 'headers.get("traceparent", b"00-0-0-00")'),
    misses="a producer that sends no headers at all",
    missed=[called(34)],
)
