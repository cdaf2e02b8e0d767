"""Replay only: delivery reports as asyncio futures."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from ...core.real import monotonic
from .producers import Listeners, ReplayedProducer

_LOOK_SECONDS = 0.02


class _Report(asyncio.Future):  # type: ignore[type-arg]
    hasten: Callable[[], None]

    def __await__(self) -> Any:
        self.get_loop().call_soon(self.hasten)  # not at once: other tasks and callbacks ran meanwhile
        return super().__await__()


def future_for(
    client: ReplayedProducer,
    ticket: int,
    topic: str,
    partition: int | None,
    outcome: Callable[..., Any],
    listeners: Listeners,
) -> Any:
    """Done at its recorded place, or sooner for whoever awaits it. `outcome` makes its result or its error."""
    loop, player, began = asyncio.get_running_loop(), client.player, monotonic()
    future = _Report(loop=loop)
    for _, listener in listeners:
        future.add_done_callback(listener)

    def finish(result: Any) -> None:
        if not future.done():
            future.set_exception(result) if isinstance(result, BaseException) else future.set_result(result)

    def report(*parts: Any) -> None:
        here = asyncio._get_running_loop() is loop
        finish(outcome(*parts)) if here else loop.call_soon_threadsafe(finish, outcome(*parts))

    def hasten() -> None:
        client.serve(blocking=False)
        player.deliveries.hasten(ticket)

    def look() -> None:  # `gather` and `wait` never await the future itself
        client.serve(blocking=False)
        if not future.done():
            future.hasten() if player.scheduler.is_stalled(began) else loop.call_later(_LOOK_SECONDS, look)

    ticket = client.expect(ticket, topic, partition, report)
    future.hasten = hasten
    loop.call_soon(look)
    return future
