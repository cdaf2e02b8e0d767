"""Records PyMySQL."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...writer import observe
from ..common import BEGIN, SqlAnswer, SqlError, StatementRequest
from ..dbapi import DbApiRecorder
from .common import IN_TRANSACTION, SEAM

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording

# A lost connection, too many connections, a lock that timed out, a deadlock, a statement that timed out
_PASSING_ERRORS = (2003, 2006, 2013, 1040, 1205, 1213, 1969, 3024)


class _MySqlRecorder(DbApiRecorder):
    seam = SEAM

    def in_transaction(self, connection: Any) -> bool:
        return bool(connection.open and (not connection.get_autocommit() or connection.server_status & IN_TRANSACTION))

    def settings_of(self, connection: Any) -> SqlAnswer:
        return {"settings": {"version": connection.server_version, "status": str(connection.server_status)}}

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        details: SqlError = {"broken": connection is not None and not connection.open}
        if len(error.args) == 2 and type(error.args[0]) is int:
            details["number"], details["message"] = error.args[0], self.recorder.masker.known(str(error.args[1]))
            details["fields"] = {"SQLSTATE": getattr(error, "sqlstate", None) or ""}
        details["operational"] = details["broken"] or details.get("number") in _PASSING_ERRORS
        return details

    def write_result(self, request: StatementRequest, cursor: Any) -> None:
        result = cursor._result
        answer: SqlAnswer = {"count": cursor.rowcount, "last_id": getattr(cursor, "lastrowid", None)}
        if result is None or not result.description:
            self.write_answer(request, answer)
            return
        answer["columns"] = [column[0] for column in result.description]
        answer["description"] = [
            [field.table_name, *column[1:]] for field, column in zip(result.fields, result.description, strict=True)
        ]
        if result.has_next:
            answer["has_next"] = True
        if result.unbuffered_active:
            result._kreplay = self.stream_rows(request, answer)
        else:
            self.write_rows(request, answer, result.rows)

    def after_row(self, row: tuple[object, ...] | None, error: Exception | None, result: Any) -> None:
        """An unbuffered cursor has read one more row."""
        if (stream := getattr(result, "_kreplay", None)) is None:
            return
        if error is not None:
            stream.end(self.describe_error(error, result.connection))
        else:
            stream.add([] if row is None else self.encode_rows([row]), last=row is None)

    def after_discarding_rows(self, _: object, error: Exception | None, result: Any) -> None:
        if (stream := getattr(result, "_kreplay", None)) is not None:
            stream.settle()

    def after_ping(self, _: object, error: Exception | None, connection: Any, /, *__: object, **___: object) -> None:
        if error is not None:
            self.failed(connection, "PING", error)


def record(recorder: Recording, pymysql: ModuleType) -> None:
    driver, connections = _MySqlRecorder(recorder), pymysql.connections
    driver.install(connections.Connection, connections.Cursor, connect="connect")
    driver.observe_control(connections.Connection, "begin", BEGIN)
    observe(connections.Connection, "ping", driver.guard, driver.after_ping)
    observe(connections.MySQLResult, "_read_rowdata_packet_unbuffered", driver.guard, driver.after_row)
    observe(connections.MySQLResult, "_finish_unbuffered_query", driver.guard, driver.after_discarding_rows)
