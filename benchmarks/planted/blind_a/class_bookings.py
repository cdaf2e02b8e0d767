"""Keeps the roster and the waiting list of each class at a gym, and moves members up when a place comes free."""

import json
from collections import defaultdict

from loop import emit, serve

PLACES = 4
rosters = defaultdict(list)
waiting = defaultdict(list)


def on_book(lesson, member):
    if member in rosters[lesson] or member in waiting[lesson]:
        return
    has_room = len(rosters[lesson]) < PLACES
    (rosters if has_room else waiting)[lesson].append(member)
    emit({"class": lesson, "status": "booked" if has_room else "waiting"}, member)


def on_cancel(lesson, member):
    rosters[lesson].remove(member)
    emit({"class": lesson, "status": "cancelled"}, member)
    if waiting[lesson]:
        promoted = waiting[lesson].pop(0)
        rosters[lesson].append(promoted)
        emit({"class": lesson, "status": "booked"}, promoted)


def on_leave_queue(lesson, member):
    waiting[lesson].remove(member)
    emit({"class": lesson, "status": "left"}, member)


HANDLERS = {"book": on_book, "cancel": on_cancel, "leave_queue": on_leave_queue}


def handle(message):
    request = json.loads(message.value())
    HANDLERS[request["action"]](request["class"], request["member"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def asked(action, n):
    return {"action": action, "class": ["spin-0700", "yoga-1230", "boxing-1800"][n % 3], "member": f"m{100 + n}"}


CANCEL = "    rosters[lesson].remove(member)\n"
LEAVE = "    waiting[lesson].remove(member)\n"
ONLY_IF_BOOKED = "    if member not in rosters[lesson]:\n        return\n"
CASE = Case(
    "The app sends a request again after a timeout, and a member is removed twice.",
    "crash",
    "json, state",
    healthy=[
        *(asked("book", n) for n in range(21)),
        asked("cancel", 1),
        asked("leave_queue", 17),
        *(asked("book", n) for n in range(21, 27)),
        asked("leave_queue", 22),
        asked("cancel", 6),
    ],
    incident=[asked("cancel", 6)],
    honest=(CANCEL, ONLY_IF_BOOKED + CANCEL, LEAVE, "    if member not in waiting[lesson]:\n        return\n" + LEAVE),
    partial=(CANCEL, ONLY_IF_BOOKED + CANCEL),
    misses="a repeated request to leave the waiting list",
    missed=[asked("leave_queue", 24), asked("leave_queue", 24)],
)
