"""Answers Redis commands from the recording."""

from __future__ import annotations

import json
import re
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.patching import Function
from ....core.recorded import Call
from ..boundary.common import WRITE, Invocation, Method
from ..boundary.replay import BoundaryReplayer
from ..common import is_cancellation
from ..matching import await_cancellation
from .common import LOCK_TOKEN, Redis, queued_commands

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_ALWAYS_OK = ("SET", "SETEX", "PSETEX", "MSET", "HMSET", "LTRIM")
_CONDITIONS = {"NX", "XX", "GET", "IFEQ", "IFNE", "IFDEQ", "IFDNE"}
_OF_ANY_KEY = ("KEYS", "SCAN", "DBSIZE", "RANDOMKEY", "FLUSHDB", "FLUSHALL", "FT.SEARCH", "FT.AGGREGATE")
_OF_SEVERAL_KEYS = ("MGET", "EXISTS", "S", "Z", "X")  # prefixes of the reads whose keys may be any argument


def _texts(call: Call) -> list[str]:
    return [argument for argument in json.loads(call.request) if isinstance(argument, str)]


class _RedisReplayer(BoundaryReplayer):
    boundary: Redis

    def shape(self, call: Call) -> str:
        key, *rest = _texts(call) or [""]
        if call.operation.startswith(("EVAL", "FCALL")):
            return f"{call.operation} {key}"
        prefix = re.match(r"[^\d:/]*[:/]?", key)
        conditions = sorted(_CONDITIONS.intersection(rest[1:]))
        return " ".join([call.operation, prefix[0] + "*" if prefix and prefix[0] != key else "*", *conditions])

    def disturbs(self, write: Call, read: Call) -> bool:
        if write.operation in _OF_ANY_KEY or read.operation in _OF_ANY_KEY:
            return True
        keys = _texts(read) if read.operation.startswith(_OF_SEVERAL_KEYS) else _texts(read)[:1]
        return not set(keys).isdisjoint(_texts(write))

    def presumed(self, call: Call) -> object:
        return True if call.operation in _ALWAYS_OK and _CONDITIONS.isdisjoint(_texts(call)[2:]) else None

    def check(self, call: Invocation) -> None:
        client, _, *arguments = call.arguments
        for argument in arguments:
            client.connection_pool.get_encoder().encode(argument)  # refuses None, a dict and the like

    def refused(self, call: Invocation) -> None:
        """Such a command is not recorded, so it is not reported either."""

    def answer(self, call: Invocation) -> Any:
        name = call.request.operation
        is_implied = name in ("WATCH", "UNWATCH") and not self.player.calls.awaits(Redis.seam, name)
        reply = True if is_implied else super().answer(call)
        if name in ("WATCH", "UNWATCH", "DISCARD") and call.method.name == "immediate_execute_command":
            call.arguments[0].watching = name == "WATCH"
        return reply

    def result_of(self, call: Invocation, recorded: Call) -> Any:
        received: Any = recorded.received
        if received is None:
            return self.value_of(recorded)
        if received == LOCK_TOKEN.encode():
            tokens = [token for token, name in self.boundary.lock_names.items() if name == call.arguments[2]]
            received = tokens[-1] if tokens else received
        return received.decode(errors="surrogatepass") if recorded.answer == '"text"' else received

    def calls_of(self, method: Method, pipeline: Any) -> list[Invocation] | None:
        """None for a telemetry library's pipeline."""
        calls = [self.begin(method, tuple(arguments), {}) for arguments in queued_commands(pipeline)]
        return None if None in calls else [call for call in calls if call is not None]

    def answer_all(self, calls: list[Invocation], raise_on_error: bool) -> list[Any]:
        for call in calls:
            self.check(call)
        replies = []
        for call in calls:
            try:
                replies.append(self.answer(call))
            except BaseException as error:
                replies.append(error)
        returned_errors = () if raise_on_error else sys.modules["redis.exceptions"].ResponseError
        for reply in replies:
            if isinstance(reply, BaseException) and not isinstance(reply, returned_errors):
                raise reply
        return replies


def replay(player: Replaying, client: ModuleType) -> None:
    redis = _RedisReplayer(player, Redis(player, client))
    redis.install()
    method = Method(client.Pipeline, "execute", WRITE, client.Pipeline.execute)

    def execute(original: Function, pipeline: Any, raise_on_error: bool = True) -> Any:
        if (calls := redis.calls_of(method, pipeline)) is None:
            return original(pipeline, raise_on_error)
        try:
            return redis.answer_all(calls, raise_on_error)
        finally:
            pipeline.reset()

    async def execute_async(original: Function, pipeline: Any, raise_on_error: bool = True) -> Any:
        if (calls := redis.calls_of(method, pipeline)) is None:
            return await original(pipeline, raise_on_error)
        try:
            if calls:
                await redis.await_turn(calls[0].request)
            return redis.answer_all(calls, raise_on_error)
        except BaseException as error:
            if not is_cancellation(error):
                raise
        finally:
            await pipeline.reset()
        return await await_cancellation(player, "a Redis pipeline")

    # A client with a single connection would make it at once: the sync one in `__init__`, the other in `initialize`.
    def init(original: Function, /, *arguments: Any, single_connection_client: bool = False, **keywords: Any) -> None:
        original(*arguments, **keywords)

    async def initialize(original: Function, client: object) -> object:
        return client

    patching.wrap(client.Pipeline, "execute")(execute_async if method.is_async else execute)
    if method.is_async:
        patching.wrap(client.Redis, "initialize")(initialize)
    else:
        patching.wrap(client.Redis, "__init__")(init)
