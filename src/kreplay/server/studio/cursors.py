"""Cuts a list into pages, and makes and reads their cursors."""

import base64
import json
from collections.abc import Callable, Iterable
from typing import TypeVar

from kreplay.model import limits
from kreplay.model.errors import UsageError
from kreplay.server.jobs.store import JsonObject

Item = TypeVar("Item")
_PAGE_BYTES = 8 * limits.MIB


def position_of(cursor: str, listing: str) -> str | None:
    """Decodes a cursor. It only holds a position in a list, so a forged one gives no extra access."""
    if not cursor:
        return None
    try:
        name, _, position = base64.urlsafe_b64decode(cursor + "==").decode().partition(" ")
    except ValueError:
        name = position = ""
    if name != listing or not position:
        raise UsageError("the cursor does not belong to this list", "Pass `next_cursor` as it came, or leave it out.")
    return position


def take_page(
    found: Iterable[Item], limit: int, show: Callable[[Item], JsonObject]
) -> tuple[list[JsonObject], Item | None]:
    """Returns one page, cut short if its items are large, and its last item if more follow."""
    items: list[JsonObject] = []
    size, last = 0, None
    for item in found:
        if len(items) == limit or size > _PAGE_BYTES:
            return items, last
        items.append(show(item))
        size, last = size + len(json.dumps(items[-1])), item
    return items, None


def page_of(
    listing: str, found: Iterable[tuple[str, Item]], limit: int, show: Callable[[Item], JsonObject]
) -> JsonObject:
    items, last = take_page(found, limit, lambda pair: show(pair[1]))
    cursor = base64.urlsafe_b64encode(f"{listing} {last[0]}".encode()).decode().rstrip("=") if last else None
    return {"items": items, "next_cursor": cursor}
