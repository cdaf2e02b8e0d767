"""Chooses the poll at which a snapshot is taken: one where no message is half handled.

Another thread's or task's place in a handler cannot be restored. A snapshot therefore waits some polls for them to
finish, and if they never all do, names them as an omission.
"""

from __future__ import annotations

import sys
from _thread import allocate_lock, get_ident
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from ...core import patching
from ...core.build import STDLIB_FOLDER
from ...core.consumers import POLLING
from ...core.state.scopes import Unreadable
from .calls import named_as

if TYPE_CHECKING:
    from ...core.interfaces.recording import Recording
    from ...core.interfaces.tap import Tap

_WORK = "work in progress"
_TRIES = 32
_QUEUE, _POOL = STDLIB_FOLDER + "queue.py", STDLIB_FOLDER + "concurrent/futures/thread.py"


class SnapshotPoints:
    def __init__(self, recorder: Recording) -> None:
        self._recorder = recorder
        self.opening = allocate_lock()  # threads may make their consumers, and first poll them, at the same time
        # A framework's reasons against a snapshot. It calls `again` when they may be gone.
        self.objections: list[Callable[[], bool]] = []
        self._is_owed = self._caught_busy = False
        self._workers: set[int] = set()
        self._tries = 0
        recorder.state_hooks[_WORK] = self._work_in_progress, _ignore
        patching.on_import("queue", self._notice_workers)

    def _notice_workers(self, queue: Any) -> None:
        real, add = queue.Queue.get, self._workers.add

        def get(self: Any, block: bool = True, timeout: float | None = None) -> Any:
            if block:
                add(get_ident())
            return real(self, block, timeout)

        queue.Queue.get = named_as(get, real, "get")

    def between_steps(self, client: int) -> None:
        recorder = self._recorder
        if not recorder.sink.polled:
            with self.opening:
                self._find_busy_worker()
                recorder.between_steps(client)
            return None
        if not recorder.snapshot_is_next():
            return recorder.between_steps(client)
        try:
            self._is_owed = any(objects() for objects in self.objections)
            self._caught_busy = self._find_busy_worker() or self._is_another_in_a_step()
        except Exception:
            self._is_owed = self._caught_busy = False
        waits = self._caught_busy and not self._is_owed and self._tries < _TRIES
        self._tries = self._tries + 1 if waits else 0
        if self._is_owed:
            recorder.schedule.postpone()
        return recorder.between_steps(client, may_snapshot=not waits)

    def again(self) -> None:
        if self._is_owed:
            self._recorder.schedule.snapshot_at(0)

    def _work_in_progress(self) -> object:
        return Unreadable("the place of another thread or task in its handler") if self._caught_busy else None

    def _is_another_in_a_step(self) -> bool:
        watches, me = self._recorder.consumers, self._recorder.sink.context_id()
        return any(it.context_id != me and it.ticks != POLLING and it.subscribed and not it.closed for it in watches)

    def _find_busy_worker(self) -> bool:
        """A worker is a thread of a pool, or one that waits at a queue."""
        tops, name_of = sys._current_frames(), self._recorder.code.name_of
        self._workers.intersection_update(tops)
        pollers, found = {get_ident(), *(watch.thread for watch in self._recorder.consumers)}, False
        for thread in tops.keys() - pollers:
            frame: Any = tops[thread]
            in_build = is_idle = False
            while frame is not None:
                code = frame.f_code
                if code.co_filename == _QUEUE and code.co_name == "get" and not in_build:
                    is_idle = True
                if is_idle or code.co_filename == _POOL:
                    self._workers.add(thread)
                in_build = in_build or name_of(code.co_filename) is not None
                frame = frame.f_back
            found = found or (in_build and not is_idle and thread in self._workers)
        return found


def _ignore(_: object) -> None:
    pass


@cache
def moments_of(recorder: Recording) -> SnapshotPoints:
    return SnapshotPoints(recorder)


def expect_in_snapshots(player: Tap) -> None:
    player.state_hooks[_WORK] = lambda: None, _ignore
