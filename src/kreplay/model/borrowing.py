"""Borrowed answers: replay gave a call the recorded answer of another request, or of another step.

Nobody knows what the real dependency would have said, so what the build does next is weaker evidence.
"""

from dataclasses import dataclass
from typing import Any

from kreplay.model.comparison import Difference, destination, differing_fields
from kreplay.model.records import Call
from kreplay.model.rules import Rules


@dataclass(frozen=True)
class BorrowedAnswer:
    step: int
    failures_before: int  # how many failures the step already had
    asked: Call  # what the build sent
    recorded: Call  # the request that the answer was recorded for
    reason: str

    def precedes(self, step: int, nth_failure: int) -> bool:
        return (self.step, self.failures_before) <= (step, nth_failure)

    def difference(self, rules: Rules) -> Difference | None:
        """How the build's request differs from the recorded one, beyond what `rules` allow."""
        fields = differing_fields(self.recorded, self.asked, rules)
        return Difference(self.step, self.recorded, self.asked, fields) if fields else None

    def is_allowed(self, rules: Rules) -> bool:
        """Whether the request was changed, but only in ways that the user has declared harmless."""
        return self.asked != self.recorded and self.difference(rules) is None

    def as_json(self, seq: int, rules: Rules) -> dict[str, Any]:
        difference = self.difference(rules)
        fields = [vars(field) for field in difference.fields] if difference else []
        return {"seq": seq, "destination": destination(self.asked), "reason": self.reason, "fields": fields}
