"""Queues repair jobs by urgency, and gives the most urgent one to each van that comes free."""

import heapq
import json
from collections import defaultdict

from loop import emit, serve

RESPONSE_MINUTES = {"emergency": 60, "urgent": 240, "routine": 2880}
queues = defaultdict(list)


def on_reported(job):
    due = job["minute"] + RESPONSE_MINUTES[job["urgency"]]
    heapq.heappush(queues[job["district"]], (due, job))
    emit({"queued": job["id"], "due": due}, job["district"])


def on_van_free(van):
    queue = queues[van["district"]]
    if not queue:
        emit({"van": van["id"], "job": None}, van["district"])
        return
    job = heapq.heappop(queue)[-1]
    emit({"van": van["id"], "job": job["id"], "building": job["building"]}, van["district"])


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "reported":
        on_reported(event)
    elif event["type"] == "van_free":
        on_van_free(event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def reported(n, minute, urgency, district, building):
    where = {"district": district, "building": building}
    return {"type": "reported", "id": f"j{n}", "minute": minute, "urgency": urgency, **where}


def traffic(n):
    district = ["north", "south"][n % 2]
    if n % 3 == 2:
        return {"type": "van_free", "id": f"van-{n % 4}", "district": district}
    return reported(
        n, 480 + 7 * n, ["routine", "urgent", "routine", "emergency", "urgent"][n % 5], district, f"b{n % 9}"
    )


CASE = Case(
    "Two jobs are due in the same minute, and the heap goes on to compare the jobs themselves.",
    "crash",
    "json, state",
    healthy=[*(traffic(n) for n in range(33)), reported(33, 720, "emergency", "north", "b2")],
    incident=[reported(34, 720, "emergency", "north", "b7")],
    honest=(
        "import json\n",
        "import itertools\nimport json\n",
        "queues = defaultdict(list)\n",
        "queues = defaultdict(list)\narrivals = itertools.count()\n",
        "(due, job)",
        "(due, next(arrivals), job)",
    ),
    partial=("(due, job)", '(due, job["building"], job)'),
    misses="two jobs in one building that are due in the same minute",
    missed=[reported(35, 731, "emergency", "east", "b12"), reported(36, 731, "emergency", "east", "b12")],
)
