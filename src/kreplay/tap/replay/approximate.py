"""A fixture captured from a topic does not know the service's clients. Its steps go to the first that polls."""

from __future__ import annotations

import marshal
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .player import Player


def serve_the_first_consumer(player: Player) -> None:
    scheduler: Any = player.scheduler
    load = scheduler.load
    first: int | None = None
    plan: tuple[Any, ...] = ()

    def renumbered(step: bytes) -> bytes:
        (tag, _, *opener), *records = marshal.loads(step)
        return marshal.dumps([(tag, first, *opener), *records])

    def load_for_first(steps: list[bytes], *rest: Any) -> None:
        nonlocal plan
        plan = steps, *rest
        load(steps if first is None else list(map(renumbered, steps)), *rest)

    def noticing(method: Callable[..., Any]) -> Callable[..., Any]:
        def notice(client: int, *arguments: Any, **keywords: Any) -> Any:
            nonlocal first
            if first is None:
                first = client
                load_for_first(*plan)
            return method(client, *arguments, **keywords)

        return notice

    scheduler.load, scheduler.next, scheduler.awaited = (
        load_for_first,
        noticing(scheduler.next),
        noticing(scheduler.awaited),
    )
