"""What is left to play of a plan: its snapshot, its steps, and perhaps a checkpoint after them."""

from __future__ import annotations

import itertools
import marshal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..core import limits, recorded, wire
from ..core.host_protocol import STEPS_SEARCHED, Plan
from ..core.recorded import SOURCE, TAG, Opener, Poll, Record
from ..core.step_feed import FeedReader
from ..core.units import OVER, SUBMIT, UNIT
from ..core.wire import OUTPUT, READ

_OF_UNITS = frozenset({SUBMIT, UNIT, OVER})
# In a loop of its own, decoding a step takes half as long as between two handlers. So this many are decoded together,
# or fewer if they are large, since their memory counts as the build's.
_DECODED_STEPS, _DECODED_BYTES = 64, 64 * limits.KIB


class SplitRecords:
    """Records by kind. Reads and outputs stay plain tuples; see `core.recorded`."""

    __slots__ = ("all", "has_units", "others", "outputs", "reads")

    def __init__(self, records: Sequence[wire.Record]) -> None:
        self.all, self.has_units = records, False
        self.reads: list[wire.Record] = []
        self.outputs: list[wire.Record] = []
        self.others: list[tuple[int, Record]] = []  # each with the number of outputs before it
        for record in records:
            if record[TAG] == READ:
                if record[SOURCE] in _OF_UNITS:
                    self.has_units = True
                    if record[SOURCE] != SUBMIT:
                        continue
                self.reads.append(record)
            elif record[TAG] == OUTPUT:
                self.outputs.append(record)
            elif (other := recorded.named(record)) is not None:
                self.others.append((len(self.outputs), other))


class Step(SplitRecords):
    __slots__ = ("opener", "time")

    def __init__(self, data: bytes, only_client: int | None) -> None:
        records = marshal.loads(data)
        opener = recorded.parse_opener(records.pop(0))
        self.opener: Opener = opener if only_client is None else opener._replace(client=only_client)
        self.time = opener.time if type(opener) is Poll else None
        SplitRecords.__init__(self, records)

    def records(self) -> list[Record]:
        return recorded.parse(self.all)


class Snapshot(NamedTuple):
    client: int  # the consumer that was about to poll
    state: str  # JSON


class StepQueue:
    def __init__(self, approximate: bool, await_steps: Callable[[FeedReader], list[bytes]]) -> None:
        self.snapshot: Snapshot | None = None
        self.ends_in_checkpoint = False
        self.loads = 0  # of plans
        self.unfinished: frozenset[int] = frozenset()  # see `Plan.unfinished`
        self._decoded: deque[Step] = deque()
        self._encoded: deque[bytes] = deque()
        self._preview: Sequence[bytes] = ()
        self._feed: FeedReader | None = None
        self._approximate, self._await_steps = approximate, await_steps
        self._only_client: int | None = None

    def load(self, plan: Plan, snapshot: Snapshot | None) -> None:
        self._encoded, self.snapshot, self.ends_in_checkpoint = deque(plan.steps), snapshot, plan.checkpoint
        self._preview, self.loads = plan.preview, self.loads + 1
        self.unfinished = frozenset(plan.unfinished)
        self._feed = None if plan.more_steps is None else FeedReader(plan.more_steps)

    def first_polled_by(self, client: int) -> None:
        """A fixture that was captured from a topic does not know the service's clients. This one gets all its steps."""
        if self._approximate:
            self._only_client = client

    @property
    def is_empty(self) -> bool:
        return self.snapshot is None and not (self._decoded or self._encoded)

    @property
    def upcoming(self) -> Step | None:
        """The next step, once `next_client` has decoded it."""
        return self._decoded[0] if self._decoded else None

    def next_client(self) -> int | None:
        """The consumer that the snapshot or else the next step belongs to. None if the queue is empty."""
        if self.snapshot is not None:
            return self.snapshot.client
        return self._decoded[0].opener.client if self._decoded or self._decode_more() else None

    def take(self, client: int) -> Step | None:
        """Use up the next step, if it is this client's. Called only once the snapshot has been restored."""
        decoded = self._decoded
        return decoded.popleft() if (decoded or self._decode_more()) and decoded[0].opener.client == client else None

    def _decode_more(self) -> bool:
        # Enough steps are kept in hand that no other method has to wait for the feed.
        while self._feed is not None and len(self._encoded) < STEPS_SEARCHED + _DECODED_STEPS:
            self._encoded += (batch := self._await_steps(self._feed))
            if not batch:
                self._feed = None
        size = 0
        for _ in range(min(_DECODED_STEPS, len(self._encoded))):
            self._decoded.append(Step(data := self._encoded.popleft(), self._only_client))
            if (size := size + len(data)) > _DECODED_BYTES:
                break
        return bool(self._decoded)

    def later(self) -> Iterator[Step]:
        """The steps that have not begun. Looking at them does not use them up."""
        return map(self._as_step, tuple(self._not_begun()))

    def later_and_previewed(self, skipped: int = 0) -> Iterator[Step]:
        """At most STEPS_SEARCHED steps, less the first so many."""
        steps = itertools.chain(self._not_begun(), self._preview)
        return map(self._as_step, tuple(itertools.islice(steps, skipped, STEPS_SEARCHED)))

    def _not_begun(self) -> Iterator[Step | bytes]:
        return itertools.chain(self._decoded, self._encoded)

    def _as_step(self, step: Step | bytes) -> Step:
        return step if isinstance(step, Step) else Step(step, self._only_client)

    def next_poll_time(self) -> float | None:
        return next((step.time for step in self.later() if step.time is not None), None)
