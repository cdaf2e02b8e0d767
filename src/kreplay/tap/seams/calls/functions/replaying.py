"""Answers the functions that the user named. None of them runs."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from ....core import boundaries
from ....core.base import Request
from ....core.recorded import Call
from ..boundary.common import Boundary, Invocation
from ..boundary.replay import BoundaryReplayer, declared
from .common import HANDLE, SAME_INSTANCE, STREAM, Effects, Named

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


async def _asynchronous(items: Iterator[object]) -> AsyncIterator[object]:
    for item in items:
        yield item


class _FunctionReplayer(BoundaryReplayer):
    def __init__(self, player: Replaying, boundary: Boundary) -> None:
        super().__init__(player, boundary)
        self._empty: dict[int, object] = {}  # by id: the instances whose `__init__` has not run
        self._watched: set[type] = set()

    def _leave_empty(self, instance: object) -> None:
        """If the build reads an attribute that this instance lacks, that is a gap in the recording and no bug."""
        self._empty[id(instance)], cls = instance, type(instance)
        if cls in self._watched:
            return
        self._watched.add(cls)
        inherited = getattr(cls, "__getattr__", None)

        def __getattr__(owner: object, name: str) -> Any:
            if id(owner) in self._empty and not name.startswith("__"):
                self.player.incomplete(f"the attribute {name} of a {cls.__name__}, of which only calls are recorded")
            return inherited(owner, name) if inherited else object.__getattribute__(owner, name)

        cls.__getattr__ = __getattr__  # type: ignore[attr-defined]

    def result_of(self, call: Invocation, recorded: Call) -> Any:
        if call.method.name == "__init__":
            self._leave_empty(call.arguments[0])
        data = json.loads(recorded.answer)
        if isinstance(data, dict) and STREAM in data:
            items, cut, is_async = self.player.value(json.dumps(data[STREAM]), f"the items of {recorded.operation}")
            stream = self._items(recorded, items, cut)
            return _asynchronous(stream) if is_async else stream
        if isinstance(data, dict) and HANDLE in data and isinstance(self.boundary, Named):
            return self._handle(self.boundary, call, str(data[HANDLE]))
        return self.value_of(recorded)

    def _items(self, recorded: Call, items: list[object], cut: object) -> Iterator[object]:
        yield from items
        self.read_past_the_end(recorded, cut)

    def _handle(self, named: Named, call: Invocation, name: str) -> object:
        if name == SAME_INSTANCE:
            return call.arguments[0]
        if (cls := named.handle_class(name)) is None:
            self.player.incomplete(f"a {name}, which this build does not have")
        try:
            handle: object = object.__new__(cls)
        except TypeError:
            self.player.incomplete(f"a {name}, which cannot be made without its library's help")
        named.remember_origin(call, handle)
        self._leave_empty(handle)
        return handle


class _EffectReplayer(_FunctionReplayer):
    def find(self, request: Request) -> Call:
        """Nothing says whether an effect reads or writes, so no answer is borrowed for one."""
        self.await_unit_turn(self._as_call(request))
        found = self.player.look_up(request) or self.supplied(self._as_call(request))
        return found or self.player.unanswered(request)

    def effect(self, name: str, arguments: object, perform: Callable[[], Any], asynchronous: bool) -> Any:
        call = self.begin(Effects.method, (name, arguments), {})
        if call is None:
            return perform()
        return self.answer_async(call) if asynchronous else self.answer(call)


def install(player: Replaying) -> None:
    player.effect = _EffectReplayer(player, Effects(player)).effect
    named = Named(player)
    wrapper = _FunctionReplayer(player, named).wrapper
    for text in declared(player):
        if ":" in text:  # the others are kreplay's own
            named.patch_on_import(boundaries.parse(text), wrapper)
