"""SQLAlchemy's and psycopg's pools: what they ask while they make or check a connection is not the step's doing."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import patching
from ..wrapping import wrap_async
from .statements import setting_up

if TYPE_CHECKING:
    from ....core.interfaces.tap import Tap


def _setting_up(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    token = setting_up.set(True)
    try:
        return original(*arguments, **keywords)
    finally:
        setting_up.reset(token)


async def _setting_up_async(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    token = setting_up.set(True)
    try:
        return await original(*arguments, **keywords)
    finally:
        setting_up.reset(token)


def record(tap: Tap, library: Any) -> None:
    if library.__name__ == "psycopg_pool":
        for name in ("_connect", "_reset_connection"):
            patching.wrap(library.ConnectionPool, name)(_setting_up)
            wrap_async(library.AsyncConnectionPool, name)(_setting_up_async)
        return
    patching.wrap(sys.modules["sqlalchemy.pool.base"]._ConnectionRecord, "_ConnectionRecord__connect")(_setting_up)
    dialect = library.DefaultDialect
    patching.wrap(dialect, "_do_ping_w_event" if hasattr(dialect, "_do_ping_w_event") else "do_ping")(_setting_up)


replay = record
