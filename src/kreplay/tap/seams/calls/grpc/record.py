"""Records gRPC. Each call gets a serializer and a deserializer of its own, which copy the bytes that pass."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import callers, limits, patching
from ....core.guard import Guard
from ....core.masking import MASK
from ....core.patching import Function
from ....core.real import get_ident
from ....core.values.leaves import encode_bytes
from ..boundary.record import BoundaryRecorder
from ..common import LARGE, UNREAD
from ..writer import guarded, observe
from .common import DESERIALIZER, METHOD, SERIALIZER, Grpc, GrpcAnswer, serialize

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording

Metadata = Iterable[tuple[str, str | bytes]] | None


class _Rpc:
    """One call under way. It is written once: when it has its status, or for a stream, when its step ends."""

    def __init__(self, writer: _GrpcRecorder, method: bytes, serializer: Any, deserializer: Any, streams: bool) -> None:
        self._writer, self.guard, self._method, self._streams = writer, writer.guard, method, streams
        self._real_serializer, self._real_deserializer = serializer, deserializer
        self.key = get_ident(), method
        self._sent: object = None
        self._messages: list[bytes] = []
        self._size = 0
        self._unwritten = [True]  # emptied in one step, since two threads may both see the call end
        if streams:
            writer.settle_at_step_end(self)

    def serialize(self, request: object) -> Any:
        self._sent = serialize(request, self._real_serializer)
        return self._sent

    def deserialize(self, data: bytes) -> Any:
        self._add(data)
        return data if self._real_deserializer is None else self._real_deserializer(data)

    @guarded
    def _add(self, data: bytes | None) -> None:
        if data is not None and self._unwritten:
            self._size += len(data)
            if self._size > limits.CALL_BODY_BYTES or len(self._messages) >= limits.CALL_ROWS:
                self._write({"cut": LARGE})
            else:
                self._messages.append(data)

    def settle(self) -> None:
        self._writer.forget(self)
        self._write({"cut": UNREAD})

    @guarded
    def end(self, code: Any, details: str | None, debug: str | None, initial: Metadata, trailing: Metadata) -> None:
        masker = self._writer.recorder.masker
        answer: GrpcAnswer = {"code": code.name, "details": masker.known(details or "")}
        if code.name != "OK":
            answer["debug"] = masker.known(debug or "")
        answer["initial"], answer["trailing"] = self._pairs(initial), self._pairs(trailing)
        self._write(answer)

    def end_with_state(self, state: Any) -> None:
        """For the sync API, whose state has no code until the call has ended."""
        if state.code is not None:
            self.end(
                state.code, state.details, state.debug_error_string, state.initial_metadata, state.trailing_metadata
            )

    def end_cancelled(self) -> None:
        self._write({"code": "CANCELLED", "cancelled": True})

    def _pairs(self, metadata: Metadata) -> list[list[object]]:
        is_secret = self._writer.recorder.masker.is_secret_header
        return [
            [name, MASK if is_secret(name) else value if isinstance(value, str) else encode_bytes(value)]
            for name, value in metadata or ()
        ]

    @guarded
    def _write(self, answer: GrpcAnswer) -> None:
        try:
            self._unwritten.pop()
        except IndexError:
            return
        self._writer.forget(self)
        if not isinstance(self._sent, bytes):  # the serializer has failed, as it will in replay
            return
        request, received = self._writer.boundary.describe_rpc(self._method, self._sent), None
        if answer.get("cut") == LARGE:
            self._writer.too_large(request)
        if self._streams:
            answer["messages"] = [encode_bytes(message) for message in self._messages]
        elif self._messages:
            received = self._messages[0]
        self._writer.write(request, answer, None, received)


class _Futures:
    """Writes a thread's futures of one method in the order in which they began, since a replay makes them in it.

    It takes no lock, so that it can never hold up the service. Writing a call twice does nothing.
    """

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        # By thread and method: each call, and gRPC's state of it once it has ended
        self._waiting: dict[object, dict[_Rpc, Any]] = {}

    def follow(self, rpc: _Rpc, call: Any) -> None:
        state, waiting = call._state, self._waiting.setdefault(rpc.key, {})
        if len(waiting) < limits.UNFINISHED_CALLS:
            waiting[rpc] = None
        call.add_done_callback(lambda _: self.end(rpc, state, is_awaited=False))

    @guarded
    def end(self, rpc: _Rpc, state: Any, is_awaited: bool) -> None:
        """A call that the service has waited for is written at once, because its step may end next."""
        waiting = self._waiting.get(rpc.key, {})
        if rpc in waiting and state.code is not None:
            waiting[rpc] = state
        for earlier, ended in waiting.copy().items():
            if ended is None:
                break
            earlier.end_with_state(ended)
            waiting.pop(earlier, None)
        if is_awaited or rpc not in waiting:
            rpc.end_with_state(state)
        if not waiting:
            self._waiting.pop(rpc.key, None)


class _GrpcRecorder(BoundaryRecorder):
    boundary: Grpc

    def start(self, method: bytes, serializer: object, deserializer: object, streams: bool) -> _Rpc | None:
        sink = self.recorder.sink
        if sink.stopped or sink.inside_call or callers.caller(self.recorder.code) is callers.TELEMETRY:
            return None
        return _Rpc(self, method, serializer, deserializer, streams)

    def followed(self, callable_: Any, streams: bool) -> tuple[Any, _Rpc | None]:
        """A copy of a stub's method, for one call. The stub's own may be in use in other threads."""
        rpc = self.start(callable_._method, callable_._request_serializer, callable_._response_deserializer, streams)
        if rpc is None:
            return callable_, None
        copy = object.__new__(type(callable_))
        vars(copy).update(vars(callable_))
        for name in type(callable_).__slots__:
            if hasattr(callable_, name):
                setattr(copy, name, getattr(callable_, name))
        copy._request_serializer, copy._response_deserializer = rpc.serialize, rpc.deserialize
        return copy, rpc


def _record_sync(grpc: _GrpcRecorder, channel: ModuleType) -> None:
    guard, futures = grpc.guard, _Futures(grpc.guard)

    @patching.wrap(channel._UnaryUnaryMultiCallable, "_blocking", guard)
    def _(original: Function, callable_: object, /, *arguments: Any, **keywords: Any) -> Any:
        callable_, rpc = grpc.followed(callable_, streams=False)
        state, call = original(callable_, *arguments, **keywords)
        if rpc is not None:
            rpc.end_with_state(state)
        return state, call

    def start(streams: bool) -> Function:
        def replacement(original: Function, callable_: object, /, *arguments: Any, **keywords: Any) -> Any:
            callable_, rpc = grpc.followed(callable_, streams)
            call = original(callable_, *arguments, **keywords)
            call._kreplay = rpc
            if rpc is not None and not streams:
                futures.follow(rpc, call)
            return call

        return replacement

    def after_waiting(_: object, error: object, call: Any, /, *__: object, **___: object) -> None:
        """gRPC's own thread also sees the call end, but by then the service may be in its next step."""
        if (rpc := getattr(call, "_kreplay", None)) is not None:
            futures.end(rpc, call._state, is_awaited=True)

    def after_next(_: object, error: object, call: Any) -> None:
        if error is not None:  # also StopIteration
            after_waiting(None, error, call)

    patching.wrap(channel._UnaryUnaryMultiCallable, "future", guard)(start(streams=False))
    for cls in (channel._UnaryStreamMultiCallable, channel._SingleThreadedUnaryStreamMultiCallable):
        patching.wrap(cls, "__call__", guard)(start(streams=True))
    for name in ("result", "exception", "code"):
        observe(channel._MultiThreadedRendezvous, name, guard, after_waiting)
    for cls in (channel._MultiThreadedRendezvous, channel._SingleThreadedRendezvous):
        observe(cls, "_next", guard, after_next)


def _record_aio(grpc: _GrpcRecorder, calls: ModuleType) -> None:
    guard, status_codes = grpc.guard, sys.modules["grpc._common"].CYGRPC_STATUS_CODE_TO_STATUS_CODE

    def start(streams: bool) -> Function:
        def replacement(original: Function, call: Any, /, *given: Any, **keywords: Any) -> None:
            arguments = list(given)
            call._kreplay = rpc = grpc.start(given[METHOD], given[SERIALIZER], given[DESERIALIZER], streams)
            if rpc is not None:
                arguments[SERIALIZER], arguments[DESERIALIZER] = rpc.serialize, rpc.deserialize
            original(call, *arguments, **keywords)

        return replacement

    def after_waiting(_: object, error: object, call: Any) -> None:
        rpc, core = getattr(call, "_kreplay", None), call._cython_call
        if rpc is not None and core.is_locally_cancelled():
            rpc.end_cancelled()
        elif rpc is not None and (status := core._status) is not None:
            metadata = core._initial_metadata, status.trailing_metadata()
            rpc.end(status_codes[status.code()], status.details(), status.debug_error_string(), *metadata)

    patching.wrap(calls.UnaryUnaryCall, "__init__", guard)(start(streams=False))
    patching.wrap(calls.UnaryStreamCall, "__init__", guard)(start(streams=True))
    observe(calls.UnaryUnaryCall, "_invoke", guard, after_waiting, awaited=True)
    observe(calls.UnaryStreamCall, "_raise_for_status", guard, after_waiting, awaited=True)


def record(recorder: Recording, module: ModuleType) -> None:
    grpc = _GrpcRecorder(recorder, Grpc(recorder))
    if module.__name__ == "grpc._channel":
        _record_sync(grpc, module)
    else:
        _record_aio(grpc, module)
