"""The messages on kreplay's two topics: triggers, which ask for a replay, and results."""

from typing import Annotated

from msgspec import Meta, Struct

from kreplay.model.scorecards import PRIMARY

TRIGGERS_TOPIC, RESULTS_TOPIC = "kreplay.triggers", "kreplay.results"
RECORDED_BUILD = "recorded"  # in a trigger: whichever configured build the fixture was recorded from
AVRO_FIELDS = ("fixture", "build", "idempotency_key", "reason", "baseline_build")
Short = Annotated[str, Meta(max_length=200)]


class Trigger(Struct, frozen=True, omit_defaults=True):
    """A request for a replay. It names a fixture and configured builds, never a command or a URL."""

    fixture: str
    build: str
    idempotency_key: str | None = None
    reason: str | None = None
    baseline_build: str | None = None
    # The rest travels in JSON only: another field would change the Avro schema's fingerprint.
    actor: Short | None = None
    metadata: Annotated[dict[Short, Annotated[str, Meta(max_length=1000)]], Meta(max_length=32)] = {}
    allow: Annotated[tuple[Short, ...], Meta(max_length=100)] = ()
    metrics: Annotated[tuple[Short, ...], Meta(max_length=32)] = ()
    compare_to: Short = PRIMARY
    scorecard: Short | None = None
    parent: Short | None = None
    replay_id: Short | None = None  # in the trigger that submits a replay

    @classmethod
    def for_incident(cls, fixture: str, build: str = RECORDED_BUILD) -> "Trigger":
        return cls(fixture, build, f"incident-{fixture}", "a new incident")


class Result(Struct, frozen=True):
    """A result as Avro. The JSON form has these fields and all those of the report beside them."""

    replay_id: str
    fixture: str | None
    build: str | None
    idempotency_key: str | None
    verdict: str
    text: str
    json: str
