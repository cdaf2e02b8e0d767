"""The tasks and jobs of a thread pool that were under way at either end of a window.

`kreplay.tap.core.units` describes the records that this reads.
"""

from collections.abc import Iterator, Sequence

from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Omission, Read, Record, is_effect
from kreplay.tap.core.units import FAILED, FIRST_LISTENER, IN_TASK, IN_THREAD, OMISSION_KIND, OVER, SUBMIT, UNIT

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
        if owner is not None and owner < FIRST_LISTENER and owner not in submitted:
            found.setdefault(owner, []).append(record)
        elif (number := _number_in(record, SUBMIT)) is not None:
            submitted.add(number)
    return found


def not_to_compare(fixture: Fixture) -> set[int]:
    """The ids of the records of those earlier units that ended within the window.

    One that lives on may be a worker that the replay starts anew. And if the failure is an earlier unit's own,
    nothing is left out, since a build must not pass for never having run it.
    """
    if not (earlier := begun_earlier(fixture)) or failed_earlier(fixture):
        return set()
    return {id(record) for number in _numbers(fixture.steps, OVER) for record in earlier.get(number, ())}


def failed_earlier(fixture: Fixture) -> set[int]:
    """The units from before the snapshot that failed in the failing step."""
    if fixture.snapshot is None or fixture.recorded_steps is not None or fixture.is_segment:
        return set()
    last = (record for step in fixture.steps[max(fixture.header.failing_step, 0) :] for record in step.records)
    numbers = (_number_in(record, OVER) for record in last if type(record) is Read and record.site == FAILED)
    failed = {number for number in numbers if number is not None and number < FIRST_LISTENER}
    return failed and failed - (_numbers(fixture.steps, SUBMIT) - begun_earlier(fixture).keys())


def shows_in_healthy_steps(fixture: Fixture, units: set[int]) -> bool:
    """Whether each of these earlier units has an output or a write that is compared."""
    owned = _with_owners(fixture.steps[: max(fixture.header.failing_step, 0)])
    return units <= {owner for owner, record in owned if is_effect(record)}


def _number_in(record: Record, source: str) -> int | None:
    return record.value if type(record) is Read and record.source == source and type(record.value) is int else None


def _numbers(steps: Sequence[Step], source: str) -> set[int]:
    found = (_number_in(record, source) for step in steps for record in step.records)
    return {number for number in found if number is not None}


def _with_owners(steps: Sequence[Step]) -> Iterator[tuple[int | None, Record]]:
    for step in steps:
        owner = None
        for record in step.records:
            yield owner, record
            names_an_owner = type(record) is Read and record.site in (IN_TASK, IN_THREAD)
            owner = _number_in(record, UNIT) if names_an_owner else None
