"""Finds the recorded result of an SQL statement, whatever the driver."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

from ....core import selects
from ....core.recorded import Call, as_text
from ..common import LARGE, UNREAD
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher
from .common import COMMIT, ENDINGS, ROLLBACK_TO, SqlAnswer, SqlError, Statement, StatementRequest, describe
from .implied import implied_result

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

    def implied(self, asked: Call) -> Call | None:
        return self._from_recorded_rows(asked, None)

    def supplied(self, asked: Call) -> Call | None:
        for given in self.player.calls.supplied:
            applies = given.adds_columns and given.matches(*asked.key)
            if applies and (found := self._from_recorded_rows(asked, json.loads(given.answer))):
                self.note_supplied(given)
                return found
        return super().supplied(asked)

    def _from_recorded_rows(self, asked: Call, added: SqlAnswer | None) -> Call | None:
        """Uses up a read of this step that saw the database as the new one would, and whose rows determine its rows."""
        calls = self.player.calls
        with_values = not calls.in_variant  # a variant asks with values that were never recorded
        if asked.effect or (wanted := selects.parse(asked.seam, asked.request, with_values)) is None:
            return None
        written = self._writes_under(asked, calls.served_in_step()[::-1])
        for index, call in enumerate(calls.recorded):
            if call.seam != asked.seam or call.effect or call.error is not None:
                continue
            recorded = selects.parse(call.seam, call.request, with_values)
            result = recorded and implied_result(wanted, recorded, json.loads(call.answer) or SqlAnswer(), added)
            if result and self._writes_under(asked, calls.recorded[:index]) == written:
                if calls.claim(partial(operator.is_, call)) is None:
                    continue
                calls.history.append(call)  # the build may go on to make the recorded statement too
                if result.order_is_open:
                    reason = "they are a similar statement's rows, and no ORDER BY is known to fix their order"
                    self.player.omit("answer", f"the order of the rows of {self.shape(asked)[:200]}", reason)
                return asked._replace(answer=as_text(result.answer))
        return None

    def likely_answers(self, seam: str, sql: str) -> Iterator[SqlAnswer]:
        """What a statement that was never recorded may be answered with. Nothing is used up or reported."""
        calls = self.player.calls
        given = [it for it in calls.supplied if it.seam == seam and it.matches_statement(sql)]
        additions = [None, *(json.loads(it.answer) for it in given if it.adds_columns)]
        wanted = selects.select_list(seam, sql)
        for call, added in product(calls.recorded, additions):
            recorded = selects.parse(call.seam, call.request) if call.seam == seam else None
            if wanted and recorded:
                same_rows = recorded._replace(items=wanted)
                if result := implied_result(same_rows, recorded, json.loads(call.answer) or SqlAnswer(), added):
                    yield result.answer
        yield from (json.loads(it.answer) for it in given if not it.adds_columns)

    def _writes_under(self, read: Call, calls: Iterable[Call]) -> list[str]:
        """All of the database's writes count, since a trigger or a view may carry one to another table."""
        writes = (call for call in calls if call.effect and call.seam == read.seam)
        return [self.shape(call) if self.player.calls.in_variant else call.request for call in writes]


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

    def likely_answer(self, sql: str) -> SqlAnswer:
        """For a driver that asks for a statement's columns before it runs it, if that statement was never recorded."""
        return next(self._matcher.likely_answers(self.seam, sql), SqlAnswer())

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
