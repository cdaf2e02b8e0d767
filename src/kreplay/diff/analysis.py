"""Studies a fixture without running any code: which of its messages and answers are unusual, and in what way."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kreplay.diff import editing
from kreplay.diff.anomalies import Anomaly, Population
from kreplay.diff.documents import KEY, Document
from kreplay.diff.editing import Position, Steps
from kreplay.diff.inputs import answer_document, is_dependency_call, with_record
from kreplay.diff.relations import Relation, relations_in
from kreplay.formats.calls import content_of, with_content
from kreplay.formats.known import Formats
from kreplay.model.fixture import Fixture
from kreplay.model.records import Call, Message
from kreplay.model.text import encode_exactly
from kreplay.replay.builds import Build

_HEALTHY_SAMPLE = 200
_EARLIER_EXAMINED = 60
_BATCH_SUBJECTS = 32
_RELATED = 4
_SCHEMAS_OF_A_BUILD = 100
STANDS_OUT = 5  # the weight from which an anomaly is more than chance

Name = str | int


@dataclass(frozen=True)
class Subject:
    """A message, or the data in a dependency's answer, that variants may change."""

    title: str
    at: Position
    document: Document
    population: Population
    suspects: list[Anomaly]  # the most unusual first
    put: Callable[[Message], Steps]  # gives the window with another message in this place
    is_answer: bool = False

    @property
    def weight(self) -> float:
        return self.suspects[0].weight if self.suspects else 0


def formats_for(fixture: Fixture, build: Build, schemas: Iterable[Path] = ()) -> Formats:
    """With the schemas that the user names, and the build's own Avro schemas."""
    own = (path for path in build.sources() if path.suffix == ".avsc")
    return Formats(fixture, schemas, itertools.islice(own, _SCHEMAS_OF_A_BUILD))


class IncidentAnalysis:
    def __init__(self, fixture: Fixture, formats: Formats) -> None:
        self.fixture, self.formats = fixture, formats
        self.steps, self.failing_step = fixture.steps, fixture.header.failing_step
        self._documents: dict[Position, Document] = {}
        self._populations: dict[str | None, Population] = {}
        self._relations: dict[str | None, list[Relation]] = {}
        self._answers: dict[tuple[str, str], Population] = {}

    def document(self, at: Position) -> Document:
        if at not in self._documents:
            self._documents[at] = Document(self.steps[at.step].messages[at.nth], self.formats)
        return self._documents[at]

    def _positions(self, steps: range) -> list[Position]:
        return [
            Position(index, nth)
            for index in steps
            for nth, message in enumerate(self.steps[index].messages)
            if message.error_json is None and not self.steps[index].failures
        ]

    @cached_property
    def healthy(self) -> list[Position]:
        return self._positions(range(max(self.failing_step, 0)))

    @cached_property
    def in_failing_step(self) -> list[Position]:
        return self._positions(range(max(self.failing_step, 0), self.failing_step + 1))

    @cached_property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(message.topic for step in self.steps for message in step.messages if message.topic))

    def healthy_in(self, topic: str | None) -> list[Position]:
        """A sample of a topic's healthy messages: the latest ones, and an even spread of those before.

        If there are few, the messages of a failing batch count too, since most of those are healthy.
        """
        batch = self.in_failing_step if len(self.in_failing_step) > 1 else []
        found = [at for at in (*self.healthy, *batch) if self.steps[at.step].messages[at.nth].topic == topic]
        if len(earlier := [at for at in found if at.step < self.failing_step]) >= 10:
            found = earlier
        half = _HEALTHY_SAMPLE // 2
        return found[: -half : max(1, len(found) // half)] + found[-half:]

    def population(self, topic: str | None) -> Population:
        if topic not in self._populations:
            self._populations[topic] = Population([self.document(at) for at in self.healthy_in(topic)])
        return self._populations[topic]

    def relations(self, topic: str | None) -> list[Relation]:
        if topic not in self._relations:
            failing = [it for it in map(self.document, self.in_failing_step) if it.message.topic == topic]
            self._relations[topic] = relations_in(self.population(topic).documents, failing)
        return self._relations[topic]

    def _subject(self, at: Position) -> Subject:
        document = self.document(at)
        population = self.population(document.message.topic)
        suspects = population.suspects(document, int(any(it is document for it in population.documents)))
        return Subject(
            self.title(at), at, document, population, suspects, lambda it: editing.with_message(self.steps, at, it)
        )

    def title(self, at: Position) -> str:
        message = self.steps[at.step].messages[at.nth]
        if at.step == self.failing_step:
            return "failing message" if len(self.in_failing_step) == 1 else f"message {at.nth + 1} of the failing batch"
        return f"earlier message {message.topic}[{message.partition}]@{message.offset}"

    @cached_property
    def failing(self) -> list[Subject]:
        """The failing step's messages, the most unusual first. If that step has none, the last message before it."""
        subjects = map(self._subject, self.in_failing_step or self.healthy[-1:])
        return sorted(subjects, key=lambda subject: -subject.weight)[:_BATCH_SUBJECTS]

    @cached_property
    def names(self) -> list[Name]:
        """The failing message's key and identifiers: its values that few other messages have."""
        found = (
            value
            for subject in self.failing[:1]
            for slot, value in subject.document.slots.items()
            if type(value) in (str, int) and (slot == KEY or slot[0] == "value") and len(str(value)) > 1
            if 3 * subject.population.column(slot).values.count(value) <= len(subject.population.documents) + 2
        )
        return list(dict.fromkeys(found))

    def mentioning(self, name: Name) -> list[Position]:
        needle = encode_exactly(str(name))
        places = (at for at in (*self.healthy, *self.in_failing_step) if needle in self._bytes_at(at))
        return [at for at in places if self.document(at).holding(name)]

    def _bytes_at(self, at: Position) -> bytes:
        """The raw key and value, which are much quicker to search than the decoded fields."""
        message = self.steps[at.step].messages[at.nth]
        return (message.key or b"") + (message.value or b"")

    @cached_property
    def related(self) -> list[Position]:
        """Earlier messages that share a name with the failing one."""
        if not self.failing:
            return []
        subject, names = self.failing[0], set(self.names)
        earlier = [at for at in (*self.healthy, *self.in_failing_step) if at < subject.at]
        needles = [encode_exactly(str(name)) for name in names]
        scored = []
        for at in reversed(earlier):
            content = self._bytes_at(at)
            if any(needle in content for needle in needles):
                values = [it for it in self.document(at).slots.values() if type(it) in (str, int)]
                if shared := sum(value in names for value in values):
                    scored.append((shared, at))
            if len(scored) >= _EARLIER_EXAMINED:
                break
        return [at for _, at in sorted(scored, reverse=True)[:_RELATED]]

    @cached_property
    def earlier(self) -> list[Subject]:
        """Earlier messages that may have led to the failure: the related ones, and those that are unusual."""
        taken = {subject.at for subject in self.failing}
        recent = [self._subject(at) for at in self.healthy[-_EARLIER_EXAMINED:] if at not in taken]
        odd = sorted((it for it in reversed(recent) if it.weight >= STANDS_OUT), key=lambda it: -it.weight)[:2]
        related = [self._subject(at) for at in self.related if at not in {it.at for it in odd}]
        return sorted([*related, *odd], key=lambda it: it.weight < STANDS_OUT)

    @cached_property
    def calls(self) -> list[tuple[Position, Call]]:
        """Every call to a dependency, with its place among its step's records."""
        return [
            (Position(index, nth), record)
            for index, step in enumerate(self.steps[: self.failing_step + 1])
            for nth, record in enumerate(step.records)
            if isinstance(record, Call) and is_dependency_call(record)
        ]

    @cached_property
    def last_calls(self) -> list[tuple[Position, Call]]:
        """The last three calls of the last step that made any, the latest first."""
        return [(at, call) for at, call in reversed(self.calls) if at.step == self.calls[-1][0].step][:3]

    def calls_like(self, call: Call) -> list[Call]:
        alike = [
            it for _, it in self.calls if it is not call and (it.seam, it.operation) == (call.seam, call.operation)
        ]
        return alike[-_HEALTHY_SAMPLE:]

    def with_call(self, at: Position, call: Call) -> Steps:
        return with_record(self.steps, at, call)

    def healthy_answers(self, call: Call) -> Population:
        """The data in the answers to this operation, before the last step that made any call."""
        kind = call.seam, call.operation
        if kind not in self._answers:
            earlier = (it for at, it in self.calls if at.step < self.calls[-1][0].step)
            alike = [it for it in earlier if (it.seam, it.operation) == kind and content_of(it)][-_HEALTHY_SAMPLE:]
            self._answers[kind] = Population([answer_document(it, self.formats) for it in alike])
        return self._answers[kind]

    def answers(self) -> Iterator[Subject]:
        for at, call in self.last_calls:
            if content_of(call) is not None:
                yield self._answer(at, call)

    def _answer(self, at: Position, call: Call) -> Subject:
        def put(message: Message) -> Steps:
            return self.with_call(at, with_content(call, message.value or b"", self.calls_like(call)))

        document = answer_document(call, self.formats)
        population = Population([answer_document(it, self.formats) for it in self.calls_like(call) if content_of(it)])
        title = f"answer to {call.seam} {call.operation}"
        return Subject(title, at, document, population, population.suspects(document), put, True)
