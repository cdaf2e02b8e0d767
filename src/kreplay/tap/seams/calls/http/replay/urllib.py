"""Replays `urllib.request`: each connection that it opens gets a stand-in for its socket."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ..common import NOT_CONNECTED, urllib_parts
from .answers import HttpMatcher
from .http_client import StandInSocket

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


def replay(player: Replaying, urllib: ModuleType) -> None:
    matcher = HttpMatcher(player)

    @patching.wrap(urllib.AbstractHTTPHandler, "do_open")
    def _(original: Function, handler: object, http_class: Function, req: Any, **options: Any) -> Any:
        def make_connection(*arguments: Any, **keywords: Any) -> Any:
            connection = http_class(*arguments, **keywords)

            def connect() -> None:  # by now the library has refused any request that it would never have sent
                answer = matcher.answer_to(urllib_parts(req))
                if answer is None:
                    type(connection).connect(connection)
                elif answer.failure in NOT_CONNECTED:
                    raise answer.system_error()
                else:
                    connection.sock = StandInSocket(answer, connection)

            connection.connect = connect
            return connection

        return original(handler, make_connection, req, **options)
