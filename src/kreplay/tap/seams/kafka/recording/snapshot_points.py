"""Chooses the poll at which a snapshot is taken: one where no message is half handled.

A replay cannot put another thread or task back in the middle of its handler. A snapshot therefore waits some polls for
them to finish. If they never all do, it is taken anyway and names them as an omission.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.build import STDLIB_FOLDER
from ....core.consumers import POLLING, TICK_SECONDS, ConsumerState
from ....core.real import RLock, get_ident
from ....core.state.scopes import Unreadable
from ..common import WORK_IN_PROGRESS_HOOK, named_as

if TYPE_CHECKING:
    from ....core.guard import Guard
    from ....core.interfaces.recording import Recording

_POLLS_WAITED_MOST = 32
_QUEUE_FILE, _POOL_FILE = STDLIB_FOLDER + "queue.py", STDLIB_FOLDER + "concurrent/futures/thread.py"


class SnapshotPoints:
    def __init__(self, recorder: Recording) -> None:
        self._recorder, self._guard = recorder, recorder.guard("snapshots")
        self._start_up_lock = RLock()  # threads may make their consumers, and first poll them, at the same time
        # Each returns True while a framework is in no state for a snapshot. The framework calls `retry` afterwards.
        self.vetoes: list[Callable[[], bool]] = []
        self._is_vetoed = self._found_work = False
        self._workers: set[int] = set()  # threads of a pool, and threads that wait at a queue
        self._polls_waited = 0
        self._turns = itertools.count(1)
        self.last_polled: ConsumerState | None = None

    def add_consumer(self, client: int, max_poll_seconds: float, guard: Guard) -> ConsumerState:
        recorder = self._recorder
        with self._start_up_lock:
            if WORK_IN_PROGRESS_HOOK not in recorder.state_hooks:
                recorder.state_hooks[WORK_IN_PROGRESS_HOOK] = self._work_in_progress, lambda _: None
                patching.on_import("queue", self._notice_workers, self._guard)
            return recorder.add_consumer(client, max_poll_seconds, guard)

    def begin_turn(self, consumer: ConsumerState) -> None:
        """Called at the start of a poll, unless this consumer is `last_polled`."""
        self.last_polled, consumer.last_turn = consumer, next(self._turns)
        consumer.first_turn = consumer.first_turn or consumer.last_turn
        consumer.thread, consumer.context_id = get_ident(), self._recorder.sink.context_id()

    def between_steps(self, consumer: ConsumerState) -> None:
        recorder, client = self._recorder, consumer.client
        if not recorder.sink.polled:
            with self._start_up_lock:
                self._guard.run(self._is_a_worker_busy)  # only to learn which threads are workers
                recorder.between_steps(client)
        elif recorder.snapshot_is_next():
            recorder.between_steps(client, may_snapshot=not self._guard.run(self._should_wait, consumer))
        else:
            recorder.between_steps(client)

    def retry(self) -> None:
        if self._is_vetoed:
            self._recorder.schedule.snapshot_at(0)

    def _should_wait(self, polling: ConsumerState) -> bool:
        self._is_vetoed = any(veto() for veto in self.vetoes)
        self._found_work = self._is_a_worker_busy() or any(_is_handling(it, polling) for it in self._recorder.consumers)
        waits = self._found_work and not self._is_vetoed and self._polls_waited < _POLLS_WAITED_MOST
        self._polls_waited = self._polls_waited + 1 if waits else 0
        if self._is_vetoed:
            self._recorder.schedule.postpone()
        return waits

    def _work_in_progress(self) -> object:
        return Unreadable("the place of another thread or task in its handler") if self._found_work else None

    def _is_a_worker_busy(self) -> bool:
        """Whether a worker thread is running the build's code, and is not waiting at a queue."""
        innermost, name_of = sys._current_frames(), self._recorder.code.name_of
        self._workers.intersection_update(innermost)
        pollers = {get_ident(), *(state.thread for state in self._recorder.consumers)}
        found = False
        for thread in innermost.keys() - pollers:
            frame: FrameType | None = innermost[thread]
            in_build = is_idle = False
            while frame is not None:
                code = frame.f_code
                if code.co_filename == _QUEUE_FILE and code.co_name == "get" and not in_build:
                    is_idle = True
                if is_idle or code.co_filename == _POOL_FILE:
                    self._workers.add(thread)
                in_build = in_build or name_of(code.co_filename) is not None
                frame = frame.f_back
            found = found or (in_build and not is_idle and thread in self._workers)
        return found

    def _notice_workers(self, queue: Any) -> None:
        """A worker that is always busy when a snapshot is due would otherwise never be seen at its queue."""
        real_get, add_worker, guard = queue.Queue.get, self._workers.add, self._guard
        if queue.Queue.__module__ != "queue":  # gevent's, which cannot be patched, and whose workers are no threads
            return

        def get(self: object, block: bool = True, timeout: float | None = None) -> object:
            try:
                if block:
                    add_worker(get_ident())
            except Exception as error:
                guard.fault(error)
            return real_get(self, block, timeout)

        queue.Queue.get = named_as(get, real_get)


def _is_handling(other: ConsumerState, polling: ConsumerState) -> bool:
    """Whether another thread or task is handling what its consumer last polled."""
    if other.closed or other.ticks == POLLING or other.context_id == polling.context_id:
        return False
    if other.subscribed:
        return True
    # An assigned consumer may have been used and left open, as for loading a table before the others began.
    is_overdue = other.ticks * TICK_SECONDS > other.hang_after
    return other.last_turn > polling.first_turn and not is_overdue and other.thread in sys._current_frames()
