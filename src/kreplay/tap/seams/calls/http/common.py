"""The CALL record of one HTTP request, which is the same for every library.

    operation  the method
    request    an `HttpRequest`
    sent       the request's body
    answer     an `HttpAnswer`
    received   the response's body, without chunks, gzip or deflate
    error      an `HttpError`, if no response came

Request headers are not stored: they hold credentials and trace ids, and seldom say what is asked.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from ....core import callers, limits
from ..common import EncodedRequest, digest

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap

SEAM = "http"
# How a call can fail. The first four happen before anything is sent.
REFUSED, NO_SUCH_HOST, CONNECT_TIMEOUT, TLS = NOT_CONNECTED = "refused", "no_such_host", "connect_timeout", "tls"
TIMEOUT, RESET, CLOSED, GARBLED, CANCELLED = "timeout", "reset", "closed", "garbled", "cancelled"
WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}  # what zlib needs for each Content-Encoding
SCHEMA_BY_ID = re.compile(r"/schemas/(ids|guids)/[^/?]+(\?|$)")
# The attribute in which an aiohttp request, and then its response, carries the tap's object for the call.
ATTRIBUTE = "_kreplay"

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_STREAMED = object()  # stands for a body that cannot be seen without using it up

Headers = Sequence[tuple[str, str]]
RequestParts = tuple[str, str, object]  # the method, the URL and the body


class HttpRequest(TypedDict, total=False):
    url: str
    body: str  # "streamed" if the body could not be seen


class HttpAnswer(TypedDict, total=False):
    status: int
    reason: str
    headers: Headers
    cut: str  # why the body stops short: one of the failures above, UNREAD or LARGE
    encoded: bool  # the body is still compressed, as its Content-Encoding says


class HttpError(TypedDict, total=False):
    failure: str  # one of the failures above
    type: str  # the name of the library's exception
    message: str
    errno: int | None  # of the system's error behind the library's
    cause: str  # the text of that error


def describe(tap: Tap, method: str, url: str, body: object) -> EncodedRequest[HttpRequest] | None:
    """The request as it is stored and matched. None for telemetry, which is neither recorded nor answered."""
    caller = callers.caller(tap.code)
    if caller is callers.TELEMETRY:
        return None
    data: HttpRequest = {"url": tap.masker.url(url)}
    sent = None
    if isinstance(body, (str, bytes, bytearray, memoryview)):
        sent = _stored_body(tap, body.encode(errors="replace") if isinstance(body, str) else bytes(body))
    elif body is not None:
        data["body"] = "streamed"
    # A client registers or fetches each schema once, in whichever step first needs it, and then remembers the answer.
    lasting = method in ("GET", "POST") and (
        caller is callers.REGISTRY or ("/schemas/" in url and SCHEMA_BY_ID.search(url) is not None)
    )
    return EncodedRequest(SEAM, method, data, not (lasting or method in _SAFE_METHODS), lasting, sent)


def _stored_body(tap: Tap, body: bytes) -> bytes | None:
    if body[:2] == b"--" and (end := body.find(b"\r\n", 0, 80)) > 0 and body.endswith(body[:end] + b"--\r\n"):
        body = body.replace(body[:end], b"--boundary")  # libraries draw a multipart boundary at random
    body = tap.masker.body(body)
    return digest(body).encode() if len(body) > limits.CALL_REQUEST_BYTES else body or None


def _origin(scheme: str, host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host and host[0] != "[" else host
    return f"{scheme}://{host}" if port in (None, 443 if scheme == "https" else 80) else f"{scheme}://{host}:{port}"


# The parts of each library's request object


def urllib_parts(request: Any) -> RequestParts:
    return request.get_method(), request.full_url, request.data


def urllib3_parts(pool: Any, method: str, target: str, options: Mapping[str, object]) -> RequestParts:
    url = _origin(pool.scheme, pool.host, pool.port) + target if target[:1] == "/" else target
    return method, url, options.get("body")


def httpx_parts(request: Any) -> RequestParts:
    url = request.url
    address = _origin(url.scheme, url.raw_host.decode(), url.port) + url.raw_path.decode()
    return request.method, address, getattr(request, "_content", _STREAMED)


def aiohttp_parts(request: Any) -> RequestParts | None:
    """None for a WebSocket, which is not recorded."""
    url, body = request.url, request.body
    if "Upgrade" in request.headers:
        return None
    if not isinstance(body, bytes | None):
        body = body._value if isinstance(getattr(body, "_value", None), bytes | bytearray) else _STREAMED
    return request.method, _origin(url.scheme, url.raw_host, url.port) + url.raw_path_qs, body


async def send_with_attribute(original: Any, request: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Replaces aiohttp's `ClientRequest.send`, to pass ATTRIBUTE from the request to its response."""
    response = await original(request, *arguments, **keywords)
    setattr(response, ATTRIBUTE, vars(request).pop(ATTRIBUTE, None))
    return response
