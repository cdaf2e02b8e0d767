"""The family that changes the world: the clock, the random draws, and what the client and dependencies say."""

import hashlib
import json
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Steps
from kreplay.diff.mutators.answers import changed_answers
from kreplay.diff.mutators.candidate import Candidate, Stream
from kreplay.diff.mutators.values import interleave
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Delivery, Message, Read, Record
from kreplay.tap.replay.reads import WALL

WORLD = "change the world"
_HOUR = 3_600
_CLIENT_ERRORS = {3: "UNKNOWN_TOPIC_OR_PART", -195: "_TRANSPORT", 29: "TOPIC_AUTHORIZATION_FAILED", -185: "_TIMED_OUT"}
_DRAWS = ("random", "getrandbits", "urandom")


def _moments(now: datetime) -> Iterator[tuple[str, datetime]]:
    for hours in (1, 7, 13, 24, 24 * 31):
        yield f"{hours} h later", now + timedelta(hours=hours)
    yield "1 h earlier", now - timedelta(hours=1)
    leap_year = next(year for year in range(now.year + 1, now.year + 9) if year % 4 == 0 and year != 2100)
    yield "on a leap day", now.replace(year=leap_year, month=2, day=29)
    yield "in the last second of a year", now.replace(month=12, day=31, hour=23, minute=59, second=59)
    days = (now + timedelta(days=count) for count in range(366))
    if day := next((day for day in days if (day + timedelta(days=1)).utcoffset() != day.utcoffset()), None):
        hours_on = (datetime.fromtimestamp(day.timestamp() + hour * _HOUR, now.tzinfo) for hour in range(27))
        yield "just after the clocks change", next((it for it in hours_on if it.utcoffset() != day.utcoffset()), day)


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        return timezone.utc


def clock(scene: IncidentAnalysis) -> Stream:
    """Only where the failing step read the time; elsewhere these would be the incident over again."""
    steps, last = scene.steps, scene.failing_step
    then = editing.time_at(steps, last)
    if not any(editing.clock_of(record) == WALL for record in steps[last].records) or not 0 < then < 1e10:
        return
    for words, moment in _moments(datetime.fromtimestamp(then, _zone(scene.fixture.process.time_zone))):
        seconds = moment.timestamp() - then

        def controls(seconds: float = seconds) -> Iterator[Steps]:
            for at in scene.healthy[-1:]:
                yield (*steps[: at.step], editing.shifted(steps[at.step], seconds, [WALL]))

        changed = editing.replacing(steps, last, editing.shifted(steps[last], seconds, [WALL]))
        yield Candidate(WORLD, f"the failing step happens {words}", changed, last, controls=controls)


def _redrawn(record: Record, fraction: float, salt: object) -> Record:
    if not isinstance(record, Read) or record.source not in _DRAWS:
        return record
    if isinstance(record.value, bytes):
        return structs.replace(record, value=hashlib.shake_128(repr((salt, record)).encode()).digest(len(record.value)))
    if record.source == "random":
        return structs.replace(record, value=fraction)
    return structs.replace(
        record, value=int.from_bytes(hashlib.sha256(repr((salt, record)).encode()).digest()[:7], "big")
    )


def draws(scene: IncidentAnalysis) -> Stream:
    step, last = scene.steps[scene.failing_step], scene.failing_step
    if any(isinstance(record, Read) and record.source in _DRAWS for record in step.records):
        for number, fraction in enumerate((0.0, 0.999999, 0.5, 0.03, 0.97), 1):
            records = tuple(_redrawn(record, fraction, (number, nth)) for nth, record in enumerate(step.records))
            changed = editing.replacing(scene.steps, last, Step(step.opener, records))
            yield Candidate(WORLD, f"the failing step draws other random values (set {number})", changed, last)


def client_errors(scene: IncidentAnalysis) -> Stream:
    """Where the client reported an error in the failing step, the others that it might as well have."""
    step, last = scene.steps[scene.failing_step], scene.failing_step

    def other(item: Any, code: int, name: str) -> Any:
        is_error = isinstance(item, Message | Delivery) and "$kafka_error" in (item.error_json or "")
        error = json.dumps({"$kafka_error": [code, name, False, False, False]})
        return structs.replace(item, error_json=error) if is_error else item

    for code, name in _CLIENT_ERRORS.items():
        changed = Step(step.opener, tuple(other(record, code, name) for record in step.records))
        if step.messages:
            changed = changed.with_messages(other(message, code, name) for message in step.messages)
        steps = editing.replacing(scene.steps, last, changed)
        yield Candidate(WORLD, f"the client reports {name} instead", steps, last, fails_a_dependency=True)


def answers(scene: IncidentAnalysis) -> Stream:
    def of(at: editing.Position, call: Call) -> Stream:
        for changed in changed_answers(call, scene.calls_like(call)):
            steps, words = scene.with_call(at, changed.call), f"answer to {call.seam} {call.operation}: {changed.words}"
            yield Candidate(WORLD, words, steps, scene.failing_step, fails_a_dependency=changed.outright)

    return interleave(of(at, call) for at, call in scene.last_calls)
