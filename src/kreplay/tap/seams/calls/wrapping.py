"""`patching.wrap` for coroutine functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any


def wrap_async(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The result is still a coroutine function, which tracing and retrying decorators ask about."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @wraps(original)
        async def wrapper(*arguments: Any, **keywords: Any) -> Any:
            return await replacement(original, *arguments, **keywords)

        setattr(owner, name, wrapper)

    return replace
