"""Records asyncpg."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from .....core import patching
from .....core.patching import Function
from ...common import UNREAD, is_answer
from ...writer import guarded, hide, observe
from ..common import Batch, SqlAnswer, SqlError, StatementRequest
from ..record import MESSAGE_CHARS, DriverRecorder
from .common import SEAM, Portal, describe_prepare, is_reset, register_types

if TYPE_CHECKING:
    from .....core.interfaces.recording import Recording

_SETTINGS = "server_version", "client_encoding", "server_encoding", "TimeZone"


class _Result(NamedTuple):
    """What one call of the protocol has returned."""

    prepared: Any = None  # the statement, which knows the columns
    rows: Sequence[Sequence[object]] | None = None
    status: bytes | str | None = None
    is_whole: bool = True


def _result_of(prepared: Any, returned: Any, limit: int) -> _Result:
    """`returned` is the rows, or a tuple of the rows, the status and whether there are no more."""
    if isinstance(returned, tuple):
        return _Result(prepared, *returned)
    return _Result(prepared, returned, None, not limit or len(returned or ()) < limit)


class _AsyncpgRecorder(DriverRecorder):
    """Here a "connection" is asyncpg's protocol object, and a "cursor" is a `_Result`."""

    seam = SEAM

    def __init__(self, recorder: Recording, asyncpg: ModuleType) -> None:
        super().__init__(recorder)
        self._passing_errors = (
            *(OSError, asyncio.TimeoutError, asyncio.CancelledError, asyncpg.PostgresConnectionError),
            *(asyncpg.OperatorInterventionError, asyncpg.TransactionRollbackError, asyncpg.InsufficientResourcesError),
        )

    def in_transaction(self, connection: Any) -> bool:
        return bool(connection.is_connected() and connection.is_in_transaction())

    def settings_of(self, connection: Any) -> SqlAnswer:
        settings = connection.get_settings()
        return {"settings": {name: getattr(settings, name, "") for name in _SETTINGS}}

    def error_details(self, error: BaseException, connection: Any) -> SqlError:
        mask = self.recorder.masker.known
        texts = {name: text for name, text in vars(error).items() if isinstance(text, str)}
        details: SqlError = {
            "operational": isinstance(error, self._passing_errors),
            "broken": connection is not None and not connection.is_connected(),
            "fields": {name.upper(): mask(text[:MESSAGE_CHARS]) for name, text in texts.items()},
        }
        if isinstance(error, OSError) and error.errno:
            details["number"], details["message"] = error.errno, mask(str(error.strerror))
        elif error.args:  # `str` would add the detail and the hint, which are among the fields
            details["message"] = mask(str(error.args[0])[:MESSAGE_CHARS])
        return details

    def write_result(self, request: StatementRequest, cursor: _Result) -> None:
        status = cursor.status.decode() if isinstance(cursor.status, bytes) else cursor.status
        answer: SqlAnswer = {}
        if status:
            count = status.rpartition(" ")[2]
            answer["status"], answer["count"] = status, int(count) if count.isdigit() else -1
        attributes = () if cursor.prepared is None else cursor.prepared._get_attributes()
        if not attributes:
            self.write_answer(request, answer)
            return
        answer["columns"] = [attribute.name for attribute in attributes]
        answer["description"] = [list(attribute.type) for attribute in attributes]
        if not cursor.is_whole:
            answer["cut"] = UNREAD
        self.write_rows(request, answer, cursor.rows or ())

    # Each of these is called after the protocol's method of that name, with its result, its error and its arguments.

    def query(
        self, status: str | None, error: BaseException | None, protocol: Any, query: str, timeout: object
    ) -> None:
        if not protocol.is_in_transaction():
            _portals(protocol).clear()  # they have ended with their transaction
        if not is_reset(query):
            self.executed(protocol, _Result(status=status), query, None, error)

    def prepare(
        self, _: object, error: BaseException | None, protocol: Any, name: str, query: str, *__: object, **___: object
    ) -> None:
        if error is not None:
            self.write(describe_prepare(query), None, self.describe_error(error, protocol))

    def bind_execute(
        self,
        returned: Any,
        error: BaseException | None,
        protocol: Any,
        state: Any,
        args: Sequence[object],
        portal_name: str,
        limit: int,
        return_extra: bool,
        timeout: object,
    ) -> None:
        result = _result_of(state, returned, limit)
        self.executed(protocol, result, state.query, args, error)
        if portal_name and error is None:
            self.bind(None, None, protocol, state, args, portal_name, timeout)
            _portals(protocol)[portal_name].position = len(result.rows or ())

    def bind(
        self, _: object, error: object, protocol: Any, state: Any, args: Sequence[object], name: str, timeout: object
    ) -> None:
        _portals(protocol)[name] = Portal(state.query, args)

    def execute(
        self, returned: Any, error: BaseException | None, protocol: Any, state: Any, name: str, limit: int, *_: object
    ) -> None:
        if (portal := _portals(protocol).get(name)) is None:
            return
        request, result = portal.describe(self.recorder), _result_of(state, returned, limit)
        if error is None:
            self.write_result(request, result)
            portal.position += len(result.rows or ())
        else:
            self.write(request, None, self.describe_error(error, protocol))

    @guarded
    def _after_batch(self, protocol: Any, result: _Result, sql: str, batch: Batch, error: BaseException | None) -> None:
        if error is None or is_answer(error):
            self.executed(protocol, result, sql, batch, error)

    async def bind_execute_many(
        self, original: Function, protocol: Any, state: Any, args: Any, *more: object, **options: object
    ) -> Any:
        batch = Batch(self.recorder, args, self.guard)
        try:
            rows = await original(protocol, state, batch.for_driver(), *more, **options)
        except BaseException as error:
            self._after_batch(protocol, _Result(), state.query, batch, error)
            raise
        self._after_batch(protocol, _Result(None if rows is None else state, rows), state.query, batch, None)
        return rows

    async def copy_in(
        self, original: Function, protocol: Any, sql: str, reader: object, data: object, records: Any, *more: object
    ) -> Any:
        if not hasattr(records, "__iter__"):
            self.omit("answer", "asyncpg's COPY from a file or a stream", "it is not recorded")
            return await original(protocol, sql, reader, data, records, *more)
        batch = Batch(self.recorder, records, self.guard)
        try:
            status = await original(protocol, sql, reader, data, batch.for_driver(), *more)
        except BaseException as error:
            self._after_batch(protocol, _Result(), sql, batch, error)
            raise
        self._after_batch(protocol, _Result(status=status), sql, batch, None)
        return status

    def after_connect(self, connection: Any, error: BaseException | None, **_: object) -> None:
        self.connected(connection and connection._protocol, error)


def _portals(protocol: Any) -> dict[str, Portal]:
    portals: dict[str, Portal] = vars(protocol).setdefault("_kreplay_portals", {})
    return portals


def record(recorder: Recording, asyncpg: ModuleType) -> None:
    register_types(asyncpg)
    driver, protocol = _AsyncpgRecorder(recorder, asyncpg), asyncpg.protocol.Protocol
    guard = driver.guard
    for name in ("query", "prepare", "bind_execute", "bind", "execute"):
        observe(protocol, name, guard, getattr(driver, name), awaited=True)
    for name in ("bind_execute_many", "copy_in"):
        patching.wrap(protocol, name, guard)(getattr(driver, name))
    # asyncpg asks these questions for itself. A replay needs no answers to them, since rows are stored decoded.
    for name in ("_introspect_types", "_introspect_type"):
        hide(recorder, asyncpg.Connection, name, guard, awaited=True)
    hide(recorder, asyncpg.connect_utils, "_connect", guard, awaited=True)
    observe(asyncpg.connect_utils, "_connect", guard, driver.after_connect, awaited=True)
