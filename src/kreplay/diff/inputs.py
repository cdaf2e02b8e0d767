"""The inputs of a window, seen alike: each message, and the data in each answer from a dependency."""

from collections.abc import Iterator
from dataclasses import dataclass

from kreplay.diff import editing
from kreplay.diff.documents import Document
from kreplay.diff.editing import Position, Steps
from kreplay.formats.calls import content_of, with_content
from kreplay.formats.known import Formats
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Message, Record

MESSAGE = "message"


def is_dependency_call(record: Record) -> bool:
    return isinstance(record, Call) and record.seam not in ("kafka", "file")


def answer_document(call: Call, formats: Formats) -> Document:
    """The data in an answer, as the value of a message that has nothing else."""
    return Document(Message(None, None, None, 0, 0, None, content_of(call)), formats)


@dataclass(frozen=True)
class Input:
    at: Position  # among the step's messages, or for an answer among its records
    document: Document
    call: Call | None = None

    @property
    def source(self) -> str:
        """Inputs from one source can have the same fields."""
        return MESSAGE if self.call is None else f"answer to {self.call.seam} {self.call.operation}"

    def replaced_in(self, steps: Steps, document: Document) -> Steps:
        if self.call is None:
            return editing.with_message(steps, self.at, document.message)
        return with_record(steps, self.at, with_content(self.call, document.message.value or b""))


def with_record(steps: Steps, at: Position, record: Record) -> Steps:
    step = steps[at.step]
    records = (*step.records[: at.nth], record, *step.records[at.nth + 1 :])
    return editing.replacing(steps, at.step, Step(step.opener, records))


def inputs_of(steps: Steps, index: int, formats: Formats) -> Iterator[Input]:
    """The messages of one step, then its answers. Nothing is decoded until it is read."""
    for nth, message in enumerate(steps[index].messages):
        if message.error_json is None:
            yield Input(Position(index, nth), Document(message, formats))
    for nth, record in enumerate(steps[index].records):
        if isinstance(record, Call) and is_dependency_call(record):
            yield Input(Position(index, nth), answer_document(record, formats), record)
