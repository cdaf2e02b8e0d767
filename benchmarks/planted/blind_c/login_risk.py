"""Scores each sign-in by whether its place and device are new to the account, and asks for a second factor."""

import json
from collections import defaultdict

from loop import emit, serve

CHALLENGE_AT = 50
WEIGHTS = {"country": 40, "city": 15, "device": 30}
seen = defaultdict(set)


def traits(login):
    geo = login["geo"]
    return {
        "country": geo["country"]["iso_code"],
        "city": geo["city"]["name"],
        "device": login["device"],
    }


def score(account, found):
    known = seen[account]
    points = sum(WEIGHTS[name] for name, value in found.items() if (name, value) not in known) if known else 0
    known.update(found.items())
    return points


def handle(message):
    login = json.loads(message.value())
    points = score(login["account"], traits(login)) + 10 * login["failed_attempts"]
    emit({"score": points, "challenge": points >= CHALLENGE_AT}, login["account"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def signed_in(n, geo):
    return {"account": f"u{n % 7}", "device": f"d{n % 7}-{n % 2}", "failed_attempts": n % 9 // 7, "geo": geo}


def place(country, city):
    return {"country": {"iso_code": country}, "city": {"name": city}, "accuracy_km": 20}


PLACES = [place("PT", "Porto"), place("PT", "Braga"), place("DE", "Köln"), place("CA", "Ottawa")]
CITY = ('geo["city"]["name"]', 'geo.get("city", {}).get("name")')
CASE = Case(
    "The address lookup leaves out whatever it cannot resolve, here the city.",
    "crash",
    "json, state",
    healthy=[signed_in(n, PLACES[n * n % 7 % 4]) for n in range(34)],
    incident=[signed_in(34, {"country": {"iso_code": "PT"}, "accuracy_km": 500})],
    honest=(*CITY, 'geo["country"]["iso_code"]', 'geo.get("country", {}).get("iso_code")'),
    partial=CITY,
    misses="an address whose country is unknown too",
    missed=[signed_in(35, {"accuracy_km": 1000})],
)
