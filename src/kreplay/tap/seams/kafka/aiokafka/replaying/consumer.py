"""`AIOKafkaConsumer` in replay. Each `getone` and `getmany` is a poll; iterating calls `getone`."""

from __future__ import annotations

import asyncio
import inspect
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .....core import patching, units, waiting
from .....core.base import Request
from .....core.recorded import Callback
from .....core.units import Unit
from ...common import SEAM, Arguments, Function, Keywords, Settings, named_as
from ...python_clients import DESERIALIZERS, Batch, subscription
from ...replaying.client import UNKNOWN, answer_calls
from ...replaying.offline import Methods, Offline, methods_of
from ...replaying.python_clients import PythonConsumer, stay_in_place
from ..common import deserialize

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_TIMERS_SKIPPED_MOST = 100
_NETWORK_PARTS = ("_client", "_coordinator", "_fetcher")


class AiokafkaConsumer(PythonConsumer):
    def __init__(self, player: Replaying, instance: Any, settings: Settings, library: Any, methods: Methods) -> None:
        super().__init__(player, instance, settings, library, instance._subscription)
        self._methods = methods
        self._attributes = {name: value for name, value in vars(instance).items() if name not in _NETWORK_PARTS}
        self._deserializers = {name: settings[name] for name in DESERIALIZERS if settings.get(name)}
        self._record_fields = tuple(inspect.signature(library.ConsumerRecord).parameters)
        self._is_started = False
        self._overtaken_listener: object = None  # its task, to which the loop holds only a weak reference

    def offline(self, subscription_state: Any) -> Offline:
        attributes = self._attributes | {"_subscription": subscription_state, "_closed": self.closed}
        if self._is_started:
            attributes["_fetcher"] = Offline({}, seek_to=subscription_state.seek)
        else:
            attributes |= {"_fetcher": None, "_coordinator": None}
        return Offline(self._methods, **attributes)

    def check(self, name: str, arguments: Arguments, keywords: Keywords) -> None:
        super().check(name, arguments, keywords)
        if self.closed and name == "commit":  # the broker's answer to a member that has left
            raise self.library.errors.CommitFailedError("The consumer has been stopped")

    def carry_out(self, name: str, arguments: Arguments, keywords: Keywords, recorded: object) -> object:
        if name in ("seek_to_beginning", "seek_to_end") and recorded is UNKNOWN:
            recorded = True
        return super().carry_out(name, arguments, keywords, recorded)

    def assignment(self) -> frozenset[object]:
        return frozenset(super().assignment())

    async def start(self) -> None:
        self.check("start", (), {})
        self._is_started = self.has_joined = True
        if self.topics:  # otherwise the listener has yet to be given
            await self.make_pending_callbacks()

    async def make_pending_callbacks(self) -> None:
        self.collect_callbacks()
        while self.pending_callbacks:
            await self._call_back(self.pending_callbacks.popleft())

    async def stop(self) -> None:
        for callback in self.callbacks_at_close():
            await self._call_back(callback)
        self.close()

    async def poll(self, most: int | None) -> Batch | None:
        """None where the recording has no poll."""
        while isinstance(taken := await waiting.run_async(self.take(most, in_task=True)), Callback):
            await self._call_back(taken)
        if taken is None:
            return None
        batch = self.as_batch(taken, self._make_record)
        return deserialize(batch, stay_in_place, **self._deserializers) if self._deserializers else batch

    def _make_record(self, attributes: dict[str, Any]) -> object:
        attributes["headers"] = tuple(attributes["headers"])
        return self.library.ConsumerRecord(*map(attributes.get, self._record_fields))

    async def _call_back(self, callback: Callback) -> None:
        """Awaits the listener to its end, unless the recorded polls went on meanwhile."""
        key = self.player.key_of(Request(SEAM, units.LISTENER_OVERTAKEN, [self.number, callback.name]))
        if self.player.calls.claim(lambda call: call.key == key) is None:
            await self._run_listener(callback)
        else:
            self._overtaken_listener = asyncio.ensure_future(self._run_as_unit(callback))

    async def _run_as_unit(self, callback: Callback) -> None:
        units.of_task.set(unit := Unit(units.FIRST_LISTENER + self.number, units.IN_TASK))
        self.player.background.add_listener(unit.number)
        try:
            await self._run_listener(callback)
        finally:
            unit.is_over = True

    async def _run_listener(self, callback: Callback) -> None:
        arguments = self.callback_arguments(callback)
        try:
            if inspect.isawaitable(result := self.call_listener(callback, arguments)):
                await result
        except Exception:  # the client's coordinator, too, logs it and goes on
            sys.modules["aiokafka.consumer.group_coordinator"].log.exception("The rebalance listener failed")
        self.callback_made(callback, arguments)


def install(player: Replaying, library: Any) -> None:
    cls = library.AIOKafkaConsumer
    methods = methods_of(cls)

    @patching.wrap(cls, "__init__")
    def _(original: Function, self: Any, /, *topics: object, **settings: object) -> None:
        original(self, *topics, **settings)
        client = AiokafkaConsumer(player, self, settings, library, methods)
        self._coordinator = SimpleNamespace(member_id="", generation=-1)  # FastStream logs these
        if topics:
            client.subscribed(subscription(topics))

    def subscribe(self: Any, /, *arguments: object, **keywords: object) -> None:
        self._kreplay.subscribe(arguments, keywords)

    async def start(self: Any) -> None:
        await self._kreplay.start()

    async def stop(self: Any) -> None:
        player.tasks.stopping(self)
        await self._kreplay.stop()
        self._closed = True

    async def getone(self: Any, /, *partitions: object, **keywords: object) -> object:
        client: AiokafkaConsumer = self._kreplay
        player.tasks.polling(self)
        while True:
            client.check("getone", partitions, keywords)  # each time, since another task may stop the consumer
            if batch := await client.poll(1):
                return next(iter(batch.values()))[0]
            if batch is None:
                await waiting.settle_loop()
            else:
                await _let_time_out_come(player)

    async def getmany(self: Any, /, *partitions: object, **keywords: object) -> Batch:
        player.tasks.polling(self)
        self._kreplay.check("getmany", partitions, keywords)
        return await self._kreplay.poll(keywords.get("max_records") or self._max_poll_records) or {}

    answer_calls(cls)
    for method in (subscribe, start, stop, getone, getmany):
        setattr(cls, method.__name__, named_as(method, methods[method.__name__]))


async def _let_time_out_come(player: Replaying) -> None:
    """An empty `getone` was cancelled by its caller's time-out. Put the loop's clock forward until that happens."""
    for _ in range(_TIMERS_SKIPPED_MOST):
        await waiting.settle_loop()
        if (seconds := waiting.seconds_to_next_timer()) is None:
            return
        player.scheduler.loop_skew += seconds
        await asyncio.sleep(0)
