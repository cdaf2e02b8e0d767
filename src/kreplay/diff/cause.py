"""Finds the cause of an incident by experiment.

To *heal* a field is to give it a value that healthy messages have there. The cause is the smallest set of fields
whose healing lets the old build get through. Where no field does, it may be a whole answer, the time, the random
draws or an earlier message.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import STANDS_OUT, IncidentAnalysis, Subject
from kreplay.diff.anomalies import WEIGHTS, Anomaly, Column, plain_traits
from kreplay.diff.documents import HEADERS, KEY, MISSING, PAYLOAD, Document, Slot, general, is_same, name_of, words_for
from kreplay.diff.editing import Position, Steps
from kreplay.diff.inputs import MESSAGE, inputs_of, with_record
from kreplay.diff.minimize import minimize
from kreplay.diff.mutators import world
from kreplay.diff.mutators.names import lookalikes
from kreplay.diff.relations import corrected
from kreplay.formats.text import OPAQUE
from kreplay.model import limits
from kreplay.model.payload_text import with_hex_as_text
from kreplay.model.records import Message

ORDINARY = "ordinary"  # the trait of a value that is only wrong in this state, or beside the other fields
_TRAITS_OF_ONE_VALUE = {"null", "missing", "zero", "not finite"}  # all values that have one of these count as the same
_SUBJECTS = 4
_FIELDS = 12
_RECENT_VALUES = 4

# Plays a window on the old build: None if it fails, and else whether it ran the line where the incident was raised.
Experiment = Callable[[Steps], bool | None]


@dataclass(frozen=True)
class CauseField:
    title: str  # of the message or answer
    source: str  # as in `Input.source`
    at: Position
    slot: Slot
    value: Any
    trait: str
    column: Column  # what healthy inputs have in the slot
    healed: Any = MISSING

    def is_in(self, slot: Slot, value: Any) -> bool:
        if general(slot) != general(self.slot):
            return False
        return is_same(value, self.value) or self.trait in plain_traits(value) & _TRAITS_OF_ONE_VALUE

    def slots_in(self, document: Document) -> list[Slot]:
        """Where the document has this cause. It can be in any element of a list."""
        slots = [self.slot]
        if general(self.slot) != self.slot or 0 in self.slot:
            parents = (slot for slot in document.slots if general(slot) == general(self.slot[:-1]))
            slots += [(*parent, self.slot[-1]) for parent in parents] + list(document.slots)
        there = (slot for slot in dict.fromkeys(slots) if len(slot) < 3 or slot[:-1] in document.slots)
        return [slot for slot in there if self.is_in(slot, document.get(slot))]

    @property
    def words(self) -> str:
        where = self.title if self.title.startswith("message ") else f"the {self.title}"
        return f"{name_of(self.slot)} is {with_hex_as_text(words_for(self.value))} in {where}"


@dataclass(frozen=True)
class Cause:
    analysis: IncidentAnalysis
    fields: tuple[CauseField, ...]  # only suspected, unless `can_be_healed`
    sentence: str
    proven: bool
    can_be_healed: bool = False

    @property
    def stands_out(self) -> bool:
        """False if it is an ordinary value that is wrong only in this state, or beside the other fields."""
        return any(WEIGHTS.get(field.trait, 0) > WEIGHTS["extra"] for field in self.fields)

    @cached_property
    def is_a_repeat(self) -> bool:
        """Whether the failing message is a copy of an earlier one, and no field of it is to blame."""
        analysis = self.analysis
        failing = (_content(analysis.document(at).message) for at in analysis.in_failing_step)
        return not self.fields and any(content in self._healthy_messages for content in failing)

    @property
    def comes_earlier(self) -> bool:
        """Whether it lies in a step that the old build got through."""
        return self.can_be_healed and all(field.at.step < self.analysis.failing_step for field in self.fields)

    @cached_property
    def _other_steps(self) -> set[int]:
        own = {field.at.step for field in self.fields}
        return {id(step) for index, step in enumerate(self.analysis.steps) if index not in own}

    @cached_property
    def _healthy_messages(self) -> set[object]:
        """A healthy message may have an ordinary cause's value too, and a variant may repeat that message."""
        analysis = self.analysis
        own = {_content(analysis.document(it.at).message) for it in self.fields if it.source == MESSAGE}
        return {_content(it) for step in analysis.steps[: analysis.failing_step] for it in step.messages} - own

    def healed(self, steps: Steps, in_healthy_steps_too: bool = False) -> Steps | None:
        """The window with the cause healed in its own steps and in edited ones. None if a part of it is not there."""
        indexes = [
            index for index, step in enumerate(steps) if in_healthy_steps_too or id(step) not in self._other_steps
        ]
        for field in self.fields:
            before = steps
            for found in (it for index in indexes for it in inputs_of(before, index, self.analysis.formats)):
                is_healthy = not in_healthy_steps_too and _content(found.document.message) in self._healthy_messages
                slots = field.slots_in(found.document) if found.source == field.source and not is_healthy else []
                if slots and (document := found.document.changed(*((slot, field.healed) for slot in slots))):
                    if found.call is None:
                        document = corrected(document, self.analysis.relations(document.message.topic))
                    steps = found.replaced_in(steps, document)
            if steps is before:
                return None
        return steps if self.can_be_healed else None

    def as_json(self) -> dict[str, Any]:
        fields = [
            {"in": it.title, "field": name_of(it.slot).strip('"'), "value": words_for(it.value)}
            | ({"healed": words_for(it.healed)} if self.can_be_healed else {})
            for it in self.fields
        ]
        return {"text": self.sentence, "proven": self.proven, "fields": fields}


def find_cause(analysis: IncidentAnalysis, experiment: Experiment, innocent: Sequence[int] = ()) -> Cause:
    """`innocent` are the messages of a failing batch that the old build gets through."""
    return _Experiments(analysis, experiment, innocent).cause()


def _content(message: Message) -> object:
    return message.topic, message.key, message.value, message.headers


def _field(subject: Subject, slot: Slot, trait: str) -> CauseField:
    source = subject.title if subject.is_answer else MESSAGE
    value, column = subject.document.get(slot), subject.population.column(slot)
    return CauseField(subject.title, source, subject.at, slot, value, _what_is_wrong(value, trait, column), column)


def _what_is_wrong(value: Any, strongest: str, column: Column) -> str:
    """The trait that says most about the value. The strongest may say only that a short window lacks it."""
    if strongest == ORDINARY and column.breaks_the_template(value):
        return "shape"
    if strongest == "type" and type(value) is type(column.usual) and "empty" in plain_traits(value):
        return "empty"
    if strongest == "symbol" and not column.holds_codes and "characters" in column.unusual_traits(value):
        return "characters"
    return strongest


def _unusual_fields(subject: Subject, anomaly: Anomaly) -> list[CauseField]:
    """A message without headers lacks each header that healthy ones have."""
    if anomaly.slot != HEADERS:
        return [_field(subject, anomaly.slot, anomaly.trait)]
    return [_field(subject, slot, "missing") for slot in subject.population.slots if slot[0] == "header"]


def _ordinary_fields(subject: Subject) -> list[CauseField]:
    slots = [slot for slot in subject.document.slots if slot[0] == "header" or (slot[0] == "value" and len(slot) > 1)]

    def rank(slot: Slot) -> tuple[bool, bool]:
        """Another type or status often lets a message through, but seldom explains why it failed."""
        value = subject.document.get(slot)
        return isinstance(value, dict | list), isinstance(value, str) and subject.population.column(slot).is_categorical

    slots.sort(key=rank)
    whole = [PAYLOAD] if subject.document.format in (OPAQUE, "text") else []
    return [_field(subject, slot, ORDINARY) for slot in (*slots[:_FIELDS], *whole, KEY)]


def _healings(field: CauseField) -> list[CauseField]:
    """The field with each of a few healthy values. An identifier may also need to be new."""
    column = field.column
    values = [column.usual, *column.samples()[::-1][:3]]
    if field.trait == ORDINARY:
        values += column.distinct[-_RECENT_VALUES:]
    if column.traits["missing"]:
        values.append(MISSING)
    if field.trait == ORDINARY and type(field.value) in (str, int):
        values += itertools.islice((it for it in lookalikes(field.value) if not column.has(it)), 1)
    distinct = {repr(value): value for value in values if not field.is_in(field.slot, value)}
    return [replace(field, healed=value) for value in distinct.values()]


class _Experiments:
    def __init__(self, analysis: IncidentAnalysis, experiment: Experiment, innocent: Sequence[int]) -> None:
        self._analysis, self._experiment = analysis, experiment
        self._plays_left = limits.CAUSE_REPLAYS
        cleared = {Position(analysis.failing_step, nth) for nth in innocent}
        self._guilty = [it for it in analysis.failing if it.at not in cleared][:_SUBJECTS]
        subjects = [*self._guilty, *analysis.answers(), *analysis.earlier[:_SUBJECTS]]
        anomalies = [(subject, anomaly) for subject in subjects for anomaly in subject.suspects[:_FIELDS]]
        # What stands out comes first; within that, the failing message comes before answers and earlier messages.
        self._striking = [field for it in anomalies if it[1].weight >= STANDS_OUT for field in _unusual_fields(*it)]
        self._slight = [field for it in anomalies if it[1].weight < STANDS_OUT for field in _unusual_fields(*it)]

    def cause(self) -> Cause:
        unusual = {(it.at, it.slot) for it in (*self._striking, *self._slight)}
        ordinary = [
            it for first in self._guilty[:1] for it in _ordinary_fields(first) if (it.at, it.slot) not in unusual
        ]
        suspected = tuple(self._striking[:3])
        if fields := self._one_of(self._striking) or self._together(self._striking):
            return self._proven(fields)
        if words := self._outside_the_messages():
            return Cause(self._analysis, suspected, words, proven=True)
        if fields := self._one_of([*self._slight, *ordinary]) or self._together([*self._striking, *ordinary]):
            return self._proven(fields)
        for at in self._analysis.related:
            if self._play(editing.with_message(self._analysis.steps, at)) is not None:
                words = f"The state that the {self._analysis.title(at)} leaves; without it, the old build gets through."
                return Cause(self._analysis, suspected, words, proven=True)
        guess = f" What stands out: {'; '.join(it.words for it in suspected)}." if suspected else ""
        sentence = f"Not found: no healthy value that was tried lets the old build get through.{guess}"
        return Cause(self._analysis, suspected, sentence, proven=False)

    def _proven(self, fields: Sequence[CauseField]) -> Cause:
        instead = " and ".join("none" if it.healed is MISSING else words_for(it.healed) for it in fields)
        sentence = f"{' and '.join(it.words for it in fields)}; with {instead} there, the old build gets through."
        return Cause(self._analysis, tuple(fields), sentence, proven=True, can_be_healed=True)

    def _play(self, steps: Steps | None) -> bool | None:
        if steps is None or self._plays_left <= 0:
            return None
        self._plays_left -= 1
        return self._experiment(steps)

    def _heal(self, fields: Sequence[CauseField]) -> bool | None:
        return self._play(self._proven(fields).healed(self._analysis.steps)) if fields else None

    def _one_of(self, fields: Sequence[CauseField]) -> list[CauseField]:
        """Prefers a healing with which the failing line runs, to one that only steers the message around it."""
        around: list[CauseField] = []
        # Each field's first healing is tried before any field's second.
        for healing in filter(None, itertools.chain(*itertools.zip_longest(*map(_healings, fields)))):
            runs_the_line = self._heal([healing])
            if runs_the_line:
                return [healing]
            if runs_the_line is not None:
                around.append(healing)
        return around[:1]

    def _together(self, fields: Sequence[CauseField]) -> list[CauseField]:
        """Heals all the fields from the latest healthy message, then leaves out those that do not need it."""
        leaves = [
            it for it in fields if not any(it.slot[: len(other.slot)] == other.slot != it.slot for other in fields)
        ]
        latest = [replace(it, healed=it.column.values[-1] if it.column.values else MISSING) for it in leaves]
        healings = [it for it in latest if not it.is_in(it.slot, it.healed)]
        if len(healings) < 2 or self._heal(healings) is None:
            return []
        return minimize(healings, lambda kept: self._heal(kept) is not None)

    def _outside_the_messages(self) -> str | None:
        for words, steps in self._other_worlds():
            if self._play(steps) is not None:
                return f"{words}, the old build gets through."
        return None

    def _other_worlds(self) -> Iterator[tuple[str, Steps]]:
        analysis = self._analysis
        for at, call in analysis.last_calls:
            healthy = [it for it in analysis.calls_like(call) if it.error_json is None]
            for other in healthy[-1:]:
                healed = structs.replace(call, answer_json=other.answer_json, error_json=None, received=other.received)
                words = f"The answer to {call.seam} {call.operation}; with the answer that the call before it got"
                yield words, with_record(analysis.steps, at, healed)
        for candidate in itertools.islice(world.clock(analysis), 1, 5):
            yield f"The time; when {candidate.change}", candidate.steps
        for candidate in itertools.islice(world.draws(analysis), 3):
            yield "A random draw in the failing step; with other draws", candidate.steps
        for subject in self._guilty[:1]:
            for at in analysis.related[:_SUBJECTS]:
                if analysis.document(at).message.value == subject.document.message.value:
                    words = f"The {subject.title} repeats the {analysis.title(at)}; without that one"
                    yield words, editing.with_message(analysis.steps, at)
