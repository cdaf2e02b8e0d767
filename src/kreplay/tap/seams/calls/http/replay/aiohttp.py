"""Replays aiohttp's client: a request gets a connection that leads nowhere, and its parser is fed the answer."""

from __future__ import annotations

import asyncio
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from .....core import patching
from .....core.patching import Function
from .. import common
from ..common import ATTRIBUTE, aiohttp_parts, send_with_attribute
from .answers import Answer, HttpMatcher

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_CONNECT_ERROR_NAMES = {
    "gaierror": "ClientConnectorDNSError",
    "SSLError": "ClientConnectorSSLError",
    "SSLCertVerificationError": "ClientConnectorCertificateError",
}


class _StandInTransport(asyncio.Transport):
    def _do_nothing(self, *_: Any, **__: Any) -> Any:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = is_closing = _do_nothing


def _connect_error(aiohttp: ModuleType, answer: Answer, connection_key: object) -> Any:
    if answer.failure == common.CONNECT_TIMEOUT:
        return asyncio.TimeoutError()
    error = answer.system_error()
    cls = getattr(aiohttp, _CONNECT_ERROR_NAMES.get(type(error).__name__, ""), aiohttp.ClientConnectorError)
    return cls(connection_key, error)


async def _fail(aiohttp: ModuleType, answer: Answer, failure: str, has_read_timeout: bool) -> NoReturn:
    """Raise what aiohttp raises for this failure on a connection that it has made."""
    if failure == common.CANCELLED:
        await answer.await_cancellation()
    if failure == common.TIMEOUT:
        if has_read_timeout and answer.error.get("type") != "TimeoutError":
            cls = getattr(aiohttp, "SocketTimeoutError", aiohttp.ServerTimeoutError)
            raise cls("Timeout on reading data from socket")
        raise asyncio.TimeoutError
    if not answer.failure:
        raise aiohttp.ClientPayloadError("Response payload is not completed")
    if failure == common.RESET:
        raise aiohttp.ClientOSError(*answer.system_error().args)
    raise aiohttp.ServerDisconnectedError


def replay(player: Replaying, aiohttp: ModuleType) -> None:
    matcher, real_reader = HttpMatcher(player), aiohttp.StreamReader

    @patching.wrap(aiohttp.BaseConnector, "connect")
    async def _(original: Function, connector: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
        parts = aiohttp_parts(req)
        answer = None if parts is None else await matcher.answer_in_turn_to(parts)
        if answer is None:
            return await original(connector, req, *arguments, **keywords)
        if answer.failure in common.NOT_CONNECTED:
            raise _connect_error(aiohttp, answer, req.connection_key)
        setattr(req, ATTRIBUTE, answer)
        protocol = connector._factory()
        protocol.connection_made(_StandInTransport())
        protocol.force_close()
        return sys.modules["aiohttp.connector"].Connection(connector, req.connection_key, protocol, connector._loop)

    patching.wrap(aiohttp.ClientRequest, "send")(send_with_attribute)

    @patching.wrap(aiohttp.ClientResponse, "start")
    async def _(original: Function, response: Any, connection: Any) -> Any:
        answer = vars(response).pop(ATTRIBUTE, None)
        if answer is None:
            return await original(response, connection)
        protocol = connection.protocol
        has_read_timeout = bool(protocol._read_timeout)
        if response._writer is not None:
            await asyncio.wait([response._writer])
        if answer.failure not in ("", common.GARBLED):
            with response._timer:
                await _fail(aiohttp, answer, answer.failure, has_read_timeout)
        protocol.data_received(answer.on_the_wire())
        started = await original(response, connection)

        class StreamReader(real_reader):  # type: ignore[misc, valid-type]
            __slots__ = ()

            async def _wait(self, name: str) -> None:
                if failure := answer.read_past_the_end():
                    with self._timer:
                        await _fail(aiohttp, answer, failure, has_read_timeout)
                self.feed_eof()  # a body with no stated length ends with its connection

        if type(response.content) is real_reader and not response.content._eof:
            response.content.__class__ = StreamReader
        return started
