"""What the controller and a host say to each other over their `channel`.

    host        the names of the sandbox layers that are in force
    controller  Setup
    host        the build's files and packages (`build.describe_environment`)
    controller  Plan, or None to leave the latest checkpoint     } repeated
    host        Answer, which holds the events of that plan      }

A plan with `more_steps` begins while the controller is still reading the fixture. The other steps follow through a
`step_feed`. Only a host on the controller's machine gets such a plan, and its tap is the controller's own.

The tap in a service's image may be older or newer than the controller. So `Setup` and `Plan` travel as dicts: a
reader ignores keys that it does not know, and a new field needs a default. A host sends a new kind of event only when
it is asked to, or when the controller's `Trace` can skip it.
"""

from __future__ import annotations

import marshal
import signal
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from . import limits, wire
from .recorded import Call
from .wire import Record

HANG_SIGNAL = signal.SIGPROF  # a build that has hung is ended with this signal
STEPS_SEARCHED = 2_000  # how far a host looks ahead, for a delivery report or an answer that the build waits for early
_CHECKPOINT_KEY = "hold"  # what the first release called `Plan.checkpoint`


class RecordedProcess(TypedDict):
    """The fields of `kreplay.model.records.Process` that a host uses."""

    started: float
    uptime: float
    dead_letter: list[str]
    packages: list[str]
    unmasked: list[str]
    lineage: list[tuple[str, int]]


class ProbeSettings(TypedDict, total=False):
    """What to look at while the build runs; see `tap/replay/debug`."""

    kind: str  # "pdb", "editor", "state" or "invariants"
    step: int | None  # the index of the step to stop before, or whose state to list
    debugpy: str  # the folder that holds the controller's debugpy
    matching: str  # list only the paths that contain this
    most: int  # list no more values than this


class Setup(NamedTuple):
    """What stays the same for all plans of a host."""

    root: str  # the build's folder
    scratch: str
    process: RecordedProcess
    prologue: list[Record]
    files: list[str]  # the build's files that the recorded run used
    environment: dict[str, str]  # variables that the user set
    hang_after: float
    probe: ProbeSettings | None = None
    approximate: bool = False  # the fixture was captured from a topic, so it does not know the service's clients
    coverage: bool = False
    answers: Sequence[Record] = ()  # the fields of each `supplied.SuppliedAnswer`
    failure_kind: str = ""  # of the recorded incident
    threaded: bool = False  # more than one thread or task polled, produced or wrote

    def to_wire(self) -> Mapping[str, object]:
        return self._asdict()

    @classmethod
    def from_wire(cls, data: bytes) -> Setup:
        fields = marshal.loads(data)  # safe here: the controller wrote these bytes itself, from validated records
        return cls(**{name: fields[name] for name in cls._fields if name in fields})


class Plan(NamedTuple):
    """One play: what comes after the latest checkpoint, and what a step may use."""

    snapshot: tuple[int, str] | None  # the consumer that was about to poll, and the state as JSON
    steps: list[bytes]  # each is an encoded list of records
    step_seconds: float
    cpu_seconds: float = 0  # 0 for no limit beside `step_seconds`
    memory_bytes: int = limits.REPLAY_MEMORY_BYTES
    checkpoint: bool = False  # after the last step, stand still so that later plans can go on from there
    preview: Sequence[bytes] = ()  # steps after the checkpoint, in which to look ahead
    pipelined: bool = False  # the service's handlers ran behind its polls
    unfinished: Sequence[int] = ()  # if so, the units of work that the end of the recording cut off
    variant: bool = False
    cover_from: int | None = None  # the index of the step from which arcs are measured
    save_before: Sequence[int] = ()  # indexes of the steps before which to report a resume point
    stop_when_saved: bool = False
    resume: bytes | None = None  # a resume point, which takes the place of the snapshot and of the steps before it
    more_steps: int | None = None  # the descriptor of a feed; `steps` then holds at least STEPS_SEARCHED

    def to_wire(self) -> Mapping[str, object]:
        fields = self._asdict()
        fields[_CHECKPOINT_KEY] = fields.pop("checkpoint")
        return fields

    @classmethod
    def from_wire(cls, data: bytes) -> Plan | None:
        """None asks the host to leave its latest checkpoint."""
        if (fields := marshal.loads(data)) is None:
            return None
        fields["checkpoint"] = fields[_CHECKPOINT_KEY]
        return cls(**{name: fields[name] for name in cls._fields if name in fields})


class Answer(NamedTuple):
    """How a plan went. It travels as a plain tuple, so it can never get another field."""

    checkpointed: bool
    status: int  # as from `waitpid`; 0 at a checkpoint
    events: bytes  # encoded, one after the other
    stacks: bytes  # faulthandler's dump, after a fatal signal or a hang
    log: bytes  # the end of what the build printed


# Events. The build's outputs, calls, failures and omissions are events too, made with `records`.
# `seccomp_listener.py` cannot import this module, and writes BLOCKED and STOPPED itself.


def started() -> Record:
    """The build has reached its first poll."""
    return (wire.STARTED,)


def step_began(logged_bytes: int, cpu_seconds: float) -> Record:
    """Both figures are totals so far."""
    return wire.STEP, logged_bytes, cpu_seconds


def finished(logged_bytes: int, cpu_seconds: float) -> Record:
    """The build has polled again after the last step."""
    return wire.FINISHED, logged_bytes, cpu_seconds


def incomplete(needed: str) -> Record:
    return wire.INCOMPLETE, needed


def blocked(what: str) -> Record:
    return wire.BLOCKED, what


def improvised(source: str) -> Record:
    """The build read a clock or drew at random, and the recording had no value for it."""
    return wire.IMPROVISED, source


def late_failure(step_number: int, failure: Record) -> Record:
    """A failure that came to light after its step."""
    return wire.AT, step_number, failure


def borrowed(asked: Call, source: Call, reason: str) -> Record:
    """A call got the answer that was recorded for another."""
    return wire.BORROWED, *asked.key, source.request, source.sent, reason


def arcs(packed: bytes) -> Record:
    return wire.ARCS, packed


def resume_point(step_index: int, state_digest: bytes, data: bytes) -> Record:
    """`data` is for `Plan.resume`."""
    return wire.RESUME_POINT, step_index, state_digest, data


def resumed() -> Record:
    """The first event of a play that went on from `Plan.resume`. The events of its start-up are dropped."""
    return (wire.RESUMED,)
