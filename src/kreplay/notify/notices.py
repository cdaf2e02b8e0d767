"""What a webhook is told.

Each field is chosen by name, and is an id, a number, or a name from the service's code or configuration. Free text may
quote a payload, so there is none: no error message, traceback, difference or trigger's reason.
"""

from typing import Any, Literal

from msgspec import Struct

from kreplay.model import failures
from kreplay.model.fixture import Fixture
from kreplay.model.payloads import printable, shorten
from kreplay.model.verdicts import MEANINGS, PASSING
from kreplay.storage.store.incidents import iso_time

Event = Literal["incident", "verdict"]
_NAME_CHARACTERS = 250


class Notice(Struct, frozen=True, kw_only=True):
    """Its JSON is the body of the request."""

    format: int = 1
    event: Event
    id: str  # the same in every process, so that a receiver can drop a repeat
    time: str
    service: str
    fixture: str
    url: str | None  # its page in Studio
    incident: "IncidentFacts | None" = None
    replay: "ReplayFacts | None" = None


class IncidentFacts(Struct, frozen=True):
    id: str
    kind: str
    type: str | None
    subject: str | None
    where: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    replayable: bool


class ReplayFacts(Struct, frozen=True):
    id: str
    build: str | None
    baseline_build: str | None
    verdict: str
    text: str
    meaning: str
    passed: bool
    unchecked: int  # how many things the report lists as not checked
    unknown_fields: int  # how many of the trigger's fields were ignored


def _name(text: str | None) -> str | None:
    return shorten(printable(text), _NAME_CHARACTERS) if text else None


def _link(studio_url: str | None, page: str) -> str | None:
    return f"{studio_url}/{page}" if studio_url else None


def of_incident(fixture: Fixture, studio_url: str | None) -> Notice:
    """`fixture` is the incident's first."""
    incident, failure = failures.signature(fixture.process.service, fixture.failure), fixture.describe_failure()
    at = failure["at"].get("batch", [failure["at"]])[0]
    facts = IncidentFacts(
        id=incident,
        kind=failure["kind"],
        type=_name(failure["type"]),
        subject=_name(failure["subject"]),
        where=_name(failure["where"]),
        topic=_name(at["topic"]),
        partition=at["partition"],
        offset=at["offset"],
        replayable=fixture.gap is None,
    )
    return Notice(
        event="incident",
        id=f"incident-{incident}",
        time=iso_time(fixture.header.time),
        service=_name(fixture.process.service) or "",
        fixture=fixture.id,
        url=_link(studio_url, f"fixtures/{fixture.id}"),
        incident=facts,
    )


def of_result(result: dict[str, Any], fixture_id: str, studio_url: str | None) -> Notice:
    """`result` has a verdict, or the error that ended a replay."""
    verdict, error = result["verdict"], result.get("error")
    replay_id = result["failed_replay"] if error else result["replay_id"]
    facts = ReplayFacts(
        id=replay_id,
        build=_name(result["build"]),
        baseline_build=_name(result.get("baseline_build")),
        verdict=verdict,
        text=_name(f"error: {error['code']}" if error else result["text"]) or verdict,
        meaning=MEANINGS.get(verdict, "the replay ended with no verdict"),
        passed=verdict in PASSING,
        unchecked=len(result.get("unchecked", ())),
        unknown_fields=len(result.get("unknown_fields", ())),
    )
    return Notice(
        event="verdict",
        id=f"{'error' if error else 'verdict'}-{replay_id}",
        time=result["time"],
        service=_name(result["service"]) or "",
        fixture=fixture_id,
        url=_link(studio_url, f"replays/{replay_id}"),
        replay=facts,
    )
