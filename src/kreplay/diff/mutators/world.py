"""The numbered variants that change the world: the clock, random draws, and what the client and dependencies say."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import structs

from kreplay.diff import editing
from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Position, Steps
from kreplay.diff.mutators.candidate import WORLD, Candidate, Stream, interleave
from kreplay.formats.calls import changed_answers
from kreplay.model.fixture import Step
from kreplay.model.records import Call, Delivery, Message, Read, Record
from kreplay.tap.core.clocks import WALL

DRAWS = ("random", "getrandbits", "urandom")
LATEST_TIME = 1e10  # in seconds since 1970; dates near the end of the calendar cannot be shifted
_HOUR_SECONDS = 3_600
_CLIENT_ERRORS = {3: "UNKNOWN_TOPIC_OR_PART", -195: "_TRANSPORT", 29: "TOPIC_AUTHORIZATION_FAILED", -185: "_TIMED_OUT"}


def _other_times(now: datetime) -> Iterator[tuple[str, datetime]]:
    for hours in (1, 7, 13, 24, 24 * 31):
        yield f"{hours} h later", now + timedelta(hours=hours)
    yield "1 h earlier", now - timedelta(hours=1)
    leap_year = next(year for year in range(now.year + 1, now.year + 9) if year % 4 == 0 and year != 2100)
    yield "on a leap day", now.replace(year=leap_year, month=2, day=29)
    yield "in the last second of a year", now.replace(month=12, day=31, hour=23, minute=59, second=59)
    days = (now + timedelta(days=count) for count in range(366))
    if eve := next((day for day in days if (day + timedelta(days=1)).utcoffset() != day.utcoffset()), None):
        times = (datetime.fromtimestamp(eve.timestamp() + hour * _HOUR_SECONDS, now.tzinfo) for hour in range(27))
        yield "just after the clocks change", next((time for time in times if time.utcoffset() != eve.utcoffset()), eve)


def zone_named(name: str) -> tzinfo:
    """UTC if the name is not known here."""
    try:
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        return timezone.utc


def clock(incident: IncidentAnalysis) -> Stream:
    """The failing step happens at another time. If that step did not read the clock, this would change nothing."""
    steps, last = incident.steps, incident.failing_step
    then = editing.time_at(steps, last)
    if not any(editing.clock_of(record) == WALL for record in steps[last].records) or not 0 < then < LATEST_TIME:
        return
    for words, time in _other_times(datetime.fromtimestamp(then, zone_named(incident.fixture.process.time_zone))):
        seconds = time.timestamp() - then

        changed = editing.replacing(steps, last, editing.shifted(steps[last], seconds, [WALL]))
        yield Candidate(WORLD, f"the failing step happens {words}", changed, last)


def _redrawn(record: Record, fraction: float, salt: object) -> Record:
    if not isinstance(record, Read) or record.source not in DRAWS:
        return record
    seed = repr((salt, record)).encode()
    if isinstance(record.value, bytes):
        return structs.replace(record, value=hashlib.shake_128(seed).digest(len(record.value)))
    if record.source == "random":
        return structs.replace(record, value=fraction)
    return structs.replace(record, value=int.from_bytes(hashlib.sha256(seed).digest()[:7], "big"))


def draws(incident: IncidentAnalysis) -> Stream:
    """The failing step's random draws have other values."""
    step, last = incident.steps[incident.failing_step], incident.failing_step
    if any(isinstance(record, Read) and record.source in DRAWS for record in step.records):
        for number, fraction in enumerate((0.0, 0.999999, 0.5, 0.03, 0.97), 1):
            records = tuple(_redrawn(record, fraction, (number, nth)) for nth, record in enumerate(step.records))
            changed = editing.replacing(incident.steps, last, Step(step.opener, records))
            words = f"the failing step draws other random values (set {number})"
            yield Candidate(WORLD, words, changed, last)


def client_errors(steps: Steps, failing_step: int) -> Stream:
    """If a poll or a delivery report of the failing step carried an error, it carries each other likely error."""
    step = steps[failing_step]

    def with_error(item: Any, code: int, name: str) -> Any:
        is_error = isinstance(item, Message | Delivery) and "$kafka_error" in (item.error_json or "")
        error = json.dumps({"$kafka_error": [code, name, False, False, False]})
        return structs.replace(item, error_json=error) if is_error else item

    for code, name in _CLIENT_ERRORS.items():
        changed = Step(step.opener, tuple(with_error(record, code, name) for record in step.records))
        if step.messages:
            changed = changed.with_messages(with_error(message, code, name) for message in step.messages)
        if (changed.opener, changed.records) != (step.opener, step.records):
            window = editing.replacing(steps, failing_step, changed)
            yield Candidate(WORLD, f"the client reports {name} instead", window, failing_step, fails_a_dependency=True)


def with_call(steps: Steps, at: Position, call: Call) -> Steps:
    """The window with another call in place of the step's `at.nth` record."""
    step = steps[at.step]
    records = (*step.records[: at.nth], call, *step.records[at.nth + 1 :])
    return editing.replacing(steps, at.step, Step(step.opener, records))


def other_answers(steps: Steps, failing_step: int, calls: Iterable[tuple[Position, Call, Sequence[Call]]]) -> Stream:
    """Each call gets the other answers that its dependency can give. It comes with the window's calls like it."""

    def of(at: Position, call: Call, others: Sequence[Call]) -> Stream:
        for changed in changed_answers(call, others):
            words = f"answer to {call.seam} {call.operation}: {changed.words}"
            window = with_call(steps, at, changed.call)
            yield Candidate(WORLD, words, window, failing_step, fails_a_dependency=changed.outright)

    return interleave(of(*call) for call in calls)


def answers(incident: IncidentAnalysis) -> Stream:
    calls = ((at, call, incident.calls_like(call)) for at, call in incident.last_calls)
    return other_answers(incident.steps, incident.failing_step, calls)
