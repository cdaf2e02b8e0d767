"""Replay only: finds the result of an SQL statement."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from ....core.base import Request
from ....core.recorded import Call
from ..matching import ACCEPTED, REFUSED, UNAVAILABLE, Matcher
from .statements import COMMIT, ENDINGS, ROLLBACK_TO, Statement, describe

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

Facts = dict[str, Any]
_WRITTEN = (
    r"""(?i)\b(?:INTO|UPDATE(?:\s+OR\s+\w+)?|DELETE\s+FROM|TRUNCATE(?:\s+TABLE)?|TABLE)\s+(?:ONLY\s+)?([\w."`]+)"""
)


def _sql(call: Call) -> str:
    return str(json.loads(call.request).get("sql", ""))


class _Results(Matcher):
    def shape(self, call: Call) -> str:
        values = r"'(?:[^']|'')*'|%\(\w+\)[sbt]|%[sbt]|\$\d+|(?<![\w\"])\d+(\.\d+)?"
        return re.sub(r"\?(, ?\?)+", "?, …", re.sub(values, "?", _sql(call)))

    def outcome(self, call: Call) -> str:
        if call.error is None:
            return ACCEPTED
        return UNAVAILABLE if json.loads(call.error).get("operational") else REFUSED

    def disturbs(self, write: Call, read: Call) -> bool:
        tables = {name.rpartition(".")[2].strip('"`').lower() for name in re.findall(_WRITTEN, _sql(write))}
        if not tables:
            return write.operation != COMMIT
        return not tables.isdisjoint(re.findall(r"\w+", _sql(read).lower()))

    def presumed(self, call: Call) -> Any:
        return {"count": -1} if call.operation in ENDINGS else None


class Session:
    """One connection's side of a replay. Each method gives what the driver answered, or the facts of its error."""

    def __init__(self, player: Replaying, seam: str) -> None:
        self.player, self.seam, self._results = player, seam, _Results(player)
        self.pending = False
        self._inherits = not player.scheduler.started

    def ask(self, request: Request) -> tuple[Facts, Facts | None]:
        call = self._results.find(request)
        answer, error = json.loads(call.answer) or {}, json.loads(call.error or "null")
        if not isinstance(answer, dict) or not isinstance(error, dict | None):
            self.player.incomplete(f"the answer to {self.seam} {call.operation}, which is malformed")
        return answer, error

    async def await_turn(self, request: Request) -> None:
        await self._results.await_turn(request)

    def refusal(self, request: Request) -> Facts | None:
        """The driver itself refuses the statement. It still counts as tried, and may have been refused live too."""
        call = self.player.look_up(request)
        return json.loads(call.error) if call and call.error else None

    def failure(self, operation: str) -> Facts | None:
        """What is recorded only when it fails, such as connecting."""
        wanted = self.seam, operation, False
        call = self.player.calls.claim(lambda it: (it.seam, it.operation, it.effect) == wanted and bool(it.error))
        return json.loads(call.error) if call and call.error else None

    def inherits_writes(self) -> bool:
        """Whether a transaction was open at the snapshot, which shows in that the step ends it before any write."""
        upcoming = self.player.calls.next_write(self.seam)
        return self._inherits and not self.pending and upcoming is not None and upcoming.operation in ENDINGS

    def control(self, statement: Statement) -> Facts | None:
        if statement.verb not in ENDINGS:
            return self.failure(statement.verb)
        decides = self.pending or self.inherits_writes()
        self._inherits = self._inherits and not self.player.scheduler.started
        if not decides:
            return self.failure(statement.verb)
        _, error = self.ask(describe(self.player, self.seam, statement))
        self.pending = statement.verb == ROLLBACK_TO or error is not None
        return error
