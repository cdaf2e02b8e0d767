"""An answer that the user supplies with `--answers`, in the form that the controller sends to a host."""

from __future__ import annotations

import json
from typing import NamedTuple

OMISSION_KIND = "supplied"  # reported when a replay uses such an answer


class SuppliedAnswer(NamedTuple):
    seam: str
    operation: str
    request: str  # JSON. If it is an object, a key that it lacks matches any value; null matches any request.
    sent: bytes | None  # None matches any body
    answer: str  # JSON, as the seam would have recorded it
    received: bytes | None
    adds_columns: bool  # the answer is one row of new columns, to go with the rows that an SQL statement recorded

    def matches(self, seam: str, operation: str, request: str, sent: bytes | None) -> bool:
        if (seam, operation) != (self.seam, self.operation) or self.sent not in (None, sent):
            return False
        wanted, asked = json.loads(self.request), json.loads(request)
        if isinstance(wanted, dict) and isinstance(asked, dict):
            asked = {key: asked[key] for key in wanted if key in asked}
        # As text, because 1, 1.0 and true are equal in Python.
        return wanted is None or json.dumps(wanted, sort_keys=True) == json.dumps(asked, sort_keys=True)

    def matches_statement(self, sql: str) -> bool:
        """Whether this may answer an SQL statement whose parameters are not known yet."""
        wanted = json.loads(self.request)
        return wanted.get("sql", sql) == sql if isinstance(wanted, dict) else sql.upper().startswith(self.operation)


def missing_answer(seam: str, operation: str, request: str) -> str:
    """How a host names a call that has no answer. The controller finds the call by these words."""
    return f"an answer to {seam} {operation} {request[:300]}"
