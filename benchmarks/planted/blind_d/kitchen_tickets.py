"""Keeps each kitchen station's queue of dishes in order, and shows the cook what is next."""

import heapq
import json
from collections import defaultdict

from loop import emit, serve

queues = defaultdict(list)


def enqueue(queue, ticket):
    heapq.heappush(queue, (ticket["due"], ticket))


def handle(message):
    event = json.loads(message.value())
    queue = queues[event["station"]]
    if event["type"] == "ordered":
        enqueue(queue, {"due": event["due"], "table": event["table"], "dish": event["dish"]})
    elif queue:
        heapq.heappop(queue)
    up_next = queue[0][-1] if queue else None
    emit({"waiting": len(queue), "next": up_next}, event["station"])


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def ordered(station, due, table, dish):
    return {"type": "ordered", "station": station, "due": f"2025-03-14T{due}", "table": table, "dish": dish}


def service(n):
    station = ["grill", "fryer", "larder"][n % 3]
    if n % 4 == 3:
        return {"type": "served", "station": station}
    dish = ["sea bass", "chips", "beet salad", "ribeye", "fritters", "terrine"][n % 6]
    return ordered(station, f"19:{n + n % 4 * 4:02}:{n * 17 % 60:02}", 1 + n * 5 % 14, dish)


ENTRY = '(ticket["due"], ticket)'
CASE = Case(
    "Two tables' dishes are due in the same second, so the heap goes on to compare the tickets themselves.",
    "crash",
    "json, state",
    healthy=[service(n) for n in range(40)],
    incident=[ordered("pastry", "20:15:00", 4, "lemon tart"), ordered("pastry", "20:15:00", 9, "sorbet")],
    honest=(
        "import json\n",
        "import itertools\nimport json\n",
        "queues = defaultdict(list)\n",
        "queues = defaultdict(list)\narrivals = itertools.count()\n",
        ENTRY,
        '(ticket["due"], next(arrivals), ticket)',
    ),
    partial=(ENTRY, '(ticket["due"], ticket["table"], ticket)'),
    misses="two dishes for one table that are due together",
    missed=[ordered("pastry", "20:15:00", 4, "soufflé")],
)
