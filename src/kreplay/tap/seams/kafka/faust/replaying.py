"""Serves the recorded polls to Faust. Its consumer thread and its agents run as usual."""

from __future__ import annotations

import asyncio
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ....core import patching, waiting
from ....core.base import Request
from ..common import SEAM, Function, request_for
from ..python_clients import Batch, allow_named_tuples
from ..replaying.offline import does_nothing
from . import common

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_SETTLES_MOST = 1_000  # an agent may never be idle


def install(player: Replaying, driver: Any) -> None:
    thread_class = driver.AIOKafkaConsumerThread
    patching.on_import("faust.types.tuples", partial(allow_named_tuples, "faust"))

    def restore_tables(has_tables: bool) -> None:
        if has_tables:
            player.incomplete("the content of Faust's tables, which no snapshot holds")

    player.state_hooks[common.TABLES_HOOK] = bool, restore_tables
    player.state_hooks[common.UNACKNOWLEDGED_HOOK] = lambda: None, lambda _: None

    @patching.wrap(thread_class, "subscribe")
    async def _(original: Function, thread: Any, topics: object) -> None:
        """The group answers with the recorded assignment. Faust polls only once it has that."""
        if any(
            not str(table._store or thread.app.conf.store).startswith("memory") for table in thread.app.tables.values()
        ):
            player.incomplete("the content of Faust's tables, of which only those in memory are recorded")
        await original(thread, topics)
        if (call := player.look_up(Request(SEAM, common.ASSIGNMENT, []))) is not None:
            partitions, user_data = player.answer(call)
            thread.app.assignor.on_assignment(SimpleNamespace(assignment=partitions, user_data=user_data))
        asyncio.run_coroutine_threadsafe(thread._consumer._kreplay.make_pending_callbacks(), thread.thread_loop)

    @patching.wrap(driver.ConsumerRebalanceListener, "on_partitions_revoked")
    def _(original: Function, listener: object, revoked: object) -> object:
        if player.scheduler.started:  # Faust would wait for the poll that is making this callback
            player.incomplete("a rebalance after Faust's first poll, which cannot be replayed")
        return original(listener, revoked)

    @patching.wrap(thread_class, "getmany")
    async def _(_original: Function, thread: Any, active_partitions: Any, timeout: float) -> Batch:
        await _let_agents_finish()
        batch: Batch = await thread._consumer._kreplay.poll(None) or {}
        if active_partitions is not None and not batch.keys() <= set(active_partitions):
            player.incomplete("the partitions that Faust was assigned between its start and the window")
        return batch

    def answer(name: str, _original: Function, _self: object, /, *arguments: Any, **keywords: Any) -> object:
        request = request_for(name, arguments, keywords)
        return player.answer(player.look_up(request, earlier=True) or player.unanswered(request))

    for cls, name in common.metadata_questions(driver):
        patching.wrap(cls, name)(partial(answer, common.operation(cls, name)))

    @patching.wrap(driver.Transport, "_create_topic")
    async def _(_original: Function, /, *_arguments: object, **_keywords: object) -> None:
        pass

    for name in ("verify_event_path", "verify_recovery_event_path", "close"):  # they look into aiokafka's network parts
        patching.wrap(thread_class, name)(does_nothing)


async def _let_agents_finish() -> None:
    """Faust polls again as soon as a batch is queued, and a large one takes many turns of the loop."""
    for _ in range(_SETTLES_MOST):
        await waiting.settle_loop()
        if waiting.is_loop_idle():
            return
