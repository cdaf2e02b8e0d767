"""The search for a variant that the new build fails.

It goes in rounds. The numbered variants come first; then `Stacker` edits further whatever took a new path through the
new build. What a round holds depends only on the results of the rounds before it, and the budget counts variants, so
the same fixture and builds give the same finds on any machine. The search ends with the round that rejects the fix,
or once it has stopped finding new paths.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from kreplay.diff.branches import reaches_the_patch
from kreplay.diff.classify import Finding, is_excused, may_be_excused
from kreplay.diff.plausibility import Plausibility
from kreplay.diff.sources import Sources
from kreplay.diff.stacking import Stacker
from kreplay.diff.trial import Outcome, Trial
from kreplay.diff.variants import Variant, VariantMaker
from kreplay.model import limits
from kreplay.replay.execution import Progress

ENOUGH_REPRODUCING = 10
_ROUND = 40
_LATER_ROUND = 80
_SLOW_ROUND = 12  # where each failure takes a whole cap of CPU time or memory
_STACKED_PER_NUMBERED = 7  # once the first numbered variants have been played
_ENOUGH_TO_EXCUSE = 280
_MESSAGES_PER_PLAY, _MOST_FOR_MESSAGES = 100, 15
_AT_LEAST = 440  # the planted partial fixes all show within 350 variants
_WITHOUT_A_NEW_PATH = 160
_BYTES_PER_PLAY = 64 * limits.KIB
_EXCUSE = "the text is made up, and the fix takes other values in that field"


class Search:
    def __init__(
        self, trial: Trial, numbered: Iterator[Variant], maker: VariantMaker, stacker: Stacker, sources: Sources
    ) -> None:
        self._trial, self._numbered, self._maker, self._stacker = trial, numbered, maker, stacker
        self._sources = sources
        self._outcomes: list[Outcome] = []
        self.arcs: set[int] = set()  # that any variant took in the new build
        self.has_more = False
        self._tried_at_the_last_new_path = 0
        self._lacks: set[object] = set()
        self._arcs_of_parents: dict[tuple[bool, Plausibility], set[int]] = defaultdict(set)

    def run(self, budget: int, failures_are_slow: bool, progress: Progress) -> list[Outcome]:
        spent, done = 0, itertools.count(1)
        variants = self._variants()
        while spent < budget and not self._has_rejected(spent) and not self._has_levelled_off(spent, budget):
            is_early = spent < limits.NUMBERED_VARIANTS_FIRST
            size = (_SLOW_ROUND if failures_are_slow else _ROUND) if is_early else _LATER_ROUND
            this_round, round_ends = [], min(budget, spent + size)
            while spent < round_ends and (variant := next(variants, None)):
                this_round.append(variant)
                spent += _cost(variant, self._trial.replays_whole_windows)
            if not this_round:
                return self._excused()
            if spent < round_ends:
                variants = self._variants()  # none is left for now, but this round may add parents
            # The old build's side of a passing variant is needed to count it as evidence, and to compare behaviour.
            both_builds = self._reproducing() < ENOUGH_REPRODUCING or (is_early and not failures_are_slow)
            for outcome in self._trial.run(this_round, both_builds, lambda: progress(next(done), budget)):
                self._learn(outcome)
        self.has_more = next(variants, None) is not None
        return self._excused()

    def _variants(self) -> Iterator[Variant]:
        """The numbered variants are never skipped, so a report's numbers stay below its count of variants."""
        stacked = filter(None, map(self._maker.make, self._stacker.candidates()))
        for variant in self._numbered:
            self._maker.remember(variant)
            yield variant
            if (variant.number or 0) >= limits.NUMBERED_VARIANTS_FIRST:
                yield from itertools.islice(stacked, _STACKED_PER_NUMBERED)
        yield from stacked

    def _learn(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        if outcome.assessment.plausibility <= Plausibility.RELATED and not outcome.arcs <= self.arcs:
            self._tried_at_the_last_new_path = len(self._outcomes)
        self.arcs |= outcome.arcs
        failure = outcome.seen and outcome.seen.failure
        key = re.fullmatch(r"'([\w-]+)'", failure.message) if failure and failure.type == "KeyError" else None
        is_likely = outcome.assessment.plausibility <= Plausibility.SUGGESTED
        if key and is_likely and (lack := (key[1], outcome.arcs, outcome.keeps_the_cause)) not in self._lacks:
            self._lacks.add(lack)
            self._stacker.add_lacking_parent(outcome.variant.origin, key[1])
        if outcome.seen is not None or outcome.finding is Finding.UNANSWERED:
            return
        # A path is new again for a variant that has the cause or is more likely, since its failures count for more.
        plausibility = max(outcome.assessment.plausibility, Plausibility.SUGGESTED)
        if not outcome.arcs <= self._arcs_of_parents[outcome.keeps_the_cause, plausibility]:
            for level in (it for it in Plausibility if it >= plausibility):
                self._arcs_of_parents[outcome.keeps_the_cause, level] |= outcome.arcs
            self._stacker.add_parent(
                outcome.variant.origin, reaches_the_patch(self._sources, outcome.arcs), plausibility
            )

    def _reproducing(self) -> int:
        return sum(it.finding in (Finding.PASSES, Finding.STILL_FAILS) for it in self._outcomes)

    def _has_levelled_off(self, spent: int, budget: int) -> bool:
        """Later variants are ever less like real input. A budget above the default asks for them all the same."""
        is_stale = len(self._outcomes) - self._tried_at_the_last_new_path >= _WITHOUT_A_NEW_PATH
        has_evidence = self._reproducing() >= ENOUGH_REPRODUCING
        return budget <= limits.VARIANTS and spent >= _AT_LEAST and is_stale and has_evidence

    def _has_rejected(self, spent: int) -> bool:
        """A made-up text rejects the fix only once the search has had time to find what would excuse it."""
        is_final = spent >= _ENOUGH_TO_EXCUSE
        blocking = ((it.assessment, it.seen.failure) for it in self._excused() if it.blocks and it.seen)
        return any(is_final or not may_be_excused(*it) for it in blocking)

    def _excused(self) -> list[Outcome]:
        taken = [it.assessment for it in self._outcomes if it.finding is Finding.PASSES]
        return [
            replace(it, finding=Finding.OTHER_BUG, reason=_EXCUSE)
            if it.blocks and it.seen and is_excused(it.assessment, it.seen.failure, taken)
            else it
            for it in self._outcomes
        ]


def _cost(variant: Variant, replays_whole_window: bool) -> int:
    """Against the budget: 1, but more for a variant with a large message, or with many messages to replay."""
    own = variant.fixture.steps[variant.shared :]
    messages = sum(step.weight for step in (variant.fixture.steps if replays_whole_window else own))
    largest_bytes = max((len(step.for_host) for step in own), default=0)
    return 1 + min(messages // _MESSAGES_PER_PLAY, _MOST_FOR_MESSAGES) + largest_bytes // _BYTES_PER_PLAY
