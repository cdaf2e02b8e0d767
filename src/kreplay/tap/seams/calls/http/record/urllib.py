"""Records `urllib.request`, at the handler that opens a connection."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ..common import urllib_parts
from .exchange import HttpWriter
from .http_client import follow

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


def record(recorder: Recording, urllib: ModuleType) -> None:
    writer, http_client = HttpWriter(recorder), urllib.http.client

    @patching.wrap(urllib.AbstractHTTPHandler, "do_open", writer.guard)
    def _(original: Function, handler: object, http_class: type, req: Any, **options: Any) -> Any:
        exchange = writer.begin(urllib_parts(req))
        if exchange is None:
            return original(handler, http_class, req, **options)
        try:
            response = original(handler, http_class, req, **options)
        except (OSError, http_client.HTTPException) as error:
            exchange.fail(error, connected=not isinstance(error, urllib.URLError))
            raise
        if isinstance(response, http_client.HTTPResponse):  # a handler may be given any class of connection
            follow(exchange, response)
        return response
