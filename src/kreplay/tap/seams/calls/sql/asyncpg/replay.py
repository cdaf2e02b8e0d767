"""Replays asyncpg: a connection gets stand-ins for its protocol object and its prepared statements."""

from __future__ import annotations

import asyncio
import builtins
import json
from collections.abc import Iterable, Sequence
from itertools import chain
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from .....core import patching
from .....core.recorded import as_text
from ...common import UNREAD
from ...matching import await_cancellation
from .. import postgresql
from ..common import CONTROL, Batch, SqlAnswer, SqlError, StatementRequest, describe, understand
from ..replay import sql_of
from ..server import StandInServer
from .common import PREPARE, SEAM, Portal, describe_prepare, is_reset, make_record, register_types

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_ABORTED: SqlError = {**postgresql.ABORTED_ERROR, "type": "InFailedSQLTransactionError"}
# Given to asyncpg in place of the service's address, which may be masked or name files that are not here.
_NOWHERE = {"dsn": None, "host": "localhost", "port": 5432, "user": "replay", "password": "none", "ssl": False}


class _Statement:
    """Stands in for `PreparedStatementState`."""

    closed, prepared, refs = False, True, 0

    def __init__(self, protocol: _Protocol, name: str, query: str, record_class: type, ignore_codec: bool) -> None:
        self._protocol, self.name, self.query = protocol, name, query
        self.record_class, self.ignore_custom_codec = record_class, ignore_codec

    def attach(self) -> None:
        self.refs += 1

    def detach(self) -> None:
        self.refs -= 1

    def mark_closed(self) -> None:
        self.closed = True

    def _nothing_to_do(self) -> None:
        pass

    _init_types = _init_codecs = mark_unprepared = _nothing_to_do

    def _get_attributes(self) -> tuple[object, ...]:
        return self._protocol.columns_of(self.query)

    def _get_parameters(self) -> NoReturn:
        self._protocol.unrecorded("get_parameters")


class _Protocol:
    """Stands in for asyncpg's `Protocol`."""

    queries_count = 0

    def __init__(self, player: Replaying, asyncpg: ModuleType, record_class: type) -> None:
        self._player, self._asyncpg, self._record_class = player, asyncpg, record_class
        self._server = StandInServer(player, SEAM, self._make_error, _ABORTED)
        self._portals: dict[str, Portal] = {}
        self._settings = SimpleNamespace(clear_type_cache=lambda: None)

    async def connect(self) -> None:
        try:
            vars(self._settings).update(self._server.connect().get("settings", {}))
        except asyncio.CancelledError:
            await await_cancellation(self._player, "connecting to PostgreSQL")

    def _make_error(self, stored: SqlError) -> BaseException:
        name = str(stored.get("type"))
        cls = getattr(self._asyncpg.exceptions, name, None) or getattr(asyncio, name, getattr(builtins, name, None))
        if "number" in stored:
            return OSError(stored["number"], stored.get("message"))
        if not (isinstance(cls, type) and issubclass(cls, Exception | asyncio.CancelledError)):
            self._player.incomplete(f"the {name} that asyncpg raised")
        error: BaseException = cls(stored["message"]) if stored.get("message") else cls()
        vars(error).update((field.lower(), text) for field, text in stored.get("fields", {}).items())
        return error

    def unrecorded(self, what: str) -> NoReturn:
        self._player.incomplete(f"asyncpg's {what}, which kreplay does not record")

    async def _ask(self, request: StatementRequest) -> SqlAnswer:
        await asyncio.sleep(0)  # the real call lets other tasks run
        await self._server.await_turn(request)
        try:
            return self._server.answer(request)
        except asyncio.CancelledError:
            await await_cancellation(self._player, "an SQL statement")

    async def _run(self, sql: str, parameters: object = None) -> SqlAnswer:
        statement = understand(sql)
        if statement.kind is CONTROL:
            await asyncio.sleep(0)
            return self._server.execute(sql, None, autocommit=True)
        if not statement.sql.strip("; "):  # a pool checks a connection, at a moment that a replay does not repeat
            self._server.raise_if(self._server.failure(statement.verb))
            return {}
        return await self._ask(describe(self._player, SEAM, statement, parameters))

    def _result(self, state: _Statement, answer: SqlAnswer, limit: int, return_extra: bool) -> Any:
        rows = self._server.rows_of(answer, state.query)
        if not limit or len(rows) < limit:
            self._server.raise_if(self._server.read_past_the_end(answer, state.query))
        if rows and state.record_class is not self._asyncpg.Record:
            self.unrecorded("record_class")
        records = [make_record(self._asyncpg, answer["columns"], row) for row in rows[: limit or None]]
        is_whole = answer.get("cut") != UNREAD and len(records) == len(rows)
        return (records, answer.get("status", "").encode() or None, is_whole) if return_extra else records

    def columns_of(self, sql: str) -> tuple[object, ...]:
        """SQLAlchemy asks for them before it runs a statement, so they come from any recorded run of that statement."""
        calls, types, wanted = self._player.calls, self._asyncpg.types, understand(sql).sql
        known = chain(calls.unused, reversed(calls.history), calls.lasting)
        run = next(
            (call for call in known if call.seam == SEAM and call.error is None and sql_of(call) == wanted), None
        )
        answer = json.loads(run.answer) if run else self._server.likely_answer(wanted)
        columns = zip(answer.get("columns", ()), answer.get("description", ()), strict=False)
        return tuple(types.Attribute(name, types.Type(*type)) for name, type in columns)

    # The methods of the real protocol

    async def query(self, query: str, timeout: object) -> str | None:
        return None if is_reset(query) else (await self._run(query)).get("status")

    async def prepare(
        self, name: str, query: str, timeout: object, *, record_class: type, ignore_custom_codec: bool = False
    ) -> _Statement:
        try:
            self._server.raise_if(self._server.failure(PREPARE, as_text(describe_prepare(query).data)))
        except asyncio.CancelledError:
            await await_cancellation(self._player, "an SQL statement")
        return _Statement(self, name, query, record_class, ignore_custom_codec)

    async def bind_execute(
        self,
        state: _Statement,
        args: Sequence[object],
        portal_name: str,
        limit: int,
        return_extra: bool,
        timeout: object,
    ) -> Any:
        if portal_name:
            await self.bind(state, args, portal_name, timeout)
            return await self.execute(state, portal_name, limit, return_extra, timeout)
        return self._result(state, await self._run(state.query, args), limit, return_extra)

    async def bind(self, state: _Statement, args: Sequence[object], portal_name: str, timeout: object) -> None:
        self._portals[portal_name] = Portal(state.query, args)

    async def execute(
        self, state: _Statement, portal_name: str, limit: int, return_extra: bool, timeout: object
    ) -> Any:
        portal = self._portals[portal_name]
        answer = await self._ask(portal.describe(self._player))
        portal.position += min(len(answer.get("rows", ())), limit)
        return self._result(state, answer, limit, return_extra)

    async def bind_execute_many(
        self, state: _Statement, args: Iterable[object], portal_name: str, timeout: object, return_rows: bool = False
    ) -> Any:
        answer = await self._run(state.query, Batch(self._player, args).used_up())
        return self._result(state, answer, 0, False) if return_rows else None

    async def copy_in(self, sql: str, reader: object, data: object, records: Any, *_: object) -> str | None:
        if not hasattr(records, "__iter__"):
            self.unrecorded("COPY from a file or a stream")
        return (await self._run(sql, Batch(self._player, records).used_up())).get("status")

    async def copy_out(self, *_: object) -> NoReturn:
        self.unrecorded("COPY TO")

    async def close_portal(self, *_: object) -> None:
        pass

    close_statement = close_portal

    async def close(self, timeout: object) -> None:
        self.abort()

    def abort(self) -> None:
        self._server.close()

    def is_connected(self) -> bool:
        return self._server.status != postgresql.UNKNOWN

    def is_closed(self) -> bool:
        return not self.is_connected()

    def is_in_transaction(self) -> bool:
        return self._server.in_transaction

    def get_settings(self) -> SimpleNamespace:
        return self._settings

    def get_record_class(self) -> type:
        return self._record_class

    def get_server_pid(self) -> int:
        return 0

    def _get_timeout(self, timeout: object) -> object:
        return timeout

    def _is_cancelling(self) -> bool:
        return False


def replay(player: Replaying, asyncpg: ModuleType) -> None:
    register_types(asyncpg)

    @patching.wrap(asyncpg.connect_utils, "_connect")
    async def _(original: object, *, loop: Any, connection_class: type, record_class: type, **options: object) -> Any:
        addresses, parameters, config = asyncpg.connect_utils._parse_connect_arguments(**options | _NOWHERE)
        protocol = _Protocol(player, asyncpg, record_class)
        await protocol.connect()
        return connection_class(protocol, None, loop or asyncio.get_running_loop(), addresses[0], config, parameters)

    async def ignore(*_: object, **__: object) -> None:
        """Rows are stored as the service's codecs had decoded them."""

    for name in ("set_type_codec", "set_builtin_type_codec", "reset_type_codec"):
        patching.wrap(asyncpg.Connection, name)(ignore)
