"""The life of a replay: what is frozen when it is made, and the moves that it can make from each state."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from kreplay.model.errors import KreplayError
from kreplay.model.scorecards import OwnMetric

State = Literal["ready", "queued", "running", "comparing", "completed", "failed", "cancelled"]
Move = Literal["submit", "start", "take_over", "compare", "complete", "fail", "cancel"]

MOVES: dict[State, dict[Move, State]] = {
    "ready": {"submit": "queued", "cancel": "cancelled"},
    "queued": {"start": "running", "fail": "failed", "cancel": "cancelled"},
    "running": {"compare": "comparing", "take_over": "running", "fail": "failed", "cancel": "cancelled"},
    "comparing": {"complete": "completed", "take_over": "running", "fail": "failed", "cancel": "cancelled"},
    "completed": {},
    "failed": {"submit": "queued"},  # a retry
    "cancelled": {},
}
UNDER_WAY: tuple[State, ...] = ("queued", "running", "comparing")
# Rises when the same fixture, builds and rules could get another verdict or scorecard than before.
EVALUATOR = 1


class Conflict(KreplayError):
    code, exit_status = "conflict", 2


class ConfigurationChanged(Conflict):
    code = "configuration_changed"


def identify(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:20]


class FrozenBuild(Struct, frozen=True):
    name: str
    digest: str


class Configuration(Struct, frozen=True):
    """All that decides a result. Every attempt runs with this and nothing else."""

    fixture: str
    build: FrozenBuild
    baseline_build: FrozenBuild | None
    rules: tuple[str, ...]
    metrics: tuple[OwnMetric, ...]
    compare_to: str
    evaluator: int

    @property
    def builds(self) -> list[FrozenBuild]:
        return [it for it in (self.build, self.baseline_build) if it is not None]

    @property
    def hash(self) -> str:
        return identify(self)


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
    scorecard: str | None  # the name for its scorecard
    parent: str | None  # the replay that this one follows up
    format: int = 1


class Event(Struct, frozen=True):
    fixture: str
    move: Move
    state: State
    time: str
    actor: str
    error: dict[str, str] | None = None
    format: int = 1


class Replay(Struct, frozen=True):
    charter: JobSpec
    events: tuple[Event, ...] = ()

    @property
    def id(self) -> str:
        return self.charter.replay_id

    @property
    def state(self) -> State:
        return self.events[-1].state if self.events else "ready"

    @property
    def attempts(self) -> int:
        return sum(event.state == "running" for event in self.events)

    def can(self, move: Move) -> bool:
        return move in MOVES[self.state]

    def after(self, move: Move) -> State:
        if not self.can(move):
            hint = "Create a new replay." if not MOVES[self.state] else f"It can: {', '.join(MOVES[self.state])}."
            raise Conflict(f"cannot {move} replay {self.id}, which is {self.state}", hint)
        return MOVES[self.state][move]

    def as_json(self) -> dict[str, Any]:
        configuration = self.charter.configuration
        return {
            **msgspec.to_builtins(self.charter),
            "build": configuration.build.name,
            "baseline_build": configuration.baseline_build and configuration.baseline_build.name,
            "state": self.state,
            "attempts": self.attempts,
            "error": self.events[-1].error if self.events else None,
            "events": msgspec.to_builtins(list(self.events)),
        }
