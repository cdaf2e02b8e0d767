"""What one variant says about a fix, given what the two builds did with it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

from kreplay.diff.mutators.candidate import KEEP
from kreplay.diff.variants import Variant
from kreplay.model import failures
from kreplay.model.comparison import Difference
from kreplay.model.divergence import first_difference
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure
from kreplay.model.rules import Rules
from kreplay.model.trace import Trace
from kreplay.model.verdicts import Seen, failures_seen


class Finding(Enum):
    PASSES = "the old build fails as in the incident, and the new one gets through"
    STILL_FAILS = "the old build fails as in the incident, and the new one fails too"
    REGRESSES = "the old build gets through, and the new one does not"
    OTHER_BUG = "the new build fails, but not because of the incident"
    BEHAVES_OTHERWISE = "both get through, with different outputs"
    UNANSWERED = "a build needs something that was not recorded"
    NOTHING = "it says nothing about the fix"


@dataclass(frozen=True)
class Weighed:
    variant: Variant
    finding: Finding
    old: Trace
    old_seen: Seen | None = None
    seen: Seen | None = None  # on the new build
    difference: Difference | None = None
    dropped_silently: bool = False


def drops_silently(fixture: Fixture, trace: Trace, step: int) -> bool:
    """Whether a step's only message left no output and no log line, then or in the empty polls after."""
    alone = 0 <= step < len(fixture.steps) and len(fixture.steps[step].messages) == 1
    after = trace.step(len(fixture.steps))
    return alone and not (trace.step(step).effects or trace.step(step).logged or after.effects)


def excusing_nonsense(weighed: list[Weighed]) -> list[Weighed]:
    """A dead-letter topic is where nonsense belongs. If the fix takes some other odd texts of the incident's kind,
    and so guards more than the one value, it may go on refusing the rest."""
    odd = [it for it in weighed if it.variant.origin.may_be_nonsense]
    if not any(it.finding is Finding.PASSES for it in odd):
        return weighed
    refused = {
        it.variant.number
        for it in odd
        if it.finding is Finding.STILL_FAILS and it.seen and it.seen.failure.kind == "dead_letter"
    }
    return [replace(it, finding=Finding.OTHER_BUG) if it.variant.number in refused else it for it in weighed]


class Scales:
    def __init__(self, incident: Failure, rules: Rules, play_old: Callable[[Fixture], Trace]) -> None:
        """`incident` is the failure as the old build shows it in replay, so its lines are that build's."""
        self._incident, self._rules, self._play_old = incident, rules, play_old

    def _reproduces(self, failure: Failure, carries_unusual_value: bool) -> bool:
        return (failures.same_function if carries_unusual_value else failures.same_line)(self._incident, failure)

    def _seen(self, fixture: Fixture, trace: Trace) -> list[Seen]:
        """Less the failures that the recording already had in those steps, as in an error storm."""
        seen = failures_seen(fixture, trace, self._rules)
        return [it for it in seen if not (0 <= it.step < len(fixture.steps) and fixture.steps[it.step].failures)]

    def first_failure(self, fixture: Fixture, trace: Trace) -> Seen | None:
        return next(iter(self._seen(fixture, trace)), None)

    def weigh(self, variant: Variant, old: Trace, new: Trace) -> Weighed:
        fixture, origin = variant.fixture, variant.origin
        old_seen, seen = self._seen(fixture, old), self.first_failure(fixture, new)
        again = next((it for it in old_seen if self._reproduces(it.failure, origin.carries_unusual_value)), None)

        def found(finding: Finding, **details: object) -> Weighed:
            return Weighed(variant, finding, old, again, seen, **details)  # type: ignore[arg-type]

        if (old.incomplete and not old_seen) or (new.incomplete and seen is None):
            return found(Finding.UNANSWERED)
        if seen is not None:
            if (old_seen and again is None) or self._is_another_bug(variant, seen.failure):
                return found(Finding.OTHER_BUG)
            if self._rules.allows_variant(variant.change):
                return found(Finding.OTHER_BUG)
            return found(Finding.STILL_FAILS if again and again.step <= seen.step else Finding.REGRESSES)
        if again is not None:
            return found(Finding.PASSES, dropped_silently=drops_silently(fixture, new, again.step))
        if not old_seen and (difference := self._difference(variant, old, new)):
            return found(Finding.BEHAVES_OTHERWISE, difference=difference)
        return found(Finding.NOTHING)

    def _is_another_bug(self, variant: Variant, failure: Failure) -> bool:
        """Whether the same change, without the incident, makes the old build fail in this way too."""
        origin, like_the_incident = variant.origin, failures.same_kind(self._incident, failure)
        if origin.fails_a_dependency and not like_the_incident:
            return True
        for steps in origin.controls():
            control = variant.fixture.derive(steps, len(steps) - 1, "a control")
            for it in self._seen(control, self._play_old(control)):
                alike = failures.same_kind(it.failure, failure)
                alike &= not like_the_incident or it.failure.message == failure.message
                if alike and self._is_the_changes_doing(variant, it):
                    return True
        return False

    def _is_the_changes_doing(self, variant: Variant, in_control: Seen) -> bool:
        """A control that fails as the incident did shows the same bug, unless that place serves several."""
        origin, incident = variant.origin, self._incident
        if not self._reproduces(in_control.failure, origin.moves_unusual_value):
            return True
        if incident.kind == "dead_letter":  # where all that a service refuses ends up
            return origin.family == KEEP and in_control.step < origin.failing_step
        return origin.removes_a_field and incident.type is not None and in_control.failure.message != incident.message

    def _difference(self, variant: Variant, old: Trace, new: Trace) -> Difference | None:
        return first_difference(old, new, self._rules, range(variant.shared, len(variant.fixture.steps) + 1))
