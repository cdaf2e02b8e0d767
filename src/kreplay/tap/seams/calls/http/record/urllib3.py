"""Records urllib3, and with it `requests`, at each single attempt of a request."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ..common import urllib3_parts
from .exchange import Exchange, HttpWriter
from .http_client import follow

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


def record(recorder: Recording, pools: ModuleType) -> None:
    writer, errors = HttpWriter(recorder), sys.modules["urllib3.exceptions"]
    network_errors = OSError, errors.HTTPError, sys.modules["http.client"].HTTPException
    connect_errors = errors.ConnectTimeoutError, errors.SSLError, errors.ProxyError

    @patching.wrap(pools.HTTPConnectionPool, "_make_request", writer.guard)
    def _(original: Function, pool: Any, conn: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        exchange = writer.begin(urllib3_parts(pool, method, url, options))
        if exchange is None:
            return original(pool, conn, method, url, *more, **options)
        try:
            response = original(pool, conn, method, url, *more, **options)
        except network_errors as error:
            exchange.fail(error, not isinstance(error, connect_errors) and not type(error).__name__.startswith("SSL"))
            raise
        _follow(exchange, response, options.get("preload_content", True))
        return response


def _follow(exchange: Exchange, response: Any, preloaded: bool) -> None:
    inner = getattr(response, "_original_response", response)  # urllib3 1 returns `http.client`'s response itself
    if inner is response or not preloaded:
        follow(exchange, inner)
        return
    exchange.set_head(response.status, response.reason, inner.headers._headers)
    exchange.decoded = response.decode_content
    exchange.add(response._body or b"")
    exchange.end()
