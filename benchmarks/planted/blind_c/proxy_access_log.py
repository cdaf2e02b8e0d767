"""Reads the key=value access log of a proxy, and reports slow requests and failure counts per upstream."""

from collections import Counter

from loop import emit, serve

SLOW_MS = 800
requests = Counter()
failures = Counter()


def parse(line):
    fields = {}
    for pair in line.split():
        name, value = pair.split("=")
        fields[name] = value.strip('"')
    return fields


def tally(entry):
    upstream = entry["upstream"]
    requests[upstream] += 1
    failures[upstream] += entry["status"].startswith("5")
    emit({"requests": requests[upstream], "failures": failures[upstream]}, upstream)


def handle(message):
    entry = parse(message.value().decode())
    tally(entry)
    if int(entry["ms"]) >= SLOW_MS:
        emit({"path": entry["path"], "ms": int(entry["ms"])}, entry["upstream"], ".slow")


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def logged(n, path, agent="curl/8.5"):
    upstream, status = ["api", "media", "search"][n % 3], [200, 200, 304, 200, 404, 200, 502][n % 7]
    return f'upstream={upstream} status={status} ms={12 + n * 137 % 990} path="{path}" agent="{agent}"'.encode()


PATHS = ["/", "/v1/items", "/v1/items/88", "/img/logo.png", "/health"]
CASE = Case(
    "A quoted value holds one of the log's own separators.",
    "crash",
    "bytes, state",
    healthy=[logged(n, PATHS[n % 5], "curl/8.5" if n % 2 else "okhttp/4.12") for n in range(35)],
    incident=[logged(35, "/v1/items?page=2")],
    honest=(
        "from collections",
        "import re\nfrom collections",
        '    for pair in line.split():\n        name, value = pair.split("=")\n',
        """    for name, value in re.findall(r'(\\w+)=("[^"]*"|\\S*)', line):\n""",
    ),
    partial=('pair.split("=")', 'pair.split("=", 1)'),
    misses="a quoted value with a space in it",
    missed=[logged(36, "/v1/items", "Mozilla/5.0 (X11; Linux x86_64)")],
)
