"""Stands in for a database server in replay: answers statements, and keeps the state of the transaction."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .common import (
    CONTROL,
    ENDINGS,
    ROLLBACK_TO,
    SqlAnswer,
    SqlError,
    Statement,
    StatementRequest,
    describe,
    describe_connect,
    understand,
)
from .postgresql import IDLE, IN_ERROR, IN_TRANSACTION, UNKNOWN
from .replay import Session

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying


class StandInServer(Session):
    """The server as one connection sees it. Its methods raise what the driver would."""

    def __init__(
        self,
        player: Replaying,
        seam: str,
        make_error: Callable[[SqlError], BaseException],
        after_error: SqlError | None = None,
    ) -> None:
        """`after_error` is what the server says to each statement once the transaction has failed, if it minds."""
        super().__init__(player, seam)
        self._make_error, self._after_error = make_error, after_error
        self.status = IDLE  # libpq's states suit any database; UNKNOWN is a connection that is closed or lost

    def connect(self) -> SqlAnswer:
        answer, error = self.ask(describe_connect(self.seam))
        self.raise_if(error)
        return answer

    def close(self) -> None:
        self.status, self.has_writes = UNKNOWN, False

    def end_unrecorded(self) -> None:
        """The driver ends the transaction by a way that is not recorded, as when autocommit is switched on."""
        self.status = IDLE

    @property
    def in_transaction(self) -> bool:
        return self.status in (IN_TRANSACTION, IN_ERROR)

    def execute(
        self, sql: str, parameters: object, autocommit: bool, check: Callable[[], object] | None = None
    ) -> SqlAnswer:
        """`check` does the driver's own checks of the parameters. It must use up a `Batch`."""
        statement = understand(sql)
        if statement.kind is CONTROL:
            self.run_control(statement)
            return {"count": -1, "status": statement.verb.partition(" ")[0]}
        try:
            if check is not None:
                check()
        except Exception:
            request = describe(self.player, self.seam, statement, parameters)
            self.refusal(request)
            self.has_writes = (self.has_writes or request.effect) and self.in_transaction
            raise
        if not autocommit and self.status == IDLE:
            self.status = IN_TRANSACTION
        return self.answer(describe(self.player, self.seam, statement, parameters))

    def answer(self, request: StatementRequest) -> SqlAnswer:
        self.has_writes = (self.has_writes or request.effect) and self.in_transaction
        if self.status == IN_ERROR:  # a fix that catches an error and does not roll back must meet this
            self.raise_if(self.refusal(request) or self._after_error)
        answer, error = self.ask(request)
        self.raise_if(error)
        return answer

    def run_control(self, statement: Statement) -> None:
        error = self.control(statement)
        if statement.verb in ENDINGS and statement.verb != ROLLBACK_TO:
            self.status = IDLE
        elif self.status == IN_ERROR and statement.verb != ROLLBACK_TO:
            error = error or self._after_error
        elif error is None:
            self.status = IN_TRANSACTION
        self.raise_if(error)

    def raise_if(self, error: SqlError | None) -> None:
        if error is None:
            return
        if error.get("broken"):
            self.close()
        elif self._after_error and self.in_transaction and "SQLSTATE" in error.get("fields", ()):
            self.status = IN_ERROR
        raise self._make_error(error)
