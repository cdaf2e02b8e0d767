"""Replays psycopg 3, on the stand-ins in `libpq.py`."""

from __future__ import annotations

from collections.abc import Generator
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .....core import patching
from .....core.patching import Function
from ...matching import await_cancellation
from ..common import (
    CONTROL,
    ENDINGS,
    ROLLBACK_TO,
    Batch,
    SqlAnswer,
    SqlError,
    Statement,
    describe,
    describe_connect,
    understand,
)
from ..postgresql import ABORTED, IDLE, IN_ERROR, IN_TRANSACTION, SEAM
from ..replay import Session
from . import libpq
from .common import base_connection, patching_connect, text_of

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying


class _Cancelled(BaseException):
    """The recorded call was cancelled. The coroutine that catches this waits for the build to cancel it again."""


def _run_to_end(steps: Generator[Any, Any, Any]) -> Any:
    """Run one of psycopg's generators, which here have no socket to wait for."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


class _PsycopgReplayer:
    def __init__(self, player: Replaying, psycopg: ModuleType) -> None:
        self._player, self._psycopg = player, psycopg

    def _raise_if(self, stored: SqlError | None, pgconn: Any = None) -> None:
        if stored is None:
            return
        psycopg, name, fields = self._psycopg, str(stored.get("type")), stored.get("fields", {})
        if name == "CancelledError":
            raise _Cancelled
        cls = getattr(psycopg.errors, name, None)
        if not (isinstance(cls, type) and issubclass(cls, psycopg.Error)):
            self._player.incomplete(f"the {name} that psycopg raised")
        if pgconn is not None and stored.get("broken"):
            pgconn.finish()
        elif pgconn is not None and "SQLSTATE" in fields and pgconn.transaction_status == IN_TRANSACTION:
            pgconn.transaction_status = IN_ERROR
        info = {field: fields[field.name].encode() for field in psycopg.pq.DiagnosticField if field.name in fields}
        raise cls(stored.get("message"), info=info or None)

    def connect(self, _: Function, cls: Any, conninfo: str = "", **given: Any) -> Any:
        session = Session(self._player, SEAM)
        answer, failure = session.ask(describe_connect(SEAM))
        self._raise_if(failure)
        try:
            named = self._psycopg.conninfo.conninfo_to_dict(conninfo)
        except self._psycopg.Error:  # the recording holds it masked
            named = {}
        connection = cls(libpq.Connection(self._player, answer, named | given))
        connection._kreplay, connection._autocommit = session, bool(given.get("autocommit"))
        connection.prepare_threshold = given.get("prepare_threshold", 5)
        for name in ("row_factory", "cursor_factory"):
            if given.get(name):
                setattr(connection, name, given[name])
        if given.get("context"):
            connection._adapters = self._psycopg.adapt.AdaptersMap(given["context"].adapters)
        return connection

    def control(self, connection: Any, statement: Statement) -> None:
        pgconn, session, verb = connection.pgconn, connection._kreplay, statement.verb
        if statement.kind is not CONTROL:
            self._player.incomplete(f"psycopg's {statement.sql[:200]}, which kreplay does not record")
        connection._check_connection_ok()
        if verb not in ENDINGS:
            self._refuse_if_aborted(pgconn)
        failure = session.control(statement)
        if verb in ENDINGS and verb != ROLLBACK_TO:
            pgconn.transaction_status, session.has_writes = IDLE, False
        elif failure is None:
            pgconn.transaction_status = IN_TRANSACTION
        self._raise_if(failure, pgconn)

    def _refuse_if_aborted(self, pgconn: Any) -> None:
        """A fix that catches an error and goes on without a rollback must meet what the server would say."""
        if pgconn.transaction_status == IN_ERROR:
            raise self._psycopg.errors.InFailedSqlTransaction(ABORTED)

    def execute(self, _: object, cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        player, connection = self._player, cursor.connection
        pgconn, session, statement = connection.pgconn, connection._kreplay, understand(text_of(query, connection))
        if statement.kind is CONTROL:
            _run_to_end(cursor._start_query(query))
            self.control(connection, statement)
            return self._set_results(cursor, statement, {"status": statement.verb.partition(" ")[0]})
        try:
            _run_to_end(cursor._start_query(query))
            for values in params if type(params) is Batch else [params]:
                cursor._query = cursor._convert_query(query, values)
            self._refuse_if_aborted(pgconn)
        except Exception as error:
            request = describe(player, SEAM, statement, params)
            stored = session.refusal(request)
            session.has_writes |= request.effect and pgconn.transaction_status in (IN_TRANSACTION, IN_ERROR)
            self._raise_if(stored if isinstance(error, self._psycopg.Error) else None, pgconn)
            raise
        request = describe(player, SEAM, statement, params)
        # A pool checks a connection with an empty statement, at moments that a replay does not repeat.
        empty: tuple[SqlAnswer, SqlError | None] | None = (
            None if statement.sql.strip("; ") else ({}, session.failure("SQL"))
        )
        answer, failure = empty or session.ask(request)
        session.has_writes |= request.effect and pgconn.transaction_status == IN_TRANSACTION
        if failure is not None and failure.get("broken"):
            session.has_writes = False
        self._raise_if(failure, pgconn)
        if type(params) is Batch and not options.get("returning"):
            cursor._rowcount = answer.get("count", -1)
            return None
        return self._set_results(cursor, statement, answer)

    def executemany(self, _: object, cursor: Any, query: Any, params_seq: Any, **options: Any) -> None:
        self.execute(None, cursor, query, Batch(self._player, params_seq), **options)

    def _set_results(self, cursor: Any, statement: Statement, answer: SqlAnswer) -> Any:
        session, cursor._results = cursor.connection._kreplay, []
        for part in (answer, *answer.get("more", ())):
            session.read_past_the_end(part, statement.sql)  # psycopg has all rows at once
            if "zone" in part:
                cursor.connection.pgconn.settings["TimeZone"] = part["zone"]
            cursor._results.append(libpq.Result(part, session.rows_of(part, statement.sql)))
        cursor._select_current_result(0)
        return cursor


def replay(player: Replaying, psycopg: ModuleType) -> None:
    driver, base = _PsycopgReplayer(player, psycopg), base_connection(psycopg)

    def awaitable(function: Function) -> Function:
        async def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except _Cancelled:
                pass
            return await await_cancellation(player, "an SQL statement")

        return call

    with patching_connect(psycopg):
        patching.wrap(psycopg.Connection, "connect")(driver.connect)
        patching.wrap(psycopg.AsyncConnection, "connect")(awaitable(driver.connect))
    patching.wrap(psycopg.Cursor, "execute")(driver.execute)
    patching.wrap(psycopg.Cursor, "executemany")(driver.executemany)
    patching.wrap(psycopg.AsyncCursor, "executemany")(awaitable(driver.executemany))

    @patching.wrap(psycopg.AsyncCursor, "execute")
    async def _(original: Function, cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        statement = understand(text_of(query, cursor.connection))
        await cursor.connection._kreplay.await_turn(describe(player, SEAM, statement, params))
        return await awaitable(driver.execute)(original, cursor, query, params, **options)

    def wait(_: Any, connection: Any, steps: Any, *more: Any, **options: Any) -> Any:
        return _run_to_end(steps)

    patching.wrap(psycopg.Connection, "wait")(wait)
    patching.wrap(psycopg.AsyncConnection, "wait")(awaitable(wait))

    @patching.wrap(base, "_exec_command")
    def _(original: Function, connection: Any, command: Any, *more: Any, **options: Any) -> Generator[Any, Any, None]:
        driver.control(connection, understand(text_of(command, connection)))
        yield from ()

    def end_transaction(original: Function, connection: Any) -> Any:
        """psycopg sends nothing while it is idle, but a transaction may have been open at the snapshot."""
        if connection.pgconn.transaction_status == IDLE and connection._kreplay.inherits_writes():
            connection.pgconn.transaction_status = IN_TRANSACTION
        return original(connection)

    for name in ("_commit_gen", "_rollback_gen"):
        patching.wrap(base, name)(end_transaction)
