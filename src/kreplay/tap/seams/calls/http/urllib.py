"""`urllib.request`, at the handler that opens a connection."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import patching
from ..writer import CallWriter
from .exchanges import NOT_CONNECTED, Exchange
from .streams import Line, follow

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def _parts(request: Any) -> tuple[str, str, Any]:
    return request.get_method(), request.full_url, request.data


def record(recorder: Recording, library: Any) -> None:
    book = CallWriter(recorder)

    @patching.wrap(library.AbstractHTTPHandler, "do_open")
    def _(original: Callable[..., Any], handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        exchange = Exchange.begin(book, _parts, req)
        if exchange is None:
            return original(handler, http_class, req, **options)
        try:
            response = original(handler, http_class, req, **options)
        except (OSError, library.http.client.HTTPException) as error:
            exchange.fail(error, connected=not isinstance(error, library.URLError))
            raise
        exchange.safely(follow, response)
        return response


def replay(player: Replaying, library: Any) -> None:
    from .answers import Answers

    answers = Answers(player)

    @patching.wrap(library.AbstractHTTPHandler, "do_open")
    def _(original: Callable[..., Any], handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        def connection(*arguments: Any, **keywords: Any) -> Any:
            made = http_class(*arguments, **keywords)

            def connect() -> None:  # by now the library has refused what it would never have sent
                answer = answers.to(*_parts(req))
                if answer is None:
                    return type(made).connect(made)  # type: ignore[no-any-return]
                if answer.failure in NOT_CONNECTED:
                    raise answer.system_error()
                made.sock = Line(answer, made)
                return None

            made.connect = connect
            return made

        return original(handler, connection, req, **options)
