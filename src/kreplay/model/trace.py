"""What a build did in one replay, step by step, built from the events that the tap reports."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from kreplay.model import failures, fast_wire
from kreplay.model.borrowing import BorrowedAnswer
from kreplay.model.fixture import PROLOGUE
from kreplay.model.records import Call, Effect, Failure, Omission, Output
from kreplay.model.text import well_formed
from kreplay.model.wire import from_tap
from kreplay.tap.core import wire

_STEP_ENDS = wire.STEP, wire.FINISHED
_BORROWED = tuple[str, bytes | None, str, bytes | None, str]


class Played(msgspec.Struct, gc=False):
    """What the build did in one step."""

    effects: list[Effect] = []
    calls: list[Call] = []  # the ones that are not effects
    failures: list[Failure] = []
    logged: bool = False
    cpu_seconds: float = 0.0


@dataclass
class Trace:
    # The prologue, each step that was begun, and, once `finished`, the empty polls after the last.
    played: list[Played] = field(default_factory=lambda: [Played()])
    started: bool = False  # the build reached its first poll
    effects_before_start: int | None = None  # how many of the prologue's effects came before that
    finished: bool = False
    incomplete: str | None = None  # what the build asked for and the recording lacks
    stopped: bool = False  # by the sandbox; whatever the build did after that is no evidence
    exited: bool = False  # with status 0, before the replay was over
    blocked: list[str] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)
    borrowed: list[BorrowedAnswer] = field(default_factory=list)  # not reported for variants
    improvised_reads: int = 0
    log: str = ""
    arcs: frozenset[int] | None = None  # None unless coverage was asked for, and the host's tap can measure it

    @property
    def last_step(self) -> int:
        return len(self.played) - 2

    def step(self, index: int) -> Played:
        return self.played[index + 1] if index <= self.last_step else Played()

    @property
    def effects(self) -> list[Effect]:
        return [effect for played in self.played for effect in played.effects]

    @property
    def failures(self) -> list[tuple[int, list[Failure]]]:
        return [(index, played.failures) for index, played in enumerate(self.played, PROLOGUE) if played.failures]

    def continued(self, events: Iterable[bytes]) -> "Trace":
        """A copy, with more events."""
        trace = replace(self, played=[*self.played], blocked=[*self.blocked], omissions=[*self.omissions])
        trace.borrowed = [*self.borrowed]
        trace.extend(events)
        return trace

    def extend(self, events: Iterable[bytes]) -> None:
        """Adds events, which may come in pieces of any size. Raises WireError."""
        step, marks = self._copy_step(len(self.played) - 1), None
        try:
            for event in fast_wire.decode_pieces(events):
                if self.stopped:
                    break
                if type(event) is Output:
                    step.effects.append(event)
                elif type(event) is Call:
                    self._take_record(event)
                elif event[0] in _STEP_ENDS:
                    if marks is not None:
                        step.logged, step.cpu_seconds = event[1] > marks[1], event[2] - marks[2]
                    marks, self.finished = event, event[0] == wire.FINISHED
                    self.played.append(step := Played())
                else:
                    self._take(event)
                    step = self.played[-1]
        except (TypeError, LookupError) as error:
            raise wire.WireError("a malformed event") from error

    def _copy_step(self, position: int) -> Played:
        """Copies a step before it is changed, since the trace that this one continues shares its steps."""
        shared = self.played[position]
        own = Played([*shared.effects], [*shared.calls], [*shared.failures], shared.logged, shared.cpu_seconds)
        self.played[position] = own
        return own

    def _take(self, event: Any) -> None:
        match event[0]:
            case wire.STARTED:
                self.started, self.effects_before_start = True, len(self.played[0].effects)
            case wire.INCOMPLETE:
                self.incomplete = well_formed(str(event[1]))
            case wire.BLOCKED:
                self.blocked.append(well_formed(str(event[1])))
            case wire.STOPPED:
                self.stopped = True
                self.blocked.append(well_formed(str(event[1])))
                self.incomplete = None if self.finished else f"{self.blocked[-1]}, which kreplay does not record"
            case wire.BORROWED:
                self._take_borrowed(*event[1:])
            case wire.IMPROVISED:
                self.improvised_reads += 1
            case wire.ARCS:
                self.arcs = frozenset(memoryview(event[1]).cast("Q"))
            case wire.AT:
                if isinstance(failure := from_tap(event[2]), Failure):
                    self._copy_step(event[1]).failures.append(failure)
            case _:
                self._take_record(from_tap(event))

    def _take_borrowed(self, seam: str, operation: str, *rest: Any) -> None:
        try:
            request, sent, its_request, its_sent, reason = msgspec.convert(rest, _BORROWED, builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            raise wire.WireError("a malformed event") from error
        asked = well_formed(Call(str(seam), str(operation), request, sent=sent))
        recorded = well_formed(Call(asked.seam, asked.operation, its_request, sent=its_sent))
        self.borrowed.append(BorrowedAnswer(self.last_step, len(self.played[-1].failures), asked, recorded, reason))

    def _take_record(self, record: object) -> None:
        played = self.played[-1]
        if isinstance(record, Output) or (isinstance(record, Call) and record.effect):
            played.effects.append(record)
        elif isinstance(record, Call):
            played.calls.append(record)
        elif isinstance(record, Failure):
            played.failures.append(record)
        elif isinstance(record, Omission):
            self.omissions.append(record)

    def end(self, exit_code: int, failure: Failure | None = None) -> None:
        """Note how the host's process ended: `failure` when a signal ended it."""
        last = self.played[-1]
        if self.stopped:
            return
        if failure is not None:
            last.failures.append(failure)
        elif exit_code and not last.failures:
            last.failures.append(failures.exited(exit_code))
        elif not self.finished and self.incomplete is None and not last.failures:
            self.exited = True
