"""Records httpx and its successor httpx2, sync and async, at the transport. Confluent's registry client uses them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ...common import UNREAD
from ..common import httpx_parts
from .exchange import Exchange, HttpWriter, decode_headers

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


class _Tee:
    """Takes the place of a response's stream, and copies what the service reads from it."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._real_stream, self._exchange = stream, exchange

    def __iter__(self) -> Iterator[bytes]:
        try:
            for part in self._real_stream:
                self._exchange.add(part)
                yield part
        except Exception as error:
            self._exchange.fail(error, connected=True)
            raise
        self._exchange.end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        exchange.reading = True
        try:
            async for part in self._real_stream:
                exchange.add(part)
                yield part
        except BaseException as error:
            exchange.fail(error, connected=True)
            raise
        finally:
            exchange.reading = False
        exchange.end()

    def close(self) -> None:
        self._exchange.end(UNREAD)
        self._real_stream.close()

    async def aclose(self) -> None:
        self._exchange.end(UNREAD)
        await self._real_stream.aclose()


def record(recorder: Recording, httpx: ModuleType) -> None:
    writer = HttpWriter(recorder)
    tee = type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})  # httpx checks a stream's class

    def follow(exchange: Exchange, response: Any) -> None:
        exchange.set_head(response.status_code, response.reason_phrase, decode_headers(response.headers.raw))
        response.stream = tee(response.stream, exchange)
        exchange.await_body()

    def note_failure(exchange: Exchange, error: BaseException) -> None:
        if isinstance(error, httpx.TransportError) or not isinstance(error, Exception):
            exchange.fail(error, connected=not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout))

    @patching.wrap(httpx.HTTPTransport, "handle_request", writer.guard)
    def _(original: Function, transport: object, request: Any) -> Any:
        exchange = writer.begin(httpx_parts(request))
        if exchange is None:
            return original(transport, request)
        try:
            response = original(transport, request)
        except Exception as error:
            note_failure(exchange, error)
            raise
        follow(exchange, response)
        return response

    @patching.wrap(httpx.AsyncHTTPTransport, "handle_async_request", writer.guard)
    async def _(original: Function, transport: object, request: Any) -> Any:
        exchange = writer.begin(httpx_parts(request))
        if exchange is None:
            return await original(transport, request)
        try:
            response = await original(transport, request)
        except BaseException as error:
            writer.guard.run(note_failure, exchange, error)  # a fault here must not replace a cancellation
            raise
        follow(exchange, response)
        return response
