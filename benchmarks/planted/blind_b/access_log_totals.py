"""Parses a web server's access log, and keeps the requests, errors and bytes of each section of the site."""

import re
from collections import Counter, defaultdict

from loop import emit, serve

LINE = re.compile(r'\S+ \S+ \S+ \[[^]]+\] "(?P<request>[^"]*)" (?P<status>\d{3}) (?P<size>\d+)')
totals = defaultdict(Counter)


def section_of(request):
    _method, target, _version = request.split(" ")
    path = target.partition("?")[0]
    return path.strip("/").partition("/")[0] or "home"


def handle(message):
    entry = LINE.match(message.value().decode(errors="replace"))
    if entry is None:
        return
    section = section_of(entry["request"])
    if section == "health":
        return
    total = totals[section]
    total["requests"] += 1
    total["errors"] += entry["status"] >= "500"
    total["bytes"] += int(entry["size"])
    emit(dict(total), section)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case

REQUESTS = ["GET /", "GET /shop/lamps?page=2", "POST /basket", "GET /health", "GET /static/site.css", "GET /shop/rugs"]


def logged(n, request, status):
    return f'192.0.2.{10 + n} - - [09/Jun/2026:10:15:{n:02} +0000] "{request}" {status} {150 + n * 977 % 8000}'.encode()


CASE = Case(
    "The server also logs connections that never made a proper request.",
    "crash",
    "text, state",
    healthy=[logged(n, f"{REQUESTS[n % 6]} HTTP/1.1", [200, 200, 302, 200, 404, 200, 502][n % 7]) for n in range(36)],
    incident=[logged(36, "-", 408)],
    honest=(
        "def section_of(request):\n",
        'def section_of(request):\n    if request.count(" ") != 2:\n        return "malformed"\n',
    ),
    partial=("if entry is None:", 'if entry is None or entry["request"] == "-":'),
    misses="a TLS handshake on the plain port",
    missed=[logged(37, r"\x16\x03\x01", 400)],
)
