"""Replays httpx and httpx2, sync and async: the transport returns the recorded response."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from .. import common
from ..common import httpx_parts
from .answers import Answer, HttpMatcher

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

# The exception for a failure that another library recorded, or that a variant made up.
_ERROR_NAMES = {
    **dict.fromkeys(common.NOT_CONNECTED, "ConnectError"),
    common.CONNECT_TIMEOUT: "ConnectTimeout",
    common.TIMEOUT: "ReadTimeout",
    common.RESET: "ReadError",
}


def replay(player: Replaying, httpx: ModuleType) -> None:
    matcher = HttpMatcher(player)

    def error_for(answer: Answer, failure: str) -> Any:
        cls: Any = getattr(httpx, str(answer.error.get("type")), None)
        if not (isinstance(cls, type) and issubclass(cls, httpx.TransportError)):
            cls = getattr(httpx, _ERROR_NAMES.get(failure, "RemoteProtocolError"))
        return cls(answer.message if answer.failure else str(answer.system_error()))

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc, name-defined]
        def __init__(self, answer: Answer) -> None:
            self._answer = answer

        def __iter__(self) -> Iterator[bytes]:
            if self._answer.body:
                yield self._answer.body
            if failure := self._answer.read_past_the_end():
                raise error_for(self._answer, failure)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            if self._answer.cut == common.CANCELLED:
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
    def _(original: Function, transport: object, request: Any) -> Any:
        answer = matcher.answer_to(httpx_parts(request))
        if answer is None:
            return original(transport, request)
        if answer.failure not in common.NOT_CONNECTED:
            for _ in request.stream:  # the body may be a generator of the build's, which must run as it did
                pass
        return respond(answer)

    @patching.wrap(httpx.AsyncHTTPTransport, "handle_async_request")
    async def _(original: Function, transport: object, request: Any) -> Any:
        answer = await matcher.answer_in_turn_to(httpx_parts(request))
        if answer is None:
            return await original(transport, request)
        if answer.failure not in common.NOT_CONNECTED:
            async for _ in request.stream:
                pass
        if answer.failure == common.CANCELLED:
            await answer.await_cancellation()
        return respond(answer)
