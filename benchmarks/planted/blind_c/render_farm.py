"""Queues render jobs by priority and deadline, and hands the most urgent one to each machine that falls idle."""

import heapq
import json

from loop import emit, serve

queue = []
cancelled = set()


def on_submitted(job):
    heapq.heappush(queue, (-job["priority"], job["deadline"], job))
    emit({"state": "queued", "queued": len(queue)}, job["id"])


def on_cancelled(event):
    cancelled.add(event["id"])


def on_idle(event):
    while queue:
        job = heapq.heappop(queue)[-1]
        if job["id"] not in cancelled:
            emit({"state": "running", "machine": event["machine"], "frames": job["frames"]}, job["id"])
            return


HANDLERS = {"submitted": on_submitted, "cancelled": on_cancelled, "idle": on_idle}


def handle(message):
    event = json.loads(message.value())
    HANDLERS[event["type"]](event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def job(n, priority, deadline, frames):
    return {"type": "submitted", "id": f"job-{n}", "priority": priority, "deadline": deadline, "frames": frames}


def usual(n):
    return job(n, 1 + n % 3, 1_783_000_000 + 1800 * n, 24 * (1 + n % 7))


def idle(count):
    return [{"type": "idle", "machine": f"node-{n % 4}"} for n in range(count)]


CASE = Case(
    "Two jobs tie on priority and deadline, so the heap compares the jobs themselves.",
    "crash",
    "json, state",
    healthy=[
        *(usual(n) for n in range(10)),
        {"type": "cancelled", "id": "job-5"},
        *idle(6),
        *(usual(n) for n in range(10, 18)),
        *idle(5),
        job(18, 5, 1_783_050_000, 240),
    ],
    incident=[job(19, 5, 1_783_050_000, 96)],
    honest=(
        "import json\n",
        "import itertools\nimport json\n",
        "queue = []\n",
        "queue = []\narrivals = itertools.count()\n",
        'job["deadline"], job)',
        'job["deadline"], next(arrivals), job)',
    ),
    partial=('job["deadline"], job)', 'job["deadline"], job["frames"], job)'),
    misses="tied jobs of the same length",
    missed=[job(20, 5, 1_783_050_000, 96)],
)
