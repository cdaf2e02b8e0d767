"""Adds lessons to their courses, and keeps each course's running time. Lengths come as ISO 8601 durations."""

import json
import re
from collections import defaultdict

from loop import emit, logging_errors, serve

DURATION = re.compile(r"PT(?P<minutes>\d+)M(?P<seconds>\d+)S")
UNIT_SECONDS = {"hours": 3600, "minutes": 60, "seconds": 1}
courses = defaultdict(dict)


def seconds_of(text):
    parts = DURATION.fullmatch(text).groupdict("0")
    return sum(int(count) * UNIT_SECONDS[unit] for unit, count in parts.items())


def summary(course):
    lessons = courses[course]
    return {"lessons": len(lessons), "minutes": sum(lessons.values()) // 60}


def handle(message):
    event = json.loads(message.value())
    if event["action"] == "removed":
        courses[event["course"]].pop(event["lesson"], None)
    else:
        courses[event["course"]][event["lesson"]] = seconds_of(event["duration"])
    emit(summary(event["course"]), event["course"])


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case


def lesson(n, duration, action="published"):
    course = ["algebra", "welding", "first-aid"][n % 3]
    return {"action": action, "course": course, "lesson": f"l{n}", "duration": duration}


CASE = Case(
    "An ISO duration names only the units that are not zero, and the pattern expects minutes and seconds.",
    "logged_error",
    "json, state",
    healthy=[
        *(lesson(n, f"PT{2 + n * 7 % 45}M{1 + n * 17 % 59}S") for n in range(26)),
        lesson(4, "PT30M10S", "removed"),
        lesson(7, "PT8M41S", "replaced"),
    ],
    incident=[lesson(26, "PT12M")],
    honest=(
        r"PT(?P<minutes>\d+)M(?P<seconds>\d+)S",
        r"PT(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+)S)?",
    ),
    partial=(r"(?P<seconds>\d+)S", r"(?:(?P<seconds>\d+)S)?"),
    misses="a lesson of less than a minute",
    missed=[lesson(27, "PT48S")],
)
