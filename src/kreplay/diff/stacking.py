"""Makes the search's variants: more edits on top of windows that proved interesting. All choices come from one seed.

A *parent* is a window that is edited further: the incident, the incident with its cause healed, and each variant that
took the new build down a new path.
"""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kreplay.diff import guided
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.assessor import Assessor
from kreplay.diff.cause import Cause
from kreplay.diff.constants import Constants
from kreplay.diff.documents import HEADERS, PAYLOAD, Document, describe_edit, is_same
from kreplay.diff.editing import Position, Steps, with_message
from kreplay.diff.inputs import MESSAGE
from kreplay.diff.mutators.candidate import KEEP, Candidate, Stream, interleave
from kreplay.diff.mutators.catalog import Mutators
from kreplay.diff.mutators.editable import EditableMessage
from kreplay.diff.plausibility import Plausibility
from kreplay.diff.relations import corrected
from kreplay.formats.text import OPAQUE

_SEED = 16_180
_MOST_STACKED = 4
_SKIPPED_IN_A_ROW = 300
_LISTED_EDITS = 6


@dataclass
class _Source:
    candidates: Stream
    weight: float
    least_plausible: Plausibility  # a candidate that is less plausible than this is not worth a play


class Stacker:
    def __init__(self, cause: Cause, assessor: Assessor, constants: Constants, has_new_reads: bool) -> None:
        """`has_new_reads` says that the new build reads the clock or draws where the recording does not."""
        self._cause, self._assessor, self._has_new_reads = cause, assessor, has_new_reads
        analysis = self._analysis = cause.analysis
        self._mutators, self._random = Mutators(analysis), random.Random(_SEED)
        self._guided = guided.GuidedMutators(cause, assessor, constants)
        self._depths: dict[str, int] = {}  # by a stacked candidate's description: how many edits it has
        of_the_cause = [field.at for field in cause.fields if field.source == MESSAGE]
        self._places = list(dict.fromkeys([*of_the_cause, *(subject.at for subject in analysis.failing[:1])]))[:2]
        self._roots: list[_Source] = []
        self._children: list[_Source] = []
        incident = Candidate(KEEP, "", analysis.steps, analysis.failing_step)
        self._add_root(incident, weight=6, least_plausible=Plausibility.MALFORMED)
        for at in self._places[:1]:  # these are few and likely, so they get a source of their own
            notations = self._guided.in_other_notations(self._message(incident, at))
            self._roots.append(_Source(self._stacked(incident, notations), 6, Plausibility.MALFORMED))
        if (steps := cause.healed(analysis.steps)) is not None:
            self._add_root(replace(incident, change="the cause is healed", steps=steps), 2, Plausibility.ODD)

    def add_parent(self, parent: Candidate, reaches_the_patch: bool, plausibility: Plausibility) -> None:
        if self._depths.get(parent.change, 1) >= _MOST_STACKED or plausibility > Plausibility.ODD:
            return
        weight = (3 if reaches_the_patch else 1) * (3 if plausibility <= Plausibility.SUGGESTED else 1)
        places = [parent.changed] if parent.changed else []
        in_the_failing_step = [Position(parent.failing_step, at.nth) for at in self._places[-1:]]
        places = self._existing(parent, [*places, *in_the_failing_step])
        self._children.append(_Source(self._edits_of(parent, places), weight, Plausibility.ODD))

    def add_lacking_parent(self, parent: Candidate, key: str) -> None:
        """The parent reached a new branch, but failed there for lack of a field. With that field it may go on."""
        for at in self._existing(parent, [parent.changed] if parent.changed else self._places)[:1]:
            completed = self._guided.with_the_key(self._message(parent, at), key)
            self._children.append(_Source(self._stacked(parent, completed), 9, Plausibility.ODD))

    def candidates(self) -> Stream:
        """Ends when every source has. Parents that are added meanwhile are used from then on."""
        while sources := [*self._roots, *self._children]:
            # Children together get as many plays as the roots, however many there are.
            share = sum(it.weight for it in self._roots) / sum(it.weight for it in self._children or self._roots) or 1
            weights = [*(it.weight for it in self._roots), *(share * it.weight for it in self._children)]
            [source] = self._random.choices(sources, weights)
            if (candidate := self._next_of(source)) is not None:
                yield self._described_afresh(candidate)
            else:
                self._roots = [it for it in self._roots if it is not source]
                self._children = [it for it in self._children if it is not source]

    def _described_afresh(self, candidate: Candidate) -> Candidate:
        """A later edit may undo an earlier one, so where only fields differ from the incident, those are listed."""
        depth, words = self._depths[candidate.change], _edited_fields(self._analysis, candidate.steps)
        if depth == 1 or words is None or candidate.snapshot is not None:
            return candidate
        self._depths[words] = depth
        return replace(candidate, change=words)

    def _next_of(self, source: _Source) -> Candidate | None:
        for candidate in map(self._consistent, itertools.islice(source.candidates, _SKIPPED_IN_A_ROW)):
            if source.least_plausible is Plausibility.MALFORMED:
                return candidate
            if self._assessor.assess(candidate).plausibility <= source.least_plausible:
                return candidate
        return None

    def _consistent(self, candidate: Candidate) -> Candidate:
        """With any total in the edited message made to fit its terms again."""
        if candidate.changed is None:
            return candidate
        message = candidate.steps[candidate.changed.step].messages[candidate.changed.nth]
        document = Document(message, self._analysis.formats)
        if (mended := corrected(document, self._analysis.relations(message.topic))) is document:
            return candidate
        change = f"{candidate.change}, with the total to match"
        self._depths[change] = self._depths[candidate.change]
        return replace(candidate, change=change, steps=with_message(candidate.steps, candidate.changed, mended.message))

    def _add_root(self, root: Candidate, weight: float, least_plausible: Plausibility) -> None:
        self._roots.append(_Source(self._edits_of(root, self._places), weight, least_plausible))
        for at in self._places:
            combinations = self._guided.combinations(self._message(root, at), self._random)
            self._roots.append(_Source(self._stacked(root, combinations), 2 / len(self._places), Plausibility.ODD))

    def _existing(self, parent: Candidate, places: list[Position]) -> list[Position]:
        """An edit of the history may have moved or removed a message."""
        in_the_window = (at for at in dict.fromkeys(places) if at.step < len(parent.steps))
        return [at for at in in_the_window if at.nth < len(parent.steps[at.step].messages)]

    def _message(self, parent: Candidate, at: Position) -> EditableMessage:
        return self._mutators.message(parent.steps, parent.failing_step, at)

    def _edits_of(self, parent: Candidate, places: list[Position]) -> Stream:
        steps, failing_step = parent.steps, min(parent.failing_step, len(parent.steps) - 1)
        streams: list[Stream] = []
        for at in places:
            streams += self._guided.of_message(self._message(parent, at), steps)
            streams += self._mutators.of_message(steps, failing_step, at).values()
        streams += self._mutators.of_world(steps, failing_step, self._has_new_reads).values()
        streams += [interleave(self._mutators.of_answers(steps, failing_step).values())]
        streams += [self._guided.from_the_source(answer) for answer in self._mutators.answers(steps, failing_step)]
        yield from self._stacked(parent, interleave(streams))

    def _stacked(self, parent: Candidate, candidates: Iterator[Candidate]) -> Stream:
        for candidate in candidates:
            change = f"{parent.change}; {candidate.change}" if parent.change else candidate.change
            self._depths[change] = self._depths.get(parent.change, 1) + 1 if parent.change else 1
            fails_a_dependency = parent.fails_a_dependency or candidate.fails_a_dependency
            yield replace(candidate, change=change, snapshot=parent.snapshot, fails_a_dependency=fails_a_dependency)


def _edited_fields(analysis: IncidentAnalysis, steps: Steps) -> str | None:
    """None unless the window differs from the incident in a few fields of its messages, and in nothing else."""
    if len(steps) != len(analysis.steps):
        return None
    described = []
    for index, (recorded, step) in enumerate(zip(analysis.steps, steps, strict=True)):
        if step is recorded:
            continue
        if step.records != recorded.records or len(step.messages) != len(recorded.messages):
            return None
        for nth in (nth for nth, message in enumerate(step.messages) if message != recorded.messages[nth]):
            before, after = analysis.document(Position(index, nth)), Document(step.messages[nth], analysis.formats)
            edits = list(itertools.islice(_edits(before, after), _LISTED_EDITS + 1))
            if not 0 < len(edits) <= _LISTED_EDITS:
                return None
            described.append(f"{analysis.title(Position(index, nth))}: {', '.join(edits)}")
    return "; ".join(described) or None


def _edits(before: Document, after: Document) -> Iterator[str]:
    """Two objects are compared field by field, and anything else as a whole."""
    has_fields = before.format == after.format != OPAQUE
    skipped = (HEADERS[0], PAYLOAD[0] if has_fields else "value")
    for slot in dict.fromkeys([*before.slots, *after.slots]):
        one, other = before.get(slot), after.get(slot)
        is_listed = slot[0] != "value" or len(slot) == 1 or _are_objects(before.get(slot[:-1]), after.get(slot[:-1]))
        is_in_a_list = any(isinstance(part, int) for part in slot)
        if (
            slot[0] not in skipped
            and is_listed
            and not (is_in_a_list or _are_objects(one, other) or is_same(one, other))
        ):
            yield describe_edit(slot, one, other)


def _are_objects(one: object, other: object) -> bool:
    return isinstance(one, dict) and isinstance(other, dict)
