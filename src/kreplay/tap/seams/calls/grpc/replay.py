"""Replays gRPC. Its core in C is never started: stand-ins take the place of its channels and calls."""

from __future__ import annotations

import asyncio
import json
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from ....core import callers, patching
from ....core.patching import Function
from ....core.recorded import Call
from ..boundary.replay import BoundaryReplayer
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, await_cancellation
from .common import DESERIALIZER, SERIALIZER, Grpc, GrpcAnswer, serialize

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_PASSING_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "CANCELLED")
_NO_NETWORK: GrpcAnswer = {"code": "UNAVAILABLE", "details": "kreplay: a replay has no network"}


class _Reply:
    """What the server said to one call."""

    def __init__(self, answer: Any, received: bytes | None, check_cut: Callable[[], None]) -> None:
        self.messages: deque[bytes] = deque(answer.get("messages", () if received is None else [received]))
        self.code = sys.modules["grpc"].StatusCode[answer.get("code", "OK")]
        self.details, self.debug = answer.get("details", ""), answer.get("debug")
        self.initial, self.trailing = (tuple(map(tuple, answer.get(name, ()))) for name in ("initial", "trailing"))
        self.was_cancelled, self.check_cut = answer.get("cancelled", False), check_cut
        self.is_supplied = "supplied" in answer


class _GrpcReplayer(BoundaryReplayer):
    boundary: Grpc

    def target(self, call: Call) -> str:
        return call.operation.rpartition("/")[0]

    def shape(self, call: Call) -> str:
        return call.operation

    def outcome(self, call: Call) -> str:
        code = json.loads(call.answer).get("code", "OK")
        if code in _PASSING_CODES:
            return UNAVAILABLE
        return ACCEPTED if code == "OK" or (code == "NOT_FOUND" and not call.effect) else REFUSED

    def is_telemetry(self) -> bool:
        return callers.caller(self.player.code) is callers.TELEMETRY

    def reply_to(self, method: bytes, sent: bytes, is_telemetry: bool, deserializer: Any) -> _Reply:
        if is_telemetry:
            return _Reply(_NO_NETWORK, None, lambda: None)
        recorded = self.find(self.boundary.describe_rpc(method, sent))
        answer = self.value_of(recorded)
        if "supplied" in answer:
            answer["messages"] = [self._serialized(message, deserializer) for message in json.loads(answer["supplied"])]
        return _Reply(answer, recorded.received, partial(self.read_past_the_end, recorded, answer.get("cut")))

    def _serialized(self, message: object, deserializer: Any) -> bytes:
        """A message that the user has supplied: text as it is, or the fields of the method's Protobuf response."""
        if isinstance(message, str):
            return message.encode(errors="surrogateescape")
        try:
            filled = import_module("google.protobuf.json_format").ParseDict(message, deserializer(b""))
            return bytes(filled.SerializeToString())
        except Exception as error:
            self.player.incomplete(f"a supplied gRPC message that fits the method's Protobuf type: {str(error)[:300]}")

    def check_unary(self, reply: _Reply) -> None:
        if reply.is_supplied and len(reply.messages) != int(reply.code.name == "OK"):
            self.player.incomplete("a supplied answer to a unary gRPC call with either one message or an error's code")

    def streams_requests(self, *_: object, **__: object) -> NoReturn:
        self.player.incomplete("a gRPC call that streams its requests, which kreplay does not record")


class _Channel:
    """Stands in for the core's channel, of either API. It is always ready."""

    def __init__(self, grpc: _GrpcReplayer, *_: object) -> None:
        self._grpc, self._closed = grpc, False
        self.segregated_call = self.integrated_call = grpc.streams_requests

    def get_registered_call_handle(self, method: bytes) -> int:
        return 0

    def check_connectivity_state(self, try_to_connect: bool) -> Any:
        return sys.modules["grpc"].ChannelConnectivity.READY.value[0]

    def close(self, *_: object) -> None:
        self._closed = True

    closing = close

    def closed(self) -> bool:
        return self._closed

    def call(self, method: bytes, *_: object) -> _AioCall:
        return _AioCall(self._grpc, method)


def _replay_sync(grpc: _GrpcReplayer, channel: ModuleType) -> None:
    status_codes, common = sys.modules["grpc"].StatusCode, sys.modules["grpc._common"]

    def start(callable_: Any, request: object) -> tuple[Any, _Reply]:
        serializer = partial(serialize, real_serializer=callable_._request_serializer)
        _, sent, error = channel._start_unary_request(request, None, serializer)
        if sent is None:
            raise error
        reply = grpc.reply_to(callable_._method, sent, grpc.is_telemetry(), callable_._response_deserializer)
        state = channel._RPCState((), reply.initial, reply.trailing, reply.code, reply.details)
        state.debug_error_string, state.callbacks = reply.debug, None
        return state, reply

    def take_message(state: Any, reply: _Reply, deserializer: object) -> Any:
        message = common.deserialize(reply.messages.popleft(), deserializer)
        if message is None:
            state.code, state.details = status_codes.INTERNAL, "Exception deserializing response!"
            reply.messages.clear()
        return message

    @patching.wrap(channel._UnaryUnaryMultiCallable, "_blocking")
    def blocking(_: object, callable_: Any, request: object, *__: object, **___: object) -> tuple[Any, None]:
        state, reply = start(callable_, request)
        reply.check_cut()
        grpc.check_unary(reply)
        if reply.messages:
            state.response = take_message(state, reply, callable_._response_deserializer)
        return state, None

    @patching.wrap(channel._UnaryUnaryMultiCallable, "future")
    def _(_: object, callable_: Any, request: object, *__: object, **___: object) -> Any:
        return channel._MultiThreadedRendezvous(callable_._blocking(request)[0], None, None, None)

    class _MultiThreadedRendezvous(channel._MultiThreadedRendezvous):  # type: ignore[misc, name-defined]
        def _next(self) -> Any:
            if self._reply.messages:
                message = take_message(self._state, self._reply, self._response_deserializer)
                if message is not None:
                    return message
            self._reply.check_cut()
            raise StopIteration if self._state.code is status_codes.OK else self

    def stream(_: object, callable_: Any, request: object, *__: object, **___: object) -> Any:
        state, reply = start(callable_, request)
        call = _MultiThreadedRendezvous(state, None, callable_._response_deserializer, None)
        call._reply = reply
        return call

    for cls in (channel._UnaryStreamMultiCallable, channel._SingleThreadedUnaryStreamMultiCallable):
        patching.wrap(cls, "__call__")(stream)
    ready = sys.modules["grpc"].ChannelConnectivity.READY
    channel.Channel.subscribe = lambda _, callback, try_to_connect=None: callback(ready)
    channel.cygrpc.Channel = partial(_Channel, grpc)


class _AioCall:
    """Stands in for the core's call in `grpc.aio`."""

    deserializer: object = None

    def __init__(self, grpc: _GrpcReplayer, method: bytes) -> None:
        self._grpc, self._method, self._is_telemetry = grpc, method, grpc.is_telemetry()
        self._core = sys.modules["grpc._cython.cygrpc"]
        self._status: Any = None
        self._initial_metadata: tuple[object, ...] = ()
        self._answered, self._cancelled = asyncio.Event(), False
        self._callbacks: list[Callable[[], object]] = []
        self.stream_unary = self.initiate_stream_stream = grpc.streams_requests

    async def initiate_unary_stream(self, sent: bytes, *_: object) -> None:
        if not self._is_telemetry:
            await self._grpc.await_turn(self._grpc.boundary.describe_rpc(self._method, sent))
        self._reply = self._grpc.reply_to(self._method, sent, self._is_telemetry, self.deserializer)
        self._initial_metadata = self._reply.initial
        self._answered.set()

    async def unary_unary(self, sent: bytes, *_: object) -> bytes | None:
        await self.initiate_unary_stream(sent)
        self._grpc.check_unary(self._reply)
        message = self._reply.messages.popleft() if self._reply.messages else None
        await self._end()
        return message

    async def receive_serialized_message(self) -> Any:
        if self._reply.messages and not self.done():
            return self._reply.messages.popleft()
        await self._end()
        return self._core.EOF

    async def _end(self) -> None:
        if not self.done():
            reply = self._reply
            reply.check_cut()
            if reply.was_cancelled:
                await await_cancellation(self._grpc.player, self._method.decode())
            self._set_status(reply.code, reply.details, reply.trailing, reply.debug)

    def _set_status(self, code: Any, details: str, trailing: tuple[object, ...], debug: str | None) -> None:
        self._status = self._core.AioRpcStatus(code.value[0], details, trailing, debug or "")
        self._answered.set()
        for callback in self._callbacks:
            callback()

    def cancel(self, details: str) -> None:
        self._cancelled = True
        self._set_status(sys.modules["grpc"].StatusCode.CANCELLED, details, (), None)

    async def status(self) -> Any:
        await self._answered.wait()
        await self._end()
        return self._status

    async def initial_metadata(self) -> tuple[object, ...]:
        await self._answered.wait()
        return self._initial_metadata

    def add_done_callback(self, callback: Callable[[], object]) -> None:
        if self.done():
            callback()
        else:
            self._callbacks.append(callback)

    def done(self) -> bool:
        return self._status is not None

    def is_ok(self) -> bool:
        return self.done() and bool(self._status.code() == 0)

    def cancelled(self) -> bool:
        return self._cancelled

    is_locally_cancelled = cancelled

    def time_remaining(self) -> None:
        return None


def _replay_aio(grpc: _GrpcReplayer, calls: ModuleType) -> None:
    def init(original: Function, call: Any, /, *given: Any, **keywords: Any) -> None:
        arguments = list(given)
        arguments[SERIALIZER] = partial(serialize, real_serializer=given[SERIALIZER])
        original(call, *arguments, **keywords)
        call._cython_call.deserializer = given[DESERIALIZER]

    for cls in (calls.UnaryUnaryCall, calls.UnaryStreamCall):
        patching.wrap(cls, "__init__")(init)
    calls.cygrpc.AioChannel = partial(_Channel, grpc)


def replay(player: Replaying, module: ModuleType) -> None:
    grpc = _GrpcReplayer(player, Grpc(player))
    if module.__name__ == "grpc._channel":
        _replay_sync(grpc, module)
    else:
        _replay_aio(grpc, module)
