"""Serves plans: forks for each, watches the child, and sends back what happened.

A plan is a snapshot, steps and limits. The first server stands before the build's first line, so its children
start the build afresh. A plan may ask to *hold*: if the child can safely be forked after its last step, it
becomes a server itself, and later plans go on from there until one says to leave. That is how a hundred variants
share one start-up and one long history.
"""

from __future__ import annotations

import faulthandler
import gc
import marshal
import mmap
import os
import resource
import select
import shutil
import signal
import sys
from os import _exit, fork, kill, waitpid
from typing import Any, NoReturn

from ..core import channel, limits, wire
from ..core.build import source_of
from ..core.real import monotonic
from .coverage import ArcTable

Plan = dict[str, Any]
HANG_SIGNAL = signal.SIGPROF
_PROGRESS, _HELD = 0, 1
_LOG = 2


class ForkServer:
    def __init__(self, link: int, scratch: str) -> None:
        self.link = link
        self.files = os.path.join(scratch, "files")  # all that the build writes
        self._events, self._stacks, log = (
            os.open(os.path.join(scratch, name), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            for name in ("events", "stacks", "log")
        )
        self._log = log
        os.dup2(log, 1)
        os.dup2(log, _LOG)
        self._shared = memoryview(bytearray(16)).cast("Q")
        self._cpu_seconds = 0.0
        self.arcs = ArcTable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _lower(resource.RLIMIT_FSIZE, limits.REPLAY_FILE_BYTES)

    # In the child

    def emit(self, event: wire.Record) -> None:
        """Written at once, so that it outlives a segfault."""
        os.write(self._events, wire.encode(event))

    def logged_bytes(self) -> int:
        return os.fstat(self._log).st_size

    def log_since(self, position: int) -> bytes:
        return _tail(self._log, min(max(0, self.logged_bytes() - position), limits.BUILD_LOG_BYTES))

    def step_begins(self) -> None:
        self._shared[_PROGRESS] += 1
        if self._cpu_seconds:
            signal.setitimer(signal.ITIMER_PROF, self._cpu_seconds)

    def can_checkpoint(self) -> bool:
        """A fork copies one thread, shares an event loop's descriptors, and shares the files written so far."""
        asyncio = sys.modules.get("asyncio")
        if asyncio is not None and asyncio._get_running_loop() is not None:
            return False
        alone = os.path.isdir("/proc/self/task") and len(os.listdir("/proc/self/task")) == 1
        return alone and not any(entries for _, _, entries in os.walk(self.files))

    def checkpoint(self) -> Plan:
        signal.setitimer(signal.ITIMER_PROF, 0)
        self._shared[_HELD] = 1
        self._answer(held=True)
        return self.serve()

    # In the parent

    def serve(self) -> Plan:
        """Returns only in a child, with the plan that it is to play."""
        folders = [folder for folder, _, _ in os.walk(self.files)]
        gc.freeze()  # or each child's collections would make it copy the whole heap
        while True:
            try:
                plan: Plan | None = marshal.loads(channel.receive(self.link, limits.FIXTURE_DECOMPRESSED_BYTES))
            except (EOFError, OSError):
                plan = None
            if plan is None:
                _exit(0)
            for file in (self._events, self._stacks, self._log):
                os.ftruncate(file, 0)
            shared = memoryview(mmap.mmap(-1, 16)).cast("Q")
            alive, lifeline = os.pipe()
            child = fork()
            if child == 0:
                os.close(alive)
                self._prepare(plan, shared)
                return plan
            os.close(lifeline)
            status = self._watch(child, alive, shared, plan)
            os.close(alive)
            self._clean(folders)
            if not shared[_HELD]:
                if plan.get("cover_from") is not None:
                    self.emit((wire.ARCS, self.arcs.take()))
                self._answer(status=status)
            elif status:
                _exit(1)  # a server below has died, and the controller would wait for it for ever

    def _prepare(self, plan: Plan, shared: memoryview) -> None:
        self._shared, self._cpu_seconds = shared, plan["cpu_seconds"]
        faulthandler.enable(self._stacks)
        faulthandler.register(HANG_SIGNAL, self._stacks, chain=True)
        pages = source_of("/proc/self/statm", 256).split()[5:6]
        if pages:
            _lower(resource.RLIMIT_DATA, int(pages[0]) * mmap.PAGESIZE + 2 * limits.REPLAY_MEMORY_BYTES)

    def _watch(self, child: int, alive: int, shared: memoryview, plan: Plan) -> int:
        progress, since, settled_bytes = 0, monotonic(), 0
        start_seconds = limits.BUILD_START_SECONDS if plan["step_seconds"] < float("inf") else float("inf")
        while not select.select([alive], [], [], None if shared[_HELD] else 0.02)[0]:
            if progress <= 1 and shared[_PROGRESS] != progress:  # start-up and the snapshot are not growth
                settled_bytes = _resident_bytes(child)
            elif progress and not shared[_HELD] and _resident_bytes(child) > settled_bytes + plan["memory_bytes"]:
                kill(child, signal.SIGKILL)  # as the OOM killer would; a MemoryError could be caught
            if shared[_PROGRESS] != progress or shared[_HELD]:
                progress, since = shared[_PROGRESS], monotonic()
            elif monotonic() - since > (plan["step_seconds"] if progress else start_seconds):
                kill(child, HANG_SIGNAL)
                if not select.select([alive], [], [], 1)[0]:
                    kill(child, signal.SIGKILL)
                waitpid(child, 0)
                return int(HANG_SIGNAL)
        return waitpid(child, 0)[1]

    def _clean(self, folders: list[str]) -> None:
        if [entry for folder, _, files in os.walk(self.files) for entry in (folder, *files)] != folders:
            shutil.rmtree(self.files, ignore_errors=True)
            for folder in folders:
                os.makedirs(folder, exist_ok=True)

    def _answer(self, status: int = 0, held: bool = False) -> None:
        events, stacks = _tail(self._events, limits.REPLAY_FILE_BYTES), _tail(self._stacks, limits.FAILURE_TEXT_CHARS)
        channel.send(self.link, (held, status, events, stacks, _tail(self._log, limits.BUILD_LOG_BYTES)))

    def end(self) -> NoReturn:
        """Without unwinding: what a service does on its way out is not part of the replay."""
        _exit(0)


def _resident_bytes(pid: int) -> int:
    pages = source_of(f"/proc/{pid}/statm", 256).split()[1:2]
    return int(pages[0]) * mmap.PAGESIZE if pages else 0


def _tail(file: int, most_bytes: int) -> bytes:
    size = os.fstat(file).st_size
    return os.pread(file, min(size, most_bytes), max(0, size - most_bytes))


def _lower(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))
