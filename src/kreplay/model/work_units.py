"""The tasks and jobs of a thread pool that were under way at either end of a window.

`kreplay.tap.core.units` describes the records that this reads.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Call, Omission, Read, Record, is_effect
from kreplay.tap.core.units import (
    CANCELLED,
    FAILED,
    FIRST_LISTENER,
    IN_TASK,
    IN_THREAD,
    LISTENER_OVERTAKEN,
    OMISSION_KIND,
    OVER,
    SUBMIT,
    SUCCEEDED,
    UNIT,
)

BEGUN_EARLIER = Omission(OMISSION_KIND, "tasks and jobs that began before the window", "a replay does not run them")


def unfinished(fixture: Fixture) -> list[int]:
    """The numbers of the units that were still running when the recording ended."""
    submitted, over = _numbers(fixture.steps, SUBMIT), _numbers(fixture.steps, OVER)
    return sorted(submitted - over) if over else []  # an older tap does not say when a unit is over


def begun_earlier(fixture: Fixture) -> dict[int, list[Record]]:
    """The records of each unit from before the snapshot, and of each that such a unit submits."""
    submitted: set[int] = set()
    found: dict[int, list[Record]] = {}
    for owner, record in _with_owners(fixture.steps if fixture.snapshot else ()):
        if owner is not None and min(owner, FIRST_LISTENER) not in submitted:
            found.setdefault(owner, []).append(record)
        elif (number := _number_in(record, SUBMIT)) is not None:
            submitted.add(number)
        elif isinstance(record, Call) and record.operation == LISTENER_OVERTAKEN:
            submitted.add(FIRST_LISTENER)  # stands for all listeners
    return found


def not_to_compare(fixture: Fixture) -> set[int]:
    """The ids of the records of those earlier units that ended well before the failing step.

    Any other may be a worker that the replay starts anew. And if the failure is an earlier unit's own,
    nothing is left out, since a build must not pass for never having run it.
    """
    if not (earlier := begun_earlier(fixture)) or failed_earlier(fixture):
        return set()
    ended = _numbers(fixture.steps[: max(fixture.header.failing_step, 0)], OVER, SUCCEEDED)
    return {id(record) for number in ended for record in earlier.get(number, ())}


def failed_earlier(fixture: Fixture) -> set[int]:
    """The units from before the snapshot that failed in the failing step."""
    if fixture.snapshot is None or fixture.recorded_steps is not None or fixture.is_segment:
        return set()
    last = fixture.steps[max(fixture.header.failing_step, 0) :]
    failed = {number for number in _numbers(last, OVER, FAILED) if number < FIRST_LISTENER}
    return failed and failed - (_numbers(fixture.steps, SUBMIT) - begun_earlier(fixture).keys())


def shows_in_healthy_steps(fixture: Fixture, units: set[int]) -> bool:
    """Whether each of these earlier units has an output or a write that is compared."""
    owned = _with_owners(fixture.steps[: max(fixture.header.failing_step, 0)])
    return units <= {owner for owner, record in owned if is_effect(record)}


class Handlers(NamedTuple):
    owners: dict[int, int]  # an effect's id → the number of its unit
    settled_steps: int  # so many steps at the start have no failure, and all units that they submitted ended well


def handlers(fixture: Fixture) -> Handlers | None:
    """None unless units made all effects, and those that ended made most, as when each message has its own."""
    steps = fixture.steps[: fixture.recorded_steps]
    effects = [(owner, record) for owner, record in _with_owners(steps) if is_effect(record)]
    owners = {id(effect): owner for owner, effect in effects if owner is not None}
    healthy = steps[: max(fixture.header.failing_step, 0)]
    ended = _numbers(healthy, OVER) - _numbers(steps, OVER, FAILED) - _numbers(steps, OVER, CANCELLED)
    if len(owners) < len(effects) or 2 * sum(owner in ended for owner in owners.values()) <= len(effects):
        return None
    unsettled = (index for index, step in enumerate(healthy) if step.failures or not _numbers([step], SUBMIT) <= ended)
    return Handlers(owners, next(unsettled, len(healthy)))


def _number_in(record: Record, source: str) -> int | None:
    return record.value if type(record) is Read and record.source == source and type(record.value) is int else None


def _numbers(steps: Sequence[Step], source: str, site: str | None = None) -> set[int]:
    reads = (record for step in steps for record in step.records if type(record) is Read)
    found = (_number_in(read, source) for read in reads if site in (None, read.site))
    return {number for number in found if number is not None}


def _with_owners(steps: Sequence[Step]) -> Iterator[tuple[int | None, Record]]:
    for step in steps:
        owner = None
        for record in step.records:
            yield owner, record
            names_an_owner = type(record) is Read and record.site in (IN_TASK, IN_THREAD)
            owner = _number_in(record, UNIT) if names_an_owner else None
