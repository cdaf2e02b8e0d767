"""Plays a long fixture while it is being read, and decodes the host's events while it plays on.

Reading and decoding then take another core's time, and not the user's. It is for the first play of a host on this
machine; any later play has the steps at hand.
"""

import os
from collections.abc import Callable, Iterator
from typing import IO

from kreplay.model import limits
from kreplay.model.reading import Reading
from kreplay.model.trace import Trace
from kreplay.replay.host_connection import HostConnection
from kreplay.tap.core import step_feed
from kreplay.tap.core.event_log import BUFFER_FILE, buffered_since
from kreplay.tap.core.host_protocol import Answer, Plan

_FED_TOGETHER = 500  # steps
_LOOK_SECONDS = 0.005


class StreamedPlay:
    def __init__(
        self, connection: HostConnection, feed: IO[bytes], first_steps: Plan, progress: Callable[[int, int], None]
    ) -> None:
        """Starts the play. None of the build's code may have run yet, since it could replace the file of events."""
        self._connection, self._feed, self._progress = connection, feed, progress
        self._trace, self._step_count = Trace(), len(first_steps.steps)
        self._plan = first_steps._replace(more_steps=feed.fileno())
        self._answer: Answer | None = None
        flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        self._events = os.open(os.path.join(connection.scratch, BUFFER_FILE), flags, 0o600)
        connection.start(self._plan)

    def feed(self, reading: Reading) -> None:
        while steps := reading.take(_FED_TOGETHER):
            step_feed.append(self._feed, [step.for_host for step in steps])
            self._step_count += len(steps)
        step_feed.append(self._feed, [])

    def trace(self) -> Trace:
        """Blocks until the play is over."""
        with self._connection.decoding_events():
            self._trace.extend(self._pieces())
        return self._connection.ended(self._trace, self._plan, self._answer or self._connection.answer())

    def _pieces(self) -> Iterator[bytes]:
        position = 0
        while not self._connection.has_answered(_LOOK_SECONDS):
            yield (piece := buffered_since(self._events, position, limits.MIB))
            position += len(piece)
            self._progress(min(self._trace.last_step + 1, self._step_count), self._step_count)
        self._answer = self._connection.answer()
        yield self._answer.events[position:]

    def close(self) -> None:
        os.close(self._events)
