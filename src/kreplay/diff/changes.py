"""Sums up how outputs differ over a whole window, and says why the old build may not give the recorded ones."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from kreplay.model.comparison import Difference, FieldDifference
from kreplay.model.verdicts import unsettled_steps
from kreplay.replay.execution import Execution

_NAMED = 4


@dataclass
class ChangedField:
    destination: str
    field: str  # with `[*]` for any element of a list
    first: FieldDifference
    outputs: int = 0  # in how many it differs

    @property
    def rule(self) -> str | None:
        return FieldDifference(self.field, "", "").rule

    def as_json(self) -> dict[str, object]:
        example = {"expected": self.first.expected, "actual": self.first.actual}
        return {"destination": self.destination, "field": self.field, "changed": self.outputs, "example": example}


def changed_fields(differences: Iterable[Difference]) -> list[ChangedField]:
    """The most often changed first."""
    fields: dict[tuple[str, str], ChangedField] = {}
    for difference in differences:
        named = {re.sub(r"\[\d+]", "[*]", it.field): it for it in reversed(difference.fields)}
        for name, field in reversed(named.items()):
            key = difference.destination, name
            fields.setdefault(key, ChangedField(*key, field)).outputs += 1
    return sorted(fields.values(), key=lambda field: -field.outputs)


def differences_from_the_recording(execution: Execution) -> list[Difference]:
    """In the healthy steps."""
    judgement = execution.judgement
    unsettled = set() if execution.pipelined else unsettled_steps(judgement.fixture)
    return [it for it in judgement.outputs.differences if it.step not in unsettled] if judgement.difference else []


def why_the_old_build_strays(old: Execution) -> tuple[str, str]:
    """The likely cause, and its remedy."""
    omissions = [it for it in old.judgement.omissions if it.kind != "secret"]
    state = [it.subject for it in omissions if it.kind == "state"]
    if old.changes:
        cause = f"--old is not the build that was recorded (changed: {', '.join(old.changes[:_NAMED])})"
        return cause, "Name the recorded build with --old."
    if state:
        remedy = "Declare that state with kreplay.state(), or use a fixture that starts at the service's start."
        return f"the snapshot leaves out {', '.join(state[:_NAMED])}", remedy
    if any(it.kind == "redacted" for it in omissions):
        return "the fixture is redacted, and outputs that are computed from a pseudonym differ", "Narrow the rules."
    if omissions:
        cause = f"the recording leaves out {', '.join(it.subject for it in omissions[:_NAMED])}"
        return cause, "`kreplay doctor` says how to record that."
    cause = "the service uses state or an input that kreplay did not record, or other library versions"
    return cause, "Replay with the service's own interpreter, and run `kreplay doctor` on the service."
