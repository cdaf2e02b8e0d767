"""Decides when a failed webhook delivery is tried again, from the attempt and response headers that come with it."""

import json

from loop import emit, logging_errors, serve

MAX_ATTEMPTS = 6
MAX_DELAY = 3600
PERMANENT = {400, 401, 404, 410}


def delay_of(headers, attempt):
    backoff = 10 * 2**attempt
    if "retry-after" in headers:
        return min(int(headers["retry-after"]), MAX_DELAY)
    return min(backoff, MAX_DELAY)


def give_up(delivery, attempt):
    emit({"delivery": delivery["id"], "attempts": attempt, "status": delivery["status"]}, delivery["hook"], ".ended")


def handle(message):
    delivery = json.loads(message.value())
    headers = dict(message.headers() or [])
    attempt = int(headers.get("attempt", b"1"))
    if delivery["status"] in PERMANENT or attempt >= MAX_ATTEMPTS:
        give_up(delivery, attempt)
        return
    emit({"delivery": delivery["id"], "attempt": attempt + 1, "delay": delay_of(headers, attempt)}, delivery["hook"])


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case, record


def failed(n, status, retry_after=None):
    headers = [("attempt", b"%d" % (1 + n % 6)), *([("retry-after", retry_after)] if retry_after else [])]
    return record({"id": f"d{900 + n}", "hook": f"hook-{n % 4}", "status": status}, None, headers)


CASE = Case(
    "A receiver's Retry-After is not a whole number of seconds.",
    "logged_error",
    "headers, json",
    healthy=[
        failed(n, [500, 503, 404, 502][n % 4]) if n % 5 > 1 else failed(n, 429, b"%d" % (15 + 15 * n))
        for n in range(30)
    ],
    incident=[failed(30, 429, b"1.5")],
    honest=('if "retry-after" in headers:', 'if headers.get("retry-after", b"").isdigit():'),
    partial=('int(headers["retry-after"])', 'round(float(headers["retry-after"]))'),
    misses="a Retry-After that is a date",
    missed=[failed(31, 503, b"Tue, 09 Jun 2026 07:28:00 GMT")],
)
