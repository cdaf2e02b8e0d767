"""What a candidate did on some archived segments. Tallies add up, so segments can be played anywhere, in any order."""

from typing import Any, TypeVar

from msgspec import Struct, structs

from kreplay.model import limits

# Why messages were not judged.
REASONS = {
    "after_failure": "they came after the candidate had stopped",
    "incomplete": "the build needs something that was not recorded",
    "not_reproduced": "the recorded build itself does not do what it did",
    "nondeterministic": "two replays of one build differ",
    "baseline_failed": "the baseline does not get through them",
    "unreadable": "their segment is missing or damaged",
    "failed_live": "the recorded run failed or ended there",
}
HARMLESS_REASONS = ("failed_live",)  # these messages are no healthy traffic, so a pass need not cover them
OTHERS = "(others)"


class Place(Struct, frozen=True):
    """A step in the archive."""

    fixture: str
    time: float
    at: dict[str, Any]  # as `Fixture.at` gives it


class ChangedField(Struct):
    destination: str
    field: str
    count: int
    first: Place
    before: str
    after: str


class NewFailure(Struct):
    title: str  # its type and line, which hold no recorded data
    count: int
    first: Place
    kind: str
    type: str | None
    message: str
    traceback: str


class Unjudged(Struct):
    reason: str
    count: int  # of messages
    first: Place
    detail: str


Finding = TypeVar("Finding", ChangedField, NewFailure, Unjudged)


def note_finding(findings: dict[str, Finding], key: str, new: Finding) -> None:
    """Adds up the counts, and keeps the earliest example. Past a limit, new kinds count as one."""
    if key not in findings and len(findings) >= limits.SHADOW_FINDINGS:
        key = OTHERS
        new = structs.replace(new, **{name: OTHERS for name in ("field", "title") if hasattr(new, name)})
    if (known := findings.get(key)) is not None:
        earliest = min(known, new, key=lambda it: (it.first.time, it.first.fixture, it.first.at["seq"]))
        new = structs.replace(earliest, count=known.count + new.count)
    findings[key] = new


class Tally(Struct):
    segments: int = 0
    messages: int = 0  # that were judged
    outputs: dict[str, int] = {}  # that were compared, by destination
    changed_outputs: int = 0
    allowed_outputs: int = 0
    fields: dict[str, ChangedField] = {}
    failures: dict[str, NewFailure] = {}
    unjudged: dict[str, Unjudged] = {}
    restarts: int = 0  # with --continuous: times that a build had to go on from the recorded state
    rules: list[str] = []  # the --allow rules that were used
    notes: list[str] = []
    unchecked: list[str] = []

    def add(self, other: "Tally") -> None:
        self.segments += other.segments
        self.messages += other.messages
        self.changed_outputs += other.changed_outputs
        self.allowed_outputs += other.allowed_outputs
        self.restarts += other.restarts
        for destination, count in other.outputs.items():
            self.outputs[destination] = self.outputs.get(destination, 0) + count
        for key, field in other.fields.items():
            note_finding(self.fields, key, field)
        for key, failure in other.failures.items():
            note_finding(self.failures, key, failure)
        for key, unjudged in other.unjudged.items():
            note_finding(self.unjudged, key, unjudged)
        self.rules = _joined(self.rules, other.rules)
        self.notes = _joined(self.notes, other.notes)
        self.unchecked = _joined(self.unchecked, other.unchecked)

    @property
    def verdict(self) -> str:
        if self.failures or self.changed_outputs:
            return "new_failure" if self.failures else "diverged"
        if self.unjudged.keys() - set(HARMLESS_REASONS):
            return "incomplete"
        return "ok" if self.messages else "unverified"


def _joined(texts: list[str], more: list[str]) -> list[str]:
    return list(dict.fromkeys([*texts, *more]))[: limits.SHADOW_NOTES]
