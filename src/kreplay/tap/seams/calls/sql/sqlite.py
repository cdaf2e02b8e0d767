"""sqlite3. Its C types are subclassed and rebound, so that the service's own subclasses derive from these.

Rows are noted as the service fetches them, never ahead, and before its `row_factory` sees them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ....core import limits, patching, wire
from ....core.base import Request
from ....core.values.encoding import PLAIN, Encoded
from .. import callers
from ..writer import CallWriter
from . import statements
from .statements import CONTROL, LARGE, UNREAD, Batch, TransactionTracker, understand

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying
    from ....core.interfaces.tap import Tap

SEAM = "sqlite3"


def bases(library: Any) -> tuple[Any, Any]:
    """What both sides share. A cursor's `_take(count)` gives plain rows; None asks for all."""
    real_connection, real_cursor = library.Connection, library.Cursor

    class Cursor(real_cursor):  # type: ignore[misc, valid-type]
        row_factory: Any = None  # hides the C type's, which therefore returns tuples

        def _made(self, rows: list[Any]) -> list[Any]:
            factory = self.row_factory
            return rows if factory is None else [factory(self, row) for row in rows]

        def __next__(self) -> Any:
            for row in self._made(self._take(1)):
                return row
            raise StopIteration

        def fetchone(self) -> Any:
            return next(iter(self._made(self._take(1))), None)

        def fetchmany(self, size: int | None = None) -> list[Any]:
            return self._made(self._take(self.arraysize if size is None else size))

        def fetchall(self) -> list[Any]:
            return self._made(self._take(None))

    class Connection(real_connection):  # type: ignore[misc, valid-type]
        row_factory: Any = None

        def cursor(self, factory: Any = None) -> Any:
            cursor = real_connection.cursor(self, factory or library.Cursor)
            if self.row_factory is not None:
                cursor.row_factory = self.row_factory
            return cursor

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return Connection.cursor(self).execute(sql, parameters)

        def executemany(self, sql: str, parameters: Any, /) -> Any:
            return Connection.cursor(self).executemany(sql, parameters)

        def executescript(self, script: str, /) -> Any:
            return Connection.cursor(self).executescript(script)

        def commit(self) -> None:
            self._decide(statements.COMMIT, real_connection.commit)

        def rollback(self) -> None:
            self._decide(statements.ROLLBACK, real_connection.rollback)

        def __exit__(self, *raised: Any) -> Any:
            ending = statements.COMMIT if raised[0] is None else statements.ROLLBACK
            return self._decide(ending, lambda _: real_connection.__exit__(self, *raised))

    return Connection, Cursor


def rebind(tap: Tap, library: Any, connection: Any, cursor: Any) -> None:
    real_connection = library.Connection
    for name, cls in (("Connection", connection), ("Cursor", cursor)):
        cls.__module__, cls.__name__, cls.__qualname__ = "sqlite3", name, name
        setattr(library, name, cls)

    @patching.wrap(library, "connect")
    def _(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) < 6:
            telemetry = callers.caller(tap.code) is callers.TELEMETRY
            keywords.setdefault("factory", real_connection if telemetry else connection)
        return original(*arguments, **keywords)

    if hasattr(package := sys.modules["sqlite3"], "connect"):  # it was imported before the tap was
        package.connect, package.Connection, package.Cursor = library.connect, connection, cursor  # type: ignore[attr-defined]


def _facts(tap: Tap, error: Exception) -> dict[str, Any]:
    codes = {name: getattr(error, name) for name in ("sqlite_errorcode", "sqlite_errorname") if hasattr(error, name)}
    return statements.error_facts(tap, error, operational=type(error).__name__ == "OperationalError", **codes)


class _Rows:
    """A query whose rows the service is still fetching."""

    __slots__ = ("_answer", "_ledger", "_request", "_size", "done")

    def __init__(self, ledger: TransactionTracker, request: Request, answer: dict[str, Any]) -> None:
        self._ledger, self._request, self._answer = ledger, request, answer
        self._size, self.done = 0, False

    def add(self, rows: list[Any], cursor: Any, last: bool) -> None:
        try:
            kept, encoder = self._answer["rows"], self._ledger.book.recorder.encoder
            if len(kept) + len(rows) > limits.CALL_ROWS:
                return self.end(LARGE)
            plain = [[it if type(it) in PLAIN else encoder.encode(it) for it in row] for row in rows]
            self._size += len(wire.encode(plain))
            if self._size > limits.CALL_BODY_BYTES:
                return self.end(LARGE)
            kept += plain
            self._answer["count"] = cursor.rowcount
            return self.end() if last else None
        except Exception:
            return self.end(UNREAD)

    def settle(self) -> None:
        self.end(UNREAD)

    def end(self, cut: Any = None) -> None:
        """`cut` says why the rows stop short: UNREAD, LARGE or the facts of an error."""
        if not self.done:
            self.done = True
            self._ledger.book.recorder.unfinished.pop(self, None)
            try:
                self._ledger.note(self._request, self._answer | {"cut": cut} if cut else self._answer)
            except Exception:
                pass


def record(recorder: Recording, library: Any) -> None:
    book, real_connection, real_cursor = CallWriter(recorder), library.Connection, library.Cursor
    base_connection, base_cursor = bases(library)

    class SqliteTracker(TransactionTracker):
        returning: _Rows | None = None  # a write's rows, which must be noted before the next write is

        def in_order(self) -> None:
            if self.returning is not None:
                self.returning.settle()
                self.returning = None

    class Connection(base_connection):  # type: ignore[misc, valid-type]
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            self._kreplay = SqliteTracker(book, SEAM)
            try:
                real_connection.__init__(self, *arguments, **keywords)
            except library.Error as error:
                self._kreplay.note(Request(SEAM, "CONNECT", Encoded({})), None, _facts(recorder, error))
                raise

        def _decide(self, ending: str, perform: Callable[[Any], Any]) -> Any:
            books = self._kreplay
            books.in_order()
            try:
                result = perform(self)
            except (library.OperationalError, library.IntegrityError) as error:
                books.control(understand(ending), _facts(recorder, error))
                raise
            if books.pending:
                books.control(understand(ending))
            return result

    class Cursor(base_cursor):  # type: ignore[misc, valid-type]
        _kreplay: _Rows | None = None

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return self._run(real_cursor.execute, sql, parameters)

        def executemany(self, sql: str, parameters: Any, /) -> Any:
            return self._run(real_cursor.executemany, sql, Batch(recorder, parameters))

        def executescript(self, script: str, /) -> Any:
            return self._run(real_cursor.executescript, script)

        def _run(self, perform: Callable[..., Any], sql: str, *parameters: Any) -> Any:
            if self._kreplay is not None:
                self._kreplay.settle()
                self._kreplay = None
            try:
                perform(self, sql, *parameters)
            except Exception as error:
                self._note(sql, parameters, error)
                raise
            self._note(sql, parameters, None)
            return self

        def _note(self, sql: str, parameters: Any, error: Exception | None) -> None:
            try:
                books, statement = self.connection._kreplay, understand(sql)
                facts = error and _facts(recorder, error)
                if statement.kind is CONTROL:
                    books.in_order()
                    return books.control(statement, facts)  # type: ignore[no-any-return]
                request = statements.describe(recorder, SEAM, statement, *parameters)
                if request.effect:
                    books.in_order()
                answer = {"count": self.rowcount, "last_id": self.lastrowid if request.effect else None}
                if error is not None or self.description is None:
                    books.note(request, None if error else answer, facts)
                else:
                    answer |= {"columns": [column[0] for column in self.description], "rows": []}
                    self._kreplay = rows = _Rows(books, request, answer)
                    books.returning = rows if request.effect else books.returning
                    book.await_end(rows)
                books.pending = (books.pending or request.effect) and self.connection.in_transaction
            except Exception:
                pass

        def _take(self, count: int | None) -> list[Any]:
            following = self._kreplay
            try:
                rows: list[Any] = real_cursor.fetchall(self) if count is None else real_cursor.fetchmany(self, count)
            except Exception as error:
                if following is not None:
                    following.end(_facts(recorder, error))
                raise
            if following is not None and not following.done:
                following.add(rows, self, last=count is None or len(rows) < count)
            return rows

        def __del__(self) -> None:
            if self._kreplay is not None:
                self._kreplay.settle()

    rebind(recorder, library, Connection, Cursor)


def replay(player: Replaying, library: Any) -> None:
    from .sqlite_replay import classes

    rebind(player, library, *classes(player, library, *bases(library)))
