"""A variant before it has its number."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kreplay.diff.editing import Position, Steps
from kreplay.model.records import Snapshot


@dataclass(frozen=True)
class Candidate:
    family: str
    change: str  # in words
    steps: Steps
    failing_step: int
    snapshot: Snapshot | None = None  # in place of the fixture's
    changed: Position | None = None  # the message that it changes
    carries_unusual_value: bool = False
    moves_unusual_value: bool = False
    removes_a_field: bool = False
    may_be_nonsense: bool = False  # another odd text, which the service may be right to refuse
    fails_a_dependency: bool = False  # outright, so that stopping may be the right answer
    # The same change without the incident. What the old build does there is not the incident's doing.
    controls: Callable[[], Iterable[Steps]] = tuple


Stream = Iterator[Candidate]
