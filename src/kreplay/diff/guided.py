"""The mutators that need the builds' source code or the incident's cause, and so can have no lasting numbers."""

import itertools
import math
import random
from typing import Any

from kreplay.diff import editing, notations
from kreplay.diff.anomalies import Anomaly, as_number, is_moment, template_of
from kreplay.diff.assessor import Assessor
from kreplay.diff.cause import Cause, CauseField
from kreplay.diff.constants import Constants
from kreplay.diff.documents import KEY, MISSING, PAYLOAD, TOPIC, Edit, Slot, describe_edit, is_same
from kreplay.diff.editing import Steps
from kreplay.diff.inputs import MESSAGE
from kreplay.diff.kinds import number_like, others_of_its_kind
from kreplay.diff.mutators.candidate import HISTORY, KIND, Candidate, Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage
from kreplay.diff.mutators.values import one_of_each_sort
from kreplay.diff.plausibility import field_name, typed_like
from kreplay.diff.similarity import type_of

_VALUES_OF_A_FIELD = 40
_RECENT_VALUES = 12
_COMBINATIONS = 5_000
_LONGEST = 100_000
_FOLLOWERS = (12, 120)
_REPEATS = (3, 12)
_PLACES_IN_A_BATCH = 8


class GuidedMutators:
    def __init__(self, cause: Cause, assessor: Assessor, constants: Constants) -> None:
        self._cause, self._assessor, self._constants = cause, assessor, constants
        self._analysis = cause.analysis
        self._cause_fields = [field for field in cause.fields if field.source == MESSAGE]

    def of_message(self, message: EditableMessage, steps: Steps) -> list[Stream]:
        from_the_source = self.from_the_source(message)
        return [
            *(from_the_source, from_the_source),  # two turns in each round, since these open new branches most often
            self._in_other_sorts(message),
            interleave(self._in_place_of(field, message) for field in self._cause_fields),
            interleave(_each(message, slot, self._nearby(message, slot)) for slot in _slots(message)),
            self._longer_histories(message, steps),
            self._in_other_elements(message),
            self._converted_alike(message),
            self._other_new_fields(message),
            self._in_related_messages(message, steps),
            _in_the_batch(message, steps),
            self._guesses(message),
        ]

    def from_the_source(self, message: EditableMessage) -> Stream:
        """Each field takes the constants that the code has for it."""
        return interleave(_each(message, slot, self._constants_for(message, slot)) for slot in _slots(message))

    def in_other_notations(self, message: EditableMessage) -> Stream:
        """The cause's text as its producer may write it too."""
        for field in (it for it in self._cause_fields if isinstance(it.value, str)):
            for text in self._assessor.notations(field):
                yield from message.set(field.slot, text, family=KIND)

    def combinations(self, message: EditableMessage, choose: random.Random) -> Stream:
        """Two to four fields change at once. Coverage cannot lead to `a and b`, since `a` alone takes no new branch."""
        pools = {slot: [*self._constants_for(message, slot), *self._nearby(message, slot)] for slot in _slots(message)}
        pools = {slot: values for slot, values in pools.items() if values}
        # A field with few values, or with constants in the code, is more likely to steer a branch.
        steering = [slot for slot in pools if message.column(slot).is_categorical or self._constants_for(message, slot)]
        for _ in range(_COMBINATIONS if len(pools) > 1 else 0):
            slots = dict.fromkeys(choose.choices([*pools, *steering, *steering], k=choose.randint(2, 4)))
            edits = [(slot, pools[slot][int(choose.random() ** 2 * len(pools[slot]))]) for slot in slots]
            yield from _together(message, edits)

    def _constants_for(self, message: EditableMessage, slot: Slot) -> list[Any]:
        name, value = field_name(slot), message.document.get(slot)
        values = self._assessor.suggested(slot, message.column(slot))[:_VALUES_OF_A_FIELD]
        if isinstance(value, str):
            for part in (it for it in self._constants.parts_for(name) if isinstance(it, str) and it):
                values += [part + value, value + part, value.replace(part, "")]
        if isinstance(value, str | list) and value:
            sizes = (size for size in typed_like(0, self._constants.lengths_for(name)) if 0 <= size <= _LONGEST)
            values += [(value * (size // len(value) + 1))[:size] for size in sizes]
        return values

    def _nearby(self, message: EditableMessage, slot: Slot) -> list[Any]:
        """The field's values in the window, its neighbours, and those of other fields that name the same things."""
        value, column = message.document.get(slot), message.column(slot)
        values = [*column.samples(), *message.document.choices(slot), *column.distinct[: -_RECENT_VALUES - 1 : -1]]
        number = as_number(value)
        if isinstance(value, bool):
            values.append(not value)
        elif number is not None and math.isfinite(number):
            others = [number + 1, number - 1, number + 2, number - 2]
            others += [number - 3_600, number + 3_600] if is_moment(value) else [number * 2, number / 2, 1, 0]
            values[3:3] = [number_like(value, other) for other in others]
        elif isinstance(value, str) and is_moment(value):
            values[3:3] = notations.other_days(value)
        elif isinstance(value, str) and template_of(value) != value:
            for other in (it for it in message.leaves if it != slot):
                alike = [it for it in message.column(other).distinct if template_of(it) == template_of(value)]
                values += alike[-2 * _RECENT_VALUES :]
        elif isinstance(value, list) and value:
            values += [value[:1], value[1:], value[::-1], value + value[:1]]
        return list({repr(it): it for it in values if not is_same(it, value)}.values())

    def _guesses(self, message: EditableMessage) -> Stream:
        """Constants whose field is unknown, and optional keys that the code reads but no message has."""
        known = {field_name(slot) for slot in (*message.healthy.slots, *message.document.slots)}
        compared = self._constants.compared()[:_VALUES_OF_A_FIELD]
        streams = [self.with_the_key(message, key) for key in self._constants.optional_keys if key not in known]
        streams += [
            _each(message, slot, list(typed_like(message.document.get(slot), compared))) for slot in message.leaves
        ]
        return interleave(streams)

    def _in_other_sorts(self, message: EditableMessage) -> Stream:
        """The cause in a healthy message of each sort and topic, so that it reaches the other handlers."""
        own = message.document
        causes = [(slot, own.get(slot)) for field in self._cause_fields for slot in field.slots_in(own)]
        # A producer that sends the cause may always send these with it.
        extras = [(it.slot, it.value) for it in message.anomalies if it.trait == "extra"]
        for topic in self._analysis.topics if causes and message.at else ():
            for example in one_of_each_sort(self._analysis.population(topic)):
                if (changed := example.changed(*causes, *extras)) and (steps := message.put(changed.message)):
                    words = f"{message.title}: like {example.get(TOPIC)}@{example.message.offset}, with the cause"
                    yield Candidate(KIND, words, steps, message.failing_step, changed=message.at)

    def _in_other_elements(self, message: EditableMessage) -> Stream:
        """Where the cause is in an element of a list: that element is the only one, the first, the last or each."""
        for slot in (slot for field in self._cause_fields for slot in field.slots_in(message.document)[:1]):
            for end in (end for end, part in enumerate(slot) if isinstance(part, int)):
                bad, good = message.document.get(slot[: end + 1]), message.column(slot[: end + 1]).usual
                orders = [[bad], [bad, bad], *([[good, bad], [bad, good], [good, good, bad, good]] if good else [])]
                yield from _each(message, slot[:end], orders)

    def _converted_alike(self, message: EditableMessage) -> Stream:
        """Where the cause has the wrong type, each field of the right one is converted in the same way."""
        for field in (it for it in self._cause_fields if it.trait == "type"):
            for slot in message.fields:
                value = message.document.get(slot)
                if type_of(value) == type_of(field.column.usual):
                    conversions = [*(value[:1] if isinstance(value, list) else []), [value], str(value)]
                    yield from _each(message, slot, [it for it in conversions if type(it) is type(field.value)][:1])

    def _other_new_fields(self, message: EditableMessage) -> Stream:
        """Where the cause is a field that no healthy message has: it has another name, or is a list for an object."""
        for field in (it for it in self._cause_fields if it.trait == "extra" and it.slots_in(message.document)):
            other = (*field.slot[:-1], f"other_{field.slot[-1]}")
            yield from _together(message, [(field.slot, MISSING), (other, field.value)])
            if isinstance(field.value, dict):
                yield from message.set(field.slot, list(field.value.values()), family=KIND)

    def _in_related_messages(self, message: EditableMessage, steps: Steps) -> Stream:
        """The cause is in an earlier message about the same entity, whose value the service may have stored."""
        edits = [(field.slot, field.value) for field in self._cause_fields]
        for at in self._analysis.related if self._cause.stands_out and edits else ():
            is_in_place = at.step < len(steps) and steps[at.step] is self._analysis.steps[at.step]
            earlier = self._analysis.document(at)
            has_the_fields = all(slot in earlier.slots for slot, _ in edits)
            if is_in_place and has_the_fields and (changed := earlier.changed(*edits)):
                words = f"{self._analysis.title(at)} has the cause"
                window = editing.with_message(steps, at, changed.message)
                yield Candidate(KIND, words, window, message.failing_step, changed=at)

    def with_the_key(self, message: EditableMessage, key: str) -> Stream:
        """The message gets a field that it lacks, with a value from the window, from the code, or of each type."""
        objects = [slot for slot in (("value",), *message.fields) if isinstance(message.document.get(slot), dict)]
        for value in (MISSING, *self._constants.values_for(key, ()), True, 1, "x"):
            for slot in (
                (*parent, key) for parent in (*objects[:3], *([("header",)] if isinstance(value, str) else []))
            ):
                yield from message.set(slot, message.column(slot).usual if value is MISSING else value)

    def _in_place_of(self, field: CauseField, message: EditableMessage) -> Stream:
        anomaly = Anomaly(field.slot, field.value, field.trait, 0)
        values = others_of_its_kind(anomaly, field.column, message.document.choices(field.slot))
        if isinstance(field.value, str):
            text, healthy = field.value, field.column.distinct
            streams = [values, notations.other_notations(text)]
            if field.slot == PAYLOAD:
                streams += [notations.damaged(healthy), notations.other_bytes(text)]
            values = interleave([*streams, notations.respellings(text, healthy)])
        for value in values:
            yield from message.set(field.slot, value, family=KIND)

    def _longer_histories(self, message: EditableMessage, steps: Steps) -> Stream:
        """For what shows only later: when a buffer is flushed, or when a count of bad messages reaches a limit."""
        if message.at is None:
            return
        analysis, source = self._analysis, steps[message.at.step]
        for count in _REPEATS:
            longer = steps
            for _ in range(count - 1):
                longer = editing.inserting(longer, len(longer), source, message.document.message)
            yield Candidate(HISTORY, f"the {message.title} comes {count} times", longer, message.failing_step)
        healthy = [step for step in analysis.steps[: analysis.failing_step] if step.messages and not step.failures]
        for count in _FOLLOWERS if healthy else ():
            longer = steps
            for step in itertools.islice(itertools.cycle(healthy[-count:]), count):
                longer = editing.inserting(longer, len(longer), step, *step.messages)
            yield Candidate(HISTORY, f"{count} healthy steps follow", longer, message.failing_step)


def _slots(message: EditableMessage) -> list[Slot]:
    headers = [slot for slot in message.document.slots if slot[0] == "header"]
    return [*message.fields, *headers, *([KEY] if message.document.get(KEY) else [])]


def _in_the_batch(message: EditableMessage, steps: Steps) -> Stream:
    """The message swaps places with each other one of its batch, and a copy of it takes each other one's place."""
    at = message.at
    batch = steps[at.step].messages if at else ()
    for nth in sorted(range(len(batch)), key=lambda nth: nth not in (0, len(batch) - 1))[:_PLACES_IN_A_BATCH]:
        if at is not None and nth != at.nth:
            copied = [batch[at.nth] if index == nth else other for index, other in enumerate(batch)]
            swapped = [batch[nth] if index == at.nth else other for index, other in enumerate(copied)]
            for words, messages in (("swaps places with", swapped), ("is also in the place of", copied)):
                changed = editing.replacing(steps, at.step, steps[at.step].with_messages(messages))
                yield Candidate(HISTORY, f"{message.title} {words} message {nth + 1}", changed, message.failing_step)


def _each(message: EditableMessage, slot: Slot, values: list[Any]) -> Stream:
    for value in values:
        yield from message.set(slot, value)


def _together(message: EditableMessage, edits: list[Edit]) -> Stream:
    words = (describe_edit(slot, message.document.get(slot), value) for slot, value in edits)
    return message.change(", ".join(words), *edits)
