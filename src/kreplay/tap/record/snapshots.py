"""Takes snapshots within their budget: small state in the service's own thread, large state in a forked child."""

from __future__ import annotations

import gc
import marshal
import os
import signal
from _thread import get_ident
from collections.abc import Callable
from os import fork, wait4

from ..core import limits, records, ring, settings, wire
from ..core.build import OwnCode, source_of
from ..core.masking import Masker
from ..core.real import monotonic, thread_time
from ..core.state.changes import Changes
from ..core.state.scopes import Scope
from ..core.state.walk import Baseline, TooLarge, Walk

SUFFIX = ".snapshot"
_CREDIT_SECONDS = 1.0  # unused budget is saved up for this long
_INLINE_TRIES_AFTER = 16  # forks; the state may have shrunk again
_Note = tuple[int, int, int, str]  # the arguments of `records.snapshot_note`, with the path of the child's file


class Snapshots:
    def __init__(
        self, own: ring.Ring, code: OwnCode, masker: Masker, find_scopes: Callable[[], list[Scope]], share: float
    ) -> None:
        self._share = share
        self._ring, self._code, self._masker, self._find_scopes = own, code, masker, find_scopes
        self._baseline: Baseline | None = None
        self._baseline_file: int | None = None  # where a child left the baseline
        self._began = self._allowed_at = monotonic() - _CREDIT_SECONDS
        self._spent = 0.0
        self._forks_left = 0
        self._child: tuple[int, _Note | None] | None = None  # its pid, and the note to write when it is done
        self._count = 0
        self._warned = False
        self.forking_thread = 0

    def allowed(self) -> bool:
        has_baseline = self._baseline is not None or self._baseline_file is not None
        return has_baseline and self._child is None and monotonic() >= self._allowed_at

    def take_baseline(self) -> None:
        started, scopes = thread_time(), self._find_scopes()
        try:
            self._baseline = Walk(self._code, scopes, pause=4 * limits.SNAPSHOT_PAUSE_SECONDS).baseline
        except TooLarge:
            file = self._baseline_file = self._nameless_file()
            if not self._fork(lambda: _write(file, marshal.dumps(Walk(self._code, scopes).baseline, 2)), None):
                self._baseline_file = None
        self._charge(thread_time() - started)

    def take(self, client: int, messages: int, empty_polls: int) -> None:
        started, scopes = thread_time(), self._find_scopes()
        note = self._ring.steps.position, messages, empty_polls
        try:
            if self._baseline is None or self._forks_left:
                raise TooLarge
            data = wire.encode(
                records.snapshot_note(*note, self._record(client, scopes, limits.SNAPSHOT_PAUSE_SECONDS))
            )
            if len(data) > limits.NOTES_BYTES // 8:
                raise TooLarge
            if self._ring.notes.room > limits.NOTES_BYTES // 2:  # the rest is kept for failures
                self._ring.notes.write(data)
        except TooLarge:
            self._forks_left = (self._forks_left or _INLINE_TRIES_AFTER) - 1
            # With no sidecar, or a frozen one, the files would pile up.
            is_behind = self._ring.notes.room < limits.NOTES_BYTES
            is_behind = is_behind and os.path.exists(f"{self._ring.path}.{self._count}{SUFFIX}")
            if not is_behind and ring.has_sidecar(os.path.dirname(self._ring.path)):
                self._count += 1
                path = f"{self._ring.path}.{self._count}{SUFFIX}"
                self._fork(lambda: _write(ring.create(path), wire.encode(self._record(client, scopes))), (*note, path))
        self._charge(thread_time() - started)

    def _record(self, client: int, scopes: list[Scope], pause: float = 0) -> wire.Record:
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
            return records.snapshot(client, '{"nodes":{},"places":{}}', [omission])
        return records.snapshot(client, state, changes.omissions)

    def _charge(self, seconds: float) -> None:
        """Rest in proportion, and until the run has also earned the next snapshot, taken to cost twice as much."""
        self._spent += seconds
        rested = max(self._allowed_at, monotonic() - _CREDIT_SECONDS) + seconds / self._share
        self._allowed_at = max(rested, self._began + (self._spent + 2 * seconds) / self._share)

    def _nameless_file(self) -> int:
        """The baseline is not masked, so it never gets a name."""
        if hasattr(os, "memfd_create"):
            return os.memfd_create("kreplay-baseline")
        file = ring.create(self._ring.path + ".baseline")
        os.unlink(self._ring.path + ".baseline")
        return file

    def _fork(self, work: Callable[[], None], note: _Note | None) -> bool:
        if not _has_memory_for_a_copy():
            self._charge(0.1)
            if not self._warned:
                self._warned = True
                settings.warn("skipping snapshots: the container's memory limit leaves no room to copy the state")
            return False
        # Blocked across the fork, so that the child never runs one of the service's handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGALRM})
        self.forking_thread = get_ident()
        try:
            pid = fork()
            if pid == 0:
                self._work_as_child(work)
        finally:
            self.forking_thread = 0
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._child = pid, note
        return True

    def _work_as_child(self, work: Callable[[], None]) -> None:
        status = 1
        try:
            gc.disable()  # a finalizer would act on the service's connections
            kept = self._baseline_file or 2
            os.closerange(0, kept)
            os.closerange(kept + 1, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(limits.SNAPSHOT_CHILD_SECONDS)
            os.nice(10)
            if os.path.exists("/proc/self/oom_score_adj"):
                _write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
            work()
            status = 0
        finally:
            os._exit(status)

    def reap(self) -> None:
        """Called by the watcher."""
        if self._child is None:
            return
        pid, note = self._child
        try:
            done, status, usage = wait4(pid, os.WNOHANG)
            if not done:
                return
            self._charge(usage.ru_utime + usage.ru_stime)
        except ChildProcessError:  # the service reaped it; a file cut short will not decode
            status = 0
        if note is None and status:
            self._baseline_file = None
            settings.warn("taking no snapshots: the state at the first poll could not be read")
        elif note is not None and not status:
            self._ring.notes.put(records.snapshot_note(*note[:-1], os.path.basename(note[-1])))
        elif note is not None and os.path.exists(note[-1]):
            os.unlink(note[-1])
        self._child = None


def _write(file: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(file, view) :]


def _has_memory_for_a_copy() -> bool:
    """Walking touches reference counts, so the child ends up with a copy of most pages, and its encoding on top."""
    resident = source_of("/proc/self/statm").split()[1:2]
    for limit, used in (
        ("memory.max", "memory.current"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
    ):
        figures = [source_of(f"/sys/fs/cgroup/{name}").strip() for name in (limit, used)]
        if resident and all(figure.isdigit() for figure in figures):
            return int(figures[0]) - int(figures[1]) > 3 * int(resident[0]) * os.sysconf("SC_PAGE_SIZE")
    return True
