"""Counts where listeners stop in each podcast episode, in tenths of its length, and publishes the curve."""

import json

from loop import emit, serve

PARTS = 10
episodes = {}


def on_published(event):
    episodes[event["episode"]] = {"seconds": event["seconds"], "stops": [0] * PARTS}


def still_listening(stops):
    total = sum(stops)
    return [round(100 * sum(stops[part:]) / total) for part in range(PARTS)]


def on_stopped(event):
    episode = episodes.get(event["episode"])
    if episode is None:
        return
    part = int(PARTS * event["position"] / episode["seconds"])
    episode["stops"][part] += 1
    emit({"listens": sum(episode["stops"]), "curve": still_listening(episode["stops"])}, event["episode"])


def handle(message):
    event = json.loads(message.value())
    if event["type"] == "published":
        on_published(event)
    elif event["type"] == "stopped":
        on_stopped(event)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def stopped(n, position):
    return {"type": "stopped", "episode": f"ep{n % 3}", "position": position, "player": "app" if n % 4 else "web"}


LENGTHS = [1800, 2712, 945]
COUNT = '    episode["stops"][part] += 1\n'
CASE = Case(
    "A player reports a stop at the very end, which is past the last tenth.",
    "crash",
    "json, state",
    healthy=[
        *({"type": "published", "episode": f"ep{n}", "seconds": seconds} for n, seconds in enumerate(LENGTHS)),
        *(stopped(n, n * 419 % LENGTHS[n % 3]) for n in range(31)),
    ],
    incident=[stopped(31, 2712)],
    honest=(COUNT, "    part = max(0, min(part, PARTS - 1))\n" + COUNT),
    partial=(COUNT, '    if event["position"] == episode["seconds"]:\n        part = PARTS - 1\n' + COUNT),
    misses="a position past the end, as inserted adverts cause",
    missed=[stopped(33, 1845)],
)
