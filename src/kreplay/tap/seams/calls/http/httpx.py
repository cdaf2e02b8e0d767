"""httpx and its successor httpx2, sync and async, at the transport. Confluent's registry client uses them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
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

_ERRORS = {
    **dict.fromkeys(exchanges.NOT_CONNECTED, "ConnectError"),
    exchanges.CONNECT_TIMEOUT: "ConnectTimeout",
    exchanges.TIMEOUT: "ReadTimeout",
    exchanges.RESET: "ReadError",
}


def _parts(request: Any) -> tuple[str, str, Any]:
    url = request.url
    address = origin(url.scheme, url.raw_host.decode(), url.port) + url.raw_path.decode()
    return request.method, address, getattr(request, "_content", STREAMED)


def record(recorder: Recording, httpx: Any) -> None:
    book = CallWriter(recorder)

    class Tee(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, exchange: Exchange) -> None:
            self._stream, self._exchange = stream, exchange

        def __iter__(self) -> Iterator[bytes]:
            try:
                for part in self._stream:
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
                async for part in self._stream:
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
            self._stream.close()

        async def aclose(self) -> None:
            self._exchange.end(UNREAD)
            await self._stream.aclose()

    def follow(exchange: Exchange, response: Any) -> None:
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
        exchange.head(response.status_code, response.reason_phrase, headers)
        response.stream = Tee(response.stream, exchange)
        exchange.await_body()

    def note(exchange: Exchange, error: BaseException) -> None:
        if isinstance(error, httpx.TransportError) or not isinstance(error, Exception):
            exchange.fail(error, connected=not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout))

    @patching.wrap(httpx.HTTPTransport, "handle_request")
    def _(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        exchange = Exchange.begin(book, _parts, request)
        if exchange is None:
            return original(transport, request)
        try:
            response = original(transport, request)
        except BaseException as error:
            note(exchange, error)
            raise
        exchange.safely(follow, response)
        return response

    @wrap_async(httpx.AsyncHTTPTransport, "handle_async_request")
    async def _(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        exchange = Exchange.begin(book, _parts, request)
        if exchange is None:
            return await original(transport, request)
        try:
            response = await original(transport, request)
        except BaseException as error:
            note(exchange, error)
            raise
        exchange.safely(follow, response)
        return response


def replay(player: Replaying, httpx: Any) -> None:
    from .answers import Answers

    answers = Answers(player)

    def error_for(answer: Answer, failure: str) -> Any:
        recorded: Any = getattr(httpx, str(answer.facts.get("type")), None)
        if not (isinstance(recorded, type) and issubclass(recorded, httpx.TransportError)):
            recorded = getattr(httpx, _ERRORS.get(failure, "RemoteProtocolError"))
        return recorded(answer.message if answer.failure else str(answer.system_error()))

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, answer: Answer) -> None:
            self._answer = answer

        def __iter__(self) -> Iterator[bytes]:
            if self._answer.body:
                yield self._answer.body
            if failure := self._answer.past_the_end():
                raise error_for(self._answer, failure)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            if self._answer.cut == exchanges.CANCELLED:
                await self._answer.await_cancellation()
            for part in self:
                yield part

    def respond(answer: Answer) -> Any:
        if answer.failure:
            raise error_for(answer, answer.failure)
        headers = [[text.encode("latin-1", "replace") for text in pair] for pair in answer.headers]
        extensions = {"http_version": b"HTTP/1.1", "reason_phrase": answer.reason.encode()}
        return httpx.Response(answer.status, headers=headers, stream=Body(answer), extensions=extensions)

    @patching.wrap(httpx.HTTPTransport, "handle_request")
    def _(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        answer = answers.to(*_parts(request))
        if answer is None:
            return original(transport, request)
        if answer.failure not in exchanges.NOT_CONNECTED:
            for _ in request.stream:  # a generator of the build's must run as it did
                pass
        return respond(answer)

    @wrap_async(httpx.AsyncHTTPTransport, "handle_async_request")
    async def _(original: Callable[..., Any], transport: Any, request: Any) -> Any:
        answer = await answers.in_turn_to(*_parts(request))
        if answer is None:
            return await original(transport, request)
        if answer.failure not in exchanges.NOT_CONNECTED:
            async for _ in request.stream:
                pass
        if answer.failure == exchanges.CANCELLED:
            await answer.await_cancellation()
        return respond(answer)
