"""Replays PyMySQL. Its own code still escapes the parameters and turns rows into dicts."""

from __future__ import annotations

import builtins
import io
from collections import deque
from collections.abc import Callable, Sequence
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from .....core import patching
from ..common import BEGIN, COMMIT, ROLLBACK, Batch, SqlAnswer, SqlError, understand
from ..server import StandInServer
from .common import AUTOCOMMIT, SEAM

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


class _Result:
    """Stands in for PyMySQL's `MySQLResult`."""

    warning_count, has_next, unbuffered_active = 0, False, False

    def __init__(self, server: StandInServer, sql: str, answer: SqlAnswer, unbuffered: bool) -> None:
        self._server, self._sql, self._answer = server, sql, answer
        self.affected_rows, self.insert_id = max(answer.get("count", 0), 0), answer.get("last_id", 0)
        columns = list(zip(answer.get("columns", ()), answer.get("description", ()), strict=False))
        self.description = tuple((name, *rest) for name, (_, *rest) in columns) or None
        self.fields = [SimpleNamespace(name=name, table_name=table) for name, (table, *_) in columns]
        self._unread = deque(map(tuple, server.rows_of(answer, sql)))
        self.rows = tuple(self._unread) if columns and not unbuffered else None
        if not unbuffered:
            server.raise_if(server.read_past_the_end(answer, sql))

    def _read_rowdata_packet_unbuffered(self) -> tuple[object, ...] | None:
        if self._unread:
            return self._unread.popleft()
        self._server.raise_if(self._server.read_past_the_end(self._answer, self._sql))
        return None

    def _finish_unbuffered_query(self) -> None:
        self._unread, self._answer = deque(), {}


class _MySqlReplayer:
    """Each public method replaces PyMySQL's of the same name, and gets the original first."""

    def __init__(self, player: Replaying, pymysql: ModuleType) -> None:
        # `install_as_MySQLdb` can later replace these attributes of the package with second copies of the modules.
        self._player, self._errors, self._cursors = player, pymysql.err, pymysql.cursors

    def _make_error(self, stored: SqlError) -> BaseException:
        name = str(stored.get("type"))
        cls = getattr(self._errors, name, None) or getattr(builtins, name, None)
        if not (isinstance(cls, type) and issubclass(cls, Exception) and not issubclass(cls, UnicodeError)):
            self._player.incomplete(f"the {name} that PyMySQL raised")
        error = cls(stored["number"], stored.get("message")) if "number" in stored else cls(stored.get("message"))
        vars(error)["sqlstate"] = stored.get("fields", {}).get("SQLSTATE") or None
        return error

    def _server_of(self, connection: Any) -> StandInServer:
        if not connection.open:
            raise self._errors.InterfaceError(0, "")
        server: StandInServer = connection._kreplay
        return server

    def connect(self, _: object, connection: Any, sock: object = None) -> None:
        def make_error(stored: SqlError) -> BaseException:
            if stored.get("broken"):
                connection._sock = None
            return self._make_error(stored)

        connection._kreplay = StandInServer(self._player, SEAM, make_error)
        settings = connection._kreplay.connect().get("settings", {})
        connection._closed, connection._sock, connection._rfile = False, io.BytesIO(), None
        connection.server_version, connection.server_status = settings.get("version"), int(settings.get("status", 0))
        connection.server_thread_id, connection.protocol_version, connection.host_info = (0,), 10, "replay"
        if connection.autocommit_mode is not None:
            connection.autocommit(connection.autocommit_mode)

    def close(self, _: object, connection: Any) -> None:
        if connection._closed:
            raise self._errors.Error("Already closed")
        connection._closed, connection._sock = True, None

    def ping(self, _: object, connection: Any, reconnect: bool = True) -> None:
        if not connection.open and reconnect:
            connection.connect()
        server = self._server_of(connection)
        server.raise_if(server.failure("PING"))

    def _send_autocommit_mode(self, _: object, connection: Any) -> None:
        connection.server_status &= ~AUTOCOMMIT
        if connection.autocommit_mode:
            connection.server_status |= AUTOCOMMIT
            self._server_of(connection).end_unrecorded()

    def control(self, sql: str) -> Callable[[object, Any], None]:
        return lambda _, connection: self._server_of(connection).run_control(understand(sql))

    def _run(self, cursor: Any, query: Any, parameters: object, check: Callable[[], object] | None) -> int:
        connection = cursor._get_db()
        server, sql = self._server_of(connection), query if isinstance(query, str) else query.decode(errors="replace")
        cursor._clear_result()
        answer = server.execute(sql, parameters, connection.get_autocommit(), check)
        connection._result = _Result(server, sql, answer, isinstance(cursor, self._cursors.SSCursor))
        connection._affected_rows = connection._result.affected_rows
        cursor._do_get_result()
        cursor._executed = query
        return int(cursor.rowcount)

    def execute(self, _: object, cursor: Any, query: Any, args: object = None) -> int:
        return self._run(cursor, query, args, lambda: cursor.mogrify(query, args))

    def executemany(self, _: object, cursor: Any, query: Any, args: Any) -> int | None:
        batch = Batch(self._player, args or ())
        count = self._run(cursor, query, batch, lambda: [cursor.mogrify(query, row) for row in batch])
        return count if args else None

    def callproc(self, _: object, cursor: Any, procname: str, args: Sequence[object] = ()) -> Sequence[object]:
        self._run(cursor, f"CALL {procname}", args, None)
        return args

    def nextset(self, _: object, cursor: Any) -> None:
        if cursor._result is not None and cursor._result._answer.get("has_next"):
            self._player.incomplete("a statement's further results, which kreplay does not record for PyMySQL")

    def close_cursor(self, _: object, cursor: Any) -> None:
        cursor.connection = None

    def unrecorded(self, _: object, connection: object, command: int, sql: object) -> NoReturn:
        self._player.incomplete("a command of PyMySQL that bypasses its cursors, which kreplay does not record")


def replay(player: Replaying, pymysql: ModuleType) -> None:
    driver, connection, cursors = _MySqlReplayer(player, pymysql), pymysql.connections.Connection, pymysql.cursors
    for name in ("connect", "close", "ping", "_send_autocommit_mode"):
        patching.wrap(connection, name)(getattr(driver, name))
    for sql in (BEGIN, COMMIT, ROLLBACK):
        patching.wrap(connection, sql.lower())(driver.control(sql))
    for name in ("select_db", "set_character_set"):
        setattr(connection, name, lambda *_, **__: None)
    patching.wrap(connection, "_execute_command")(driver.unrecorded)
    for name in ("execute", "executemany", "callproc"):
        patching.wrap(cursors.Cursor, name)(getattr(driver, name))
    for cls in (cursors.Cursor, cursors.SSCursor):
        patching.wrap(cls, "nextset")(driver.nextset)
        patching.wrap(cls, "close")(driver.close_cursor)
    cursors.SSCursor.__del__ = cursors.SSCursor.close
