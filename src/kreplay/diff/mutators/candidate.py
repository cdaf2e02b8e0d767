"""What a mutator gives: a changed window, and a description of the change."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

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
    fails_a_dependency: bool = False  # a dependency is down or refuses, so the service may be right to stop
    fails_for_good: bool = False  # and no retry could help, so stopping is right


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
