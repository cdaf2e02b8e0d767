"""The tasks and jobs of a thread pool that were under way at either end of a window.

`kreplay.tap.core.units` describes the records that this reads.
"""

from collections.abc import Iterator, Sequence

from kreplay.model.fixture import Fixture, Step
from kreplay.model.records import Omission, Read, Record
from kreplay.tap.core.units import FIRST_LISTENER, IN_TASK, IN_THREAD, OMISSION_KIND, OVER, SUBMIT, UNIT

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

    One that lives on may be a worker that the replay starts anew. And if the failure may be an earlier unit's own,
    nothing is left out, since a build must not pass for never having run it.
    """
    if not (earlier := begun_earlier(fixture)) or may_have_failed_in_earlier_unit(fixture):
        return set()
    return {id(record) for number in _numbers(fixture.steps, OVER) for record in earlier.get(number, ())}


def may_have_failed_in_earlier_unit(fixture: Fixture) -> bool:
    ended = _numbers(fixture.steps[max(fixture.header.failing_step, 0) :], OVER)
    if fixture.snapshot is None or fixture.recorded_steps is not None or not ended:
        return False
    return not ended <= _numbers(fixture.steps, SUBMIT) - begun_earlier(fixture).keys()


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
