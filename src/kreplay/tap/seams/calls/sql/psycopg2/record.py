"""Records psycopg2, through subclasses of its connection and its cursor."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ...common import LARGE
from ...writer import Stream, guarded
from .. import postgresql
from ..common import Batch, SqlAnswer, SqlError, StatementRequest
from ..dbapi import DbApiRecorder
from ..record import MESSAGE_CHARS
from .common import DIAGNOSTICS, install, text_of
from .libpq import Libpq

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


class _CopiedFile:
    """The file that COPY reads from. What is read becomes the statement's parameters."""

    def __init__(self, file: Any, batch: Batch) -> None:
        self._real_file, self._batch = file, batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real_file, name)

    def read(self, size: int) -> Any:
        if data := self._real_file.read(size):
            self._batch.add([data])
        return data


class _Psycopg2Recorder(DbApiRecorder):
    seam = postgresql.SEAM

    def __init__(self, recorder: Recording, c_module: ModuleType) -> None:
        super().__init__(recorder)
        self._c_module, self._libpq = c_module, Libpq(str(c_module.__file__))

    def text_of(self, query: Any, cursor: Any) -> str:
        return text_of(query, cursor)

    def in_transaction(self, connection: Any) -> bool:
        under_way = postgresql.IN_TRANSACTION, postgresql.IN_ERROR
        return not connection.closed and connection.get_transaction_status() in under_way

    def settings_of(self, connection: Any) -> SqlAnswer:
        settings = {name: connection.get_parameter_status(name) or "" for name in postgresql.SETTINGS}
        return {"settings": settings, "version": connection.server_version}

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        fields, diagnostics = {}, getattr(error, "diag", None)
        for name in DIAGNOSTICS:
            if (text := getattr(diagnostics, name, None)) is not None:
                fields[name.upper()] = self.recorder.masker.known(text[:MESSAGE_CHARS])
        operational = isinstance(error, self._c_module.OperationalError)
        return {"operational": operational, "broken": bool(connection and connection.closed), "fields": fields}

    def _result_of(self, cursor: Any) -> SqlAnswer:
        if not cursor.pgresult_ptr:  # psycopg2 keeps only a result that has rows
            return {"count": cursor.rowcount, "status": cursor.statusmessage or ""}
        return postgresql.describe_result(self._libpq.result_of(cursor.pgresult_ptr, cursor.rowcount))

    def write_result(self, request: StatementRequest, cursor: Any) -> None:
        if cursor.connection.async_:
            self.omit("answer", "psycopg2's asynchronous mode", "its statements are not recorded")
        elif cursor.name is None:
            self.write_answer(request, self._result_of(cursor))
        else:  # the server keeps the rows, and sends some for each fetch
            answer: SqlAnswer = {"count": -1}
            cursor._kreplay = self.stream_rows(request, answer), answer

    @guarded
    def fetched(self, cursor: Any, wanted: int | None) -> None:
        """A named cursor has asked the server for this many rows; None is all."""
        stream, answer = cursor._kreplay
        if not stream.done:
            part = self._result_of(cursor)
            answer["columns"], answer["types"] = part["columns"], part["types"]
            if "cut" in part:
                stream.end(LARGE)
            stream.add(part["rows"], last=wanted is None or len(part["rows"]) < wanted)

    @guarded
    def fetch_failed(self, cursor: Any, error: Exception) -> None:
        cursor._kreplay[0].end(self.describe_error(error, cursor.connection))

    def copy_in(self, original: Function, cursor: Any, sql: str, file: object) -> Any:
        """`original` runs the COPY with the file that it is given."""
        if "STDIN" not in sql.upper():
            self.omit("answer", "psycopg2's COPY TO", "its data is not recorded")
            return original(file)
        batch = Batch(self.recorder, (), self.guard)
        try:
            result = original(_CopiedFile(file, batch))
        except Exception as error:
            self.executed(cursor.connection, cursor, sql, batch, error)
            raise
        self.executed(cursor.connection, cursor, sql, batch)
        return result


def record(recorder: Recording, c_module: ModuleType) -> None:
    driver, real_connection, real_cursor = _Psycopg2Recorder(recorder, c_module), c_module.connection, c_module.cursor
    guard = driver.guard

    class Connection(real_connection):  # type: ignore[misc, valid-type]
        def cursor(self, name: object = None, cursor_factory: object = None, *arguments: Any, **keywords: Any) -> Any:
            factory = cursor_factory or self.cursor_factory or Cursor
            return real_connection.cursor(self, name, factory, *arguments, **keywords)

    class Cursor(real_cursor):  # type: ignore[misc, valid-type]
        _kreplay: tuple[Stream, SqlAnswer] | None = None  # only a named cursor has one

        def _fetch(self, real_method: Function, wanted: int | None, *arguments: object) -> Any:
            try:
                rows = real_method(self, *arguments)
            except StopIteration:
                self._kreplay[0].end()  # type: ignore[index]
                raise
            except Exception as error:
                driver.fetch_failed(self, error)
                raise
            # Iteration fetches `itersize` rows at a time, and counts anew in each of those batches.
            if real_method is not real_cursor.__next__ or self.rownumber == 1:
                driver.fetched(self, wanted)
            return rows

        def fetchone(self) -> Any:
            return self._fetch(real_cursor.fetchone, 1) if self._kreplay else real_cursor.fetchone(self)

        def fetchmany(self, size: int | None = None) -> Any:
            if not self._kreplay:
                return real_cursor.fetchmany(self, size)
            return self._fetch(real_cursor.fetchmany, self.arraysize if size is None else size, size)

        def fetchall(self) -> Any:
            return self._fetch(real_cursor.fetchall, None) if self._kreplay else real_cursor.fetchall(self)

        def __next__(self) -> Any:
            return self._fetch(real_cursor.__next__, self.itersize) if self._kreplay else real_cursor.__next__(self)

        def close(self) -> None:
            if self._kreplay:
                self._kreplay[0].settle()
            real_cursor.close(self)

    @patching.wrap(Cursor, "copy_expert", guard)
    def _(original: Function, cursor: Any, sql: object, file: object, size: int = 8192) -> Any:
        return driver.copy_in(lambda source: original(cursor, sql, source, size), cursor, text_of(sql, cursor), file)

    @patching.wrap(Cursor, "copy_from", guard)
    def _(original: Function, cursor: Any, file: object, table: str, *more: Any, **options: Any) -> Any:
        sql = f"COPY {table} FROM STDIN"
        return driver.copy_in(lambda source: original(cursor, source, table, *more, **options), cursor, sql, file)

    driver.install(Connection, Cursor, connect="__init__")
    install(c_module, Connection, Cursor, guard)
