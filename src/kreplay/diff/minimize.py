"""Finds a small subsequence for which a predicate still holds. It knows nothing of what the items are."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimize(items: Sequence[Item], holds: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """Delta debugging. `holds(items)` must be true; no single item can then be removed from the result.

    The last items tend to matter most, so this first looks for the shortest suffix that holds.
    """
    size = 0
    while size < len(items) and not holds(items[len(items) - size :]):
        size = max(1, 2 * size)
    kept = list(items[max(0, len(items) - size) :])
    chunk = max(1, len(kept) // 2)
    while kept:
        before, start = len(kept), 0
        while start < len(kept):
            if holds(rest := kept[:start] + kept[start + chunk :]):
                kept = rest
            else:
                start += chunk
        if chunk == 1 and len(kept) == before:
            break
        chunk = max(1, min(chunk, len(kept)) // 2)
    return kept
