"""The running totals of a shadow replay, and the verdict that they add up to."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

_MAX_NOTES = 50
MEANINGS = {
    "ok": "the candidate behaves as the live build did",
    "diverged": "the candidate would change outputs",
    "new_failure": "the candidate fails on healthy traffic",
    "incomplete": "what was recorded is not enough to judge all the traffic",
    "unverified": "there was no healthy message to try",
}


@dataclass
class Findings:
    windows: int = 0
    unusable_windows: int = 0
    messages: int = 0  # healthy messages that the candidate was given
    unreached: int = 0  # healthy messages after a step at which the candidate stopped
    outputs: Counter[str] = field(default_factory=Counter)  # by destination
    changed: Counter[str] = field(default_factory=Counter)  # by destination
    fields: Counter[tuple[str, str]] = field(default_factory=Counter)  # changes by (destination, field)
    examples: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    notes: dict[str, None] = field(default_factory=dict)
    # The candidate is the live build itself and the recording is known to be incomplete, so a difference is not the
    # candidate's fault.
    is_blameless: bool = False

    @property
    def verdict(self) -> str:
        if (self.failures or self.changed) and self.is_blameless:
            return "incomplete"
        if self.failures or self.changed:
            return "new_failure" if self.failures else "diverged"
        if self.unreached:
            return "incomplete"
        return "ok" if self.messages else "unverified"

    def note(self, text: str) -> None:
        if len(self.notes) < _MAX_NOTES:
            self.notes[text] = None

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "windows": self.windows,
            "unusable_windows": self.unusable_windows,
            "messages": self.messages,
            "unreached_messages": self.unreached,
            "outputs": {"compared": self.outputs.total(), "changed": self.changed.total()},
            "fields": [
                {"destination": where, "field": name, "changed": count, "of": self.outputs[where]}
                | {"example": self.examples[where, name]}
                for (where, name), count in self.fields.most_common()
            ],
            "failures": [{"failure": what, "count": count} for what, count in self.failures.most_common()],
            "notes": list(self.notes),
        }
