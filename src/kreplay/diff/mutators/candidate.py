"""What a mutator gives: a changed window, a description of the change, and what is needed to judge a failure on it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from kreplay.diff.documents import Edit
from kreplay.diff.editing import Position, Steps
from kreplay.model.records import Snapshot

# The families of variants, as reports name them.
KEEP = "keep the unusual value"
MOVE = "move it"
KIND = "others of its kind"
HISTORY = "change the history"
WORLD = "change the world"

Item = TypeVar("Item")


@dataclass(frozen=True)
class Candidate:
    family: str
    change: str  # the description that reports show
    steps: Steps
    failing_step: int
    snapshot: Snapshot | None = None  # replaces the fixture's snapshot
    changed: Position | None = None  # the message that was changed or added
    carries_unusual_value: bool = False
    moves_unusual_value: bool = False
    removes_a_field: bool = False
    may_be_nonsense: bool = False  # a malformed text, which the service may be right to refuse
    fails_a_dependency: bool = False  # a dependency is down or refuses, so the service may be right to stop
    # Windows with the same change but without the incident. A failure on these has another cause.
    controls: Callable[[], Iterable[Steps]] = tuple
    plausible: bool = False  # the schema or the window suggests that this can happen in production
    edits: tuple[Edit, ...] = ()  # the slots that were set in the changed message or answer
    inserted: int | None = None  # the index of an added step; the steps from there on have moved by one


Stream = Iterator[Candidate]


def interleave(streams: Iterable[Iterator[Item]]) -> Iterator[Item]:
    """The first item of each stream, then the second of each, and so on. No item is made before it is asked for."""
    unfinished = streams
    while unfinished:
        next_round = []
        for stream in unfinished:
            for item in itertools.islice(stream, 1):
                next_round.append(stream)
                yield item
        unfinished = next_round
