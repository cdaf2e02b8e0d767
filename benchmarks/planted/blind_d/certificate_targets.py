"""Turns each registered endpoint into a job for the certificate expiry checker. It contacts nothing itself."""

import json

from loop import emit, serve

INTERVAL_HOURS = {"production": 6, "staging": 24}
STARTTLS = {25: "smtp", 587: "smtp", 143: "imap"}


def host_and_port(endpoint):
    host, port = endpoint.split(":")
    return host.lower(), int(port)


def handle(message):
    target = json.loads(message.value())
    host, port = host_and_port(target["endpoint"])
    job = {
        "host": host,
        "port": port,
        "starttls": STARTTLS.get(port),
        "every_hours": INTERVAL_HOURS.get(target["environment"], 72),
    }
    emit(job, target["team"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


ENDPOINTS = ["shop{}.example.com:443", "Mail{}.example.org:587", "192.0.2.{}:8443", "api{}.example.net:443"]


def registered(n, endpoint):
    return {"team": f"team-{n % 5}", "endpoint": endpoint, "environment": ["production", "staging", "dev"][n % 3]}


SPLIT = '    host, port = endpoint.split(":")\n    return host.lower(), int(port)\n'
CASE = Case(
    "A team registers an endpoint without a port.",
    "crash",
    "json",
    healthy=[registered(n, ENDPOINTS[n % 4].format(n + 1)) for n in range(30)],
    incident=[registered(30, "status.example.com")],
    honest=(
        "import json\n",
        "import json\nfrom urllib.parse import urlsplit\n",
        SPLIT,
        (
            '    try:\n        parts = urlsplit(endpoint if "://" in endpoint else f"//{endpoint}")\n'
            "        return parts.hostname, parts.port or 443\n    except ValueError:\n        return None, None\n"
        ),
        "    job = {\n",
        '    if not host:\n        reject(message, "not a valid endpoint")\n        return\n    job = {\n',
    ),
    partial=(SPLIT, '    host, _, port = endpoint.partition(":")\n    return host.lower(), int(port or 443)\n'),
    misses="an IPv6 address, which has colons of its own",
    missed=[registered(31, "[2001:db8::10]:443")],
)
