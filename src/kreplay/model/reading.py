"""Groups a fixture's records into steps as they are decoded, so that a replay can begin before the file's end."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import cast

from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import PROLOGUE, Fixture, Step
from kreplay.model.records import Header, Opener, Output, Poll, Process, Read, Record, Snapshot, opens_step

_HINT = "Fetch it again from the store."


class Reading:
    """A fixture that is being read. Each method raises NotReplayable, and so does making one."""

    def __init__(self, records: Iterable[Record], id_at_end: Callable[[], str]) -> None:
        rest, self._id_at_end = iter(records), id_at_end
        header, process = next(rest, None), next(rest, None)
        if not isinstance(header, Header) or not isinstance(process, Process):
            raise NotReplayable("the fixture does not begin with its header", _HINT)
        prologue: list[Record] = []
        snapshot = None
        self._unread: Iterator[Step] = iter(())
        for record in rest:
            if opens_step(record):
                self._unread = _steps(cast(Opener, record), rest)
                break
            if isinstance(record, Snapshot):
                snapshot = record
            elif not isinstance(record, Header | Process):
                prologue.append(record)
        self.opening = Fixture(header, process, tuple(prologue), snapshot, ())  # all but the steps and the id
        self._steps: list[Step] = []

    def take(self, most: int) -> list[Step]:
        """The next steps; fewer only at the end. The hash chain has been checked up to them, but not the seal."""
        steps = [*itertools.islice(self._unread, most)]
        self._steps += steps
        return steps

    def whole(self) -> Fixture:
        self._steps += self._unread
        fixture_id = self._id_at_end()
        if not PROLOGUE <= self.opening.header.failing_step < len(self._steps):
            raise NotReplayable("the fixture lacks its failing step", _HINT)
        return replace(self.opening, steps=tuple(self._steps), id=fixture_id)


def _steps(opener: Opener, records: Iterator[Record]) -> Iterator[Step]:
    inner: list[Record] = []
    for record in records:
        if type(record) is Read or type(record) is Output:
            inner.append(record)
        elif type(record) is Poll or opens_step(record):
            yield Step(opener, tuple(inner))
            opener, inner = cast(Opener, record), []
        elif isinstance(record, Snapshot):
            raise NotReplayable("the fixture has a snapshot among its steps", _HINT)
        elif not isinstance(record, Header | Process):
            inner.append(record)
    yield Step(opener, tuple(inner))
