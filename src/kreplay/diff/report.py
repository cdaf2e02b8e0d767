"""The result of a diff, and its JSON form. The terminal, Studio, the worker and MCP all show this."""

from dataclasses import dataclass, field
from typing import Any

from kreplay.diff.branches import Arcs, UntakenBranch
from kreplay.diff.cause import Cause
from kreplay.diff.changes import ChangedField
from kreplay.diff.classify import BLOCKING, Finding
from kreplay.diff.editing import rerecorded
from kreplay.diff.finds import Find, grouped
from kreplay.diff.sources import Sources
from kreplay.diff.trial import ALLOWED, Outcome
from kreplay.model import describe, failures
from kreplay.model.comparison import Difference
from kreplay.model.fixture import Fixture
from kreplay.model.rules import Rules
from kreplay.model.verdicts import MEANINGS, Verdict
from kreplay.replay.execution import Execution

SHOWN_MESSAGES = 10


@dataclass
class Diff:
    fixture: Fixture
    old: Execution
    new: Execution
    rules: Rules
    strict: bool = False
    verdict: Verdict = field(default_factory=lambda: Verdict("unverified"))
    meaning: str = ""  # the verdict as one sentence
    cause: Cause | None = None
    parting: int | None = None  # the first step in which the builds differ
    difference: Difference | None = None  # the first healthy output that the new build changes
    changed_fields: list[ChangedField] = field(default_factory=list)  # in all the healthy outputs that it changes
    strayed_fields: list[ChangedField] = field(default_factory=list)  # where the old build differs from the recording
    batch_outputs: int = 0  # how many were compared for the healthy messages of a failing batch
    outcomes: list[Outcome] = field(default_factory=list)  # one for each variant that was tried
    finds: list[Find] = field(default_factory=list)
    has_more_variants: bool = False
    has_undecoded_payloads: bool = False
    rests_on_supplied_answers: bool = False
    paths: int | None = None  # how many distinct sets of arcs the variants took; None if that was not measured
    sources: Sources | None = None  # of the two builds, if there was a search
    arcs: Arcs | None = None  # that the new build took in the window and the variants, if they were measured
    untaken_branches: list[UntakenBranch] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # all else that the verdict does not cover
    warnings: list[str] = field(default_factory=list)

    def conclude(self, verdict: Verdict, meaning: str = "") -> None:
        self.verdict, self.meaning = verdict, meaning or MEANINGS[verdict.word]

    def having(self, *findings: Finding) -> list[Outcome]:
        return [it for finding in findings for it in self.outcomes if it.finding is finding]

    @property
    def reproducing(self) -> int:
        return len(self.having(Finding.PASSES, Finding.STILL_FAILS))

    @property
    def failed(self) -> list[Outcome]:
        """The variants that reject the fix."""
        weaknesses = [it for it in self.having(Finding.OTHER_BUG) if self.strict and it.reason != ALLOWED]
        return self.having(*BLOCKING) + weaknesses

    def weaknesses(self) -> list[list[Outcome]]:
        """The failures that do not reject the fix, grouped by how the new build fails."""
        return grouped(it for it in self.having(Finding.OTHER_BUG) if not self.strict or it.reason == ALLOWED)

    def not_covered(self) -> list[str]:
        branches = (f"{it.file}:{it.line} in the patch: {it.what}" for it in self.untaken_branches)
        return [*branches, *self.unchecked]

    def never_covered(self) -> list[str]:
        """What no search can check. Unlike `not_covered`, it does not count under `strict`."""
        outputs = "whether the outputs for the incident and its variants are right: only failures are looked for"
        return [outputs] if self.outcomes and not self.finds else []

    def failing_fixtures(self) -> list[tuple[int, Fixture]]:
        """Each numbered variant that rejects the fix, whole, as a fixture that stands by itself."""
        return [
            (
                it.variant.number,
                rerecorded(it.variant.fixture, it.recorded[0], it.recorded[1].failure, it.recorded[1].step),
            )
            for it in self.failed
            if it.variant.number is not None and it.recorded is not None
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.word,
            "text": self.verdict.text,
            "meaning": self.meaning,
            "cause": self.cause and self.cause.as_json(),
            "fixture": self.fixture.id,
            "old": self.old.as_json(),
            "new": self.new.as_json(),
            "parting": None if self.parting is None else self.fixture.at(self.parting),
            "difference": self.difference and self.difference.as_json(self.fixture.seq_of(self.difference.step)),
            "changed_fields": [it.as_json() for it in self.changed_fields],
            "strayed_fields": [it.as_json() for it in self.strayed_fields],
            "variants": {
                "generated": len(self.outcomes),
                "reproducing": self.reproducing,
                "passing": len(self.having(Finding.PASSES)),
                "failed": [_entry(it) | {"find": find.name} for find in self.finds for it in find.outcomes],
                "incomplete": len(self.having(Finding.UNANSWERED)),
                "more": self.has_more_variants,
                "findings": {finding.name.lower(): len(self.having(finding)) for finding in Finding},
                "paths": self.paths,
            },
            "finds": [_find(it) for it in self.finds],
            "other_bugs": [_entry(group[0]) | {"variants": len(group)} for group in self.weaknesses()],
            "behaviour_changes": [_entry(it) for it in self.having(Finding.BEHAVES_OTHERWISE)],
            "silently_dropped": [_entry(it) for it in self.outcomes if it.dropped_silently],
            "untaken_branches": [vars(it) for it in self.untaken_branches],
            "rests_on_supplied_answers": self.rests_on_supplied_answers,
            "unchecked": [*self.not_covered(), *self.never_covered()],
            "rules": list(self.rules.used),
            "warnings": self.warnings,
        }


def _entry(outcome: Outcome) -> dict[str, Any]:
    variant, seen, difference = outcome.variant, outcome.seen, outcome.difference
    entry: dict[str, Any] = {"number": variant.number, "change": variant.change, "family": variant.origin.family}
    if seen is not None:
        entry["failure"] = variant.fixture.describe_failure(seen.failure, seen.step)
        entry["summary"] = failures.summary(seen.failure)
        entry["regression"] = outcome.finding is Finding.REGRESSES
        entry["reason"] = outcome.reason
    if difference is not None:
        entry["difference"] = difference.as_json(variant.fixture.seq_of(difference.step))
    return entry


def _find(find: Find) -> dict[str, Any]:
    return _entry(find.example) | {
        "name": find.name,
        "variants": len(find.outcomes),
        "messages": len(find.messages),
        "input": [describe.message_line(message, 400) for message in find.messages[-SHOWN_MESSAGES:]],
        "traceback": find.seen.failure.traceback,
    }
