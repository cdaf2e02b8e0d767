"""Writes cache commands for offers and vouchers, so that each entry expires no later than the deal itself."""

import json
import time

from loop import emit, logging_errors, serve

MAX_TTL = 3600


def cache(key, value, ttl):
    if ttl <= 0:
        raise ValueError(f"invalid expire time for {key}")
    emit({"command": "SETEX", "ttl": ttl, "value": value}, key)


def ttl_until(epoch):
    return min(int(epoch - time.time()), MAX_TTL)


def on_offer(deal):
    cache(f"offer:{deal['sku']}", {"percent": deal["percent"]}, ttl_until(deal["ends"]))


def on_voucher(deal):
    cache(f"voucher:{deal['code'].upper()}", {"cents": deal["cents"]}, ttl_until(deal["valid_until"]))


HANDLERS = {"offer": on_offer, "voucher": on_voucher}


def handle(message):
    deal = json.loads(message.value())
    HANDLERS[deal["type"]](deal)


if __name__ == "__main__":
    serve(logging_errors(handle))

# The case. Nothing from here on is in a build.
from case import Case

FUTURE, PAST = 4_070_000_000, 1_700_000_000  # far enough from today that the case does not age


def offer(n, ends):
    return {"type": "offer", "sku": f"sku-{n}", "percent": 5 + n % 6 * 5, "ends": ends}


def voucher(n, ends):
    return {"type": "voucher", "code": f"save{n}", "cents": 250 * (1 + n % 4), "valid_until": ends}


CASE = Case(
    "A deal has ended by the time that its message is read.",
    "logged_error",
    "json, clock",
    healthy=[(voucher if n % 3 == 1 else offer)(n, FUTURE + 86_400 * n) for n in range(30)],
    incident=[offer(30, PAST)],
    honest=(
        '        raise ValueError(f"invalid expire time for {key}")\n',
        '        emit({"command": "DEL"}, key)\n        return\n',
    ),
    partial=("def on_offer(deal):\n", 'def on_offer(deal):\n    if ttl_until(deal["ends"]) <= 0:\n        return\n'),
    misses="a voucher that has run out",
    missed=[voucher(31, PAST + 86_400)],
)
