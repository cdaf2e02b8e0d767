"""Groups the failing variants by how they fail, and reduces one of each group to its fewest messages."""

from collections.abc import Iterable
from dataclasses import dataclass

from kreplay.diff.editing import rerecorded
from kreplay.diff.runner import VariantRunner
from kreplay.diff.shrink import Shrinker
from kreplay.diff.trial import Outcome, new_failures, way_to_fail
from kreplay.model import limits
from kreplay.model.fixture import Fixture
from kreplay.model.records import Message
from kreplay.model.rules import Rules
from kreplay.model.verdicts import Seen


@dataclass(frozen=True)
class Find:
    """One distinct way in which the new build fails."""

    name: str  # the number of its example, or else "find-1", "find-2" and so on
    outcomes: list[Outcome]  # the first is the example
    seen: Seen  # in `fixture`, on the new build
    fixture: Fixture  # the example, shrunk, with the outputs and the failure of the old build unless that gets through
    fails_on_the_old_build: bool

    @property
    def example(self) -> Outcome:
        return self.outcomes[0]

    @property
    def messages(self) -> list[Message]:
        return [message for step in self.fixture.steps for message in step.messages]


def grouped(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """By the new build's failure. In each group, the best example comes first: real, numbered and likely."""
    groups: dict[object, list[Outcome]] = {}
    for outcome in outcomes:
        assert outcome.seen is not None
        groups.setdefault((outcome.finding, way_to_fail(outcome.seen.failure)), []).append(outcome)
    return [
        sorted(group, key=lambda it: (it.assessment.is_made_up, it.variant.number is None, it.assessment.plausibility))
        for group in groups.values()
    ]


def make_finds(failed: list[Outcome], old: VariantRunner, new: VariantRunner, rules: Rules) -> list[Find]:
    finds: list[Find] = []
    for group in grouped(failed):
        example = group[0]
        assert example.seen is not None
        unnumbered = 1 + sum(find.example.variant.number is None for find in finds)
        name = str(example.variant.number or f"find-{unnumbered}")
        budget = limits.FIND_SHRINK_REPLAYS if len(finds) < limits.FINDS_SHRUNK else 0
        # Fields stay: without the ones that are read after the failing line, no fix could get through the result.
        shrinker = Shrinker(example.variant.fixture, example.seen, new.play_from_the_start, budget)
        shrinker.remove_messages()
        small = shrinker.best.derive(shrinker.best.steps, shrinker.seen.step, example.variant.change)
        trace = old.play_from_the_start(small)
        old_seen = next(iter(new_failures(small, trace, rules)), None)
        if old_seen is None:
            trace = shrinker.trace or new.play_from_the_start(small)
        recorded = old_seen or shrinker.seen
        fixture = rerecorded(small, trace, recorded.failure, recorded.step)
        finds.append(Find(name, group, shrinker.seen, fixture, old_seen is not None))
    return finds
