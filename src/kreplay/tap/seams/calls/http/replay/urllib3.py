"""Replays urllib3, and with it `requests`: each attempt of a request gets a stand-in for its socket."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ....runtime.network import failing_with
from ..common import NOT_CONNECTED, TLS, urllib3_parts
from .answers import HttpMatcher
from .http_client import StandInSocket

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


def replay(player: Replaying, pools: ModuleType) -> None:
    matcher = HttpMatcher(player)
    pools.HTTPSConnectionPool._prepare_proxy = lambda pool, conn: None
    # `cert_verify` looks for certificate files, which a replay does not need.
    patching.on_import("requests.adapters", lambda module: setattr(module.HTTPAdapter, "cert_verify", lambda *_: None))

    @patching.wrap(pools.HTTPConnectionPool, "_make_request")
    def _(original: Function, pool: Any, conn: Any, method: str, url: str, *more: Any, **options: Any) -> Any:
        answer = matcher.answer_to(urllib3_parts(pool, method, url, options))
        if answer is not None:
            if answer.failure == TLS:
                raise answer.system_error()
            if answer.failure in NOT_CONNECTED:
                with failing_with(answer.system_error()):
                    return original(pool, conn, method, url, *more, **options)
            conn.sock, conn.is_verified, conn._has_connected_to_proxy = StandInSocket(answer, conn), True, True
        return original(pool, conn, method, url, *more, **options)
