"""psycopg in replay. Parameters are adapted, rows loaded and transactions nested by psycopg's own code."""

from __future__ import annotations

import json
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.base import Request
from ....core.values.encoding import Encoded
from ..matching import await_cancellation
from ..wrapping import wrap_async
from . import libpq, statements
from .psycopg import CONNECT, IDLE, IN_ERROR, IN_TRANSACTION, SEAM, base_connection, replace_connect, text_of
from .results import Facts, Session
from .statements import COMMIT, CONTROL, ENDINGS, ROLLBACK_TO, Batch, Statement, understand

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_ABORTED = "current transaction is aborted, commands ignored until end of transaction block"


class _Cancelled(BaseException):
    pass


def _drive(steps: Generator[Any, Any, Any]) -> Any:
    """Run one of psycopg's generators, which here have no socket to wait for."""
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


class _Driver:
    def __init__(self, player: Replaying, psycopg: Any) -> None:
        self._player, self._psycopg = player, psycopg

    def _raise_if(self, facts: dict[str, Any] | None, pgconn: Any = None) -> None:
        if facts is None:
            return
        psycopg, name, fields = self._psycopg, str(facts.get("type")), facts.get("fields", {})
        if name == "CancelledError":
            raise _Cancelled
        cls = getattr(psycopg.errors, name, None)
        if not (isinstance(cls, type) and issubclass(cls, psycopg.Error)):
            self._player.incomplete(f"the {name} that psycopg raised")
        if pgconn is not None and facts.get("broken"):
            pgconn.finish()
        elif pgconn is not None and "SQLSTATE" in fields and pgconn.transaction_status == IN_TRANSACTION:
            pgconn.transaction_status = IN_ERROR
        info = {field: fields[field.name].encode() for field in psycopg.pq.DiagnosticField if field.name in fields}
        raise cls(facts.get("message"), info=info or None)

    def connect(self, _: Any, cls: Any, conninfo: str = "", **given: Any) -> Any:
        session = Session(self._player, SEAM)
        answer, failure = session.ask(Request(SEAM, CONNECT, Encoded({}), lasting=True))
        self._raise_if(failure)
        try:
            named = self._psycopg.conninfo.conninfo_to_dict(conninfo)
        except self._psycopg.Error:  # it is masked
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
            self._player.incomplete(f"psycopg's {statement.sql[:200]}, which is not recorded")
        connection._check_connection_ok()
        if verb not in ENDINGS:
            self._refuse_if_aborted(pgconn)
        failure = session.control(statement)
        if verb in ENDINGS and verb != ROLLBACK_TO:
            pgconn.transaction_status, session.pending = IDLE, False
        elif failure is None:
            pgconn.transaction_status = IN_TRANSACTION
        self._raise_if(failure, pgconn)

    def _refuse_if_aborted(self, pgconn: Any) -> None:
        """A fix that catches an error and goes on without a rollback must meet what the server would say."""
        if pgconn.transaction_status == IN_ERROR:
            raise self._psycopg.errors.InFailedSqlTransaction(_ABORTED)

    def execute(self, _: Any, cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        player, connection = self._player, cursor.connection
        pgconn, session, statement = connection.pgconn, connection._kreplay, understand(text_of(query, connection))
        if statement.kind is CONTROL:
            _drive(cursor._start_query(query))
            self.control(connection, statement)
            return self._show(cursor, statement, {"status": statement.verb.partition(" ")[0]})
        try:
            _drive(cursor._start_query(query))
            for values in params if type(params) is Batch else [params]:
                cursor._query = cursor._convert_query(query, values)
            self._refuse_if_aborted(pgconn)
        except Exception as error:
            request = statements.describe(player, SEAM, statement, params)
            facts = session.refusal(request)
            session.pending |= request.effect and pgconn.transaction_status in (IN_TRANSACTION, IN_ERROR)
            self._raise_if(facts if isinstance(error, self._psycopg.Error) else None, pgconn)
            raise
        request = statements.describe(player, SEAM, statement, params)
        # An empty statement is how a pool checks a connection, at moments of its own choosing.
        empty: tuple[Facts, Facts | None] | None = None if statement.sql.strip("; ") else ({}, session.failure("SQL"))
        answer, failure = empty or session.ask(request)
        session.pending |= request.effect and pgconn.transaction_status == IN_TRANSACTION
        if failure is not None and failure.get("broken"):
            session.pending = False
        self._raise_if(failure, pgconn)
        if type(params) is Batch and not options.get("returning"):
            cursor._rowcount = answer.get("count", -1)
            return None
        return self._show(cursor, statement, answer)

    def executemany(self, _: Any, cursor: Any, query: Any, params_seq: Any, **options: Any) -> None:
        self.execute(None, cursor, query, Batch(self._player, params_seq), **options)

    def _show(self, cursor: Any, statement: Statement, answer: dict[str, Any]) -> Any:
        cursor._results = []
        for part in (answer, *answer.get("more", ())):
            if part.get("cut"):
                self._player.incomplete(f"rows that were too many to record, of {statement.sql[:300]}")
            if "zone" in part:
                cursor.connection.pgconn.settings["TimeZone"] = part["zone"]
            rows = self._player.value(json.dumps(part.get("rows", [])), f"the rows of {statement.sql[:100]}")
            cursor._results.append(libpq.Result(part, rows))
        cursor._select_current_result(0)
        return cursor


def install(player: Replaying, psycopg: Any) -> None:
    driver, base = _Driver(player, psycopg), base_connection(psycopg)

    def awaitable(function: Any) -> Any:
        async def call(*arguments: Any, **keywords: Any) -> Any:
            try:
                return function(*arguments, **keywords)
            except _Cancelled:
                pass
            return await await_cancellation(player, "an SQL statement")

        return call

    replace_connect(psycopg, driver.connect, awaitable(driver.connect))
    patching.wrap(psycopg.Cursor, "execute")(driver.execute)
    patching.wrap(psycopg.Cursor, "executemany")(driver.executemany)
    wrap_async(psycopg.AsyncCursor, "executemany")(awaitable(driver.executemany))

    @wrap_async(psycopg.AsyncCursor, "execute")
    async def _(original: Any, cursor: Any, query: Any, params: Any = None, **options: Any) -> Any:
        statement = understand(text_of(query, cursor.connection))
        await cursor.connection._kreplay.await_turn(statements.describe(player, SEAM, statement, params))
        return await awaitable(driver.execute)(original, cursor, query, params, **options)

    def wait(_: Any, connection: Any, steps: Any, *more: Any, **options: Any) -> Any:
        return _drive(steps)

    patching.wrap(psycopg.Connection, "wait")(wait)
    wrap_async(psycopg.AsyncConnection, "wait")(awaitable(wait))

    @patching.wrap(base, "_exec_command")
    def _(original: Any, connection: Any, command: Any, *more: Any, **options: Any) -> Generator[Any, Any, None]:
        driver.control(connection, understand(text_of(command, connection)))
        yield from ()

    def ending(original: Any, connection: Any) -> Any:
        if connection.pgconn.transaction_status == IDLE and connection._kreplay.inherits_writes():
            connection.pgconn.transaction_status = IN_TRANSACTION
        return original(connection)

    for verb in (COMMIT, statements.ROLLBACK):
        patching.wrap(base, f"_{verb.lower()}_gen")(ending)
