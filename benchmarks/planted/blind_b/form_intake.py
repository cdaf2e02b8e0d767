"""Decodes contact requests by their content type, and assigns each one to a team."""

import json
from urllib.parse import parse_qsl

from loop import emit, reject, serve

TEAMS = {"quote": "sales", "fault": "support", "invoice": "finance"}


def from_form(body):
    return dict(parse_qsl(body.decode()))


DECODERS = {"application/json": json.loads, "application/x-www-form-urlencoded": from_form}


def decoder_for(message):
    headers = dict(message.headers() or [])
    media_type = headers.get("content-type", b"application/json").decode()
    return DECODERS[media_type]


def handle(message):
    decode = decoder_for(message)
    request = decode(message.value())
    if not request.get("account"):
        reject(message, "no account")
        return
    team = TEAMS.get(request.get("subject"), "front desk")
    emit({"team": team, "text": request.get("text", "")}, request["account"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from urllib.parse import urlencode

from case import Case, record

JSON, FORM = b"application/json", b"application/x-www-form-urlencoded"


def submitted(n, content_type):
    request = {
        "account": "" if n % 12 == 7 else f"ac{200 + n}",
        "subject": [*TEAMS, "other"][n % 4],
        "text": ["Please call back", "See order 5512 & 5513", "Second request"][n % 3],
    }
    body = urlencode(request).encode() if content_type.startswith(FORM) else request
    return record(body, None, [("origin", b"web"), ("content-type", content_type)])


CASE = Case(
    "A new HTTP client adds a charset to the content type.",
    "crash",
    "headers, json",
    healthy=[submitted(n, FORM if n % 5 < 2 else JSON) for n in range(30)],
    incident=[submitted(30, JSON + b"; charset=utf-8")],
    honest=(
        "DECODERS[media_type]",
        'DECODERS.get(media_type.partition(";")[0].strip().lower())',
        "    request = decode(",
        "    if decode is None:\n"
        '        reject(message, "unsupported content type")\n'
        "        return\n"
        "    request = decode(",
    ),
    partial=("DECODERS = {", 'DECODERS = {"application/json; charset=utf-8": json.loads, '),
    misses="a form with a charset",
    missed=[submitted(32, FORM + b"; charset=UTF-8")],
)
