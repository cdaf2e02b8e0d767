"""All the variants of a fixture, numbered. They depend on the fixture and its schemas alone, never on a build."""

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
    number: int
    fixture: Fixture
    shared: int  # how many steps at its start are those of the incident
    origin: Candidate

    @property
    def change(self) -> str:
        return self.origin.change


def _about_suspects(scene: IncidentAnalysis, subject: Subject) -> list[Stream]:
    """The prime suspect has a stream for each family; the others share one."""
    changer = FieldMutator(scene, subject)
    families = [
        [changer.moving(suspect), changer.of_its_kind(suspect), changer.transplanted(suspect)]
        for suspect in subject.suspects[:SUSPECTS]
    ]
    return [*itertools.chain(*families[:1]), interleave(itertools.chain(*families[1:]))]


def _about(scene: IncidentAnalysis, subject: Subject) -> Stream:
    return interleave([*_about_suspects(scene, subject), FieldMutator(scene, subject).keeping()])


def _candidates(scene: IncidentAnalysis) -> Stream:
    streams: list[Stream] = []
    if scene.failing:
        prime, history = scene.failing[0], History(scene)
        streams += [FieldMutator(scene, prime).keeping(), *_about_suspects(scene, prime)]
        streams += streams[:3]  # these find most partial fixes, so they get two turns in each round
        streams += [interleave(_about(scene, subject) for subject in scene.earlier), history.before_the_failure()]
        streams += [
            interleave([names.renamings(scene), history.around_the_failure(), FieldMutator(scene, prime).envelope()])
        ]
    streams += [
        world.answers(scene),
        world.client_errors(scene.steps, scene.failing_step),
        interleave(_about(scene, answer) for answer in scene.answers()),
    ]
    streams += [interleave([world.clock(scene), world.draws(scene)])]
    yield from interleave(streams)
    for subject in scene.failing[1:]:
        yield from _about(scene, subject)


def _released_candidates_first(fixture: Fixture, formats: Formats) -> Stream:
    """A payload that release 0.1.0 decoded otherwise, or not at all, keeps those variants. Its fields come after."""
    released, current = IncidentAnalysis(fixture, formats.as_released()), IncidentAnalysis(fixture, formats)
    yield from _candidates(released)

    def slots(incident: IncidentAnalysis) -> list[list[Slot]]:
        documents = [incident.document(at) for at in (*incident.healthy[-20:], *incident.in_failing_step)]
        return [list(document.slots) for document in (*documents, *(it.document for it in incident.answers()))]

    if slots(current) != slots(released):
        yield from _candidates(current)


def _with_rising_offsets(fixture: Fixture, candidate: Candidate) -> Candidate:
    def renumbered(steps: editing.Steps) -> editing.Steps:
        return editing.renumbered(steps, editing.common_prefix(fixture.steps, steps))

    return replace(candidate, steps=renumbered(candidate.steps), controls=lambda: map(renumbered, candidate.controls()))


def variants_of(fixture: Fixture, formats: Formats) -> Iterator[Variant]:
    """The most telling first, with none twice."""
    if fixture.header.failing_step < 0:
        return
    seen: set[object] = {(len(fixture.steps),)}
    candidates = _released_candidates_first(fixture, formats)
    # A consumer may rely on rising offsets, unless the recording itself shows that it meets others.
    if editing.offsets_rise(fixture.steps):
        candidates = (_with_rising_offsets(fixture, it) for it in candidates)
    for candidate in candidates:
        snapshot = candidate.snapshot or fixture.snapshot
        shared = editing.common_prefix(fixture.steps, candidate.steps) if snapshot is fixture.snapshot else 0
        content = shared, *(hash(step.for_host) for step in candidate.steps[shared:])
        unchanged = content[1:] == tuple(hash(step.for_host) for step in fixture.steps[shared:])
        if content not in seen and not unchanged:
            seen.add(content)
            parts = {"snapshot": snapshot, "recorded_steps": shared}
            changed = fixture.derive(candidate.steps, candidate.failing_step, candidate.change, **parts)
            yield Variant(len(seen) - 1, changed, shared, candidate)
        if len(seen) > limits.VARIANTS_MOST:
            return


def variant_number(fixture: Fixture, formats: Formats, number: int) -> Variant:
    found = list(itertools.islice(variants_of(fixture, formats), number))
    if len(found) < number:
        raise NotFound(f"the fixture has {len(found)} variants", "Use a number that `kreplay diff` printed.")
    return found[-1]
