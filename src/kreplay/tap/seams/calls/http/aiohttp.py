"""aiohttp's client, at three places: a request gets its connection, is sent, and has its response started."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import patching
from ..wrapping import wrap_async
from ..writer import CallWriter
from . import exchanges
from .exchanges import STREAMED, UNREAD, Exchange, origin

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying
    from .answers import Answer

_OURS = "_kreplay"  # the attribute by which a request, and then its response, carries the exchange or the answer


def _parts(request: Any) -> tuple[str, str, Any] | None:
    """None for a WebSocket, which no seam records."""
    url, body = request.url, request.body
    if "Upgrade" in request.headers:
        return None
    if not isinstance(body, bytes | None):
        body = body._value if isinstance(getattr(body, "_value", None), bytes | bytearray) else STREAMED
    return request.method, origin(url.scheme, url.raw_host, url.port) + url.raw_path_qs, body


def _pass_on(aiohttp: Any) -> None:
    @wrap_async(aiohttp.ClientRequest, "send")
    async def _(original: Callable[..., Any], request: Any, *arguments: Any, **keywords: Any) -> Any:
        response = await original(request, *arguments, **keywords)
        setattr(response, _OURS, vars(request).pop(_OURS, None))
        return response


def record(recorder: Recording, aiohttp: Any) -> None:
    book, reader = CallWriter(recorder), aiohttp.StreamReader
    following: dict[int, Exchange] = {}  # by the id of a body that is still arriving; it has slots only
    _pass_on(aiohttp)

    class Followed(reader):  # type: ignore[misc, valid-type]
        __slots__ = ()

        def feed_data(self, data: bytes, *size: int) -> Any:
            if (exchange := following.get(id(self))) is not None:
                exchange.add(bytes(data))
            return reader.feed_data(self, data, *size)

        def feed_eof(self) -> None:
            if (exchange := following.pop(id(self), None)) is not None:
                exchange.end()
            reader.feed_eof(self)

        def set_exception(self, error: BaseException, *cause: Any) -> None:
            if (exchange := following.pop(id(self), None)) is not None:
                if type(error) is aiohttp.ClientConnectionError:  # the service let go of the response
                    exchange.end(UNREAD)
                exchange.fail(error, connected=True)
            reader.set_exception(self, error, *cause)

        async def _wait(self, name: str) -> None:
            exchange = following.get(id(self))
            if exchange is None:
                return await reader._wait(self, name)  # type: ignore[no-any-return]
            exchange.reading = True
            try:
                await reader._wait(self, name)
            except BaseException as error:
                exchange.fail(error, connected=True)
                raise
            finally:
                exchange.reading = False

        def __del__(self) -> None:
            following.pop(id(self), None)

    def follow(exchange: Exchange, response: Any, decoded: bool) -> None:
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.raw_headers]
        exchange.head(response.status, response.reason, headers)
        exchange.decoded, content = decoded, response.content
        if type(content) is not reader:
            return exchange.end()
        for part in content._buffer:
            exchange.add(bytes(part))
        if content.exception() is not None:
            return exchange.fail(content.exception(), connected=True)
        if content._eof:
            return exchange.end()
        content.__class__, following[id(content)] = Followed, exchange
        return exchange.await_body()

    @wrap_async(aiohttp.BaseConnector, "connect")
    async def _(original: Callable[..., Any], connector: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = Exchange.begin(book, _parts, req)
        setattr(req, _OURS, exchange)
        try:
            return await original(connector, req, *arguments, **keywords)
        except BaseException as error:
            if exchange:
                exchange.fail(error, connected=False)
            raise

    @patching.wrap(sys.modules["aiohttp.client_proto"].ResponseHandler, "set_response_params")
    def _(original: Callable[..., Any], protocol: Any, **options: Any) -> Any:
        setattr(protocol, _OURS, options.get("auto_decompress", True))
        return original(protocol, **options)

    @wrap_async(aiohttp.ClientResponse, "start")
    async def _(original: Callable[..., Any], response: Any, connection: Any) -> Any:
        exchange = vars(response).pop(_OURS, None)
        if exchange is None:
            return await original(response, connection)
        decoded = getattr(connection.protocol, _OURS, True)
        try:
            started = await original(response, connection)
        except BaseException as error:
            exchange.fail(error, connected=True)
            raise
        exchange.safely(follow, response, decoded)
        return started


def replay(player: Replaying, aiohttp: Any) -> None:
    from .answers import Answers

    answers, asyncio, reader = Answers(player), sys.modules["asyncio"], aiohttp.StreamReader
    _pass_on(aiohttp)

    class Line(asyncio.Transport):  # type: ignore[misc, name-defined]
        def _nothing(self, *_: Any) -> None:
            pass

        write = writelines = close = abort = pause_reading = resume_reading = is_closing = _nothing

    async def fail(answer: Answer, failure: str, on_socket: bool) -> None:
        if failure == exchanges.CANCELLED:
            await answer.await_cancellation()
        if failure == exchanges.TIMEOUT:
            if on_socket and answer.facts.get("type") != "TimeoutError":
                raise getattr(aiohttp, "SocketTimeoutError", aiohttp.ServerTimeoutError)(
                    "Timeout on reading data from socket"
                )
            raise asyncio.TimeoutError
        if not answer.failure:
            raise aiohttp.ClientPayloadError("Response payload is not completed")
        if failure == exchanges.RESET:
            raise aiohttp.ClientOSError(*answer.system_error().args)
        raise aiohttp.ServerDisconnectedError

    def not_connected(answer: Answer, key: Any) -> Any:
        error = answer.system_error()
        if answer.failure == exchanges.CONNECT_TIMEOUT:
            return asyncio.TimeoutError()
        names = {"gaierror": "DNSError", "SSLError": "SSLError", "SSLCertVerificationError": "CertificateError"}
        name = "ClientConnector" + names.get(type(error).__name__, "Error")
        return getattr(aiohttp, name, aiohttp.ClientConnectorError)(key, error)

    @wrap_async(aiohttp.BaseConnector, "connect")
    async def _(original: Callable[..., Any], connector: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
        parts = _parts(req)
        answer = parts and await answers.in_turn_to(*parts)
        if not answer:
            return await original(connector, req, *arguments, **keywords)
        if answer.failure in exchanges.NOT_CONNECTED:
            raise not_connected(answer, req.connection_key)
        setattr(req, _OURS, answer)
        protocol = connector._factory()
        protocol.connection_made(Line())
        protocol.force_close()
        return sys.modules["aiohttp.connector"].Connection(connector, req.connection_key, protocol, connector._loop)

    @wrap_async(aiohttp.ClientResponse, "start")
    async def _(original: Callable[..., Any], response: Any, connection: Any) -> Any:
        answer = vars(response).pop(_OURS, None)
        if answer is None:
            return await original(response, connection)
        protocol = connection.protocol
        on_socket = bool(protocol._read_timeout)
        if response._writer is not None:
            await asyncio.wait([response._writer])
        if answer.failure not in ("", exchanges.GARBLED):
            with response._timer:
                await fail(answer, answer.failure, on_socket)
        protocol.data_received(answer.on_the_wire())
        started = await original(response, connection)

        class Recorded(reader):  # type: ignore[misc, valid-type]
            __slots__ = ()

            async def _wait(self, name: str) -> None:
                if failure := answer.past_the_end():
                    with self._timer:
                        await fail(answer, failure, on_socket)
                self.feed_eof()  # a body with no stated length ends with its connection

        if type(response.content) is reader and not response.content._eof:
            response.content.__class__ = Recorded
        return started
