"""The outcome of a diff."""

from dataclasses import dataclass, field
from typing import Any

from kreplay.diff.classify import Finding, Weighed
from kreplay.diff.editing import rerecorded
from kreplay.model import failures
from kreplay.model.comparison import Difference
from kreplay.model.fixture import Fixture
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Verdict
from kreplay.replay.execution import Execution

BLOCKING = (Finding.STILL_FAILS, Finding.REGRESSES)


@dataclass
class Diff:
    fixture: Fixture
    old: Execution
    new: Execution
    rules: Rules
    verdict: Verdict = field(default_factory=lambda: Verdict("unverified"))
    parting: int | None = None  # the first step where the builds part
    difference: Difference | None = None  # a healthy output that the new build changes
    weighed: list[Weighed] = field(default_factory=list)
    has_more_variants: bool = False
    warnings: list[str] = field(default_factory=list)

    def having(self, *findings: Finding) -> list[Weighed]:
        return [it for finding in findings for it in self.weighed if it.finding is finding]

    @property
    def reproducing(self) -> int:
        return len(self.having(Finding.PASSES, Finding.STILL_FAILS))

    def other_bugs(self) -> list[list[Weighed]]:
        """Grouped by failure."""
        groups: dict[object, list[Weighed]] = {}
        for it in self.having(Finding.OTHER_BUG):
            assert it.seen is not None
            groups.setdefault((it.seen.failure.kind, it.seen.failure.type, it.seen.failure.frame), []).append(it)
        return list(groups.values())

    def failing_fixtures(self) -> list[tuple[int, Fixture]]:
        """Each failing variant by its number, as a fixture that stands by itself."""
        return [
            (it.variant.number, rerecorded(it.variant.fixture, it.old, seen.failure, seen.step))
            for it in self.having(*BLOCKING)
            if (seen := it.old_seen if it.finding is Finding.STILL_FAILS else it.seen)
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.word,
            "text": self.verdict.text,
            "fixture": self.fixture.id,
            "old": self.old.as_json(),
            "new": self.new.as_json(),
            "parting": None if self.parting is None else self.fixture.at(self.parting),
            "difference": self.difference and self.difference.as_json(self.fixture.seq_of(self.difference.step)),
            "variants": {
                "generated": len(self.weighed),
                "reproducing": self.reproducing,
                "passing": len(self.having(Finding.PASSES)),
                "failed": [_entry(it) for it in self.having(*BLOCKING)],
                "incomplete": len(self.having(Finding.UNANSWERED)),
                "more": self.has_more_variants,
            },
            "other_bugs": [_entry(group[0]) | {"variants": len(group)} for group in self.other_bugs()],
            "behaviour_changes": [_entry(it) for it in self.having(Finding.BEHAVES_OTHERWISE)],
            "silently_dropped": [_entry(it) for it in self.weighed if it.dropped_silently],
            "rules": list(self.rules.used),
            "warnings": self.warnings,
        }


def _entry(weighed: Weighed) -> dict[str, Any]:
    variant, seen, difference = weighed.variant, weighed.seen, weighed.difference
    entry: dict[str, Any] = {"number": variant.number, "change": variant.change, "family": variant.origin.family}
    if seen is not None:
        entry["failure"] = variant.fixture.describe_failure(seen.failure, seen.step)
        entry["summary"] = failures.summary(seen.failure)
        entry["regression"] = weighed.finding is Finding.REGRESSES
    if difference is not None:
        entry["difference"] = difference.as_json(variant.fixture.seq_of(difference.step))
    return entry
