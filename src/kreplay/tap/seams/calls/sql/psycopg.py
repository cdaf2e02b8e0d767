"""psycopg 3, sync and async. A result is recorded as the server sent it, so the build's own loaders read it again.

A query's answer also has "types", "status" and "zone"; "more" holds the results of further statements.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from ....core import limits, patching
from ....core.base import Request
from ....core.values.encoding import Encoded
from ....core.values.leaves import encode_bytes
from ..wrapping import wrap_async
from ..writer import CallWriter
from . import statements
from .statements import CONTROL, LARGE, Batch, TransactionTracker, understand

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording
    from ....core.interfaces.replaying import Replaying

SEAM = "postgresql"
CONNECT = "CONNECT"
IDLE, IN_TRANSACTION, IN_ERROR, UNKNOWN = 0, 2, 3, 4  # libpq's states of a transaction
HAS_ROWS = 2
_SETTINGS = "server_version client_encoding DateStyle IntervalStyle TimeZone standard_conforming_strings"
_ZONED = {1184, 1185, 3910, 4534}  # timestamptz, and its array and ranges
_headings: dict[Any, tuple[list[str], list[list[int]]]] = {}


def text_of(query: Any, connection: Any) -> str:
    if isinstance(query, str):
        return query
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    if hasattr(query, "as_string"):
        return str(query.as_string(connection))
    return str(sys.modules["psycopg.sql"].as_string(query, connection))  # a template string


def base_connection(psycopg: Any) -> Any:
    return next(cls for cls in psycopg.Connection.__mro__ if cls.__name__ == "BaseConnection")


def _result(result: Any, pgconn: Any) -> dict[str, Any]:
    count = result.command_tuples
    answer: dict[str, Any] = {
        "count": -1 if count is None else count,
        "status": (result.command_status or b"").decode(),
    }
    if result.status != HAS_ROWS:
        return answer
    columns, value = range(result.nfields), result.get_value
    heading = tuple(map(result.fname, columns)), tuple(map(result.ftype, columns)), tuple(map(result.fmod, columns))
    if (known := _headings.get(heading)) is None:
        types = [[result.ftype(index), result.fmod(index), result.fsize(index)] for index in columns]
        known = [name.decode(errors="replace") for name in heading[0]], types
        if len(_headings) < limits.REMEMBERED_TEXTS:
            _headings[heading] = known
    answer["columns"], answer["types"] = known
    if columns and result.fformat(0):
        answer["binary"] = True
    if not _ZONED.isdisjoint(heading[1]):
        answer["zone"] = pgconn.parameter_status(b"TimeZone").decode()
    rows, size = [], 0
    for number in range(result.ntuples):
        row = [value(number, index) for index in columns]
        size += sum(map(len, filter(None, row)))
        if size > limits.CALL_BODY_BYTES or result.ntuples > limits.CALL_ROWS:
            return answer | {"rows": [], "cut": LARGE}
        try:
            rows.append([cell if cell is None else cell.decode() for cell in row])
        except UnicodeDecodeError:
            rows.append([cell if cell is None else encode_bytes(cell) for cell in row])
    answer["rows"] = rows
    return answer


class _Notes:
    def __init__(self, recorder: Recording, psycopg: Any) -> None:
        self._recorder, self._psycopg, self._book = recorder, psycopg, CallWriter(recorder)

    def _ledger(self, connection: Any) -> TransactionTracker:
        ledger: TransactionTracker = vars(connection).get("_kreplay") or vars(connection).setdefault(
            "_kreplay", TransactionTracker(self._book, SEAM)
        )
        return ledger

    def _facts(self, error: BaseException, connection: Any = None) -> dict[str, Any]:
        fields = {}
        if (result := getattr(error, "pgresult", None)) is not None:
            found = {field.name: result.error_field(field) for field in self._psycopg.pq.DiagnosticField}
            fields = {name: text.decode(errors="replace")[:10_000] for name, text in found.items() if text is not None}
        operational = isinstance(error, self._psycopg.OperationalError) or not isinstance(error, Exception)
        broken = connection is not None and connection.closed
        facts = {"operational": operational, "broken": broken, "fields": self._recorder.masker.data(fields)}
        return statements.error_facts(self._recorder, error, **facts)

    def connected(self, connection: Any, error: BaseException | None = None) -> None:
        try:
            request, ledger = Request(SEAM, CONNECT, Encoded({}), lasting=True), TransactionTracker(self._book, SEAM)
            if error is not None:
                return ledger.note(request, None, self._facts(error))
            pgconn = connection.pgconn
            settings = {name: (pgconn.parameter_status(name.encode()) or b"").decode() for name in _SETTINGS.split()}
            return ledger.note(request, {"settings": settings, "version": pgconn.server_version})
        except Exception:
            return None

    def statement(self, cursor: Any, query: Any, parameters: Any, error: BaseException | None = None) -> None:
        try:
            connection = cursor.connection
            if connection._pipeline:
                return self._book.omit("answer", "psycopg's pipeline mode", "its statements are not recorded")
            ledger, statement = self._ledger(connection), understand(text_of(query, connection))
            facts = error and self._facts(error, connection)
            if statement.kind is CONTROL:
                return ledger.control(statement, facts)  # type: ignore[arg-type]
            request, answer = statements.describe(self._recorder, SEAM, statement, parameters), None
            if error is None:
                answer, *more = [_result(it, connection.pgconn) for it in cursor._results] or [
                    {"count": cursor.rowcount}
                ]
                if more:
                    answer["more"] = more
            ledger.note(request, answer, facts)  # type: ignore[arg-type]
            under_way = connection.pgconn.transaction_status in (IN_TRANSACTION, IN_ERROR)
            ledger.pending = (ledger.pending or request.effect) and under_way
        except Exception:
            pass
        return None

    def command(self, connection: Any, command: Any, error: BaseException | None = None) -> None:
        """One that psycopg sends itself. A BEGIN that fails is noted as the failure of its statement."""
        try:
            ledger = self._ledger(connection)
            if (ledger.pending or error) and (statement := understand(text_of(command, connection))).kind is CONTROL:
                if statement.verb != "BEGIN":
                    ledger.control(statement, error and self._facts(error, connection))  # type: ignore[arg-type]
                ledger.pending &= connection.pgconn.transaction_status in (IN_TRANSACTION, IN_ERROR)
        except Exception:
            pass


def record(recorder: Recording, psycopg: Any) -> None:
    notes = _Notes(recorder, psycopg)

    def execute(original: Callable[..., Any], cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        try:
            result = original(cursor, query, params, **options)
        except Exception as error:
            notes.statement(cursor, query, params, error)
            raise
        notes.statement(cursor, query, params)
        return result

    async def execute_async(original: Any, cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        try:
            result = await original(cursor, query, params, **options)
        except (Exception, sys.modules["asyncio"].CancelledError) as error:
            notes.statement(cursor, query, params, error)
            raise
        notes.statement(cursor, query, params)
        return result

    def many(one: Callable[..., Any]) -> Callable[..., Any]:
        return lambda original, cursor, query, params_seq, **options: one(
            original, cursor, query, Batch(recorder, params_seq), **options
        )

    patching.wrap(psycopg.Cursor, "execute")(execute)
    patching.wrap(psycopg.Cursor, "executemany")(many(execute))
    wrap_async(psycopg.AsyncCursor, "execute")(execute_async)
    wrap_async(psycopg.AsyncCursor, "executemany")(many(execute_async))

    @patching.wrap(base_connection(psycopg), "_exec_command")
    def _(original: Any, connection: Any, command: Any, *more: Any, **options: Any) -> Generator[Any, Any, Any]:
        try:
            result = yield from original(connection, command, *more, **options)
        except Exception as error:
            notes.command(connection, command, error)
            raise
        notes.command(connection, command)
        return result

    def connect(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            connection = original(*arguments, **keywords)
        except psycopg.Error as error:
            notes.connected(None, error)
            raise
        notes.connected(connection)
        return connection

    async def connect_async(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            connection = await original(*arguments, **keywords)
        except psycopg.Error as error:
            notes.connected(None, error)
            raise
        notes.connected(connection)
        return connection

    replace_connect(psycopg, connect, connect_async)


def replace_connect(psycopg: Any, plain: Callable[..., Any], asynchronous: Callable[..., Any]) -> None:
    """Each replacement gets the original function, and then the class."""
    for cls, wrap, replacement in (
        (psycopg.Connection, patching.wrap, plain),
        (psycopg.AsyncConnection, wrap_async, asynchronous),
    ):
        cls.connect = vars(cls)["connect"].__func__
        wrap(cls, "connect")(replacement)
        cls.connect = classmethod(vars(cls)["connect"])
    psycopg.connect = psycopg.Connection.connect


def replay(player: Replaying, psycopg: Any) -> None:
    from .psycopg_replay import install

    install(player, psycopg)
