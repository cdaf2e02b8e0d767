"""Says how likely a variant is to turn up in production, and how it relates to the incident's cause.

It looks only at what the variant holds, never at which mutator made it, so one rule serves any stack of edits.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from kreplay.diff.anomalies import Column, Population, as_number, plain_traits, template_of
from kreplay.diff.cause import ORDINARY, Cause, CauseField
from kreplay.diff.constants import Constants
from kreplay.diff.documents import (
    HEADERS,
    MISSING,
    PARTITION,
    PAYLOAD,
    TIMESTAMP,
    TOPIC,
    Document,
    Slot,
    general,
    is_same,
)
from kreplay.diff.inputs import MESSAGE, Input, inputs_of
from kreplay.diff.mutators.candidate import Candidate
from kreplay.diff.notations import notations_in_the_code, real_notations
from kreplay.diff.plausibility import Assessment, Plausibility, by_its_looks, field_name, is_within_reach, typed_like
from kreplay.diff.siblings import NO_VALUE, in_another_field, is_as_optional
from kreplay.diff.similarity import (
    decimals_of,
    has_the_same_structure,
    is_damaged_alike,
    is_garbled,
    is_impossible_date,
    is_respelling,
    type_of,
)
from kreplay.formats.calls.base import mapping
from kreplay.formats.text import OPAQUE
from kreplay.model.records import Call

_PLAUSIBLY_DEEPER = 12
_COMPARED_OBJECTS = 4
_WELL_FORMED = (ORDINARY, "earlier")  # after such a cause, a garbled text is another problem


class Assessor:
    def __init__(self, cause: Cause, old_constants: Constants, constants: Constants) -> None:
        """`constants` are those of both builds."""
        self._cause, self._analysis = cause, cause.analysis
        self._old_constants, self._constants = old_constants, constants
        steps = self._analysis.steps
        self._recorded_steps = set(map(id, steps))
        self._recorded_inputs = {(it.key, it.value, it.headers, it.topic) for step in steps for it in step.messages}
        self._recorded_answers = {_answer(call) for _, call in self._analysis.calls}
        self._recorded_statuses = {_status(call) for at, call in self._analysis.calls if at.step < len(steps) - 1}
        indexes = {self._analysis.failing_step, *(it.at.step for it in cause.fields)}
        self._incident = [it for index in sorted(indexes) for it in inputs_of(steps, index, self._analysis.formats)]
        self._incident_values: dict[tuple[str, Slot], list[Any]] = {}
        for found in self._incident:
            for slot, value in self._slots(found.document, self._population(found)):
                self._incident_values.setdefault((found.source, general(slot)), []).append(value)
        self._incidents_by_name: dict[str, list[Any]] = {}
        for (_, slot), values in self._incident_values.items():
            self._incidents_by_name.setdefault(field_name(slot), []).extend(values)
        self._incidents_depth = max((len(slot) for _, slot in self._incident_values), default=0)
        self._notations: dict[Slot, list[str]] = {}
        self._suggested: dict[tuple[int, Slot], list[Any]] = {}

    def assess(self, candidate: Candidate) -> Assessment:
        steps, has_an_outage = candidate.steps, candidate.fails_a_dependency
        assessment = Assessment(changes_an_answer=has_an_outage, has_an_outage=has_an_outage)
        if candidate.fails_for_good:
            assessment.plausibility = Plausibility.MALFORMED
        for index in (index for index, step in enumerate(steps) if id(step) not in self._recorded_steps):
            for found in inputs_of(steps, index, self._analysis.formats):
                if found.call is not None and _answer(found.call) not in self._recorded_answers:
                    assessment.changes_an_answer = True
                    if found.document.message.value is not None and _status(found.call) in self._recorded_statuses:
                        self._assess_input(found, assessment)
                elif found.call is None and not self._is_recorded(found.document):
                    self._assess_input(found, assessment)
        if len(assessment.wrong_fields) > 1:  # the old build may fail for one of them, and the new one for the other
            assessment.plausibility = Plausibility.MALFORMED
        return assessment

    def suggested(self, slot: Slot, column: Column) -> list[Any]:
        """The constants that the code has for this field, of the field's type; for a number, also its neighbours."""
        key = id(column), general(slot)
        if key not in self._suggested:
            causes = [it.value for it in self._cause.fields if general(it.slot) == general(slot)]
            constants = self._constants.values_for(field_name(slot), [*column.distinct, *causes])
            self._suggested[key] = list(typed_like(column.usual if column.values else [*causes, ""][0], constants))
        return self._suggested[key]

    def notations(self, cause: CauseField) -> list[str]:
        """The real notations of the cause's text, apart from its own and those of healthy values."""
        if cause.slot not in self._notations:
            text, column = cause.value, cause.column
            is_text = isinstance(text, str)
            known = real_notations(text, column.distinct) if is_text else []
            known += notations_in_the_code(text, self._constants) if is_text else []
            others = (it for it in known if template_of(it) != template_of(text))
            self._notations[cause.slot] = [it for it in others if not column.has(it)]
        return self._notations[cause.slot]

    @cached_property
    def _decimals(self) -> int:
        """The most that any number in the incident or in the latest healthy messages has."""
        documents = [it.document for it in self._incident] + list(
            map(self._analysis.document, self._analysis.healthy[-20:])
        )
        return max((decimals_of(it) for document in documents for it in document.slots.values()), default=0)

    def _is_recorded(self, document: Document) -> bool:
        message = document.message
        return (message.key, message.value, message.headers, message.topic) in self._recorded_inputs

    def _population(self, found: Input) -> Population:
        if found.call is None:
            return self._analysis.population(found.document.message.topic)
        return self._analysis.healthy_answers(found.call)

    def _slots(self, document: Document, healthy: Population) -> Iterator[tuple[Slot, Any]]:
        """A payload counts field by field if it is in the window's format, and else as one value."""
        has_fields = document.format not in (None, OPAQUE) and healthy.has_format(document.format)
        skipped = (HEADERS[0], PARTITION[0], TOPIC[0], TIMESTAMP[0], "payload" if has_fields else "value")
        absent_headers = (slot for slot in healthy.slots if slot[0] == "header")
        for slot in dict.fromkeys([*document.slots, *healthy.expected_in(document), *absent_headers]):
            if slot[0] not in skipped:
                yield slot, document.get(slot)

    def _assess_input(self, found: Input, assessment: Assessment) -> None:
        healthy = self._population(found)
        assessment.edited_steps.add(found.at.step)
        causes = [it for it in self._cause.fields if it.source == found.source]
        if found.call is None and self._is_inconsistent(found.document):
            assessment.plausibility = Plausibility.MALFORMED
        for slot, value in (
            dict(self._slots(found.document, healthy)) | self._lacking_from_the_incident(found)
        ).items():
            column = healthy.column(slot)
            own = next((it for it in causes if general(it.slot) == general(slot)), None)
            within = any(general(slot)[: len(it.slot)] == general(it.slot) for it in causes)
            plausibility = self._of_any_value(found, slot, value, column)
            if own is not None and own.is_in(slot, value):
                continue
            if own is not None and isinstance(value, str) and value in self.notations(own):
                assessment.has_another_notation = True
            if plain_traits(value) & NO_VALUE and self._is_read_only_by_the_patch(field_name(slot)):
                assessment.lacks_for_the_patch.add(field_name(slot))
            if plausibility > Plausibility.SUGGESTED:
                if own is not None:
                    plausibility = self._in_place_of(own, value, plausibility, assessment)
                elif within and not column.values:  # inside a value of a shape that the window does not have
                    plausibility = plausibility if plain_traits(value) else Plausibility.SEEN
                else:
                    plausibility = in_another_field(causes, found.document, slot, column, plausibility, assessment)
            if plausibility is Plausibility.RELATED:
                assessment.wrong_fields.add(general(slot))
            is_another_new_field = plausibility is Plausibility.RELATED and not column.values
            is_like_the_cause = is_another_new_field or any(is_as_optional(it, slot, column) for it in causes)
            is_like_the_cause |= within and not (own and value is MISSING and own.trait not in (*NO_VALUE, "empty"))
            if not is_like_the_cause and (value is MISSING or plausibility > Plausibility.SUGGESTED):
                assessment.other_bad_fields.add(field_name(slot))
            assessment.plausibility = max(assessment.plausibility, plausibility)

    def _is_read_only_by_the_patch(self, name: str) -> bool:
        is_filled = any(not plain_traits(it) & NO_VALUE for it in self._incidents_by_name.get(name, ()))
        return is_filled and name in self._constants.keys and name not in self._old_constants.keys

    def _lacking_from_the_incident(self, found: Input) -> dict[Slot, Any]:
        """The fields that the incident's objects have and this input's lack. The window may not know them."""
        return {
            (*slot, key): MISSING
            for slot, value in found.document.slots.items()
            if isinstance(value, dict)
            for other in self._incident_values.get((found.source, general(slot)), [])[:_COMPARED_OBJECTS]
            if isinstance(other, dict)
            for key in other
            if key not in value and isinstance(key, str)
        }

    def _is_inconsistent(self, document: Document) -> bool:
        """Whether a total does not fit its terms, or a missing field lacks the new fields that stand in for it."""
        for cause, names in self._stand_ins:
            parents = (document.get(slot[:-1]) for slot in cause.slots_in(document))
            if any(isinstance(parent, dict) and not names.issubset(parent) for parent in parents):
                return True
        return any(relation.is_broken(document) for relation in self._analysis.relations(document.message.topic))

    @cached_property
    def _stand_ins(self) -> list[tuple[CauseField, set[str]]]:
        """Where the cause is a missing field: the new fields beside it that the code reads, as after a rename."""
        found = []
        for cause in (it for it in self._cause.fields if it.trait == "missing" and it.source == MESSAGE):
            document = self._analysis.document(cause.at)
            healthy, parent = self._analysis.population(document.message.topic), document.get(cause.slot[:-1])
            names = parent if cause.slot[0] == "value" and isinstance(parent, dict) else ()
            if new := {name for name in names if not healthy.column((*cause.slot[:-1], name)).values}:
                found.append((cause, new & self._constants.keys))
        return found

    def _of_any_value(self, found: Input, slot: Slot, value: Any, column: Column) -> Plausibility:
        """Without regard to the cause."""
        in_the_incident = self._incident_values.get((found.source, general(slot)), [])
        is_seen = column.has(value) or any(is_same(it, value) for it in in_the_incident)
        if value is MISSING and slot[0] == "value":
            is_seen = self._has_all_that_its_sort_has(found, slot[:-1])
        if is_seen:
            return Plausibility.SEEN
        if (
            value is not MISSING
            and not column.values
            and any(is_same(value, it) for it in self._incidents_by_name.get(field_name(slot), ()))
        ):
            return Plausibility.SEEN  # at another depth
        traits, usual = plain_traits(value), column.usual if column.values else [*in_the_incident, MISSING][0]
        if traits & NO_VALUE:
            is_optional = value is MISSING and (field_name(slot) in self._old_constants.optional_keys)
            is_a_cause = any(it.trait in NO_VALUE for it in self._cause.fields)  # then `in_another_field` decides
            return Plausibility.SUGGESTED if is_optional and not is_a_cause else Plausibility.MALFORMED
        if usual is MISSING or usual is None:
            is_known = field_name(slot) in self._old_constants.keys or field_name(slot) in self._incidents_by_name
            is_read = is_known and not traits and len(slot) <= self._incidents_depth + _PLAUSIBLY_DEEPER
            has_a_schema = bool(found.document.examples(slot)) or (slot[0] != "value" and not traits)
            return Plausibility.SUGGESTED if is_read or has_a_schema else Plausibility.ODD
        if not any(type_of(value) == type_of(it) for it in (usual, *column.distinct[:20])):
            return Plausibility.MALFORMED
        if is_garbled(value, [*column.distinct, *in_the_incident]):
            return Plausibility.MALFORMED
        if traits:
            return Plausibility.ODD if is_within_reach(value, column) else Plausibility.MALFORMED
        if isinstance(value, bool) or value in (*found.document.choices(slot), *self.suggested(slot, column)):
            return Plausibility.SUGGESTED
        if type(value) is float and decimals_of(value) > self._decimals:
            return Plausibility.ODD  # such as half a cent
        return by_its_looks(slot, value, usual, column)

    def _has_all_that_its_sort_has(self, found: Input, parent: Slot) -> bool:
        """A field that one sort of object lacks may be required in another, so some known object must lack as much."""
        own = found.document.get(parent)
        if not isinstance(own, dict):
            return True
        missing = (it.slot for it in self._cause.fields if it.value is MISSING)
        keys = {*own, *(slot[-1] for slot in missing if general(slot[:-1]) == general(parent))}
        in_the_incident = self._incidents_by_name.get(field_name(parent), [])
        known = (*in_the_incident, *self._population(found).column(parent).distinct)
        return any(isinstance(other, dict) and other.keys() <= keys for other in known)

    def _in_place_of(
        self, cause: CauseField, value: Any, otherwise: Plausibility, assessment: Assessment
    ) -> Plausibility:
        """Of a value that is wrong too, in the cause's own field."""
        traits, usual = plain_traits(value), cause.column.usual
        if isinstance(value, str) and isinstance(cause.value, str) and self._is_garbage_in_place_of(cause, value):
            return Plausibility.MALFORMED
        if cause.trait in (*NO_VALUE, "empty"):
            is_related = bool(traits & NO_VALUE) or ("empty" in traits and type_of(value) == type_of(usual))
        elif type_of(value) != type_of(cause.value):
            is_related = cause.trait == "extra" and {type(value), type(cause.value)} == {dict, list}
        elif traits & {*NO_VALUE, "empty"} and cause.trait != "malformed":
            is_related = cause.trait == "type" and isinstance(value, list | dict)
        elif as_number(value) is not None and as_number(cause.value) is not None:
            is_related = is_within_reach(value, cause.column, cause.value)
        elif isinstance(value, str):
            return self._text_in_place_of(cause, value, assessment)
        else:
            is_related = cause.trait != "type" or has_the_same_structure(value, cause.value)
        assessment.is_wrong_otherwise |= is_related and bool(traits - plain_traits(cause.value))
        assessment.replaces_the_cause |= is_related
        return Plausibility.RELATED if is_related else otherwise

    def _is_garbage_in_place_of(self, cause: CauseField, text: str) -> bool:
        """Where the incident had a valid value that the code could not handle, an invalid one is another problem."""
        healthy, pattern = cause.column.distinct, template_of(cause.value)
        if is_impossible_date(cause.value) or text in self.notations(cause):
            return False
        if cause.trait == "empty":
            return cause.column.breaks_the_template(text)
        if cause.column.holds_figures and "0" in pattern and "0" not in template_of(text):
            return True
        is_another_number = cause.trait == "symbol" and "0" in pattern and pattern in map(template_of, healthy)
        is_valid = cause.trait in _WELL_FORMED or is_another_number or bool(real_notations(cause.value, healthy))
        is_alike = template_of(text) == pattern or None not in (as_number(text), as_number(cause.value))
        return is_valid and (not is_alike or is_garbled(text, [*healthy, cause.value]))

    def _text_in_place_of(self, cause: CauseField, text: str, assessment: Assessment) -> Plausibility:
        symbols = [
            *cause.column.distinct,
            *self._old_constants.values_for(field_name(cause.slot), cause.column.distinct),
        ]
        if cause.value in symbols and cause.trait == "symbol":
            return Plausibility.MALFORMED  # the code lists the valid symbols, the cause among them, but not this one
        if is_respelling(cause.value, symbols):
            if not is_respelling(text, symbols):
                return (
                    Plausibility.MALFORMED
                )  # an unknown symbol is another problem than a known one, spelled otherwise
        elif template_of(text) != template_of(cause.value):
            assessment.has_a_reshaped_text = True
            assessment.notations_are_known |= bool(self.notations(cause))
        is_plain = not plain_traits(text) - plain_traits(cause.value)
        assessment.has_other_characters |= cause.trait == "characters" and is_plain
        if cause.slot == PAYLOAD:
            assessment.has_other_characters |= text in self.notations(cause)
            assessment.is_damaged_alike |= is_damaged_alike(text, cause)
        assessment.replaces_the_cause = True
        return Plausibility.RELATED


def _answer(call: Call) -> tuple[object, ...]:
    return call.answer_json, call.error_json, call.received


def _status(call: Call) -> object:
    return mapping(call.answer_json).get("status") if call.seam == "http" else None
