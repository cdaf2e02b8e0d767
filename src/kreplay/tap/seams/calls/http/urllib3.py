"""urllib3, and with it `requests` and botocore, at each single attempt of a request."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import patching
from ..writer import CallWriter
from .exchanges import NOT_CONNECTED, TLS, Exchange, origin
from .streams import Line, follow

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def _parts(pool: Any, method: str, target: str, options: dict[str, Any]) -> tuple[str, str, Any]:
    url = origin(pool.scheme, pool.host, pool.port) + target if target[:1] == "/" else target
    return method, url, options.get("body")


def _follow(exchange: Exchange, response: Any, preloaded: bool) -> None:
    inner = getattr(response, "_original_response", response)  # before version 2, it is this itself
    if inner is response or not preloaded:
        return follow(exchange, inner)
    exchange.head(response.status, response.reason, inner.headers._headers)
    exchange.decoded = response.decode_content
    exchange.add(response._body or b"")
    return exchange.end()


def record(recorder: Recording, library: Any) -> None:
    book, errors = CallWriter(recorder), sys.modules["urllib3.exceptions"]
    network = OSError, errors.HTTPError, sys.modules["http.client"].HTTPException
    unconnected = errors.ConnectTimeoutError, errors.SSLError, errors.ProxyError

    @patching.wrap(library.HTTPConnectionPool, "_make_request")
    def _(original: Callable[..., Any], pool: Any, conn: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        exchange = Exchange.begin(book, _parts, pool, method, url, options)
        if exchange is None:
            return original(pool, conn, method, url, *more, **options)
        try:
            response = original(pool, conn, method, url, *more, **options)
        except network as error:
            exchange.fail(error, not isinstance(error, unconnected) and not type(error).__name__.startswith("SSL"))
            raise
        exchange.safely(_follow, response, options.get("preload_content", True))
        return response


def replay(player: Replaying, library: Any) -> None:
    from ...runtime.network import failing_with
    from .answers import Answers

    answers = Answers(player)
    library.HTTPSConnectionPool._prepare_proxy = lambda pool, conn: None
    # It would look for certificate files, which a replay does not need.
    patching.on_import("requests.adapters", lambda module: setattr(module.HTTPAdapter, "cert_verify", lambda *_: None))

    @patching.wrap(library.HTTPConnectionPool, "_make_request")
    def _(original: Callable[..., Any], pool: Any, conn: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        answer = answers.to(*_parts(pool, method, url, options))
        if answer is not None and answer.failure == TLS:
            raise answer.system_error()
        if answer is not None and answer.failure in NOT_CONNECTED:
            with failing_with(answer.system_error()):
                return original(pool, conn, method, url, *more, **options)
        if answer is not None:
            conn.sock, conn.is_verified, conn._has_connected_to_proxy = Line(answer, conn), True, True
        return original(pool, conn, method, url, *more, **options)
