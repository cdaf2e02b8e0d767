"""Keeps an order book for each contract from price-level updates, and publishes its best bid and ask as they change."""

import json
from collections import defaultdict

from loop import emit, serve

books = defaultdict(lambda: {"bid": {}, "ask": {}})
published = {}


def apply(book, update):
    if update["type"] == "snapshot":
        book["bid"], book["ask"] = dict(update["bids"]), dict(update["asks"])
    elif update["size"] == 0:
        book[update["side"]].pop(update["price"], None)
    else:
        book[update["side"]][update["price"]] = update["size"]


def quote(book):
    bid = max(book["bid"])
    ask = min(book["ask"])
    return {"bid": bid, "bid_size": book["bid"].get(bid), "ask": ask, "ask_size": book["ask"].get(ask)}


def handle(message):
    update = json.loads(message.value())
    contract = update["contract"]
    apply(books[contract], update)
    best = quote(books[contract])
    if best != published.get(contract):
        published[contract] = best
        emit(best, contract)


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


def snapshot(contract, middle, depth):
    bids, asks = ([[middle + sign * k, 10 * k] for k in range(1, depth + 1)] for sign in (-1, 1))
    return {"type": "snapshot", "contract": contract, "bids": bids, "asks": asks}


def level(contract, side, price, size):
    return {"type": "level", "contract": contract, "side": side, "price": price, "size": size}


def traffic(n):
    side, sign = [("bid", -1), ("ask", 1)][n % 2]
    return level("WHEAT-MAR", side, 2200 + sign * (1 + n % 3), n * 7 % 5 * 5)


BID = ('max(book["bid"])', 'max(book["bid"], default=None)')
CASE = Case(
    "The last order on one side of a thin book is withdrawn.",
    "crash",
    "json, state",
    healthy=[
        snapshot("WHEAT-MAR", 2200, 4),
        snapshot("OATS-DEC", 1640, 1),
        snapshot("RYE-SEP", 1815, 1),
        *(traffic(n) for n in range(28)),
        level("OATS-DEC", "bid", 1639, 4),
    ],
    incident=[level("OATS-DEC", "bid", 1639, 0)],
    honest=(*BID, 'min(book["ask"])', 'min(book["ask"], default=None)'),
    partial=BID,
    misses="a book without asks",
    missed=[level("RYE-SEP", "ask", 1816, 0)],
)
