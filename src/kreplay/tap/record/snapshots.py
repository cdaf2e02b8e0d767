"""Takes snapshots of the service's state, within a budget of time.

The state at the first poll is the *baseline*, and a snapshot holds what has changed since. Small state is read in the
polling thread, and goes into the ring. Large state is read in a forked child, which writes a file in the spool.
"""

from __future__ import annotations

import marshal
import mmap
import os
from collections.abc import Callable
from typing import NamedTuple

from ..core import limits, real, records, ring, settings, wire
from ..core.build import OwnCode, source_of
from ..core.masking import Masker
from ..core.real import thread_time
from ..core.state.changes import Changes
from ..core.state.scopes import Scope
from ..core.state.walk import Baseline, TooLarge, Walk
from .budget import SnapshotBudget
from .hidden_fork import ForkHooks, HiddenChild

SUFFIX = ".snapshot"
_REFUSED_FORK_SECONDS = 0.1  # charged to the budget, so that the next try is not at once
# What a snapshot costs beyond its own CPU time, mostly by pushing the service's code and data out of the CPU's caches.
_INDIRECT_SECONDS = 0.00025
_FORKS_BEFORE_INLINE_TRY = 16  # the state may have shrunk again
_BASELINE_TRIES = 3
_NAME_CHARS = 150
_UNSAVED_BYTES = 16 * limits.KIB


class _PendingSnapshot(NamedTuple):
    """The note to write once the child has finished its file."""

    position: int
    messages: int
    empty_polls: int
    path: str


class Snapshots:
    """The polling thread calls `take_baseline` and `take`, and the monitor thread calls `collect_child`."""

    def __init__(
        self,
        own: ring.Ring,
        code: OwnCode,
        masker: Masker,
        find_scopes: Callable[[], list[Scope]],
        share: float,
        hooks: ForkHooks,
        on_unsaved: Callable[[str, str], object],
    ) -> None:
        self._ring, self._code, self._masker, self._find_scopes, self._hooks = own, code, masker, find_scopes, hooks
        self._budget = SnapshotBudget(share)
        self._baseline: Baseline | None = None
        self._baseline_file: int | None = None  # holds the baseline instead, if a child read it
        self._forks_left = 0
        self._child: tuple[HiddenChild, _PendingSnapshot | None] | None = None  # None for the baseline's child
        self._files_written = 0
        self._warnings: set[str] = set()
        self._on_unsaved = on_unsaved
        self._unsaved = mmap.mmap(-1, _UNSAVED_BYTES)  # shared, so that a child can say what it left out

    def allowed(self) -> bool:
        has_baseline = self._baseline is not None or self._baseline_file is not None
        return has_baseline and self._child is None and self._budget.allows()

    def take_baseline(self) -> None:
        started, scopes = thread_time(), self._find_scopes()
        try:
            self._baseline = Walk(self._code, scopes, pause=4 * limits.SNAPSHOT_PAUSE_SECONDS).baseline
        except TooLarge:
            self._take_baseline_in_child(scopes)
        self._budget.charge(thread_time() - started)

    def _take_baseline_in_child(self, scopes: list[Scope]) -> None:
        """The baseline cannot be taken later, so a child that is deadlocked from its start is replaced now."""
        file = self._nameless_file()
        for _ in range(_BASELINE_TRIES):
            child = self._fork(lambda: _write(file, marshal.dumps(Walk(self._code, scopes).baseline, 2)), file)
            if child is None:
                return
            if not child.is_deadlocked():
                self._child, self._baseline_file = (child, None), file
                return
            child.kill()
        self._warn_of_no_baseline("the child was deadlocked")

    def _nameless_file(self) -> int:
        """The baseline is not masked, so no other process may open it. Some builds of Python lack `memfd_create`."""
        if hasattr(os, "memfd_create"):
            return os.memfd_create("kreplay-baseline")
        file = ring.create(self._ring.path + ".baseline")
        os.unlink(self._ring.path + ".baseline")
        return file

    def take(self, client: int, messages: int, empty_polls: int) -> None:
        started, scopes, position = thread_time(), self._find_scopes(), self._ring.steps.position
        try:
            if self._baseline is None or self._forks_left:
                raise TooLarge
            snapshot = self._read_state(client, scopes, limits.SNAPSHOT_PAUSE_SECONDS)
            data = wire.encode(records.snapshot_note(position, messages, empty_polls, snapshot))
            if len(data) > limits.NOTES_BYTES // 8:
                raise TooLarge
            if self._ring.notes.room > limits.NOTES_BYTES // 2:  # the rest is kept for failures
                self._ring.notes.write(data)
            self._report_unsaved()
        except TooLarge:
            self._forks_left = (self._forks_left or _FORKS_BEFORE_INLINE_TRY) - 1
            if self._sidecar_keeps_up():
                self._files_written += 1
                self._take_in_child(client, scopes, _PendingSnapshot(position, messages, empty_polls, self._last_path))
        self._budget.charge(thread_time() - started + _INDIRECT_SECONDS)

    @property
    def _last_path(self) -> str:
        return f"{self._ring.path}.{self._files_written}{SUFFIX}"

    def _sidecar_keeps_up(self) -> bool:
        """With no sidecar, or a frozen one, the files would pile up."""
        is_behind = self._ring.notes.room < limits.NOTES_BYTES and os.path.exists(self._last_path)
        return not is_behind and ring.has_sidecar(os.path.dirname(self._ring.path))

    def _take_in_child(self, client: int, scopes: list[Scope], pending: _PendingSnapshot) -> None:
        def work() -> None:
            data = wire.encode(self._read_state(client, scopes))
            _write(ring.create(pending.path), data)

        if (child := self._fork(work, self._baseline_file)) is not None:
            self._child = child, pending

    def _read_state(self, client: int, scopes: list[Scope], pause: float = 0) -> wire.Record:
        """The SNAPSHOT record. With a `pause` in seconds, raises TooLarge rather than take longer."""
        baseline = self._baseline
        if baseline is None:
            assert self._baseline_file is not None
            baseline = marshal.loads(os.pread(self._baseline_file, os.fstat(self._baseline_file).st_size, 0))
        changes = Changes(Walk(self._code, scopes, baseline, pause), baseline, self._masker)
        try:
            state = changes.as_json()
            if len(state) > limits.SNAPSHOT_BYTES:
                raise ValueError(f"it is larger than {limits.SNAPSHOT_BYTES // limits.MIB} MiB")
        except ValueError as error:
            omission = records.omission("state", "all of the state", str(error)[:200])
            state, omissions = '{"nodes":{},"places":{}}', [omission]
        else:
            omissions = changes.omissions
        self._note_unsaved(omissions)
        return records.snapshot(client, state, omissions)

    def _note_unsaved(self, omissions: list[wire.Record]) -> None:
        """Secrets are left out on purpose, so they get no warning."""
        unsaved = [(name[:_NAME_CHARS], why[:_NAME_CHARS]) for _, _, name, why in omissions if "secret" not in why]
        data = marshal.dumps(unsaved[: limits.REPLAY_WARNINGS], 2)
        self._unsaved[: len(data)] = data

    def _report_unsaved(self) -> None:
        for name, reason in marshal.loads(self._unsaved):
            self._on_unsaved(name, reason)

    def _fork(self, work: Callable[[], None], kept_file: int | None) -> HiddenChild | None:
        try:
            if _has_memory_for_a_copy():
                return HiddenChild(work, self._hooks, kept_file)
            self._warn_once("skipping snapshots: the container's memory limit leaves no room to copy the state")
        except OSError as error:
            self._warn_once(f"skipping snapshots: cannot fork to copy the state: {error.strerror}")
        self._budget.charge(_REFUSED_FORK_SECONDS)
        return None

    def collect_child(self) -> None:
        """If the child has ended, tell the sidecar about its file."""
        if self._child is None:
            return
        child, pending = self._child
        if (ended := child.poll()) is None:
            return
        try:
            self._budget.charge(ended.cpu_seconds)
            if pending is not None:
                self._finish_snapshot(pending, ended.problem)
            elif ended.problem:
                self._baseline_file = None
                self._warn_of_no_baseline(ended.problem)
        finally:
            self._child = None

    def _finish_snapshot(self, pending: _PendingSnapshot, problem: str) -> None:
        position, messages, empty_polls, path = pending
        if not problem:
            self._ring.notes.put(records.snapshot_note(position, messages, empty_polls, os.path.basename(path)))
            self._report_unsaved()
            return
        self._warn_once(f"a snapshot could not be finished ({problem}); fixtures will start at another one")
        if os.path.exists(path):
            os.unlink(path)

    def _warn_of_no_baseline(self, problem: str) -> None:
        self._warn_once(f"taking no snapshots: the state at the first poll could not be read ({problem})")

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            settings.warn(text)


def _write(file: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[real.write(file, view) :]


def _has_memory_for_a_copy() -> bool:
    """Reading objects changes their reference counts, so the child copies most pages. Its output comes on top."""
    resident = source_of("/proc/self/statm").split()[1:2]
    for limit, used in (
        ("memory.max", "memory.current"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
    ):
        figures = [source_of(f"/sys/fs/cgroup/{name}").strip() for name in (limit, used)]
        if resident and all(figure.isdigit() for figure in figures):
            return int(figures[0]) - int(figures[1]) > 3 * int(resident[0]) * os.sysconf("SC_PAGE_SIZE")
    return True
