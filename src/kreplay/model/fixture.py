"""A fixture in memory: header, prologue, snapshot and steps. It is immutable; variants share its steps."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from msgspec import Struct, structs

from kreplay.model import records, text
from kreplay.model.records import (
    Effect,
    Failure,
    Header,
    Message,
    Omission,
    Opener,
    Output,
    Poll,
    Process,
    Read,
    Record,
    Snapshot,
    is_effect,
)
from kreplay.model.wire import to_tap
from kreplay.tap.core import wire
from kreplay.tap.core.masking import MASK

_Value = TypeVar("_Value")
PROLOGUE = -1  # as the index of a step
# In the header of an archived segment. A header must name a failure, and `manual` says that the build did not fail.
NO_FAILURE = Failure("manual", message="archived traffic")


class _StepProperty(Generic[_Value]):
    """`cached_property` without the lock that it takes before Python 3.12, which costs more than these do."""

    def __init__(self, compute: Callable[["Step"], _Value]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, step: "Step", owner: object = None) -> _Value:
        value = step.__dict__[self._name] = self._compute(step)
        return value


class Step(Struct, frozen=True, eq=False, dict=True):
    opener: Opener
    records: tuple[Record, ...] = ()

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.opener.messages if type(self.opener) is Poll else ()

    @property
    def weight(self) -> int:
        """How much there is to replay, in messages. A step without any counts as one."""
        return len(self.messages) or 1

    @_StepProperty
    def effects(self) -> list[Effect]:
        found = [record for record in self.records if type(record) is not Read and is_effect(record)]
        return cast("list[Effect]", found)

    @_StepProperty
    def failures(self) -> list[Failure]:
        """Failures that the run survived before the one that this fixture is about."""
        return [record for record in self.records if type(record) is Failure]

    @_StepProperty
    def for_host(self) -> bytes:
        """The step as it is sent to the process that runs the build."""
        return wire.encode([to_tap(self.opener), *map(to_tap, self.records)])

    def with_messages(self, messages: Iterable[Message]) -> "Step":
        assert isinstance(self.opener, Poll)
        return Step(structs.replace(self.opener, messages=tuple(messages)), self.records)


@dataclass(frozen=True, eq=False)
class Fixture:
    header: Header
    process: Process
    prologue: tuple[Record, ...]
    snapshot: Snapshot | None
    steps: tuple[Step, ...]
    id: str = ""  # known once it has been written or read
    recorded_steps: int | None = None  # in a variant: how many steps at the start keep their recorded outputs

    def all_records(self) -> Iterator[Record]:
        """Every record, in the order that gives each its `seq`."""
        yield from (self.header, self.process, *self.prologue)
        if self.snapshot is not None:
            yield self.snapshot
        for step in self.steps:
            yield step.opener
            yield from step.records

    def derive(self, steps: Iterable[Step], failing_step: int, change: str, **parts: Any) -> "Fixture":
        """A fixture made from this one, with other steps. `change` says how, and `parts` replaces further fields."""
        origin = self.id or self.header.origin
        header = structs.replace(self.header, failing_step=failing_step, origin=origin, change=change)
        return replace(self, header=header, steps=tuple(steps), id="", **parts)

    @property
    def failure(self) -> Failure:
        return self.header.failure

    @property
    def is_segment(self) -> bool:
        return self.failure == NO_FAILURE

    @property
    def start(self) -> str:
        return "genesis" if self.snapshot is None else "snapshot"

    @cached_property
    def message_count(self) -> int:
        return sum(len(step.messages) for step in self.steps)

    @cached_property
    def _seqs(self) -> list[int]:
        first = 2 + len(self.prologue) + (self.snapshot is not None)
        return list(itertools.accumulate((1 + len(step.records) for step in self.steps), initial=first))

    def seq_of(self, index: int) -> int:
        """The seq of the record that opens a step. For an index past the last step, the next unused seq."""
        return 0 if index == PROLOGUE else self._seqs[min(index, len(self.steps))]

    def effects_in(self, index: int) -> list[Effect]:
        """The recorded outputs and writes of a step, or of the prologue."""
        if index == PROLOGUE:
            return cast(list[Effect], [record for record in self.prologue if is_effect(record)])
        return self.steps[index].effects

    def at(self, index: int) -> dict[str, Any]:
        """A step's place as JSON: its seq, and the topic, partition and offset of its messages."""
        messages = self.steps[index].messages if 0 <= index < len(self.steps) else ()
        places = [{"topic": it.topic, "partition": it.partition, "offset": it.offset} for it in messages]
        place = places[0] if len(places) == 1 else dict.fromkeys(("topic", "partition", "offset"))
        return {"seq": self.seq_of(index), **place, **({"batch": places} if len(places) > 1 else {})}

    def describe_failure(self, failure: Failure | None = None, index: int | None = None) -> dict[str, Any]:
        """The JSON form of a failure at one of this fixture's steps; by default, of the recorded one."""
        failure, frame = failure or self.failure, (failure or self.failure).frame
        return {
            "kind": failure.kind,
            "type": failure.type,
            "message": failure.message,
            "at": self.at(self.header.failing_step if index is None else index),
            "subject": failure.subject or None,
            "where": frame and f"{frame.file}:{frame.line} in {frame.function}",
        }

    def prepare(self) -> None:
        """Work out now what judging a replay needs, for a caller that would otherwise only wait for the replay."""
        _ = self.omissions, self._seqs, [step.effects for step in self.steps]

    @cached_property
    def gap(self) -> int | None:
        """The index of the first step that lacks records."""
        parts = itertools.chain([self.prologue], (step.records for step in self.steps))
        return next((index for index, part in enumerate(parts, PROLOGUE) if records.Gap in map(type, part)), None)

    @cached_property
    def rare_records(self) -> list[tuple[int, Record]]:
        """All but reads and outputs, each with the index of its step. One pass serves several properties."""
        in_steps = [
            (index, record)
            for index, step in enumerate(self.steps)
            for record in step.records
            if type(record) is not Read and type(record) is not Output
        ]
        return [(PROLOGUE, record) for record in self.prologue] + in_steps

    @cached_property
    def omissions(self) -> list[Omission]:
        found = [record for _, record in self.rare_records if isinstance(record, Omission)]
        headers = (header for step in self.steps for message in step.messages for header in message.headers or ())
        masked = {header.name for header in headers if header.value == MASK.encode()}
        found += [Omission("secret", f"the header {name}", "its value is masked") for name in sorted(masked)]
        return list(dict.fromkeys([*found, *(self.snapshot.omissions if self.snapshot else ())]))

    @cached_property
    def code(self) -> records.Code:
        """Everything that the run reported of its build, as one record."""
        reports = [record for record in self.prologue if isinstance(record, records.Code)]
        files = dict(file for report in reports for file in report.files)
        return records.Code(
            tuple(sorted((name, digest) for name, digest in files.items() if digest)),
            tuple(package for report in reports for package in report.packages),
            tuple(dict.fromkeys(folder for report in reports for folder in report.folders)),
        )

    @property
    def build_digest(self) -> str:
        return digest_of_files(self.code.files)


def is_relative(name: str) -> bool:
    """Whether a recorded file's name stays inside a build."""
    return not name.startswith("/") and ".." not in name.split("/") and "\0" not in name


def digest_of_files(files: Iterable[tuple[str, str]]) -> str:
    listing = "".join(f"{name}\0{digest}\n" for name, digest in sorted(files))
    return hashlib.sha256(text.encode(listing)).hexdigest()[:16]
