"""Serves the controller's plans: forks a child for each, watches it, and sends back what happened.

The first server stands before the build's first line, so its children start the build afresh. A plan may end in a
*checkpoint*: the child then becomes a server itself, and later plans go on from there until the controller says to
leave. That is how a thousand variants share one start-up and one long history.

A fork copies only the calling thread, so a build with other threads cannot have a checkpoint. `resume_points.py` has
what is done for those.
"""

from __future__ import annotations

import ctypes
import faulthandler
import gc
import mmap
import os
import resource
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import SEEK_END, _exit, listdir, lseek, waitpid
from select import select
from typing import NoReturn

from ..core import channel, host_protocol, limits, tasks, threads
from ..core.build import source_of
from ..core.event_log import EventLog
from ..core.host_protocol import HANG_SIGNAL, Answer, Plan
from ..core.step_feed import FeedReader
from . import watchdog
from .coverage import ArcTable
from .cpu_clock import CpuClock
from .event_loops import EventLoops
from .saved_files import SavedFiles

_THREADS = "/proc/self/task"
_FEED_SECONDS = 0.001
_libc = ctypes.PyDLL(None, use_errno=True)  # PyDLL keeps the GIL during a call


class ForkServer:
    def __init__(self, link: int, scratch: str) -> None:
        self.link = link  # to the controller
        self.files = os.path.join(scratch, "files")  # all that the build writes
        self.arcs = ArcTable()
        self.loops = EventLoops()
        self._scratch = scratch
        self._events = EventLog(scratch)
        self.emit, self.drop_events = self._events.add, self._events.clear
        self._stacks, self._log = (
            os.open(os.path.join(scratch, name), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            for name in ("stacks", "log")
        )
        os.dup2(self._log, 1)
        os.dup2(self._log, 2)
        self._progress, self._cpu = watchdog.Progress(), CpuClock()
        self._cpu_seconds, self._memory_bytes = 0.0, 0  # the limits of the plan that this process plays
        self._depth = 0  # how many servers stand above this process
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _lower_limit(resource.RLIMIT_FSIZE, limits.REPLAY_FILE_BYTES)

    # In the child

    def report_step(self) -> None:
        """Start the time limits afresh, and report that a step begins."""
        self.step_begins()
        self.emit(host_protocol.step_began(self.logged_bytes(), self._cpu.read()))

    def report_finish(self) -> None:
        self.emit(host_protocol.finished(self.logged_bytes(), self._cpu.read()))

    def logged_bytes(self) -> int:
        return lseek(self._log, 0, SEEK_END)  # quicker than fstat, and all writes append anyway

    def log_since(self, position: int) -> bytes:
        return _tail(self._log, min(max(0, self.logged_bytes() - position), limits.BUILD_LOG_BYTES))

    def step_begins(self) -> None:
        """Start the time limits afresh."""
        self._progress.enter(watchdog.IN_STEP)
        if self._cpu_seconds:
            signal.setitimer(signal.ITIMER_PROF, self._cpu_seconds)

    @contextmanager
    def outside_step_limits(self) -> Iterator[None]:
        """For saving or restoring the build's state, which takes longer the more state there is."""
        was_in_step = self._progress.activity == watchdog.IN_STEP
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._progress.enter(watchdog.SAVING_OR_RESTORING)
        try:
            yield
        finally:
            if was_in_step:
                self.step_begins()
            else:
                self._progress.enter(watchdog.STARTING)

    def await_steps(self, feed: FeedReader) -> list[bytes]:
        """The feed's next batch. Neither the wait nor the batch's memory counts against the build."""
        while True:
            with self.outside_step_limits(), threads.counted_as_busy():
                if (steps := feed.next_batch()) is not None:
                    return steps
                if select([self.link], [], [], _FEED_SECONDS)[0]:  # the controller has gone
                    self.end()

    def checkpoint(self) -> Plan | None:
        """Become a server, and return in a child with its plan. Returns None at once if a fork would not be safe."""
        if not (self.loops.can_be_forked() and _has_one_thread()):
            return None
        try:
            with self.outside_step_limits():
                saved = self._save_files()
        except OSError:
            return None
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._progress.enter(watchdog.AT_CHECKPOINT)
        self._answer(checkpointed=True)
        return self._serve(saved)

    def end(self) -> NoReturn:
        """End the play without unwinding the stack: what a service does on its way out is not part of the replay."""
        self._events.finish()
        _exit(0)

    # In the parent

    def serve(self) -> Plan:
        """Returns only in a child, with the plan that it is to play."""
        return self._serve(self._save_files())

    def _save_files(self) -> SavedFiles:
        return SavedFiles(self.files, os.path.join(self._scratch, f"checkpoint-{self._depth}"))

    def _serve(self, saved: SavedFiles) -> Plan:
        gc.freeze()  # or each child's collections would make it copy the whole heap
        running_loop = tasks.running_loop()
        while (plan := self._receive_plan()) is not None:
            self._events.clear()
            for file in (self._stacks, self._log):
                os.ftruncate(file, 0)
            # Under the same limit as the steps before the checkpoint, their growth counts too, as in a whole replay.
            progress = watchdog.Progress(self._progress.grown_bytes if plan.memory_bytes == self._memory_bytes else 0)
            ended, open_until_ended = os.pipe()
            child = _fork()
            if child == 0:
                os.close(ended)
                self._prepare_child(plan, progress)
                self.loops.renew(running_loop)
                return plan
            os.close(open_until_ended)
            status = watchdog.watch(child, ended, progress, plan)
            os.close(ended)
            if progress.activity != watchdog.AT_CHECKPOINT:
                if plan.cover_from is not None:
                    self._events.close_buffer()
                    self.emit(host_protocol.arcs(self.arcs.take()))
                self._answer(status=status)
            elif status:
                _exit(1)  # a server below this one has died, and the controller would wait for it for ever
            try:
                saved.restore()
            except OSError:
                _exit(1)  # this process is inside the build's poll, so it must not raise
        _exit(0)

    def _receive_plan(self) -> Plan | None:
        try:
            return Plan.from_wire(channel.receive(self.link, limits.FIXTURE_DECOMPRESSED_BYTES))
        except (EOFError, OSError):
            return None

    def _prepare_child(self, plan: Plan, progress: watchdog.Progress) -> None:
        self._progress, self._cpu_seconds, self._memory_bytes = progress, plan.cpu_seconds, plan.memory_bytes
        self._depth += 1
        self._cpu.after_fork()
        faulthandler.enable(self._stacks)
        faulthandler.register(HANG_SIGNAL, self._stacks, chain=True)
        # A backstop for growth that is too quick for the watchdog to see.
        if data_pages := source_of("/proc/self/statm", 256).split()[5:6]:
            _lower_limit(resource.RLIMIT_DATA, int(data_pages[0]) * mmap.PAGESIZE + 2 * limits.REPLAY_MEMORY_BYTES)

    def _answer(self, status: int = 0, checkpointed: bool = False) -> None:
        events, stacks = self._events.everything(), _tail(self._stacks, limits.FAILURE_TEXT_CHARS)
        log = _tail(self._log, limits.BUILD_LOG_BYTES)
        channel.send(self.link, tuple(Answer(checkpointed, status, events, stacks, log)))


def _fork() -> int:
    """Fork without Python's at-fork hooks, so that the child goes on as if nothing had happened.

    `os.fork` would reseed `random`, reset asyncio and run the service's own hooks. The rest of its work only cleans up
    after other threads, and there are none.
    """
    child: int = _libc.fork()
    if child < 0:
        raise OSError(ctypes.get_errno(), "cannot fork")
    return child


def _has_one_thread() -> bool:
    if not os.path.isdir(_THREADS) or threading.active_count() > 1:
        return False
    if len(listdir(_THREADS)) > 1:
        # Some native libraries, such as numpy's OpenBLAS, stop their threads at a fork and start them again on demand.
        if (child := _fork()) == 0:
            _exit(0)
        waitpid(child, 0)
    return len(listdir(_THREADS)) == 1


def _tail(file: int, most_bytes: int) -> bytes:
    size = os.fstat(file).st_size
    return os.pread(file, min(size, most_bytes), max(0, size - most_bytes))


def _lower_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))
