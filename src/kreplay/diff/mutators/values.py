"""The numbered variants that change one message or answer.

They keep its unusual value and change something else, move that value to another field, or replace it with another
that is unusual in the same way.
"""

from typing import Any

from kreplay.diff.analysis import IncidentAnalysis, Subject
from kreplay.diff.anomalies import Anomaly, Population
from kreplay.diff.documents import (
    HEADERS,
    KEY,
    MISSING,
    PARTITION,
    PAYLOAD,
    TIMESTAMP,
    TOPIC,
    Document,
    Edit,
    Slot,
    describe_edit,
    name_of,
    words_for,
)
from kreplay.diff.kinds import others_of_its_kind
from kreplay.diff.mutators.candidate import KEEP, KIND, MOVE, Candidate, Stream, interleave

_OTHER_HEADER: Slot = ("header", "x-other")
_HOUR_MS = 3_600_000
_SIBLINGS = 24
_SORTS = 6
_NO_VALUE = ("null", "missing", "empty")
SUSPECTS = 3  # how many of a message's anomalies are varied


def one_of_each_sort(healthy: Population) -> list[Document]:
    """The latest message of each sort. Sorts differ in their top-level fields, or in the field that names the sort."""
    sorts: dict[object, Document] = {}
    naming = _naming_the_sort(healthy)
    for document in reversed(healthy.documents):
        fields = frozenset(slot for slot in document.slots if len(slot) == 2)
        sorts.setdefault((fields, *(repr(document.get(slot)) for slot in naming)), document)
    return list(sorts.values())[:_SORTS]


def _naming_the_sort(healthy: Population) -> list[Slot]:
    """The first top-level field with few distinct values, such as "type", if there is one."""
    top_level: list[Slot] = [slot for slot in healthy.slots if slot[0] == "value" and len(slot) == 2]
    return [slot for slot in top_level if healthy.column(slot).is_categorical][:1]


def _names_the_format(header: Slot) -> bool:
    return "".join(filter(str.isalpha, str(header[1]).lower())) in ("contenttype", "contentencoding")


class FieldMutator:
    def __init__(self, incident: IncidentAnalysis, subject: Subject) -> None:
        self._incident, self._subject = incident, subject
        self._document, self._population = subject.document, subject.population

    def _candidate(self, family: str, words: str, *edits: Edit, start: Document | None = None) -> Stream:
        subject, changed = self._subject, (start or self._document).changed(*edits)
        if changed is not None:
            yield Candidate(
                family,
                f"{subject.title}: {words}",
                subject.put(changed.message),
                self._incident.failing_step,
                changed=None if subject.is_answer else subject.at,
            )

    def _set(self, family: str, slot: Slot, value: Any, *more: Edit) -> Stream:
        words = describe_edit(slot, self._document.get(slot), value)
        return self._candidate(family, f"{words} (the key too)" if more else words, (slot, value), *more)

    def _healing(self, suspect: Anomaly) -> list[Edit]:
        """The edits that put a healthy value in place of the unusual one."""
        if suspect.slot == HEADERS:
            usual = next((it for it in reversed(self._population.documents) if it.get(HEADERS)), None)
            return [(slot, value) for slot, value in (usual.slots.items() if usual else ()) if slot[0] == "header"]
        return [(suspect.slot, self._population.column(suspect.slot).usual)]

    def _fields(self) -> list[Slot]:
        """Headers, and the fields of the value; of a list, its first elements."""
        return [
            slot
            for slot in self._document.slots
            if slot[0] == "header" or (slot[0] == "value" and len(slot) > 1)
            if all(part < 2 for part in slot if isinstance(part, int))
        ]

    def keeping(self) -> Stream:
        """Each field takes values from healthy messages, or is removed. Fields with few distinct values come first."""
        slots = sorted(self._fields(), key=lambda slot: not self._population.column(slot).is_categorical)
        return interleave(map(self._vary, slots[: 2 * _SIBLINGS]))

    def _vary(self, slot: Slot) -> Stream:
        value = self._document.get(slot)
        seen = [] if isinstance(value, dict) else self._population.column(slot).samples()
        others = [it for it in (*seen, *self._document.choices(slot)) if it != value or type(it) is not type(value)]
        if isinstance(value, bool):
            others.append(not value)
        elif not others and isinstance(value, str | int):
            others.append(value + "2" if isinstance(value, str) else value + 1)
        names_the_key = slot[0] == "value" and value == self._document.get(KEY) and value is not None
        # Removing a null or empty field belongs to `of_its_kind`.
        has_no_value = any(it.slot == slot and it.trait in _NO_VALUE for it in self._subject.suspects[:SUSPECTS])
        for other in (*others[:1], *([] if has_no_value else [MISSING]), *others[1:]):
            yield from self._set(KEEP, slot, other, *([(KEY, other)] if names_the_key and other is not MISSING else []))

    def envelope(self) -> Stream:
        """Another key, partition, time and topic, and one header more."""
        document, column = self._document, self._population.column
        keys = [key for key in column(KEY).samples() if key != document.get(KEY)][:2]
        partitions = [it for it in column(PARTITION).distinct if it != document.get(PARTITION)]
        edits: list[Edit] = [(KEY, keys[0] if keys else "another-key"), (_OTHER_HEADER, "1")]
        edits += [(PARTITION, partitions[0] if partitions else (document.get(PARTITION) or 0) + 1), (KEY, None)]
        edits += [(TOPIC, topic) for topic in self._incident.topics[:3] if topic != document.get(TOPIC)]
        edits += [(TIMESTAMP, document.get(TIMESTAMP) + hours * _HOUR_MS) for hours in (1, -24)]
        edits += [(KEY, key) for key in keys[1:]]
        for edit in edits:
            yield from self._set(MOVE if edit[0] == TOPIC else KEEP, *edit)

    def transplanted(self, suspect: Anomaly) -> Stream:
        """A healthy message of each sort gets the unusual value, and takes the place of this message."""
        naming = _naming_the_sort(self._population)
        for document in one_of_each_sort(self._population) if suspect.slot != PAYLOAD else ():
            sort = "".join(f" with {name_of(slot)} {words_for(document.get(slot))}" for slot in naming)
            words = f"a healthy one{sort}, but {name_of(suspect.slot)} {words_for(suspect.value)}"
            yield from self._candidate(KEEP, words, (suspect.slot, suspect.value), start=document)

    def moving(self, suspect: Anomaly) -> Stream:
        """The unusual value goes to each other field, header and the key. Its own field gets a healthy value."""
        value = MISSING if suspect.slot == HEADERS else suspect.value
        for target in self._targets(suspect):
            words = f"{words_for(value)} in {name_of(target)} instead of {name_of(suspect.slot)}"
            yield from self._candidate(MOVE, words, *self._healing(suspect), (target, value))

    def _targets(self, suspect: Anomaly) -> list[Slot]:
        source, document = suspect.slot, self._document
        headers = [slot for slot in dict.fromkeys([*document.slots, *self._population.slots]) if slot[0] == "header"]
        if source in (HEADERS, TIMESTAMP):
            return headers if source == HEADERS else []
        # Overwriting a content type would make the payload unreadable, which is a different incident.
        headers = [slot for slot in headers if not _names_the_format(slot)]
        usual = self._population.column(source).usual
        fields = [slot for slot in self._fields() if slot[0] == "value" and source[: len(slot)] != slot]
        if suspect.trait not in ("null", "missing", "type"):  # a text goes where texts are, a number where numbers are
            fields = [slot for slot in fields if _type_of(document.get(slot)) == _type_of(suspect.value)]
        fields.sort(key=lambda slot: (slot[:-1] != source[:-1], type(document.get(slot)) is not type(usual)))
        fits_bytes = suspect.trait in ("null", "missing", "empty", "not UTF-8", "long", "characters")
        envelope = [*headers, _OTHER_HEADER, KEY] if fits_bytes or source[0] != "value" else []
        whole = [PAYLOAD] if suspect.trait in ("null", "not UTF-8") and source[0] != "value" else []
        ordered = [*fields, *envelope] if source[0] == "value" else [*envelope, *fields, *whole]
        if self._subject.is_answer:
            ordered = fields
        return [slot for slot in ordered if slot != source and slot[: len(source)] != source][:_SIBLINGS]

    def of_its_kind(self, suspect: Anomaly) -> Stream:
        """The unusual value gives way to others that are unusual in the same way."""
        column = self._population.column(suspect.slot)
        choices = self._document.choices(suspect.slot)
        for other in others_of_its_kind(suspect, column, choices):
            yield from self._set(KIND, suspect.slot, other)
        if suspect.slot == HEADERS:
            for slot, _ in self._healing(suspect):
                for other in (None, ""):
                    yield from self._set(KIND, slot, other)


def _type_of(value: Any) -> object:
    return "number" if type(value) in (int, float) else type(value)
