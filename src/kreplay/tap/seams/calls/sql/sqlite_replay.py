"""sqlite3 in replay. Each connection is to an empty database in memory, and the service's file is never opened.

That database keeps the state of the transaction, checks parameters, and describes the columns for `sqlite3.Row`.
"""

from __future__ import annotations

import builtins
import json
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import statements
from .results import Session
from .sqlite import SEAM
from .statements import CONTROL, LARGE, UNREAD, Batch, understand

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_OPENS_A_TRANSACTION = ("INSERT", "UPDATE", "DELETE", "REPLACE")


class _Result:
    def __init__(self, sql: str = "", answer: Any = None, rows: Any = ()) -> None:
        self.sql, self.answer, self.rows = sql, answer or {}, deque(rows)


def classes(player: Replaying, library: Any, base_connection: Any, base_cursor: Any) -> tuple[Any, Any]:
    real_connection, real_cursor = library.Connection, library.Cursor

    def raise_if(facts: dict[str, Any] | None) -> None:
        if facts is not None:
            name = str(facts.get("type"))
            cls = getattr(library, name, None) or getattr(builtins, name, None)
            if not (isinstance(cls, type) and issubclass(cls, Exception) and not issubclass(cls, UnicodeError)):
                player.incomplete(f"the {name} that sqlite3 raised")
            error = cls(facts.get("message"))
            vars(error).update((key, facts[key]) for key in ("sqlite_errorcode", "sqlite_errorname") if key in facts)
            raise error

    def lacking(what: str) -> Callable[..., Any]:
        return lambda *_, **__: player.incomplete(f"sqlite3's {what}, which is not recorded")

    class Connection(base_connection):  # type: ignore[misc]
        total_changes = property(lacking("total_changes"))
        backup, blobopen, serialize = lacking("backup"), lacking("blobopen"), lacking("serialize")

        def __init__(self, database: Any, *arguments: Any, **keywords: Any) -> None:
            self._kreplay = Session(player, SEAM)
            raise_if(self._kreplay.failure("CONNECT"))
            real_connection.__init__(self, ":memory:", *arguments, **keywords)
            real_cursor(self).executescript("CREATE TABLE nothing_ (at_all)")

        def _decide(self, ending: str, perform: Callable[[Any], Any]) -> Any:
            raise_if(self._kreplay.control(understand(ending)))
            return perform(self)

    class Cursor(base_cursor):  # type: ignore[misc]
        _kreplay = _Result()
        _last_id = None
        rowcount = property(lambda self: self._kreplay.answer.get("count", -1))
        lastrowid = property(lambda self: self._last_id)

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return self._run(sql, parameters, [parameters])

        def executemany(self, sql: str, parameters: Any, /) -> Any:
            return self._run(sql, batch := Batch(player, parameters), batch)

        def executescript(self, script: str, /) -> Any:
            real_cursor.executescript(self, "")
            return self._run(script, None, [], script=True)

        def _run(self, sql: str, parameters: Any, each: Any, script: bool = False) -> Any:
            if not isinstance(sql, str) or not isinstance(self.connection, Connection):
                return real_cursor.execute(self, sql)
            session, statement = self.connection._kreplay, understand(sql)
            self._kreplay = _Result()
            if statement.kind is CONTROL:
                if session.inherits_writes() and not self.connection.in_transaction:
                    real_cursor.execute(self, "BEGIN")
                raise_if(session.control(statement))
                return real_cursor.execute(self, sql)
            writes = statement.verb in _OPENS_A_TRANSACTION and not script
            try:
                real_cursor.execute(self, "DELETE FROM nothing_" if writes else "")
                for values in each:
                    self._check(values)
            except Exception as error:
                facts = session.refusal(statements.describe(player, SEAM, statement, parameters))
                session.pending |= writes and self.connection.in_transaction
                raise_if(None if error is getattr(parameters, "broke", None) else facts)
                raise
            request = statements.describe(player, SEAM, statement, parameters)
            answer, failure = session.ask(request)
            session.pending = (session.pending or request.effect) and self.connection.in_transaction
            raise_if(failure)
            if columns := answer.get("columns"):
                names = ", ".join('NULL AS "{}"'.format(str(name).replace('"', '""')) for name in columns)
                real_cursor.execute(self, f"SELECT {names} WHERE 0")
            rows = player.value(json.dumps(answer.get("rows", [])), f"the rows of {sql[:100]}")
            self._kreplay, self._last_id = _Result(sql, answer, map(tuple, rows)), answer.get("last_id", self._last_id)
            return self

        def _check(self, values: Any) -> None:
            """The driver refuses a dict, an integer past 64 bits and the like, whatever the database holds."""
            for value in values.values() if isinstance(values, Mapping) else values:
                if isinstance(values, Mapping) and isinstance(value, dict | list):
                    continue  # a name that the statement does not use is never bound
                real_cursor(self.connection).execute("SELECT ? WHERE 0", (value,))

        def _take(self, count: int | None) -> list[Any]:
            real_cursor.fetchall(self)  # refuses a closed cursor
            result = self._kreplay
            if count is not None and 0 <= count <= len(result.rows):
                return [result.rows.popleft() for _ in range(count)]
            cut = result.answer.get("cut")
            if cut in (UNREAD, LARGE):
                why = "the recorded run did not fetch" if cut == UNREAD else "were too many to record"
                player.incomplete(f"rows that {why}, of {result.sql[:300]}")
            raise_if(cut)
            rows, result.rows = list(result.rows), deque()
            return rows

    return Connection, Cursor
