"""Schedules a reminder for the day before each appointment at a clinic, and moves or drops it as plans change."""

import json
from datetime import datetime, timedelta

from loop import emit, logging_errors, serve

NOTICE = timedelta(hours=24)


def send_at(event):
    return (datetime.fromisoformat(event["starts"]) - NOTICE).isoformat()


def on_booked(event):
    room = event["room"].upper()
    text = f"Your appointment is tomorrow at {event['starts'][11:16]}, room {room}."
    emit({"patient": event["patient"], "send_at": send_at(event), "text": text}, event["appointment"])


def on_moved(event):
    text = f"New time: tomorrow at {event['starts'][11:16]}, room {event['room'].upper()}."
    emit({"patient": event["patient"], "send_at": send_at(event), "text": text}, event["appointment"])


def on_cancelled(event):
    emit(None, event["appointment"])


HANDLERS = {"booked": on_booked, "moved": on_moved, "cancelled": on_cancelled}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def planned(kind, n, room):
    starts = f"2026-05-{4 + n % 12 + (7 if kind == 'moved' else 0):02}T{8 + n % 9:02}:{n % 4 * 15:02}:00+02:00"
    return {"type": kind, "appointment": f"ap{n}", "patient": f"pt{3000 + n * 7}", "starts": starts, "room": room}


def traffic(n):
    room = f"{'abc'[n % 3]}{1 + n % 7}"
    if n % 5 == 4:
        return planned("moved", n - 3, room)
    return planned("cancelled", n - 1, room) if n % 10 == 3 else planned("booked", n, room)


BOOKED = ('event["room"].upper()', '(event["room"] or "to be confirmed").upper()')
CASE = Case(
    "Appointments can now be made before a room is assigned, and their room is null.",
    "logged_error",
    "json",
    healthy=[traffic(n) for n in range(32)],
    incident=[planned("booked", 32, None)],
    honest=(*BOOKED, "event['room'].upper()", "(event['room'] or 'to be confirmed').upper()"),
    partial=BOOKED,
    misses="an appointment that is moved while it has no room",
    missed=[planned("moved", 32, None)],
)
