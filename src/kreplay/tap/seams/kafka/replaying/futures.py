"""Delivery reports as asyncio futures, for aiokafka and confluent-kafka's `AIOProducer`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from ....core import waiting
from ....core.real import monotonic
from ..in_flight import Listeners
from .producer import ReplayedProducer, Report, Sent

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Background

_CHECK_SECONDS = 0.02


class _DeliveryFuture(asyncio.Future[Any]):
    hasten: Callable[[], None]
    background: Background

    def __await__(self) -> Generator[Any, None, Any]:
        if self.background.waiters:
            yield from waiting.run_async(self.background.serve()).__await__()
        self.get_loop().call_soon(self.hasten)  # not at once, since other tasks ran before the real report came
        return (yield from super().__await__())


def future_for(
    producer: ReplayedProducer, sent: Sent, outcome: Callable[[Report], object], listeners: Listeners
) -> asyncio.Future[Any]:
    """The future is done at the report's recorded place, or sooner if the build waits for it.

    `outcome` turns the report into the future's result, or into its exception.
    """
    loop, player, began = asyncio.get_running_loop(), producer.player, monotonic()
    future = _DeliveryFuture(loop=loop)
    for _kind, listener in listeners:
        future.add_done_callback(listener)

    def finish(result: object) -> None:
        if future.done():
            return
        if isinstance(result, BaseException):
            future.set_exception(result)
        else:
            future.set_result(result)

    def on_report(report: Report) -> None:
        if asyncio._get_running_loop() is loop:
            finish(outcome(report))
        else:
            loop.call_soon_threadsafe(finish, outcome(report))

    def hasten() -> None:
        producer.serve(blocking=False)
        player.deliveries.hasten(ticket)

    def check() -> None:
        """`gather` and `wait` never await the future itself. That the replay stands still shows that they wait."""
        producer.serve(blocking=False)
        if future.done():
            return
        if player.scheduler.is_stalled(began):
            hasten()
        else:
            loop.call_later(_CHECK_SECONDS, check)

    ticket = producer.expect(sent, future, on_report)
    future.hasten, future.background = hasten, player.background
    loop.call_soon(check)
    return future
