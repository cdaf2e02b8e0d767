"""Marks the statements that a pool of SQLAlchemy or psycopg runs to make or check a connection.

They are lasting and not compared, because a replay from a snapshot needs its connections at other moments.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.guard import Guard
from ....core.patching import Function
from .common import GUARD, setting_up

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying


def _set_up(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    token = setting_up.set(True)
    try:
        return original(*arguments, **keywords)
    finally:
        setting_up.reset(token)


async def _set_up_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    token = setting_up.set(True)
    try:
        return await original(*arguments, **keywords)
    finally:
        setting_up.reset(token)


def _install(library: ModuleType, guard: Guard | None) -> None:
    if library.__name__ == "psycopg_pool":
        for name in ("_connect", "_reset_connection"):
            patching.wrap(library.ConnectionPool, name, guard)(_set_up)
            patching.wrap(library.AsyncConnectionPool, name, guard)(_set_up_async)
        return
    patching.wrap(sys.modules["sqlalchemy.pool.base"]._ConnectionRecord, "_ConnectionRecord__connect", guard)(_set_up)
    ping = "_do_ping_w_event" if hasattr(library.DefaultDialect, "_do_ping_w_event") else "do_ping"
    patching.wrap(library.DefaultDialect, ping, guard)(_set_up)


def record(recorder: Recording, library: ModuleType) -> None:
    _install(library, recorder.guard(GUARD))


def replay(player: Replaying, library: ModuleType) -> None:
    _install(library, None)
