"""The seam for units of work: what the build gives to a `ThreadPoolExecutor`, and the asyncio tasks that it starts.

`core.units` describes the records. `replay.unit_order` runs a pool's units in their recorded order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextvars import Context
from functools import partial
from types import CoroutineType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ...core import patching, real, records, units
from ...core.guard import Guard, strict_guard
from ...core.patching import Function
from ...core.units import END, IN_TASK, IN_THREAD, START, Unit

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ...core.interfaces.recording import Recording
    from ...core.interfaces.replaying import Replaying
    from ...core.interfaces.tap import Tap

Submit = Callable[[bytes, str], Unit | None]  # gets the site and the place; None if this is not to be a unit

_GUARD, _POOLS = "units", "concurrent.futures.thread"
_START_SECONDS = 1.0  # how long a `cancel` waits for a unit that the recorded run did start


def record(recorder: Recording) -> None:
    guard, sink, numbers = recorder.guard(_GUARD), recorder.sink, itertools.count(1)

    def submit(site: bytes, place: str) -> Unit | None:
        if not sink.polled or sink.stopped or sink.inside_call:
            return None
        sink.enable_unit_tagging()
        unit = Unit(next(numbers), place)
        sink.put(records.read(units.SUBMIT.encode(), site, unit.number))
        return unit

    def begin(unit: Unit) -> None:
        sink.put(records.read(units.UNIT.encode(), START.encode(), unit.number))
        units.of_thread[real.get_ident()] = unit

    def end(unit: Unit, outcome: str) -> None:
        sink.put(records.read(units.UNIT.encode(), END.encode(), unit.number))
        note_over(unit, outcome)

    def note_over(unit: Unit, outcome: str) -> None:
        sink.put(units.over_record(unit, outcome))

    def run_unit(unit: Unit, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
        guard.run(begin, unit)
        outcome = units.FAILED
        try:
            result, outcome = function(*arguments, **keywords), units.SUCCEEDED
            return result
        finally:
            unit.is_over = True
            guard.run(end, unit, outcome)

    def submit_to_pool(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        if (unit := _unit_for(recorder, submit, arguments)) is not None:
            pool, function, *rest = arguments
            arguments = pool, partial(run_unit, unit, function), *rest
        return original(*arguments, **keywords)

    patching.on_import(
        _POOLS, lambda module: patching.wrap(module.ThreadPoolExecutor, "submit", guard)(submit_to_pool), guard
    )
    _patch_tasks(recorder, guard, submit, partial(guard.run, note_over))


def replay(player: Replaying) -> None:
    def submit(site: bytes, place: str) -> Unit | None:
        return player.units.submit(site.decode(), place) if player.step_number else None

    patching.on_import(_POOLS, partial(_replay_pools, player, submit))
    _patch_tasks(player, strict_guard(_GUARD), submit, lambda *_: None)


def _replay_pools(player: Replaying, submit: Submit, module: Any) -> None:
    order = player.units

    class Work:
        def __init__(self, unit: Unit, function: Function) -> None:
            self.unit, self.function = unit, function

        def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
            order.await_mark(START)
            try:
                return self.function(*arguments, **keywords)
            finally:
                order.await_mark(END)

    @patching.wrap(module.ThreadPoolExecutor, "submit")
    def _(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        if (unit := _unit_for(player, submit, arguments)) is None:
            return original(*arguments, **keywords)
        pool, function, *rest = arguments
        was_started = order.has_records(unit)
        future = original(pool, Work(unit, function), *rest, **keywords)
        if was_started:
            future.cancel = partial(_cancel_once_started, future)
        return future

    @patching.wrap(module._WorkItem, "run")
    def _(original: Function, item: Any, /, *arguments: Any) -> None:
        """This also covers setting the future's result, and so its callbacks."""
        work = item.fn if hasattr(item, "fn") else item.task[0]  # the second is from Python 3.14 on
        if not isinstance(work, Work):
            original(item, *arguments)
            return
        units.of_thread[real.get_ident()] = work.unit
        try:
            if not order.has_records(work.unit):  # the recorded run may have cancelled it, so that must stay possible
                order.await_mark(START)
            original(item, *arguments)
        finally:
            order.leave()


def _cancel_once_started(future: Future[object]) -> bool:
    """Whether a worker takes a unit before it is cancelled is a race, and in the recorded run the worker won."""
    deadline = real.monotonic() + _START_SECONDS
    while not (future.running() or future.done()) and real.monotonic() < deadline:
        real.sleep(0.001)
    return type(future).cancel(future)


def _unit_for(tap: Tap, submit: Submit, arguments: tuple[Any, ...]) -> Unit | None:
    """`arguments` are those of `ThreadPoolExecutor.submit`, with the pool first."""
    # A pool of interpreters is a subclass, and has to pickle the function.
    if len(arguments) < 2 or any(cls.__name__ == "InterpreterPoolExecutor" for cls in type(arguments[0]).__mro__):
        return None
    site = _site_of(tap, arguments[1])
    return None if site is None else submit(site, IN_THREAD)


def _site_of(tap: Tap, function: Any) -> bytes | None:
    """Of the build's function that this callable runs, if it shows one."""
    if type(function) is FunctionType:
        wrapped = vars(function).get("__wrapped__")
        return tap.sites.of_function(function.__code__) or (wrapped and _site_of(tap, wrapped))
    if type(function) is MethodType:
        return _site_of(tap, function.__func__)
    if type(function) is partial:  # `asyncio.to_thread` passes the function as the argument of `Context.run`
        return _site_of(tap, function.func) or _site_of(tap, next(iter(function.args), None))
    return None


def _patch_tasks(tap: Tap, guard: Guard, submit: Submit, on_over: Callable[[Unit, str], object]) -> None:
    def end_task(unit: Unit, task: Any) -> None:
        unit.is_over = True
        has_raised = getattr(task, "_exception", None) is not None  # `exception()` would count as retrieving it
        on_over(unit, units.FAILED if has_raised else units.CANCELLED if task.cancelled() else units.SUCCEEDED)

    def create_task(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        coroutine = arguments[1] if len(arguments) > 1 else None
        site = tap.sites.of_function(coroutine.cr_code) if type(coroutine) is CoroutineType else None
        unit = submit(site, IN_TASK) if site and keywords.get("context") is None else None
        if unit is None:
            return original(*arguments, **keywords)
        token = units.of_task.set(unit)  # the new task copies the context
        try:
            task = original(*arguments, **keywords)
        finally:
            units.of_task.reset(token)
        task.add_done_callback(partial(end_task, unit), context=Context())  # or it would count as the submitter's
        return task

    def patch(class_name: str, module: object) -> None:
        patching.wrap(getattr(module, class_name), "create_task", guard)(create_task)

    patching.on_import("asyncio.base_events", partial(patch, "BaseEventLoop"), guard)
    patching.on_import("uvloop", partial(patch, "Loop"), guard)
