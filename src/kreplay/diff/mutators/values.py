"""The families that change one message or answer: keep the unusual value, move it, or take others of its kind."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis, Subject
from kreplay.diff.anomalies import Anomaly
from kreplay.diff.documents import (
    HEADERS,
    KEY,
    MISSING,
    PARTITION,
    PAYLOAD,
    TIMESTAMP,
    TOPIC,
    Document,
    Slot,
    name_of,
    words_for,
)
from kreplay.diff.editing import Steps
from kreplay.diff.kinds import others_of_its_kind
from kreplay.diff.mutators.candidate import Candidate, Stream

Edit = tuple[Slot, Any]
KEEP, MOVE, KIND = "keep the unusual value", "move it", "others of its kind"
_OTHER_HEADER: Slot = ("header", "x-other")
_HOUR_MS = 3_600_000
_SIBLINGS = 24
_VOID = ("null", "missing", "empty")
_ODD_TEXTS = ("malformed", "type", "symbol", "characters", "shape")
SUSPECTS = 3  # of one message, that are varied


def interleave(streams: Iterable[Iterator[Any]]) -> Iterator[Any]:
    rounds = itertools.zip_longest(*streams)
    return (item for items in rounds for item in items if item is not None)


def _says_how_to_read(header: Slot) -> bool:
    return "".join(filter(str.isalpha, str(header[1]).lower())) in ("contenttype", "contentencoding")


class FieldMutator:
    def __init__(self, scene: IncidentAnalysis, subject: Subject) -> None:
        self._scene, self._subject = scene, subject
        self._document, self._population = subject.document, subject.population

    def _candidate(self, family: str, words: str, *edits: Edit, start: Document | None = None) -> Stream:
        subject, changed = self._subject, (start or self._document).changed(*edits)
        if changed is not None:
            slots = [slot for slot, _ in edits]
            replaces_the_oddity = (
                start is None and family == KEEP and bool(subject.suspects) and subject.suspects[0].slot in slots
            )
            yield Candidate(
                family,
                f"{subject.title}: {words}",
                subject.put(changed.message),
                self._scene.failing_step,
                changed=None if subject.is_answer else subject.at,
                carries_unusual_value=family != KIND and bool(subject.suspects) and not replaces_the_oddity,
                moves_unusual_value=family == MOVE,
                removes_a_field=family == KEEP and start is None and edits[0][1] is MISSING,
                controls=lambda: self._controls(edits),
            )

    def _set(self, family: str, slot: Slot, value: Any, *more: Edit) -> Stream:
        before = words_for(self._document.get(slot))
        words = f"{name_of(slot)} {before} → {words_for(value)}" if value is not MISSING else f"{name_of(slot)} removed"
        return self._candidate(family, words + " (the key too)" * bool(more), (slot, value), *more)

    def _healing(self, suspect: Anomaly) -> list[Edit]:
        if suspect.slot == HEADERS:
            usual = next((it for it in reversed(self._population.documents) if it.get(HEADERS)), None)
            return [(slot, value) for slot, value in (usual.slots.items() if usual else ()) if slot[0] == "header"]
        return [(suspect.slot, self._population.column(suspect.slot).usual)]

    def _controls(self, edits: tuple[Edit, ...]) -> Iterator[Steps]:
        subject, scene = self._subject, self._scene
        healed = self._document
        for suspect in subject.suspects:
            healed = healed.changed(*self._healing(suspect)) or healed
        if subject.suspects and (changed := healed.changed(*edits)):
            yield subject.put(changed.message)
        healthy = [] if subject.is_answer else scene.healthy_in(self._document.message.topic)
        for at in sorted(healthy, key=lambda at: (self._likeness(scene.document(at)), at), reverse=True)[:2]:
            if at.step < scene.failing_step and (changed := scene.document(at).changed(*edits)):
                yield editing.with_message(scene.steps, at, changed.message)[: at.step + 1]

    def _likeness(self, other: Document) -> int:
        categories = (slot for slot in self._document.slots if self._population.column(slot).is_categorical)
        return sum(other.get(slot) == self._document.get(slot) for slot in categories if slot[0] == "value")

    def _fields(self) -> list[Slot]:
        """Headers, and the fields of the value; of a list, its first elements."""
        return [
            slot
            for slot in self._document.slots
            if slot[0] == "header" or (slot[0] == "value" and len(slot) > 1)
            if all(part < 2 for part in slot if isinstance(part, int))
        ]

    def keeping(self) -> Stream:
        """The rest takes values seen elsewhere, or goes. Fields that say what kind of message it is come first."""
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
        # For a null or an empty value, going away is another of its kind.
        is_void = any(it.slot == slot and it.trait in _VOID for it in self._subject.suspects[:SUSPECTS])
        for other in (*others[:1], *[MISSING] * (not is_void), *others[1:]):
            yield from self._set(KEEP, slot, other, *([(KEY, other)] if names_the_key and other is not MISSING else []))

    def envelope(self) -> Stream:
        """Another key, partition, time and topic, and one header more."""
        document, column = self._document, self._population.column
        keys = [key for key in column(KEY).samples() if key != document.get(KEY)][:2]
        partitions = [it for it in column(PARTITION).distinct if it != document.get(PARTITION)]
        edits: list[Edit] = [(KEY, keys[0] if keys else "another-key"), (_OTHER_HEADER, "1")]
        edits += [(PARTITION, partitions[0] if partitions else (document.get(PARTITION) or 0) + 1), (KEY, None)]
        edits += [(TOPIC, topic) for topic in self._scene.topics[:3] if topic != document.get(TOPIC)]
        edits += [(TIMESTAMP, document.get(TIMESTAMP) + hours * _HOUR_MS) for hours in (1, -24)]
        edits += [(KEY, key) for key in keys[1:]]
        for edit in edits:
            yield from self._set(MOVE if edit[0] == TOPIC else KEEP, *edit)

    def transplanted(self, suspect: Anomaly) -> Stream:
        """The unusual value, in a healthy message of each sort that the window has."""
        columns = {slot: self._population.column(slot) for slot in self._population.slots if slot[0] == "value"}
        categories = [slot for slot, column in columns.items() if column.is_categorical and len(slot) == 2]
        sorts: dict[object, Document] = {}
        for document in reversed(self._population.documents):
            fields = frozenset(slot for slot in document.slots if len(slot) == 2)
            sorts.setdefault((fields, *(repr(document.get(slot)) for slot in categories[:1])), document)
        for document in list(sorts.values())[:6] if suspect.slot != PAYLOAD else ():
            sort = "".join(f" with {name_of(slot)} {words_for(document.get(slot))}" for slot in categories[:1])
            words = f"a healthy one{sort}, but {name_of(suspect.slot)} {words_for(suspect.value)}"
            yield from self._candidate(KEEP, words, (suspect.slot, suspect.value), start=document)

    def moving(self, suspect: Anomaly) -> Stream:
        """To each sibling, to other headers and to the key, with a usual value left in its place."""
        value = MISSING if suspect.slot == HEADERS else suspect.value
        for target in self._targets(suspect):
            words = f"{words_for(value)} in {name_of(target)} instead of {name_of(suspect.slot)}"
            yield from self._candidate(MOVE, words, *self._healing(suspect), (target, value))

    def _targets(self, suspect: Anomaly) -> list[Slot]:
        source, document = suspect.slot, self._document
        headers = [slot for slot in dict.fromkeys([*document.slots, *self._population.slots]) if slot[0] == "header"]
        if source in (HEADERS, TIMESTAMP):
            return headers if source == HEADERS else []
        # These say how to read the payload. Overwriting one makes that unreadable too, which is another incident.
        headers = [slot for slot in headers if not _says_how_to_read(slot)]
        usual = self._population.column(source).usual
        fields = [slot for slot in self._fields() if slot[0] == "value" and source[: len(slot)] != slot]
        if suspect.trait not in ("null", "missing", "type"):  # a text goes where texts are, a number where numbers are
            fields = [slot for slot in fields if _sort(document.get(slot)) == _sort(suspect.value)]
        fields.sort(key=lambda slot: (slot[:-1] != source[:-1], type(document.get(slot)) is not type(usual)))
        fits_bytes = suspect.trait in ("null", "missing", "empty", "not UTF-8", "long", "characters")
        envelope = [*headers, _OTHER_HEADER, KEY] if fits_bytes or source[0] != "value" else []
        whole = [PAYLOAD] if suspect.trait in ("null", "not UTF-8") and source[0] != "value" else []
        ordered = [*fields, *envelope] if source[0] == "value" else [*envelope, *fields, *whole]
        if self._subject.is_answer:
            ordered = fields
        return [slot for slot in ordered if slot != source and slot[: len(source)] != source][:_SIBLINGS]

    def of_its_kind(self, suspect: Anomaly) -> Stream:
        column = self._population.column(suspect.slot)
        choices = self._document.choices(suspect.slot)
        for other in others_of_its_kind(suspect, column, choices):
            only_other_digits = re.sub(r"\d", "0", str(other)) == re.sub(r"\d", "0", str(suspect.value))
            may_be_nonsense = suspect.trait in _ODD_TEXTS and other not in choices and not only_other_digits
            yield from (replace(it, may_be_nonsense=may_be_nonsense) for it in self._set(KIND, suspect.slot, other))
        if suspect.slot == HEADERS:
            for slot, _ in self._healing(suspect):
                for other in (None, ""):
                    yield from self._set(KIND, slot, other)


def _sort(value: Any) -> object:
    return "number" if type(value) in (int, float) else type(value)
