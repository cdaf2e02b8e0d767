"""Replay jobs as data: what is fixed when a job is created, and the states that it goes through.

A replay job is a replay that is kept in the store, with its reason, its history and its result. Users and stored JSON
call it simply a "replay". The field names here are stored, so they must not change.
"""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from kreplay.model.errors import KreplayError
from kreplay.model.scorecards import OwnMetric

State = Literal["ready", "queued", "running", "comparing", "completed", "failed", "cancelled"]
Move = Literal["submit", "start", "take_over", "compare", "complete", "fail", "cancel"]

# For each state: the moves that are allowed from it, and the state that each leads to.
MOVES: dict[State, dict[Move, State]] = {
    "ready": {"submit": "queued", "cancel": "cancelled"},
    "queued": {"start": "running", "fail": "failed", "cancel": "cancelled"},
    "running": {"compare": "comparing", "take_over": "running", "fail": "failed", "cancel": "cancelled"},
    "comparing": {"complete": "completed", "take_over": "running", "fail": "failed", "cancel": "cancelled"},
    "completed": {},
    "failed": {"submit": "queued"},  # a retry
    "cancelled": {},
}
ACTIVE_STATES: tuple[State, ...] = ("queued", "running", "comparing")
# The version of the judging rules. Raise it when the same fixture, builds and rules could get a different verdict or
# scorecard than before.
EVALUATOR = 2


class Conflict(KreplayError):
    """The request does not fit the job's current state."""

    code, exit_status = "conflict", 2


class ConfigurationChanged(Conflict):
    """A build, or the version of the judging rules, is no longer what it was when the job was created."""

    code = "configuration_changed"


def digest_of(*parts: object) -> str:
    """A stable id of 20 hex digits for any JSON-encodable values."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


class FrozenBuild(Struct, frozen=True):
    """A build, with the digest that its files had when the job was created."""

    name: str
    digest: str


class Configuration(Struct, frozen=True):
    """Everything that decides a result. Every attempt at a job runs with exactly this."""

    fixture: str
    build: FrozenBuild
    baseline_build: FrozenBuild | None
    rules: tuple[str, ...]
    metrics: tuple[OwnMetric, ...]
    compare_to: str
    evaluator: int

    @property
    def builds(self) -> list[FrozenBuild]:
        return [build for build in (self.build, self.baseline_build) if build is not None]

    @property
    def hash(self) -> str:
        return digest_of(self)


class JobSpec(Struct, frozen=True):
    """What was asked for, by whom and why. It is written once."""

    replay_id: str
    fixture: str
    service: str
    configuration: Configuration
    configuration_hash: str
    created: str
    actor: str
    reason: str | None
    idempotency_key: str | None
    metadata: dict[str, str]
    scorecard: str | None  # the name under which later jobs can compare with this job's scorecard
    parent: str | None  # the job that this one follows up
    format: int = 1


class Event(Struct, frozen=True):
    """One change of state: the move that was made, and the state that it led to."""

    fixture: str
    move: Move
    state: State
    time: str
    actor: str
    error: dict[str, str] | None = None
    format: int = 1


class ReplayJob(Struct, frozen=True):
    """A job and its history. Its state is that of its last event."""

    spec: JobSpec
    events: tuple[Event, ...] = ()

    @property
    def id(self) -> str:
        return self.spec.replay_id

    @property
    def state(self) -> State:
        return self.events[-1].state if self.events else "ready"

    @property
    def attempts(self) -> int:
        return sum(event.state == "running" for event in self.events)

    @property
    def error(self) -> dict[str, str] | None:
        """Why the job failed, if its state is `failed`."""
        return self.events[-1].error if self.events else None

    def can(self, move: Move) -> bool:
        return move in MOVES[self.state]

    def after(self, move: Move) -> State:
        """The state that `move` would lead to. Raises Conflict if the move is not allowed."""
        if not self.can(move):
            hint = (
                "Create a new replay." if not MOVES[self.state] else f"What you can do: {', '.join(MOVES[self.state])}."
            )
            raise Conflict(f"cannot {move} replay {self.id}, which is {self.state}", hint)
        return MOVES[self.state][move]

    def as_json(self) -> dict[str, Any]:
        configuration = self.spec.configuration
        return {
            **msgspec.to_builtins(self.spec),
            "build": configuration.build.name,
            "baseline_build": configuration.baseline_build and configuration.baseline_build.name,
            "state": self.state,
            "attempts": self.attempts,
            "error": self.error,
            "events": msgspec.to_builtins(list(self.events)),
        }
