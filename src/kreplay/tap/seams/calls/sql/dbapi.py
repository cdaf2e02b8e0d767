"""Records any driver that follows the DB-API (PEP 249). `server.py` is its counterpart in replay."""

from __future__ import annotations

from typing import Any

from ....core import patching
from ....core.patching import Function
from ..writer import hide, observe
from .common import COMMIT, ROLLBACK, Batch
from .record import DriverRecorder


class DbApiRecorder(DriverRecorder):
    """A driver's seam derives from this, defines the methods of `DriverRecorder`, and calls `install`."""

    def install(self, connection_class: type, cursor_class: type, connect: str) -> None:
        """`connect` names the method of the connection that reaches the server."""
        guard = self.guard
        # A driver may run further statements inside these methods. A replay does not.
        hide(self.recorder, connection_class, connect, guard)
        hide(self.recorder, cursor_class, "executemany", guard)
        observe(connection_class, connect, guard, self._after_connect)
        observe(cursor_class, "execute", guard, self._after_execute)
        patching.wrap(cursor_class, "executemany", guard)(self._execute_many)
        observe(cursor_class, "callproc", guard, self._after_procedure)
        self.observe_control(connection_class, "commit", COMMIT)
        self.observe_control(connection_class, "rollback", ROLLBACK)

    def observe_control(self, connection_class: type, name: str, sql: str) -> None:
        """Record a method of the connection as this statement."""
        observe(
            connection_class, name, self.guard, lambda _, error, connection: self.controlled(connection, sql, error)
        )

    def _after_connect(
        self, _: object, error: Exception | None, connection: Any, /, *__: object, **___: object
    ) -> None:
        self.connected(connection, error)

    def _after_execute(
        self, _: object, error: Exception | None, cursor: Any, /, query: Any, parameters: object = None, **named: object
    ) -> None:
        """Drivers have different names for the parameters, so any keyword is taken for them."""
        if cursor.connection is not None:
            self.executed(cursor.connection, cursor, query, next(iter(named.values()), parameters), error)

    def _after_procedure(
        self, _: object, error: Exception | None, cursor: Any, /, procname: str, *more: object
    ) -> None:
        self._after_execute(None, error, cursor, f"CALL {procname}", *more)

    def _execute_many(self, original: Function, cursor: Any, /, query: Any, *positional: Any, **named: Any) -> Any:
        (rows,) = *positional, *named.values()
        batch = Batch(self.recorder, rows, self.guard)
        try:
            result = original(cursor, query, batch.for_driver())
        except Exception as error:
            self._after_execute(None, error, cursor, query, batch)
            raise
        self._after_execute(None, None, cursor, query, batch)
        return result
