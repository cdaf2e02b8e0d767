"""Records psycopg 3. A result is stored as the server sent it."""

from __future__ import annotations

from collections.abc import Generator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ...writer import guarded, observe
from .. import postgresql
from ..common import BEGIN, Batch, SqlAnswer, SqlError, StatementRequest, understand
from ..record import MESSAGE_CHARS, DriverRecorder
from .common import base_connection, patching_connect, text_of

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording


class _PsycopgRecorder(DriverRecorder):
    seam = postgresql.SEAM

    def __init__(self, recorder: Recording, psycopg: ModuleType) -> None:
        super().__init__(recorder)
        self._psycopg = psycopg

    def text_of(self, query: Any, cursor: Any) -> str:
        return text_of(query, cursor.connection)

    def in_transaction(self, connection: Any) -> bool:
        return connection.pgconn.transaction_status in (postgresql.IN_TRANSACTION, postgresql.IN_ERROR)

    def settings_of(self, connection: Any) -> SqlAnswer:
        pgconn = connection.pgconn
        settings = {name: (pgconn.parameter_status(name.encode()) or b"").decode() for name in postgresql.SETTINGS}
        return {"settings": settings, "version": pgconn.server_version}

    def write_result(self, request: StatementRequest, cursor: Any) -> None:
        answers = [postgresql.describe_result(result) for result in cursor._results]
        for answer in filter(postgresql.depends_on_time_zone, answers):
            answer["zone"] = cursor.connection.pgconn.parameter_status(b"TimeZone").decode()
        if len(answers) > 1:
            answers[0]["more"] = answers[1:]
        self.write_answer(request, answers[0] if answers else {"count": cursor.rowcount})

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        fields = {}
        if (result := getattr(error, "pgresult", None)) is not None:
            for field in self._psycopg.pq.DiagnosticField:
                if (text := result.error_field(field)) is not None:
                    fields[field.name] = self.recorder.masker.known(text.decode(errors="replace")[:MESSAGE_CHARS])
        operational = isinstance(error, self._psycopg.OperationalError) or not isinstance(error, Exception)
        return {"operational": operational, "broken": connection is not None and connection.closed, "fields": fields}

    @guarded
    def after_execute(
        self,
        _: object,
        error: BaseException | None,
        /,
        cursor: Any,
        query: Any,
        params: object = None,
        **options: object,
    ) -> None:
        if cursor.connection._pipeline:
            self.omit("answer", "psycopg's pipeline mode", "its statements are not recorded")
        elif error is None or isinstance(query, str | bytes) or hasattr(query, "as_string"):  # else it is no query
            self.executed(cursor.connection, cursor, query, params, error)

    @guarded
    def after_command(self, connection: Any, command: Any, error: BaseException | None = None) -> None:
        """For what psycopg sends itself. A BEGIN that fails is recorded as the failure of the statement behind it."""
        tracker = self.tracker_of(connection)
        if error is not None or tracker.has_writes:
            sql = text_of(command, connection)
            if understand(sql).verb != BEGIN:
                self.controlled(connection, sql, error)
            tracker.has_writes &= self.in_transaction(connection)


def record(recorder: Recording, psycopg: ModuleType) -> None:
    driver = _PsycopgRecorder(recorder, psycopg)
    guard = driver.guard

    def after_connect(connection: object, error: BaseException | None, /, *_: object, **__: object) -> None:
        if error is None or isinstance(error, psycopg.Error):
            driver.connected(connection, error)

    def with_batch(original: Function, cursor: object, query: object, params_seq: Any, **options: object) -> Any:
        return original(cursor, query, Batch(recorder, params_seq, guard), **options)

    async def with_batch_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
        return await with_batch(original, *arguments, **keywords)

    @patching.wrap(base_connection(psycopg), "_exec_command", guard)
    def _(
        original: Function, connection: object, command: object, *more: Any, **options: Any
    ) -> Generator[Any, Any, Any]:
        try:
            result = yield from original(connection, command, *more, **options)
        except Exception as error:
            driver.after_command(connection, command, error)
            raise
        driver.after_command(connection, command)
        return result

    for name in ("execute", "executemany"):
        observe(psycopg.Cursor, name, guard, driver.after_execute)
        observe(psycopg.AsyncCursor, name, guard, driver.after_execute, awaited=True)
    # These are the outer wrappers, so `after_execute` gets the batch.
    patching.wrap(psycopg.Cursor, "executemany", guard)(with_batch)
    patching.wrap(psycopg.AsyncCursor, "executemany", guard)(with_batch_async)
    with patching_connect(psycopg):
        observe(psycopg.Connection, "connect", guard, after_connect)
        observe(psycopg.AsyncConnection, "connect", guard, after_connect, awaited=True)
