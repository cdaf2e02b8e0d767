"""Variants: changed copies of a fixture. The numbered ones depend on the fixture and its schemas alone.

Users write these numbers down, so a number must mean the same variant in every release. New mutators go into the
search (`stacking.py`), whose variants have no numbers.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis, Subject
from kreplay.diff.documents import Slot
from kreplay.diff.mutators import names, world
from kreplay.diff.mutators.candidate import Candidate, Stream, interleave
from kreplay.diff.mutators.history import History
from kreplay.diff.mutators.values import SUSPECTS, FieldMutator
from kreplay.formats.known import Formats
from kreplay.model import limits
from kreplay.model.errors import NotFound
from kreplay.model.fixture import Fixture


@dataclass(frozen=True)
class Variant:
    number: int | None
    fixture: Fixture
    shared: int  # how many steps at its start are those of the incident
    origin: Candidate

    @property
    def change(self) -> str:
        return self.origin.change


class VariantMaker:
    """Turns candidates into variants, and drops those that equal the fixture or an earlier variant."""

    def __init__(self, fixture: Fixture) -> None:
        self._fixture = fixture
        self._made: set[object] = set()
        # A consumer may rely on rising offsets, unless the recording itself shows that it meets others.
        self._renumbers = editing.offsets_rise(fixture.steps)

    def make(self, candidate: Candidate) -> Variant | None:
        fixture, steps = self._fixture, candidate.steps
        if self._renumbers:
            steps = editing.renumbered(steps, editing.common_prefix(fixture.steps, steps))
        snapshot = candidate.snapshot or fixture.snapshot
        shared = editing.common_prefix(fixture.steps, steps) if snapshot is fixture.snapshot else 0
        content = _content(steps, shared)
        if content in self._made or content == _content(fixture.steps, shared):
            return None
        self._made.add(content)
        changed = fixture.derive(
            steps, candidate.failing_step, candidate.change, snapshot=snapshot, recorded_steps=shared
        )
        return Variant(None, changed, shared, replace(candidate, steps=steps))

    def remember(self, variant: Variant) -> None:
        """Of a variant that another maker made."""
        self._made.add(_content(variant.fixture.steps, variant.shared))


def _content(steps: editing.Steps, shared: int) -> tuple[int, ...]:
    return shared, *(hash(step.for_host) for step in steps[shared:])


def variants_of(fixture: Fixture, formats: Formats) -> Iterator[Variant]:
    """The numbered variants, from 1 up. Those most likely to show a partial fix come first."""
    if fixture.header.failing_step < 0:
        return
    made = filter(None, map(VariantMaker(fixture).make, _released_candidates_first(fixture, formats)))
    for number, variant in zip(range(1, limits.VARIANTS_MOST + 1), made, strict=False):
        yield replace(variant, number=number)


def variant_number(fixture: Fixture, formats: Formats, number: int) -> Variant:
    found = list(itertools.islice(variants_of(fixture, formats), number))
    if len(found) < number:
        raise NotFound(f"the fixture has {len(found)} variants", "Use a number that `kreplay diff` printed.")
    return found[-1]


def _released_candidates_first(fixture: Fixture, formats: Formats) -> Stream:
    """A payload that release 0.1.0 decoded otherwise, or not at all, keeps those variants. Its fields come after."""
    released, current = IncidentAnalysis(fixture, formats.as_released()), IncidentAnalysis(fixture, formats)
    yield from _candidates(released)

    def slots(analysis: IncidentAnalysis) -> list[list[Slot]]:
        documents = [analysis.document(at) for at in (*analysis.healthy[-20:], *analysis.in_failing_step)]
        return [list(document.slots) for document in (*documents, *(it.document for it in analysis.answers()))]

    if slots(current) != slots(released):
        yield from _candidates(current)


def _candidates(analysis: IncidentAnalysis) -> Stream:
    streams: list[Stream] = []
    if analysis.failing:
        most_unusual, history = analysis.failing[0], History(analysis)
        mutator = FieldMutator(analysis, most_unusual)
        streams += [mutator.keeping(), *_of_the_anomalies(analysis, most_unusual)]
        streams += streams[:3]  # these find most partial fixes, so they get two turns in each round
        streams += [interleave(_of(analysis, subject) for subject in analysis.earlier), history.before_the_failure()]
        streams += [interleave([names.renamings(analysis), history.around_the_failure(), mutator.envelope()])]
    streams += [
        world.answers(analysis),
        world.client_errors(analysis.steps, analysis.failing_step),
        interleave(_of(analysis, answer) for answer in analysis.answers()),
        interleave([world.clock(analysis), world.draws(analysis)]),
    ]
    yield from interleave(streams)
    for subject in analysis.failing[1:]:
        yield from _of(analysis, subject)


def _of(analysis: IncidentAnalysis, subject: Subject) -> Stream:
    return interleave([*_of_the_anomalies(analysis, subject), FieldMutator(analysis, subject).keeping()])


def _of_the_anomalies(analysis: IncidentAnalysis, subject: Subject) -> list[Stream]:
    """The strongest anomaly gets a stream for each family of variants; the others share one stream."""
    mutator = FieldMutator(analysis, subject)
    families = [
        [mutator.moving(anomaly), mutator.of_its_kind(anomaly), mutator.transplanted(anomaly)]
        for anomaly in subject.suspects[:SUSPECTS]
    ]
    return [*itertools.chain(*families[:1]), interleave(itertools.chain(*families[1:]))]
