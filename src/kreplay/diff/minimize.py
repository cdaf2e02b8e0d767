"""Finds a small subsequence for which a predicate still holds. It knows nothing of what the items are."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def minimize(items: Sequence[Item], holds: Callable[[Sequence[Item]], bool]) -> list[Item]:
    """The predicate holds for `items`. Unless it runs out of budget and starts saying no, no one item of the
    result can go. What is last tends to matter most, so the shortest suffix is sought first."""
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
