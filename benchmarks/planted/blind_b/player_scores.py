"""Keeps the best score of each registered player on each level of a game. The key is the player's number."""

import json

from loop import dead_lettering, emit, serve

LEAGUES = 4
best = {}


def player_of(message):
    return int(message.key())


def points_of(result):
    bonus = max(120 - result["seconds"], 0) * 5
    return result["coins"] * 10 + bonus


def handle(message):
    result = json.loads(message.value())
    if not result["finished"]:
        return
    player, points = player_of(message), points_of(result)
    if points > best.get((player, result["level"]), 0):
        best[player, result["level"]] = points
        emit({"league": player % LEAGUES, "level": result["level"], "points": points}, str(player))


if __name__ == "__main__":
    serve(dead_lettering(handle))

# The case. Nothing from here on is in a build.
from case import Case, record


def played(n, key):
    return record({"level": 1 + n % 3, "finished": n % 7 != 5, "coins": n * 11 % 40, "seconds": 50 + n * 17 % 110}, key)


PLAYER = "    player, points = "
CASE = Case(
    "The game opens to players without an account, whose keys are not numbers.",
    "dead_letter",
    "key, json, state",
    healthy=[played(n, b"%d" % (48_100 + n % 5 * 37)) for n in range(34)],
    incident=[played(34, b"guest-7f3a")],
    honest=(PLAYER, '    if not (message.key() or b"").isdigit():\n        return\n' + PLAYER),
    partial=(PLAYER, '    if message.key().startswith(b"guest-"):\n        return\n' + PLAYER),
    misses="a key from a demonstration console",
    missed=[played(35, b"kiosk-012")],
)
