"""Changes to a fixture's steps.

Each returns new steps and keeps the untouched ones as the same objects: that is how hosts recognise a shared history.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from kreplay.model.comparison import destination
from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Call, Delivery, Effect, Failure, Message, Output, Poll, Read, Record, is_effect
from kreplay.model.trace import Trace
from kreplay.tap.core.clocks import CLOCKS, UPTIME, WALL

Steps = tuple[Step, ...]


class Position(NamedTuple):
    step: int
    nth: int


def replacing(steps: Steps, index: int, *others: Step) -> Steps:
    return (*steps[:index], *others, *steps[index + 1 :])


def with_message(steps: Steps, at: Position, *others: Message) -> Steps:
    """Replaces a message with any number of others. A step that is left empty stays, so that no index changes."""
    step = steps[at.step]
    messages = (*step.messages[: at.nth], *others, *step.messages[at.nth + 1 :])
    return replacing(steps, at.step, step.with_messages(messages) if messages else emptied(step))


def emptied(step: Step) -> Step:
    return Step(step.opener, tuple(it for it in step.records if isinstance(it, Read | Delivery))).with_messages(())


def clock_of(record: Record) -> str | None:
    return CLOCKS.get(record.source.removesuffix("_ns")) if isinstance(record, Read) else None


def shifted(step: Step, seconds: float, clocks: Sequence[str] = (WALL, UPTIME)) -> Step:
    def shift(record: Record) -> Record:
        if not isinstance(record, Read) or clock_of(record) not in clocks or isinstance(record.value, str | bytes):
            return record
        return structs.replace(record, value=record.value + (int(seconds * 1e9) if "_ns" in record.source else seconds))

    opener = (
        structs.replace(step.opener, time=step.opener.time + seconds) if isinstance(step.opener, Poll) else step.opener
    )
    return Step(opener, tuple(map(shift, step.records)))


def time_at(steps: Steps, index: int) -> float:
    polls = (step.opener for step in reversed(steps[: max(index, 0) + 1]))
    return next((opener.time for opener in polls if isinstance(opener, Poll)), 0.0)


def inserting(steps: Steps, index: int, source: Step, *messages: Message) -> Steps:
    """A new step before `index`, with these messages and the reads and answers of `source`, at that place's time."""
    assert isinstance(source.opener, Poll)
    time = time_at(steps, index) + (0.001 if index >= len(steps) else 0)
    served = tuple(record for record in source.records if isinstance(record, Read | Call))
    step = shifted(Step(source.opener, served).with_messages(messages), time - source.opener.time if time else 0)
    return (*steps[:index], step, *steps[index:])


def _offsets(steps: Iterable[Step]) -> Iterator[tuple[object, int]]:
    for step in steps:
        yield from (((it.topic, it.partition), it.offset or 0) for it in step.messages if it.error_json is None)


def offsets_rise(steps: Steps) -> bool:
    last: dict[object, int] = {}
    for place, offset in _offsets(steps):
        if offset <= last.get(place, -1):
            return False
        last[place] = offset
    return True


def renumbered(steps: Steps, shared: int) -> Steps:
    """Gives moved and copied messages rising offsets, as a partition would. The first `shared` steps stay."""
    last: dict[object, int] = {}

    def placed(message: Message) -> Message:
        if message.error_json is not None or message.offset is None:
            return message
        if (place := (message.topic, message.partition)) not in last:
            earlier = (dict(_offsets([steps[index]])) for index in reversed(range(shared)))
            last[place] = next((offsets[place] for offsets in earlier if place in offsets), -1)
        last[place] = offset = max(message.offset, last[place] + 1)
        return message if offset == message.offset else structs.replace(message, offset=offset)

    rest = ((step, tuple(map(placed, step.messages))) for step in steps[shared:])
    return *steps[:shared], *(step if found == step.messages else step.with_messages(found) for step, found in rest)


def common_prefix(one: Steps, other: Steps) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a is not b), min(len(one), len(other))
    )


def rerecorded(fixture: Fixture, trace: Trace, failure: Failure, failing_step: int) -> Fixture:
    """A changed fixture as if it had been recorded: with the outputs in `trace`, and with this failure."""
    steps = [
        Step(step.opener, tuple(_with_effects(step.records, trace.step(index).effects)))
        if index <= trace.last_step
        else step
        for index, step in enumerate(fixture.steps)
    ]
    whole = fixture.derive(steps, min(failing_step, len(steps) - 1), fixture.header.change)
    return Fixture(
        structs.replace(whole.header, failure=failure), whole.process, whole.prologue, whole.snapshot, whole.steps
    )


def _with_effects(records: Iterable[Record], effects: list[Effect]) -> Iterable[Record]:
    """Each effect replaces a recorded one, from which it keeps the link to the delivery report, or the answer."""
    unplaced = list(effects)
    for record in records:
        if not isinstance(record, Output | Call) or not is_effect(record):
            yield record
        elif effect := next((it for it in unplaced if destination(it) == destination(record)), None):
            unplaced.remove(effect)
            if isinstance(effect, Output) and isinstance(record, Output):
                yield structs.replace(effect, ticket=record.ticket)
            elif isinstance(effect, Call):
                yield structs.replace(record, request_json=effect.request_json, sent=effect.sent)
    yield from unplaced
