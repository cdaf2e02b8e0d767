"""Replays sqlite3. Each connection is to an empty database in memory, and the service's file is never opened.

That database keeps the state of the transaction, checks parameters, and describes the columns for `sqlite3.Row`.
"""

from __future__ import annotations

import builtins
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from .....core.patching import Function
from ..common import CONNECT, CONTROL, Batch, SqlAnswer, SqlError, describe, understand
from ..replay import Session
from .common import ERROR_CODES, SEAM, base_classes, install

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_OPENS_A_TRANSACTION = ("INSERT", "UPDATE", "DELETE", "REPLACE")


class _Result:
    """A cursor's latest statement, and the rows that the build has yet to fetch."""

    def __init__(self, sql: str = "", answer: SqlAnswer | None = None, rows: Iterable[list[Any]] = ()) -> None:
        self.sql, self.rows = sql, deque(map(tuple, rows))
        self.answer: SqlAnswer = answer or {}


def replay(player: Replaying, sqlite: ModuleType) -> None:
    real_cursor = sqlite.Cursor
    base_connection, base_cursor = base_classes(sqlite)

    def raise_if(stored: SqlError | None) -> None:
        if stored is not None:
            name = str(stored.get("type"))
            cls = getattr(sqlite, name, None) or getattr(builtins, name, None)
            if not (isinstance(cls, type) and issubclass(cls, Exception) and not issubclass(cls, UnicodeError)):
                player.incomplete(f"the {name} that sqlite3 raised")
            error = cls(stored.get("message"))
            vars(error).update((key, value) for key, value in stored.items() if key in ERROR_CODES)
            raise error

    def unrecorded(name: str) -> Callable[..., NoReturn]:
        return lambda *_, **__: player.incomplete(f"sqlite3's {name}, which kreplay does not record")

    class Connection(base_connection):  # type: ignore[misc, valid-type]
        total_changes = property(unrecorded("total_changes"))
        backup, blobopen, serialize = unrecorded("backup"), unrecorded("blobopen"), unrecorded("serialize")

        def __init__(self, database: object, *arguments: Any, **keywords: Any) -> None:
            self._kreplay = Session(player, SEAM)
            raise_if(self._kreplay.failure(CONNECT))
            base_connection.__init__(self, ":memory:", *arguments, **keywords)
            real_cursor(self).executescript("CREATE TABLE nothing_ (at_all)")

        def _end_transaction(self, verb: str, real_method: Function, *arguments: object) -> Any:
            raise_if(self._kreplay.control(understand(verb)))
            return real_method(self, *arguments)

    class Cursor(base_cursor):  # type: ignore[misc, valid-type]
        _kreplay = _Result()
        _last_id: int | None = None
        rowcount = property(lambda self: self._kreplay.answer.get("count", -1))
        lastrowid = property(lambda self: self._last_id)

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return self._run(sql, parameters, [parameters])

        def executemany(self, sql: str, seq_of_parameters: Any, /) -> Any:
            return self._run(sql, batch := Batch(player, seq_of_parameters), batch)

        def executescript(self, sql_script: str, /) -> Any:
            real_cursor.executescript(self, "")  # which commits an open transaction
            return self._run(sql_script, None, [], is_script=True)

        def _run(self, sql: str, parameters: object, parameter_rows: Iterable[Any], is_script: bool = False) -> Any:
            if not isinstance(sql, str) or not isinstance(self.connection, Connection):
                return real_cursor.execute(self, sql)
            session, statement = self.connection._kreplay, understand(sql)
            self._kreplay = _Result()
            if statement.kind is CONTROL:
                if session.inherits_writes() and not self.connection.in_transaction:
                    real_cursor.execute(self, "BEGIN")
                raise_if(session.control(statement))
                return real_cursor.execute(self, sql)
            opens_transaction = statement.verb in _OPENS_A_TRANSACTION and not is_script
            try:
                real_cursor.execute(self, "DELETE FROM nothing_" if opens_transaction else "")
                for values in parameter_rows:
                    self._check_parameters(values)
            except Exception as error:
                stored = session.refusal(describe(player, SEAM, statement, parameters))
                session.has_writes |= opens_transaction and self.connection.in_transaction
                if not (isinstance(parameters, Batch) and error is parameters.raised):
                    raise_if(stored)
                raise
            request = describe(player, SEAM, statement, parameters)
            answer, failure = session.ask(request)
            session.has_writes = (session.has_writes or request.effect) and self.connection.in_transaction
            raise_if(failure)
            if columns := answer.get("columns"):
                names = ", ".join('NULL AS "{}"'.format(str(name).replace('"', '""')) for name in columns)
                real_cursor.execute(self, f"SELECT {names} WHERE 0")
            self._kreplay = _Result(sql, answer, session.rows_of(answer, sql))
            self._last_id = answer.get("last_id", self._last_id)
            return self

        def _check_parameters(self, values: Any) -> None:
            """The driver refuses a dict, an integer past 64 bits and the like, whatever the database holds."""
            by_name = isinstance(values, Mapping)
            for value in values.values() if by_name else values:
                if not (by_name and isinstance(value, dict | list)):  # the statement may not use that name
                    real_cursor(self.connection).execute("SELECT ? WHERE 0", (value,))

        def _take(self, real_fetch: Function, size: int | None = None) -> list[Any]:
            real_cursor.fetchall(self)  # which refuses a closed cursor
            result = self._kreplay
            if size is not None and 0 <= size <= len(result.rows):
                return [result.rows.popleft() for _ in range(size)]
            if result.answer.get("cut"):
                raise_if(self.connection._kreplay.read_past_the_end(result.answer, result.sql))
            rows, result.rows = list(result.rows), deque()
            return rows

    install(player, sqlite, Connection, Cursor, None)
