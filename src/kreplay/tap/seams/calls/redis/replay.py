"""Answers Redis commands from the recording."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import callers, patching
from ....core.base import Request
from ....core.recorded import Call
from ....core.values.encoding import Encoded
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher, await_cancellation
from .common import LOCK_TOKEN, SEAM, Commands

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_ALWAYS_OK = ("SET", "SETEX", "PSETEX", "MSET", "HMSET", "LTRIM")
_CONDITIONS = {"NX", "XX", "GET", "IFEQ", "IFNE", "IFDEQ", "IFDNE"}
_OF_ANY_KEY = ("KEYS", "SCAN", "DBSIZE", "RANDOMKEY", "FLUSHDB", "FLUSHALL", "FT.SEARCH", "FT.AGGREGATE")


def _texts(call: Call) -> list[str]:
    return [argument for argument in json.loads(call.request) if isinstance(argument, str)]


class _Replies(Matcher):
    def __init__(self, player: Replaying, library: Any) -> None:
        super().__init__(player)
        self._commands = Commands(player, library)

    def shape(self, call: Call) -> str:
        key, *rest = _texts(call) or [""]
        if call.operation.startswith(("EVAL", "FCALL")):
            return f"{call.operation} {key}"
        family = re.match(r"[^\d:/]*[:/]?", key)
        conditions = sorted(_CONDITIONS.intersection(rest[1:]))
        return " ".join([call.operation, family[0] + "*" if family and family[0] != key else "*", *conditions])

    def outcome(self, call: Call) -> str:
        if call.error is None:
            return ACCEPTED
        passing = re.search(r"(Connection|Timeout|BusyLoading|Watch|Cancelled|ReadOnly|NoScript)Error", call.error[:80])
        return UNAVAILABLE if passing else REFUSED

    def disturbs(self, write: Call, read: Call) -> bool:
        if write.operation in _OF_ANY_KEY or read.operation in _OF_ANY_KEY:
            return True
        keys = _texts(read) if read.operation.startswith(("MGET", "EXISTS", "S", "Z", "X")) else _texts(read)[:1]
        return not set(keys).isdisjoint(_texts(write))

    def presumed(self, call: Call) -> Any:
        return (call.operation in _ALWAYS_OK and _CONDITIONS.isdisjoint(_texts(call)[2:])) or None

    def to(self, client: Any, commands: list[Any]) -> list[Any]:
        """A reply, or the exception in its place, for each command."""
        encoder = client.connection_pool.get_encoder()
        for command in commands:
            for argument in command[1:]:
                encoder.encode(argument)  # refuses None, a dict and the like, before anything is sent
        return [self._reply(command) for command in commands]

    def request(self, command: Any) -> Request:
        name, arguments, writes = self._commands.describe(command)
        return Request(SEAM, name, Encoded(arguments), effect=writes)

    def _reply(self, command: Any) -> Any:
        request = self.request(command)
        name = request.operation
        if name in ("WATCH", "UNWATCH") and not self.player.calls.awaits(SEAM, name):
            return True
        call = self.find(request)
        received = call.received
        if call.error is not None or received is None:
            return self.player.value(call.error or call.answer, f"the reply to {name}")
        if received == LOCK_TOKEN.encode():
            held = [token for token, lock in self._commands.tokens.items() if lock == command[1]]
            received = held[-1] if held else received
        return received.decode(errors="surrogatepass") if call.answer == '"text"' else received

    def immediate(self, pipeline: Any, command: Any) -> Any:
        (reply,) = self.to(pipeline, [command])
        if command[0] in ("WATCH", "UNWATCH", "DISCARD") and not isinstance(reply, BaseException):
            pipeline.watching = command[0] == "WATCH"
        return reply


def _first_error(replies: list[Any], raise_on_error: bool = True) -> None:
    tolerated = () if raise_on_error else sys.modules["redis.exceptions"].ResponseError
    for reply in replies:
        if isinstance(reply, BaseException) and not isinstance(reply, tolerated):
            raise reply


def replay(player: Replaying, library: Any) -> None:
    replies = _Replies(player, library)
    (_install_async if "asyncio" in library.__name__ else _install_sync)(player, library, replies)


def _install_sync(player: Replaying, library: Any, replies: _Replies) -> None:
    @patching.wrap(library.Redis, "__init__")
    def _(original: Callable[..., None], client: Any, *arguments: Any, **keywords: Any) -> None:
        keywords.pop("single_connection_client", None)  # which would connect at once
        original(client, *arguments, **keywords)

    @patching.wrap(library.Redis, "execute_command")
    def _(original: Callable[..., Any], client: Any, *command: Any, **options: Any) -> Any:
        if callers.caller(player.code) is callers.TELEMETRY:
            return original(client, *command, **options)
        _first_error(answers := replies.to(client, [command]))
        return answers[0]

    @patching.wrap(library.Pipeline, "immediate_execute_command")
    def _(original: Callable[..., Any], pipeline: Any, *command: Any, **options: Any) -> Any:
        _first_error([reply := replies.immediate(pipeline, command)])
        return reply

    @patching.wrap(library.Pipeline, "execute")
    def _(original: Callable[..., Any], pipeline: Any, raise_on_error: bool = True) -> Any:
        if callers.caller(player.code) is callers.TELEMETRY:
            return original(pipeline, raise_on_error)
        try:
            answers = replies.to(pipeline, [command for command, _ in pipeline.command_stack])
        finally:
            pipeline.reset()
        _first_error(answers, raise_on_error)
        return answers


def _install_async(player: Replaying, library: Any, replies: _Replies) -> None:
    async def deliver(answers: list[Any], raise_on_error: bool = True) -> list[Any]:
        if any(isinstance(answer, library.asyncio.CancelledError) for answer in answers):
            await await_cancellation(player, "a Redis command")
        _first_error(answers, raise_on_error)
        return answers

    @patching.wrap(library.Redis, "initialize")
    async def _(original: Callable[..., Any], client: Any) -> Any:
        return client

    @patching.wrap(library.Redis, "execute_command")
    async def _(original: Callable[..., Any], client: Any, *command: Any, **options: Any) -> Any:
        await replies.await_turn(replies.request(command))
        return (await deliver(replies.to(client, [command])))[0]

    @patching.wrap(library.Pipeline, "immediate_execute_command")
    async def _(original: Callable[..., Any], pipeline: Any, *command: Any, **options: Any) -> Any:
        return (await deliver([replies.immediate(pipeline, command)]))[0]

    @patching.wrap(library.Pipeline, "execute")
    async def _(original: Callable[..., Any], pipeline: Any, raise_on_error: bool = True) -> Any:
        try:
            for command, _ in pipeline.command_stack[:1]:
                await replies.await_turn(replies.request(command))
            answers = replies.to(pipeline, [command for command, _ in pipeline.command_stack])
        finally:
            await pipeline.reset()
        return await deliver(answers, raise_on_error)
