"""What is left to play of a plan: its snapshot, its steps, and perhaps a checkpoint after them."""

from __future__ import annotations

import marshal
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..core import recorded
from ..core.host_protocol import Plan
from ..core.recorded import Opener, Poll, Record


class Step:
    __slots__ = ("opener", "records")

    def __init__(self, opener: Opener, records: list[Record]) -> None:
        self.opener, self.records = opener, records


class Snapshot(NamedTuple):
    client: int  # the consumer that was about to poll
    state: str  # JSON


class StepQueue:
    def __init__(self, approximate: bool) -> None:
        self.snapshot: Snapshot | None = None
        self.upcoming: Step | None = None  # the next step, once `next_client` has decoded it
        self.ends_in_checkpoint = False
        self._encoded: deque[bytes] = deque()
        self._preview: Sequence[bytes] = ()
        self._approximate = approximate
        self._only_client: int | None = None

    def load(self, plan: Plan, snapshot: Snapshot | None) -> None:
        self._encoded, self.snapshot, self.ends_in_checkpoint = deque(plan.steps), snapshot, plan.checkpoint
        self._preview = plan.preview

    def first_polled_by(self, client: int) -> None:
        """A fixture that was captured from a topic does not know the service's clients. This one gets all its steps."""
        if self._approximate:
            self._only_client = client

    @property
    def is_empty(self) -> bool:
        return self.snapshot is None and self.upcoming is None and not self._encoded

    def next_client(self) -> int | None:
        """The consumer that the snapshot or else the next step belongs to. None if the queue is empty."""
        if self.snapshot is not None:
            return self.snapshot.client
        if self.upcoming is None:
            if not self._encoded:
                return None
            self.upcoming = self._decode(self._encoded.popleft())
        return self.upcoming.opener.client

    def later(self) -> Iterator[Step]:
        """The steps that have not begun. Looking at them does not use them up."""
        if self.upcoming is not None:
            yield self.upcoming
        yield from map(self._decode, tuple(self._encoded))

    def later_and_previewed(self) -> Iterator[Step]:
        yield from self.later()
        yield from map(self._decode, self._preview)

    def next_poll_time(self) -> float | None:
        return next((step.opener.time for step in self.later() if isinstance(step.opener, Poll)), None)

    def _decode(self, data: bytes) -> Step:
        records = recorded.parse(marshal.loads(data))
        opener = records.pop(0)
        assert isinstance(opener, (Poll, recorded.Callback))
        return Step(opener if self._only_client is None else opener._replace(client=self._only_client), records)
