"""The base classes of sqlite3's connection and cursor while recording and in replay, and how they are installed.

Both sides need a row before the service's `row_factory` sees it. So these classes hide the attribute of that name from
the C types, which therefore return plain tuples, and call the factory themselves.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import callers, patching
from .....core.guard import Guard
from .....core.patching import Function
from ..common import COMMIT, ROLLBACK

if TYPE_CHECKING:
    from .....core.interfaces.tap import Tap

SEAM = "sqlite3"
ERROR_CODES = ("sqlite_errorcode", "sqlite_errorname")  # attributes of an error, since Python 3.11
_FACTORY_POSITION = 5  # among the arguments of `connect`
_UNSET: Any = object()


def base_classes(sqlite: ModuleType) -> tuple[Any, Any]:
    """The connection class and the cursor class.

    A subclass of the first defines `_end_transaction(verb, real_method, *arguments)`. A subclass of the second defines
    `_take(real_fetch, *arguments)`, which returns plain rows; without a size among its arguments it returns all.
    """
    real_connection, real_cursor = sqlite.Connection, sqlite.Cursor

    class Cursor(real_cursor):  # type: ignore[misc, valid-type]
        row_factory: Any = None

        def _through_factory(self, rows: list[Any]) -> list[Any]:
            callback = self.row_factory
            return rows if callback is None else [callback(self, row) for row in rows]

        def __next__(self) -> Any:
            for row in self._through_factory(self._take(real_cursor.fetchmany, 1)):
                return row
            raise StopIteration

        def fetchone(self) -> Any:
            rows = self._through_factory(self._take(real_cursor.fetchmany, 1))
            return rows[0] if rows else None

        def fetchmany(self, size: int = _UNSET) -> list[Any]:
            return self._through_factory(self._take(real_cursor.fetchmany, self.arraysize if size is _UNSET else size))

        def fetchall(self) -> list[Any]:
            return self._through_factory(self._take(real_cursor.fetchall))

    class Connection(real_connection):  # type: ignore[misc, valid-type]
        row_factory: Any = None

        def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
            self.row_factory = None
            real_connection.__init__(self, *arguments, **keywords)

        def cursor(self, factory: Any = _UNSET) -> Any:
            cursor = real_connection.cursor(self, sqlite.Cursor if factory is _UNSET else factory)
            if self.row_factory is not None:
                cursor.row_factory = self.row_factory
            return cursor

        def _new_cursor(self) -> Any:
            """Only up to Python 3.10 do the shortcuts below use a subclass's `cursor`."""
            return self.cursor() if sys.version_info < (3, 11) else Connection.cursor(self)

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return self._new_cursor().execute(sql, parameters)

        def executemany(self, sql: str, parameters: Any, /) -> Any:
            return self._new_cursor().executemany(sql, parameters)

        def executescript(self, sql_script: str, /) -> Any:
            return self._new_cursor().executescript(sql_script)

        def commit(self) -> None:
            self._end_transaction(COMMIT, real_connection.commit)

        def rollback(self) -> None:
            self._end_transaction(ROLLBACK, real_connection.rollback)

        def __exit__(self, type: object, value: object, traceback: object, /) -> Any:
            verb = COMMIT if type is None else ROLLBACK
            return self._end_transaction(verb, real_connection.__exit__, type, value, traceback)

    return Connection, Cursor


def install(tap: Tap, sqlite: ModuleType, connection_class: type, cursor_class: type, guard: Guard | None) -> None:
    plain_connection = sqlite.Connection
    for name, cls in (("Connection", connection_class), ("Cursor", cursor_class)):
        cls.__module__, cls.__name__, cls.__qualname__ = "sqlite3", name, name
        cls.__doc__ = getattr(sqlite, name).__doc__
        setattr(sqlite, name, cls)

    @patching.wrap(sqlite, "connect", guard)
    def _(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) <= _FACTORY_POSITION:
            is_telemetry = callers.caller(tap.code) is callers.TELEMETRY  # coverage.py keeps its data in SQLite
            keywords.setdefault("factory", plain_connection if is_telemetry else connection_class)
        return original(*arguments, **keywords)

    package = sys.modules["sqlite3"]
    if hasattr(package, "connect"):  # it was imported before the tap was
        vars(package).update(connect=sqlite.connect, Connection=connection_class, Cursor=cursor_class)
