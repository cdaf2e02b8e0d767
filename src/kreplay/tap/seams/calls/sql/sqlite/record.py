"""Records sqlite3. Rows are copied as the service fetches them, because fetching ahead would run the query further."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core.patching import Function
from ...writer import Stream, guarded
from ..common import CONTROL, Batch, SqlAnswer, SqlError, StatementRequest, understand
from ..record import DriverRecorder, TransactionTracker
from .common import ERROR_CODES, SEAM, base_classes, install

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


class _Tracker(TransactionTracker):
    returned_rows: Stream | None = None  # of the last write, which must be recorded before any later write is

    def settle_last_write(self) -> None:
        if self.returned_rows is not None:
            self.returned_rows.settle()
            self.returned_rows = None


class _SqliteRecorder(DriverRecorder):
    seam = SEAM

    def in_transaction(self, connection: Any) -> bool:
        try:
            return bool(connection.in_transaction)
        except connection.ProgrammingError:  # the connection is closed
            return False

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        codes: Any = {name: getattr(error, name) for name in ERROR_CODES if hasattr(error, name)}
        details: SqlError = {"operational": type(error).__name__ == "OperationalError"}
        details.update(codes)
        return details

    def write_result(self, request: StatementRequest, cursor: Any) -> None:
        tracker = cursor.connection._kreplay
        answer: SqlAnswer = {"count": cursor.rowcount, "last_id": cursor.lastrowid if request.effect else None}
        if request.effect:
            tracker.settle_last_write()
        if cursor.description is None:
            self.write_answer(request, answer)
            return
        answer["columns"] = [column[0] for column in cursor.description]
        cursor._kreplay = self.stream_rows(request, answer), answer
        if request.effect:
            tracker.returned_rows = cursor._kreplay[0]

    @guarded
    def ran(self, cursor: Any, sql: object, parameters: object, error: Exception | None) -> None:
        tracker = getattr(cursor.connection, "_kreplay", None)
        if tracker is not None and isinstance(sql, str):
            if tracker.returned_rows is not None and (error is not None or understand(sql).kind is CONTROL):
                tracker.settle_last_write()
            self.executed(cursor.connection, cursor, sql, parameters, error)

    @guarded
    def fetched(self, cursor: Any, rows: list[tuple[object, ...]], size: int | None = None) -> None:
        stream, answer = cursor._kreplay
        if not stream.done:
            answer["count"] = cursor.rowcount  # a write that returns rows is counted as they are fetched
            stream.add(self.encode_rows(rows), last=size is None or len(rows) < size)

    @guarded
    def fetch_failed(self, cursor: Any, error: Exception) -> None:
        cursor._kreplay[0].end(self.describe_error(error, cursor.connection))


def record(recorder: Recording, sqlite: ModuleType) -> None:
    driver, real_cursor = _SqliteRecorder(recorder), sqlite.Cursor
    base_connection, base_cursor = base_classes(sqlite)

    class Connection(base_connection):  # type: ignore[misc, valid-type]
        _kreplay: _Tracker | None = None

        def __init__(self, /, *arguments: Any, **keywords: Any) -> None:
            self._kreplay = _Tracker()
            try:
                base_connection.__init__(self, *arguments, **keywords)
            except sqlite.Error as error:
                driver.connected(None, error)
                raise

        def _end_transaction(self, verb: str, real_method: Function, *arguments: object) -> Any:
            if self._kreplay is not None:
                self._kreplay.settle_last_write()
            try:
                result = real_method(self, *arguments)
            except (sqlite.OperationalError, sqlite.IntegrityError) as error:
                driver.controlled(self, verb, error)
                raise
            driver.controlled(self, verb)
            return result

    class Cursor(base_cursor):  # type: ignore[misc, valid-type]
        _kreplay: tuple[Stream, SqlAnswer] | None = None  # of the query whose rows are being fetched

        def execute(self, sql: str, parameters: Any = (), /) -> Any:
            return self._run(real_cursor.execute, sql, parameters)

        def executemany(self, sql: str, seq_of_parameters: Any, /) -> Any:
            return self._run(real_cursor.executemany, sql, Batch(recorder, seq_of_parameters, driver.guard))

        def executescript(self, sql_script: str, /) -> Any:
            return self._run(real_cursor.executescript, sql_script)

        def _run(self, real_method: Function, sql: str, *parameters: object) -> Any:
            if self._kreplay is not None:
                self._kreplay[0].settle()
                self._kreplay = None
            try:
                real_method(self, sql, *parameters)
            except Exception as error:
                driver.ran(self, sql, parameters[0] if parameters else None, error)
                raise
            driver.ran(self, sql, parameters[0] if parameters else None, None)
            return self

        def _take(self, real_fetch: Callable[..., list[Any]], *size: int) -> list[Any]:
            try:
                rows = real_fetch(self, *size)
            except Exception as error:
                if self._kreplay is not None:
                    driver.fetch_failed(self, error)
                raise
            if self._kreplay is not None:
                driver.fetched(self, rows, *size)
            return rows

        def __del__(self) -> None:
            if self._kreplay is not None:
                self._kreplay[0].settle()

    install(recorder, sqlite, Connection, Cursor, driver.guard)
