"""Records aiohttp's client, at three places: a request gets its connection, is sent, and has its response started."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.guard import Guard
from .....core.patching import Function
from ...common import UNREAD
from ..common import ATTRIBUTE, aiohttp_parts, send_with_attribute
from .exchange import Exchange, HttpWriter, decode_headers

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


def record(recorder: Recording, aiohttp: ModuleType) -> None:
    writer = HttpWriter(recorder)
    guard = writer.guard
    arriving: dict[int, Exchange] = {}  # by the id of a body's reader, which has slots and so no room for it
    tee = _tee_class(aiohttp, arriving, guard)

    def follow(exchange: Exchange, response: Any) -> None:
        exchange.set_head(response.status, response.reason, decode_headers(response.raw_headers))
        reader = response.content
        if type(reader) is not aiohttp.StreamReader:  # the response has no body
            exchange.end()
            return
        for part in reader._buffer:
            exchange.add(part)
        if reader.exception() is not None:
            exchange.fail(reader.exception(), connected=True)
        elif reader._eof:
            exchange.end()
        else:
            reader.__class__, arriving[id(reader)] = tee, exchange
            exchange.await_body()

    @patching.wrap(aiohttp.BaseConnector, "connect", guard)
    async def _(original: Function, connector: object, req: Any, *arguments: Any, **keywords: Any) -> Any:
        exchange = writer.begin(aiohttp_parts(req))
        setattr(req, ATTRIBUTE, exchange)
        try:
            return await original(connector, req, *arguments, **keywords)
        except BaseException as error:
            if exchange is not None:
                exchange.fail(error, connected=False)
            raise

    patching.wrap(aiohttp.ClientRequest, "send", guard)(send_with_attribute)

    @patching.wrap(sys.modules["aiohttp.client_proto"].ResponseHandler, "set_response_params", guard)
    def _(original: Function, protocol: object, **options: Any) -> Any:
        setattr(protocol, ATTRIBUTE, options.get("auto_decompress", True))
        return original(protocol, **options)

    @patching.wrap(aiohttp.ClientResponse, "start", guard)
    async def _(original: Function, response: Any, connection: Any) -> Any:
        exchange = vars(response).pop(ATTRIBUTE, None)
        if exchange is None:
            return await original(response, connection)
        exchange.decoded = getattr(connection.protocol, ATTRIBUTE, True)
        try:
            started = await original(response, connection)
        except BaseException as error:
            exchange.fail(error, connected=True)
            raise
        follow(exchange, response)
        return started


def _tee_class(aiohttp: ModuleType, arriving: dict[int, Exchange], guard: Guard) -> type:
    """A subclass of aiohttp's reader that copies what arrives. A reader becomes one by assignment to `__class__`."""
    real_reader = aiohttp.StreamReader

    def exchange_of(reader: object) -> Exchange | None:
        return arriving.get(id(reader))

    def note_error(reader: object, error: BaseException) -> None:
        if (exchange := exchange_of(reader)) is not None:
            if type(error) is aiohttp.ClientConnectionError:  # the service has released the response
                exchange.end(UNREAD)
            exchange.fail(error, connected=True)

    class StreamReader(real_reader):  # type: ignore[misc, valid-type]
        __slots__ = ()

        def feed_data(self, data: bytes, *size: int) -> Any:
            if (exchange := guard.run(exchange_of, self)) is not None:
                exchange.add(data)
            return real_reader.feed_data(self, data, *size)

        def feed_eof(self) -> None:
            if (exchange := guard.run(exchange_of, self)) is not None:
                exchange.end()
            real_reader.feed_eof(self)

        def set_exception(self, error: BaseException, *cause: BaseException) -> None:
            guard.run(note_error, self, error)
            real_reader.set_exception(self, error, *cause)

        async def _wait(self, name: str) -> None:
            exchange = guard.run(exchange_of, self)
            if exchange is None:
                await real_reader._wait(self, name)
                return
            exchange.reading = True
            try:
                await real_reader._wait(self, name)
            except BaseException as error:
                exchange.fail(error, connected=True)
                raise
            finally:
                exchange.reading = False

        def __del__(self) -> None:
            try:
                del arriving[id(self)]
            except Exception as error:
                guard.fault(error)

    return StreamReader
