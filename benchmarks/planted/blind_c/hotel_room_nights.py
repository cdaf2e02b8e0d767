"""Counts the rooms sold per night from a booking channel's reservations, which a gateway converts from XML."""

import json
from collections import Counter

from loop import emit, serve

ROOMS = {"SGL": 10, "DBL": 24, "STE": 4}
sold = Counter()


def book_room(room):
    price = 0
    for night in room["Nights"]["Night"]:
        slot = room["Type"], night["Date"]
        sold[slot] += 1
        price += int(night["Cents"])
        emit({"date": night["Date"], "free": max(0, ROOMS[room["Type"]] - sold[slot])}, room["Type"], ".availability")
    return price


def confirm(reservation):
    prices = [book_room(room) for room in reservation["Rooms"]["Room"]]
    emit({"rooms": len(prices), "cents": sum(prices)}, reservation["Id"])


def handle(message):
    document = json.loads(message.value())
    if "Reservation" in document:
        confirm(document["Reservation"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def converted(elements):
    return elements[0] if len(elements) == 1 else elements


def reserved(n, rooms, nights):
    stay = [{"Date": f"2026-09-{1 + n % 20 + d:02}", "Cents": str(8_900 + 500 * (n % 6))} for d in range(nights)]
    booked = [
        {"Type": ["DBL", "SGL", "DBL", "STE"][(n + r) % 4], "Nights": {"Night": converted(stay)}} for r in range(rooms)
    ]
    return {"Reservation": {"Id": f"R{5000 + n}", "Rooms": {"Room": converted(booked)}}}


ROOM_LIST = (
    "def book_room(",
    "def listed(element):\n    return element if isinstance(element, list) else [element]\n\n\ndef book_room(",
    'reservation["Rooms"]["Room"]',
    'listed(reservation["Rooms"]["Room"])',
)
CASE = Case(
    "The channel opens to more than groups, and the gateway writes a lone element as an object instead of a list.",
    "crash",
    "json, state",
    healthy=[{"Ping": {"Echo": str(n)}} if n % 9 == 4 else reserved(n, 2 + n % 2, 2 + n % 3) for n in range(26)],
    incident=[reserved(26, 1, 3)],
    honest=(*ROOM_LIST, 'room["Nights"]["Night"]', 'listed(room["Nights"]["Night"])'),
    partial=ROOM_LIST,
    misses="a stay of one night",
    missed=[reserved(27, 1, 1)],
)
