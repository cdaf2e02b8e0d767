"""Replays psycopg2. Its C connection needs a server, so a class in Python stands in for it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from .....core import patching
from .. import postgresql
from ..common import COMMIT, ROLLBACK, SqlAnswer, SqlError, understand
from ..server import StandInServer
from .adapters import Adapters
from .common import DIAGNOSTICS, install
from .cursor import Cursor

if TYPE_CHECKING:
    from .....core.interfaces.replaying import Replaying

_ERROR_CLASSES = """
    Error Warning InterfaceError DatabaseError InternalError OperationalError ProgrammingError IntegrityError DataError
    NotSupportedError
""".split()  # noqa: SIM905
_ISOLATION_LEVELS = {"READ COMMITTED": 1, "REPEATABLE READ": 2, "SERIALIZABLE": 3, "READ UNCOMMITTED": 4}
_READY, _BEGUN = 1, 2  # values of a connection's `status`


class _Connection:
    # `replay` sets these on a subclass, and the DB-API's error classes too.
    _player: Replaying
    _c_module: ModuleType
    _adapters: Adapters

    autocommit, isolation_level, readonly, deferrable = False, None, None, None
    protocol_version, async_, cursor_factory = 3, 0, None
    _entered = False  # inside `with connection`, a transaction begins even under autocommit

    def __init__(self, dsn: str, async_: bool = False, **_: object) -> None:
        if async_:
            self._unrecorded("asynchronous mode")
        self._kreplay = StandInServer(self._player, postgresql.SEAM, self._make_error, postgresql.ABORTED_ERROR)
        answer = self._kreplay.connect()
        self._settings, self.server_version = answer.get("settings", {}), answer.get("version", 0)
        self.dsn, self.encoding = dsn, self._settings.get("client_encoding", "UTF8").replace("_", "")
        self.notices: list[str] = []
        self.notifies: list[object] = []
        self.string_types: dict[int, object] = {}

    def _make_error(self, stored: SqlError) -> BaseException:
        name, fields = str(stored.get("type")), stored.get("fields", {})
        cls = getattr(sys.modules["psycopg2.errors"], name, None) or getattr(builtins, name, None)
        if not (isinstance(cls, type) and issubclass(cls, Exception) and not issubclass(cls, UnicodeError)):
            self._player.incomplete(f"the {name} that psycopg2 raised")
        error = cls(stored.get("message"))
        if "SQLSTATE" in fields:
            report = f"{fields.get('SEVERITY', 'ERROR')}:  {stored.get('message')}"
            error.__setstate__({"pgcode": fields["SQLSTATE"], "pgerror": report})
        vars(error)["_kreplay"] = fields
        return error

    def _unrecorded(self, what: str) -> NoReturn:
        self._player.incomplete(f"psycopg2's {what}, which kreplay does not record")

    def _decode(self, cell: str | bytes | None) -> str | None:
        return cell.decode(self._c_module.encodings[self.encoding]) if isinstance(cell, bytes) else cell

    def _server(self) -> StandInServer:
        if self.closed:
            raise self._c_module.InterfaceError("connection already closed")
        return self._kreplay

    def _execute(self, sql: str, parameters: object, check: Callable[[], object] | None) -> SqlAnswer:
        return self._server().execute(sql, parameters, self.autocommit and not self._entered, check)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("tpc_") or name in ("xid", "lobject", "poll", "fileno"):
            self._unrecorded(name)
        raise AttributeError(f"'psycopg2.extensions.connection' object has no attribute '{name}'")

    # Cursors and transactions

    def cursor(
        self, name: str | None = None, cursor_factory: Any = None, withhold: bool = False, scrollable: object = None
    ) -> Any:
        self._server()
        factory = cursor_factory or self.cursor_factory or Cursor
        return factory(self) if name is None else factory(self, name)

    def commit(self) -> None:
        self._server().run_control(understand(COMMIT))

    def rollback(self) -> None:
        self._server().run_control(understand(ROLLBACK))

    def reset(self) -> None:
        self._server().end_unrecorded()
        self.autocommit = False

    def cancel(self) -> None:
        pass

    def close(self) -> None:
        self._kreplay.close()

    def __enter__(self) -> _Connection:
        self._server()
        if self._entered:
            raise self._c_module.ProgrammingError("the connection cannot be re-entered recursively")
        self._entered = True
        return self

    def __exit__(self, error_class: object, *_: object) -> None:
        self._entered = False
        if error_class is None:
            self.commit()
        else:
            self.rollback()

    # The session's settings and state

    def set_session(
        self, isolation_level: Any = None, readonly: Any = None, deferrable: Any = None, autocommit: Any = None
    ) -> None:
        if self._server().in_transaction:
            raise self._c_module.ProgrammingError("set_session cannot be used inside a transaction")
        if isinstance(isolation_level, str):
            isolation_level = _ISOLATION_LEVELS.get(isolation_level.upper())
        given = {"isolation_level": isolation_level, "readonly": readonly, "deferrable": deferrable}
        vars(self).update(item for item in (given | {"autocommit": autocommit}).items() if item[1] is not None)

    def set_isolation_level(self, level: Any) -> None:
        self._server().end_unrecorded()
        self.autocommit = level == 0
        self.isolation_level = level or None

    def set_client_encoding(self, encoding: str) -> None:
        self.encoding = "".join(filter(str.isalnum, encoding)).upper()

    @property
    def closed(self) -> int:
        return int(self._kreplay.status == postgresql.UNKNOWN)

    @property
    def status(self) -> int:
        return _BEGUN if self._kreplay.in_transaction else _READY

    def get_transaction_status(self) -> int:
        return self._kreplay.status

    def get_parameter_status(self, parameter: str) -> str | None:
        return self._settings.get(parameter) or None

    def get_backend_pid(self) -> int:
        return 0

    def get_dsn_parameters(self) -> dict[str, str]:
        try:
            parameters: dict[str, str] = self._c_module.parse_dsn(self.dsn)
        except self._c_module.ProgrammingError:  # the recording holds it masked
            return {}
        parameters.pop("password", None)
        return parameters

    @property
    def info(self) -> SimpleNamespace:
        parameters = self.get_dsn_parameters()
        return SimpleNamespace(
            **{name: parameters.get(name) for name in ("dbname", "user", "host")},
            port=int(parameters.get("port", 5432)),
            dsn_parameters=parameters,
            status=self.closed,
            transaction_status=self._kreplay.status,
            parameter_status=self.get_parameter_status,
            server_version=self.server_version,
            protocol_version=self.protocol_version,
            backend_pid=0,
        )


def _diagnostics(error: BaseException) -> SimpleNamespace:
    fields = vars(error).get("_kreplay", {})
    return SimpleNamespace(**{name: fields.get(name.upper()) for name in DIAGNOSTICS})


def replay(player: Replaying, c_module: ModuleType) -> None:
    attributes = {name: getattr(c_module, name) for name in _ERROR_CLASSES}
    attributes |= {"_player": player, "_c_module": c_module, "_adapters": Adapters(c_module)}
    install(c_module, type("connection", (_Connection,), attributes), Cursor, None)
    patching.replace_on_type(c_module.Error, "diag", property(_diagnostics))  # the real one reads libpq's result
