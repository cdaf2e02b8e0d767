"""Tries variants on the two builds, and gathers the evidence that `classify` needs for each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

from kreplay.diff.assessor import Assessor
from kreplay.diff.cause import Cause
from kreplay.diff.classify import BLOCKING, Evidence, Finding, classify
from kreplay.diff.editing import Steps
from kreplay.diff.plausibility import Assessment
from kreplay.diff.runner import VariantRunner, cores
from kreplay.diff.variants import Variant
from kreplay.model import failures
from kreplay.model.comparison import Difference
from kreplay.model.divergence import first_difference
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Seen, failures_seen
from kreplay.tap.replay.coverage import lines_run

ALLOWED = "a rule allows that"


@dataclass(frozen=True)
class Outcome:
    variant: Variant
    finding: Finding
    assessment: Assessment
    arcs: frozenset[int]  # of the new build
    keeps_the_cause: bool
    seen: Seen | None = None  # how the new build fails
    reason: str = ""  # why that failure counts as it does
    recorded: tuple[Trace, Seen] | None = None  # if it rejects the fix: the outputs and the failure to save it with
    difference: Difference | None = None
    dropped_silently: bool = False

    @property
    def blocks(self) -> bool:
        return self.finding in BLOCKING


def way_to_fail(failure: Failure) -> object:
    """Equal for failures that are reported as one. The line at which a build is stopped is mere chance."""
    was_stopped = failure.kind == "hang" or failures.may_be_out_of_memory(failure)
    return failure.kind, failure.type, failure.subject, None if was_stopped else failure.frame


def new_failures(fixture: Fixture, trace: Trace, rules: Rules) -> list[Seen]:
    """Without those in steps where the recorded run failed too, as it does all through an error storm."""
    seen = failures_seen(fixture, trace, rules)
    return [it for it in seen if not (0 <= it.step < len(fixture.steps) and fixture.steps[it.step].failures)]


def drops_silently(fixture: Fixture, trace: Trace, step: int) -> bool:
    """Whether a step's only message left no output and no log line, then or in the empty polls after the last."""
    alone = 0 <= step < len(fixture.steps) and len(fixture.steps[step].messages) == 1
    after = trace.step(len(fixture.steps))
    return alone and not (trace.step(step).effects or trace.step(step).logged or after.effects)


class Trial:
    def __init__(
        self,
        old: VariantRunner,
        new: VariantRunner,
        incident: Failure,
        cause: Cause,
        assessor: Assessor,
        rules: Rules,
        strict: bool,
    ) -> None:
        self._old, self._new, self._incident, self._cause = old, new, incident, cause
        self._assessor, self._rules, self._strict = assessor, rules, strict
        self._confirmed_failures: set[object] = set()

    @property
    def replays_whole_windows(self) -> bool:
        return not self._new.skips_shared_steps

    def run(self, variants: Sequence[Variant], both_builds: bool, played: Callable[[], None]) -> list[Outcome]:
        """Unless `both_builds`, the old build plays only the variants where its result can change the verdict."""
        assessments = [self._assessor.assess(variant.origin) for variant in variants]
        fixtures = [variant.fixture for variant in variants]
        if both_builds:
            with ThreadPoolExecutor(1) as pool:
                running = pool.submit(self._old.play_all, fixtures, cores() // 2)
                new = self._new.play_all(fixtures, cores() // 2, True, played)
                old = dict(enumerate(running.result()))
        else:
            new = self._new.play_all(fixtures, cores(), True, played)
            needed = [
                index
                for index, trace in enumerate(new)
                if assessments[index].has_another_notation or new_failures(fixtures[index], trace, self._rules)
            ]
            traces = self._old.play_all([fixtures[index] for index in needed], cores() // 2)
            old = dict(zip(needed, traces, strict=True))
        return [
            self._confirmed(variant, assessments[index], old.get(index), new[index])
            for index, variant in enumerate(variants)
        ]

    def _confirmed(self, variant: Variant, assessment: Assessment, old: Trace | None, new: Trace) -> Outcome:
        """The search plays with tight caps, coverage and checkpoints. Each way to fail must also show without them."""
        outcome = self._outcome(variant, assessment, old, new)
        if outcome.seen is None or not outcome.blocks or way_to_fail(outcome.seen.failure) in self._confirmed_failures:
            return outcome
        again = self._outcome(variant, assessment, old, self._new.play_plainly(variant.fixture))
        if again.seen is not None:
            self._confirmed_failures.add(way_to_fail(again.seen.failure))
        return replace(again, arcs=outcome.arcs)

    def _outcome(self, variant: Variant, assessment: Assessment, old: Trace | None, new: Trace) -> Outcome:
        fixture = variant.fixture
        healed = self._cause.healed(fixture.steps)
        outcome = Outcome(variant, Finding.NOTHING, assessment, new.arcs or frozenset(), healed is not None)
        seen = next(iter(new_failures(fixture, new, self._rules)), None)
        old_seen = new_failures(fixture, old, self._rules) if old else []
        if (new.incomplete and seen is None) or (old and old.incomplete and not old_seen):
            return replace(outcome, finding=Finding.UNANSWERED)
        if seen is not None:
            outcome = self._classified(replace(outcome, seen=seen), seen, old_seen, healed)
            recorded = (old, old_seen[0]) if old and old_seen else (new, seen)
            return replace(outcome, recorded=recorded) if outcome.blocks or self._strict else outcome
        if again := next((it for it in old_seen if failures.same_line(self._incident, it.failure)), None):
            return replace(outcome, finding=Finding.PASSES, dropped_silently=drops_silently(fixture, new, again.step))
        steps = range(variant.shared, len(fixture.steps) + 1)
        if old and not old_seen and (difference := first_difference(old, new, self._rules, steps)):
            return replace(outcome, finding=Finding.BEHAVES_OTHERWISE, difference=difference)
        return outcome

    def _classified(self, outcome: Outcome, seen: Seen, old_seen: list[Seen], healed: Steps | None) -> Outcome:
        fixture, cause = outcome.variant.fixture, self._cause
        evidence = Evidence(
            self._incident,
            outcome.assessment,
            seen,
            old_seen,
            keeps_the_cause=healed is not None if cause.can_be_healed else None,
            cause_stands_out=cause.stands_out,
            cause_is_a_repeat=cause.is_a_repeat,
            new_when_healed=lambda: self._first_failure(self._new, fixture, healed),
            old_when_healed=lambda: self._first_failure(self._old, fixture, healed),
            takes_the_incidents_path=lambda: self._takes_the_incidents_path(fixture, seen.step),
        )
        rule = classify(evidence)
        if self._rules.allows_variant(outcome.variant.change):
            return replace(outcome, finding=Finding.OTHER_BUG, reason=ALLOWED)
        return replace(outcome, finding=rule.finding, reason=rule.reason)

    @cached_property
    def _incidents_arcs(self) -> frozenset[int]:
        return self._old.arcs_of_a_step(self._cause.analysis.fixture, self._cause.analysis.failing_step)

    def _takes_the_incidents_path(self, variant: Fixture, step: int) -> bool:
        """It may take a branch more or less, but not another one instead."""
        if not 0 <= step < len(variant.steps):
            return True
        one, other = (lines_run(arcs) for arcs in (self._incidents_arcs, self._old.arcs_of_a_step(variant, step)))
        return one <= other or other <= one

    def _first_failure(self, runner: VariantRunner, variant: Fixture, steps: Steps | None) -> Seen | None:
        assert steps is not None
        healed = variant.derive(steps, variant.header.failing_step, "with the cause healed")
        return next(iter(new_failures(healed, runner.play(healed), self._rules)), None)
