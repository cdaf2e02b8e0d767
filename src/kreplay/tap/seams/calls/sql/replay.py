"""Finds the recorded result of an SQL statement, whatever the driver."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from ....core.recorded import Call
from ..common import LARGE, UNREAD
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher
from .common import COMMIT, ENDINGS, ROLLBACK_TO, SqlAnswer, SqlError, Statement, StatementRequest, describe

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_WRITTEN_TABLE = (
    r"""(?i)\b(?:INTO|UPDATE(?:\s+OR\s+\w+)?|DELETE\s+FROM|TRUNCATE(?:\s+TABLE)?|TABLE)\s+(?:ONLY\s+)?([\w."`]+)"""
)
_VALUE = r"'(?:[^']|'')*'|%\(\w+\)[sbt]|%[sbt]|\$\d+|(?<![\w\"])\d+(\.\d+)?"
_ROW = r"\((?:[^()]|\([^()]*\))*\)"


def sql_of(call: Call) -> str:
    return str(json.loads(call.request).get("sql", ""))


class _SqlMatcher(Matcher):
    def shape(self, call: Call) -> str:
        sql = re.sub(r"\?(, ?\?)+", "?, …", re.sub(_VALUE, "?", sql_of(call)))
        return re.sub(rf"(?i)(\bVALUES ?{_ROW})(, ?{_ROW})+", r"\1", sql)  # a batch of any size has one shape

    def outcome(self, call: Call) -> str:
        if call.error is None:
            return ACCEPTED
        return UNAVAILABLE if json.loads(call.error).get("operational") else REFUSED

    def disturbs(self, write: Call, read: Call) -> bool:
        tables = {name.rpartition(".")[2].strip('"`').lower() for name in re.findall(_WRITTEN_TABLE, sql_of(write))}
        if not tables:
            return write.operation != COMMIT
        return not tables.isdisjoint(re.findall(r"\w+", sql_of(read).lower()))

    def presumed(self, call: Call) -> object:
        return {"count": -1} if call.operation in ENDINGS else None


def _error_of(call: Call | None) -> SqlError | None:
    return json.loads(call.error) if call and call.error else None


class Session:
    """One connection's side of a replay. Errors are returned, and the driver's seam raises them in its own way."""

    def __init__(self, player: Replaying, seam: str) -> None:
        self.player, self.seam, self._matcher = player, seam, _SqlMatcher(player)
        self.has_writes = False  # as in `record.TransactionTracker`
        # A connection from start-up may have been in a transaction when the snapshot was taken.
        self._may_inherit_writes = not player.scheduler.started

    def ask(self, request: StatementRequest) -> tuple[SqlAnswer, SqlError | None]:
        """Ends the replay if the recording has no answer."""
        call = self._matcher.find(request)
        answer: SqlAnswer = json.loads(call.answer) or SqlAnswer()
        error = _error_of(call)
        if (type(answer), type(error or {})) != (dict, dict):
            self.player.incomplete(f"the answer to {self.seam} {call.operation}, which is malformed")
        return answer, error

    async def await_turn(self, request: StatementRequest) -> None:
        await self._matcher.await_turn(request)

    def refusal(self, request: StatementRequest) -> SqlError | None:
        """Called when the driver itself refuses a statement. Reports the attempt, and returns any recorded error."""
        return _error_of(self.player.look_up(request))

    def failure(self, operation: str, request: str | None = None) -> SqlError | None:
        """This step's error from an operation that is recorded only when it fails, such as BEGIN."""

        def fits(call: Call) -> bool:
            is_failure = call.error is not None and not call.effect
            return (
                is_failure and (call.seam, call.operation) == (self.seam, operation) and request in (None, call.request)
            )

        return _error_of(self.player.calls.claim(fits))

    def inherits_writes(self) -> bool:
        """Whether a transaction was open at the snapshot. If so, the step ends it before it makes any write."""
        upcoming = self.player.calls.next_write(self.seam)
        return self._may_inherit_writes and not self.has_writes and bool(upcoming and upcoming.operation in ENDINGS)

    def control(self, statement: Statement) -> SqlError | None:
        """Run a statement of the kind CONTROL."""
        if statement.verb not in ENDINGS:
            return self.failure(statement.verb)
        decides_writes = self.has_writes or self.inherits_writes()
        if self.player.scheduler.started:
            self._may_inherit_writes = False
        if not decides_writes:
            return self.failure(statement.verb)
        _, error = self.ask(describe(self.player, self.seam, statement))
        self.has_writes = statement.verb == ROLLBACK_TO or error is not None
        return error

    def rows_of(self, answer: SqlAnswer, sql: str) -> list[list[Any]]:
        rows: list[list[Any]] = self.player.value(json.dumps(answer.get("rows", [])), f"the rows of {sql[:100]}")
        return rows

    def read_past_the_end(self, answer: SqlAnswer, sql: str) -> SqlError | None:
        """Called when the build wants more than the recorded rows. Returns the error that it meets there, if any."""
        cut: Any = answer.get("cut")
        if cut in (UNREAD, LARGE):
            why = "the recorded run did not fetch" if cut == UNREAD else "were too many to record"
            self.player.incomplete(f"rows that {why}, of {sql[:300]}")
        return cut or None
