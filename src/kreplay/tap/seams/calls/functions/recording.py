"""Records the functions that the user names."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any

from ....core import boundaries, limits, settings
from ....core.records import Data
from ....core.state.library_objects import DataCheck
from ....core.values.protobuf_types import MessageEncoder
from ....core.values.shapes import shape_of
from ..boundary.common import Boundary, Invocation
from ..boundary.record import BoundaryRecorder, declare
from ..writer import Stream, guarded
from .common import HANDLE, SAME_INSTANCE, STREAM, Effects, Named

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _Items:
    """Records the items of one generator. Its body is the inside of the call, so nothing in it is recorded."""

    def __init__(self, writer: BoundaryRecorder, call: Invocation, is_async: bool) -> None:
        self._writer, self.guard = writer, writer.guard
        self._stream = Stream(
            writer, lambda items, cut: writer.write_value(call.request, {STREAM: [items, cut, is_async]})
        )
        self._leave: Callable[[], None] | None = None

    @guarded
    def _before(self) -> None:
        self._leave = self._writer.recorder.sink.enter_call()

    def _after(self, item: object, error: BaseException | None = None) -> None:
        if self._leave is not None:
            try:
                self._leave()
            except Exception as fault:
                self.guard.fault(fault)
            self._leave = None
            self._note(item, error)

    @guarded
    def _note(self, item: object, error: BaseException | None) -> None:
        if error is None:
            self._stream.add([self._writer.result_encoder.encode(item)])
        elif isinstance(error, StopIteration | StopAsyncIteration):
            self._stream.end()
        elif isinstance(error, Exception):
            self._stream.end(self._writer.encode_error(error))

    def follow(self, real_generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        real_step, value = real_generator.send, None
        try:
            while True:
                self._before()
                try:
                    item = real_step(value)
                except StopIteration as end:
                    self._after(None, end)
                    return end.value
                except BaseException as error:
                    self._after(None, error)
                    raise
                self._after(item)
                try:
                    real_step, value = real_generator.send, (yield item)
                except BaseException as thrown:  # also the GeneratorExit of `close`
                    real_step, value = real_generator.throw, thrown
        finally:
            self._stream.settle()

    async def follow_async(self, real_generator: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        real_step: Callable[[Any], Awaitable[Any]] = real_generator.asend
        value = None
        try:
            while True:
                self._before()
                try:
                    item = await real_step(value)
                except StopAsyncIteration as end:
                    self._after(None, end)
                    return
                except BaseException as error:
                    self._after(None, error)
                    raise
                self._after(item)
                try:
                    real_step, value = real_generator.asend, (yield item)
                except BaseException as thrown:
                    real_step, value = real_generator.athrow, thrown
        finally:
            self._stream.settle()


class _ResultEncoder(MessageEncoder):
    """Also stores a library's object that holds only data. Arguments keep the form by which fixtures match them."""

    def foreign(self, value: object, depth: int) -> Data:
        room = limits.CALL_ROWS

        def charge(entries: int) -> None:
            nonlocal room
            if (room := room - entries) < 0:
                raise OverflowError

        if DataCheck(self.code, charge).is_data(value):
            return self.mutable(value, shape_of(type(value)), depth)
        return super().foreign(value, depth)


class _FunctionRecorder(BoundaryRecorder):
    def __init__(self, recorder: Recording, boundary: Boundary) -> None:
        super().__init__(recorder, boundary)
        self.result_encoder = _ResultEncoder(recorder.code)

    def write_result(self, call: Invocation, result: Any) -> Any:
        if type(result) is GeneratorType:
            return _Items(self, call, False).follow(result)
        if type(result) is AsyncGeneratorType:
            return _Items(self, call, True).follow_async(result)
        if isinstance(self.boundary, Named) and (name := self.boundary.handle_name(call, result)):
            if name != SAME_INSTANCE:
                self.boundary.remember_origin(call, result)
            self.write_value(call.request, {HANDLE: name})
            return result
        return super().write_result(call, result)

    def effect(self, name: str, arguments: object, real_function: Callable[[], Any], asynchronous: bool) -> Any:
        if asynchronous:
            return self._effect_async(name, arguments, real_function)
        if (call := self.begin(Effects.method, (name, arguments), {})) is None:
            return real_function()
        try:
            result = real_function()
        except BaseException as error:
            self.end(call, None, error)
            raise
        return self.end(call, result)

    async def _effect_async(self, name: str, arguments: object, real_function: Callable[[], Any]) -> Any:
        if (call := self.begin(Effects.method, (name, arguments), {})) is None:
            return await real_function()
        try:
            result = await real_function()
        except BaseException as error:
            self.end(call, None, error)
            raise
        return self.end(call, result)


def install(recorder: Recording) -> None:
    recorder.effect = _FunctionRecorder(recorder, Effects(recorder)).effect
    named = Named(recorder)
    wrapper = _FunctionRecorder(recorder, named).wrapper
    for text in recorder.settings.boundaries:
        try:
            target = boundaries.parse(text)
        except ValueError as problem:
            settings.warn(f"ignoring the boundary {text[:200]!r}: {problem}")
        else:
            declare(recorder, str(target))
            named.patch_on_import(target, wrapper)
