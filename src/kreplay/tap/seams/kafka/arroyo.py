"""Arroyo. It talks to Kafka through confluent-kafka, so this seam is only for starting from a snapshot.

Arroyo builds its chain of processing strategies in `on_assign`, long before a window begins. A snapshot therefore holds
the assignment, and the data in the service's own strategies and functions. A replay has Arroyo build the chain for that
assignment, and then puts the data back. Messages that wait inside Arroyo's own strategies are named as an omission.
"""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any
from weakref import ref

from ...core import patching
from ...core.state.scopes import Unreadable
from ...core.values.shapes import instance_dict
from .common import Function

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

_HOOK, _WAITING_HOOK = "Arroyo processor {}", "Arroyo processor {}'s strategies"  # both are stored in fixtures


def record(recorder: Recording, module: Any) -> None:
    numbers = itertools.count(1)

    @patching.wrap(module.StreamProcessor, "__init__", recorder.guard("arroyo"))
    def _(original: Function, processor: object, /, *arguments: object, **keywords: object) -> None:
        original(processor, *arguments, **keywords)
        number, weak = next(numbers), ref(processor)
        recorder.state_hooks[_HOOK.format(number)] = lambda: _snapshot(recorder, weak()), lambda _: None
        recorder.state_hooks[_WAITING_HOOK.format(number)] = lambda: _waiting_messages(weak()), lambda _: None


def replay(player: Replaying, module: Any) -> None:
    numbers = itertools.count(1)

    @patching.wrap(module.StreamProcessor, "__init__")
    def _(original: Function, processor: object, /, *arguments: object, **keywords: object) -> None:
        original(processor, *arguments, **keywords)
        number = next(numbers)
        save, restore = partial(_snapshot, player, processor), partial(_restore, player, processor)
        player.state_hooks[_HOOK.format(number)] = save, restore  # a replay saves too, for its resume points
        player.state_hooks[_WAITING_HOOK.format(number)] = lambda: None, lambda _: None


def _snapshot(tap: Tap, processor: Any) -> tuple[object, ...]:
    if processor is None or processor._StreamProcessor__processing_strategy is None:
        return ()
    offsets = processor._StreamProcessor__consumer.tell()
    assignment = tuple((partition.topic.name, partition.index, offset) for partition, offset in offsets.items())
    data = {
        name: {key: value for key, value in variables.items() if _is_data(value)}
        for name, variables in ((name, _variables(holder)) for name, holder in _own_holders(tap, processor).items())
    }
    return assignment, data


def _restore(player: Replaying, processor: Any, state: tuple[Any, ...]) -> None:
    if not state:
        return
    assignment, data = state
    types = sys.modules["arroyo.types"]
    offsets = {types.Partition(types.Topic(topic), index): offset for topic, index, offset in assignment}
    processor._StreamProcessor__consumer.tell().update(offsets)
    factory, commit = processor._StreamProcessor__processor_factory, processor._StreamProcessor__commit
    processor._StreamProcessor__processing_strategy = factory.create_with_partitions(commit, offsets)
    holders = _own_holders(player, processor)
    for name, variables in data.items():
        if isinstance(holder := holders.get(name), CellType):
            if variables:
                holder.cell_contents = variables["value"]
        elif holder is not None:
            vars(holder).update(variables)
        elif variables:
            player.omit("state", f"Arroyo: {name}", "this build's strategies have nothing of that name")


def _strategies(processor: Any) -> list[object]:
    """The whole chain, from its first strategy on."""
    base = sys.modules["arroyo.processing.strategies.abstract"].ProcessingStrategy
    first = processor and processor._StreamProcessor__processing_strategy
    found = [] if first is None else [first]
    for strategy in found:
        for value in _variables(strategy).values():
            if base in type(value).__mro__ and not any(value is known for known in found):
                found.append(value)
    return found


def _own_holders(tap: Tap, processor: Any) -> dict[str, Any]:
    """The service's objects and closure variables that the chain uses, by a name that is the same in replay."""
    holders: dict[str, object] = {}
    for strategy in _strategies(processor):
        for name, holder in _holders_in(tap, strategy):
            holders[next(key for nth in itertools.count(1) if (key := f"{name} {nth}") not in holders)] = holder
    return holders


def _holders_in(tap: Tap, strategy: object) -> Iterator[tuple[str, object]]:
    functions = [value for value in _variables(strategy).values() if callable(value)]
    for value in (strategy, *functions):
        owner = value.__self__ if isinstance(value, MethodType) else value
        if isinstance(owner, FunctionType) and tap.code.name_of(owner.__code__.co_filename):
            for variable, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
                yield f"{owner.__name__}().{variable}", cell
        elif tap.code.owns_module(type(owner).__module__):
            yield type(owner).__name__, owner


def _variables(holder: object) -> dict[str, object]:
    if not isinstance(holder, CellType):
        return dict(instance_dict(holder) or {})
    try:
        return {"value": holder.cell_contents}
    except ValueError:  # the variable has no value yet
        return {}


def _is_data(value: object) -> bool:
    """False for objects that the factory rebuilds: functions, strategies and Arroyo's clients."""
    modules = (cls.__module__ for cls in type(value).__mro__)
    return not callable(value) and not any(
        name.startswith(("arroyo.processing", "arroyo.backends")) for name in modules
    )


def _waiting_messages(processor: Any) -> object:
    for strategy in _strategies(processor):
        variables = _variables(strategy)
        # An output that only waits for its delivery report and its commit leads to no further output.
        if type(variables.get("_Produce__next_step")).__name__ == "CommitOffsets":
            continue
        for name, value in variables.items() if type(strategy).__module__.startswith("arroyo.") else ():
            if (type(value) is deque or name in ("_Buffer__offsets", "_RunTask__message_carried_over")) and value:
                return Unreadable(f"the messages that wait in a {type(strategy).__name__}")
    return None
