"""Marks the statements that a pool or an ORM runs to make or check a connection.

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

_DJANGO = "django.db.backends.base.base"
# An imported module → classes, their methods that set a connection up (in any version), and whether those are async
_METHODS = {
    "psycopg_pool": [
        ("psycopg_pool:ConnectionPool", "_connect _reset_connection", False),
        ("psycopg_pool:AsyncConnectionPool", "_connect _reset_connection", True),
    ],
    "sqlalchemy.engine.default": [
        ("sqlalchemy.pool.base:_ConnectionRecord", "_ConnectionRecord__connect", False),
        ("sqlalchemy.engine.default:DefaultDialect", "_do_ping_w_event do_ping", False),
    ],
    "asyncpg.pool": [("asyncpg.pool:Pool", "_get_new_connection", True)],
    _DJANGO: [
        (f"{_DJANGO}:BaseDatabaseWrapper", "connect close_if_health_check_failed close_if_unusable_or_obsolete", False)
    ],
}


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
    for place, names, awaited in _METHODS[library.__name__]:
        module, _, class_name = place.partition(":")
        cls = getattr(sys.modules[module], class_name)
        for name in names.split():
            if hasattr(cls, name):
                patching.wrap(cls, name, guard)(_set_up_async if awaited else _set_up)


def record(recorder: Recording, library: ModuleType) -> None:
    _install(library, recorder.guard(GUARD))


def replay(player: Replaying, library: ModuleType) -> None:
    _install(library, None)
