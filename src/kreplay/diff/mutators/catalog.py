"""The mutators that a search can stack: each takes a window that may be edited already, and makes one more edit.

Every stream is lazy, finite and the same on every run. No candidate equals the window that it was made from, but two
streams may give the same candidate. Offsets are left as they are; see `editing.renumbered`.
"""

from collections.abc import Callable
from functools import cached_property

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.anomalies import Population
from kreplay.diff.documents import Document
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators import characters, commits, fields, keys, reads, structure, world
from kreplay.diff.mutators.candidate import Stream, interleave
from kreplay.diff.mutators.editable import EditableMessage
from kreplay.diff.mutators.values import one_of_each_sort
from kreplay.formats.calls import content_of, with_content
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Message, Read
from kreplay.tap.core.clocks import WALL

FIELD_MUTATORS: dict[str, Callable[[EditableMessage], Stream]] = {
    "known values": fields.known_values,
    "same kind": fields.same_kind,
    "deeper null": structure.deeper_null,
    "empty after a filter": structure.empty_after_a_filter,
    "optional fields": structure.optional_fields,
    "opposite bound": fields.opposite_bound,
    "other characters": characters.other_characters,
    "equal or swapped": fields.equal_or_swapped,
    "no value": fields.no_value,
    "depth": structure.depth,
    "hour in the message": fields.hour_in_the_message,
}
_CALLS_OF_A_STEP = 3
_HEALTHY_ANSWERS = 200
_TOPICS = 4


class Mutators:
    def __init__(self, incident: IncidentAnalysis) -> None:
        """`incident` is the recorded window. It says what healthy messages look like, whatever is edited later."""
        self._incident = incident
        self._healthy_answers: dict[tuple[str, str], Population] = {}

    def message(self, steps: Steps, failing_step: int, at: Position) -> EditableMessage:
        message = steps[at.step].messages[at.nth]
        if at.step != failing_step:
            when = "earlier" if at.step < failing_step else "later"
            title = f"{when} message {message.topic}[{message.partition}]@{message.offset}"
        elif len(steps[at.step].messages) > 1:
            title = f"message {at.nth + 1} of the failing batch"
        else:
            title = "failing message"

        def put(other: Message) -> Steps:
            return editing.with_message(steps, at, other)

        document, healthy = Document(message, self._incident.formats), self._incident.population(message.topic)
        return EditableMessage(title, document, healthy, put, failing_step, at)

    def answers(self, steps: Steps, failing_step: int) -> list[EditableMessage]:
        """The data in the failing step's last answers from HTTP, Redis, SQL and other dependencies."""
        calls = self._calls(steps, failing_step)
        return [self._answer(steps, failing_step, at, call) for at, call in calls if content_of(call) is not None]

    def of_message(self, steps: Steps, failing_step: int, at: Position) -> dict[str, Stream]:
        """By the mutator's name: the edits of the message at this position."""
        message, snapshot = self.message(steps, failing_step, at), self._incident.fixture.snapshot
        return {name: _lazily(mutator, message) for name, mutator in FIELD_MUTATORS.items()} | {
            "first or known key": keys.first_or_known_key(message, snapshot.state_json if snapshot else ""),
            "same key again": keys.same_key_again(message, steps, self._examples),
        }

    def of_answers(self, steps: Steps, failing_step: int) -> dict[str, Stream]:
        """By the mutator's name: the edits of the fields in the failing step's answers."""
        answers = self.answers(steps, failing_step)
        return {
            name: interleave([_lazily(mutator, answer) for answer in answers])
            for name, mutator in FIELD_MUTATORS.items()
        }

    def of_world(self, steps: Steps, failing_step: int, new_reads: bool = False) -> dict[str, Stream]:
        """By the mutator's name: other times, draws, errors and answers in the failing step.

        The clock and the draws are varied only if the recording reads them, or with `new_reads`, which says that a
        build makes reads that the recording lacks.
        """
        recorded = self._incident.fixture
        sources = {WALL, *world.DRAWS} if new_reads else self._sources_read
        zone = world.zone_named(recorded.process.time_zone)
        calls = [(at, call, self._calls_like(call)) for at, call in self._calls(steps, failing_step)]
        return {
            "commit errors": commits.commit_errors(steps, failing_step, commits.client_library(recorded)),
            "time of day": reads.time_of_day(steps, failing_step, zone) if WALL in sources else iter(()),
            "rare draws": reads.rare_draws(steps, failing_step, sources),
            "client errors": world.client_errors(steps, failing_step),
            "other answers": world.other_answers(steps, failing_step, calls),
        }

    @cached_property
    def _sources_read(self) -> set[str]:
        records = (record for step in self._incident.steps for record in step.records if isinstance(record, Read))
        return {editing.clock_of(record) or record.source for record in records}

    @cached_property
    def _examples(self) -> list[tuple[Document, Step]]:
        """One healthy message of each sort in each topic, with its step."""
        incident = self._incident
        examples = []
        for topic in incident.topics[:_TOPICS]:
            step_of = {id(incident.document(at)): incident.steps[at.step] for at in incident.healthy_in(topic)}
            examples += [(document, step_of[id(document)]) for document in one_of_each_sort(incident.population(topic))]
        return examples

    def _calls(self, steps: Steps, failing_step: int) -> list[tuple[Position, Call]]:
        calls = [
            (Position(failing_step, nth), record)
            for nth, record in enumerate(steps[failing_step].records)
            if isinstance(record, Call) and record.seam not in ("kafka", "file")
        ]
        return calls[::-1][:_CALLS_OF_A_STEP]

    @cached_property
    def _healthy_calls(self) -> dict[tuple[str, str], list[Call]]:
        calls: dict[tuple[str, str], list[Call]] = {}
        for step in self._incident.steps[: self._incident.failing_step]:
            for record in step.records:
                if isinstance(record, Call):
                    calls.setdefault((record.seam, record.operation), []).append(record)
        return calls

    def _calls_like(self, call: Call) -> list[Call]:
        return self._healthy_calls.get((call.seam, call.operation), [])[-_HEALTHY_ANSWERS:]

    def _answer(self, steps: Steps, failing_step: int, at: Position, call: Call) -> EditableMessage:
        def document(of: Call) -> Document:
            return Document(Message(None, None, None, 0, 0, None, content_of(of)), self._incident.formats)

        def put(message: Message) -> Steps | None:
            changed = with_content(call, message.value or b"", others)
            is_unchanged = changed == call or message.value == content_of(call)
            return None if is_unchanged else world.with_call(steps, at, changed)

        kind, others = (call.seam, call.operation), self._calls_like(call)
        if kind not in self._healthy_answers:
            self._healthy_answers[kind] = Population([document(other) for other in others if content_of(other)])
        title = f"answer to {call.seam} {call.operation}"
        return EditableMessage(title, document(call), self._healthy_answers[kind], put, failing_step, None)


def _lazily(mutator: Callable[[EditableMessage], Stream], message: EditableMessage) -> Stream:
    """A search asks for many streams and reads few, so a mutator does nothing until its first candidate is wanted."""
    yield from mutator(message)
