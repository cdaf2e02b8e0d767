"""The tap's recording side. Nothing here may raise into the service or wait for anything."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time
from _thread import get_ident
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from marshal import dumps
from sys import _getframe
from typing import Any

from ..core import build, limits, ring, settings, wire
from ..core.base import Request, Tap
from ..core.real import getpid, urandom
from ..core.real import time as now
from ..core.sites import Openings
from . import launcher
from .failure_reporter import FailureReporter
from .monitor import ConsumerState, MonitorThread
from .snapshots import Snapshots

_NEVER, _NONE = 1 << 62, object()
# Whatever happens inside a recorded call is not repeated in replay, so it is not recorded either.
_inside_call = ContextVar("kreplay_inside_call", default=False)


def _discard(data: bytes) -> None:
    pass


class Recorder(Tap):
    """Until the service makes a consumer, records wait in memory: most Python processes never need a ring."""

    def __init__(self, given: settings.Settings) -> None:
        kind, index = build.entry_point(given.arguments)
        packages = given.packages + given.arguments[index : index + 1] * (kind == "-m")
        super().__init__(build.OwnCode(build.find_root(given.arguments), packages), given.unmasked, given.dead_letter)
        self.settings, self.packages = given, packages
        self.lineage: list[tuple[str, int]] = []  # how this process descends from the command: see seams.processes
        self.prologue: list[bytes] = []
        self.ring: ring.Ring | None = None
        self.snapshots: Snapshots | None = None
        self.reports: FailureReporter | None = None
        self.watches: list[ConsumerState] = []
        # Calls whose answer the service is still reading → the thread that made them. Each takes itself out.
        self.unfinished: dict[Any, int] = {}
        self.polled = self.stopped = False
        self.messages = self.empty_polls = 0
        self.due = 0  # `between_steps` runs once this many messages have been seen
        self.snapshot_due = _NEVER
        # Takes an encoded record. The hottest seams call it themselves; all others use `put`.
        self.write: Callable[[bytes], None] = self._keep
        self._sink: Callable[[bytes], None] = self._keep
        self._prologue_bytes = 0
        self._careful = False
        self._main_thread = get_ident()
        self.context_id: Callable[[], int] = get_ident  # who is running; an asyncio client's seam tells tasks apart
        os.register_at_fork(after_in_child=self._forget_parent)
        atexit.register(self.end)

    # Where records go

    def put(self, record: wire.Record) -> None:
        try:
            data = wire.encode(record)
        except Exception:
            if self.polled and self.ring is not None:
                self.ring.steps.drop()
        else:
            self.write(data)

    def write_prologue(self, record: wire.Record) -> None:
        """Add a record to the prologue, which lasts as long as the run."""
        try:
            data = wire.encode(record)
        except Exception:
            return
        self._keep(data)

    def _keep(self, data: bytes) -> None:
        if self._prologue_bytes > limits.PROLOGUE_BYTES or self.stopped:
            return
        self._prologue_bytes += len(data)
        # Reads give way first: a start-up that polls the clock must not crowd out its settings.
        if wire.tag_of(data) == wire.READ and self._prologue_bytes > limits.PROLOGUE_BYTES // 2:
            self._prologue_bytes -= len(data)
            return
        if self._prologue_bytes > limits.PROLOGUE_BYTES:
            data = wire.encode((wire.OMISSION, "prologue", "the rest of the prologue", "it is past the size limit"))
        if not self.polled:
            self.prologue.append(data)
        if self.ring is not None:
            self.ring.notes.write(data)

    def enable_thread_tagging(self) -> None:
        """From now on say which thread each record is from, and leave out what happens inside calls."""
        self._careful = True
        self._send_to(self._sink)

    def _send_to(self, sink: Callable[[bytes], None]) -> None:
        self._sink = sink
        self.write = self._write_carefully if self._careful else sink

    def _write_carefully(self, data: bytes) -> None:
        if not _inside_call.get():
            thread = self.context_id()
            is_plain = thread == self._main_thread or not self.polled
            self._sink(data if is_plain else wire.opening(wire.THREAD, thread) + data)

    @property
    def thread(self) -> int:
        return 0 if self.context_id() == self._main_thread else self.context_id()

    @property
    def inside_call(self) -> bool:
        return _inside_call.get()

    # The life of the run

    def watch(self, client: int, max_poll_seconds: float) -> ConsumerState:
        """The service has made a consumer."""
        watch = ConsumerState(client, self.settings.hang_after or max_poll_seconds)
        self.watches = [*(other for other in self.watches if not other.closed), watch]
        if self.ring is None and not self.stopped:
            try:
                self._open(watch.hang_after)
            except Exception as error:
                self.stop(f"cannot make a ring in {self.settings.spool}: {getattr(error, 'strerror', None) or error}")
        return watch

    def _open(self, hang_after: float) -> None:
        given = self.settings
        own = ring.Ring(given.spool, f"{given.launch}-{getpid()}-{urandom(2).hex()}", given.ring_bytes)
        own.notes.put(self._process(hang_after))
        own.notes.write(b"".join(self.prologue))
        own.steps.on_gap = self.want_snapshot
        self.ring, self.reports = own, FailureReporter(own, self.failures)
        self.snapshots = Snapshots(own, self.code, self.masker, self.find_scopes, given.snapshot_share)
        stacks = ring.create(own.path + ring.STACKS_SUFFIX)
        if not faulthandler.is_enabled():
            faulthandler.enable(stacks)
        faulthandler.register(launcher.STACKS_SIGNAL, stacks, chain=True)
        MonitorThread(self, own).start()

    def _process(self, hang_after: float) -> wire.Record:
        given = self.settings
        zone = settings.unrecorded("TZ") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
        facts = {
            "service": given.service,
            "hostname": os.uname().nodename,
            "arguments": self.masker.arguments(given.arguments),
            "root": self.code.root,
            "python": sys.version.split()[0],
            "time_zone": zone,
            "utc_offset": time.localtime().tm_gmtoff,
            "hash_seed": settings.unrecorded("PYTHONHASHSEED"),
            "git_commit": build.git_commit(self.code.root),
            "started": now(),
            "uptime": time.monotonic(),
            "window": given.window,
            "hang_after": float(hang_after),
            "dead_letter": given.dead_letter,
            "packages": self.packages,
            "unmasked": given.unmasked,
            "lineage": self.lineage,
        }
        return wire.PROCESS, facts

    def stop(self, reason: str = "") -> None:
        if reason:
            settings.warn(f"not recording: {reason}")
        self.stopped, self.due, self.reports = True, _NEVER, None
        self.prologue = []
        self._send_to(_discard)

    def _forget_parent(self) -> None:
        if self.snapshots is not None and self.snapshots.forking_thread == get_ident():
            self.ring = None
            return self.stop()
        if self.ring is not None:
            faulthandler.disable()
        self.ring = self.snapshots = self.reports = None
        self.watches, self._main_thread = [], get_ident()
        # A child of a consumer that is under way has no start that a replay could repeat.
        return self.stop() if self.polled else None

    def end(self) -> None:
        """The process is ending in good order, which may still be a crash."""
        if self.ring is not None:
            self.notice_crash()
            self.report_failed_tasks(now=True)
            if self.reports is not None:
                self.reports.flush(everything=True)
            self.ring.fields[ring.MESSAGES], self.ring.fields[ring.ENDED] = self.messages, 1

    # Between steps

    def want_snapshot(self) -> None:
        self.snapshot_due = self.due = 0

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        super().add_invariant(name, check)
        self.due = 0

    def between_steps(self, client: int) -> None:
        """Called at the start of a poll, when `due` asks for it."""
        own, snapshots, reports = self.ring, self.snapshots, self.reports
        if own is None or snapshots is None or reports is None:
            self.due = _NEVER
            return
        try:
            self._settle_calls()
            if not self.polled:
                self._end_prologue(own, snapshots)
            elif self.invariants:
                self.check_invariants()
            reports.step_over()
            if self.messages >= self.snapshot_due:
                self._snapshot(snapshots, client)
            self.due = 0 if self.invariants or reports.pending or self.unfinished else self.snapshot_due
        except Exception as error:
            self.due = self.snapshot_due = _NEVER
            settings.warn(f"taking no more snapshots: {error!r}")

    def _settle_calls(self) -> None:
        """A call belongs to its step, also when the service has not read the answer to its end."""
        for call, thread in tuple(self.unfinished.items()):
            if thread == get_ident():
                call.settle()

    def _end_prologue(self, own: ring.Ring, snapshots: Snapshots) -> None:
        self.note_code()
        # Now, since native code may take the GIL for good before the watcher's first round.
        own.fields[ring.HANG_AFTER_MS] = int(1000 * min(watch.hang_after for watch in self.watches))
        self.polled, self.prologue = True, []
        self._send_to(own.steps.write)
        self.snapshot_due = max(1, self.settings.window // 2)
        snapshots.take_baseline()

    def _snapshot(self, snapshots: Snapshots, client: int) -> None:
        interval = max(1, self.settings.window // 2)
        if snapshots.allowed():
            self.snapshot_due = self.messages + interval
            snapshots.take(client, self.messages, self.empty_polls)
        else:
            self.snapshot_due = self.messages + max(1, interval // 8)

    def note_code(self) -> None:
        if (record := self.code.describe_new()) is not None:
            self.write_prologue(record)

    def note_written(self, path: str) -> None:
        """A file that the service writes into its own folder says nothing about which build it is."""
        if self.code.disregard(path):
            self.write_prologue((wire.CODE, [(self.code.name_of(path), "")], [], []))

    # What seams call

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1) -> Callable[..., Any]:
        openings = Openings(self.sites, source)
        latest, find = openings.latest, openings.find

        def read(_: object, argument: Any = _NONE) -> Any:
            value = real() if argument is _NONE else real(argument)
            try:
                frame = _getframe(depth)
                code, opening = latest[frame.f_lasti]
                if code is not frame.f_code:
                    opening = find(frame)
            except KeyError:
                opening = find(frame)
            except ValueError:  # called from C, with no frame above
                return value
            if opening:
                write = self.write  # as an attribute, which CPython finds sooner than a method that is none
                write(opening + dumps(value, 2))
            return value

        return read

    def note_call(
        self, request: Request, answer: object = None, error: BaseException | None = None, received: bytes | None = None
    ) -> None:
        encode = self.encoder.encode
        (self.write_prologue if request.lasting else self.put)(
            (
                wire.CALL,
                request.seam,
                request.operation,
                self.masker.data(encode(request.arguments)),
                encode(answer),
                None if error is None else encode(error),
                request.effect,
                request.lasting,
                request.sent,
                received,
            )
        )

    def entering_call(self) -> Callable[[], None]:
        """Stop recording in this thread or task, until the function that this returns is called."""
        if not self._careful:
            self.enable_thread_tagging()
        token = _inside_call.set(True)
        return lambda: _inside_call.reset(token)

    def call(self, request: Request, perform: Callable[[], Any]) -> Any:
        finish = self._begin(request)
        try:
            answer = perform()
        except BaseException as error:
            finish(None, error)
            raise
        finish(answer, None)
        return answer

    async def call_async(self, request: Request, perform: Callable[[], Awaitable[Any]]) -> Any:
        finish = self._begin(request)
        try:
            answer = await perform()
        except BaseException as error:
            finish(None, error)
            raise
        finish(answer, None)
        return answer

    def _begin(self, request: Request) -> Callable[[object, BaseException | None], None]:
        request.arguments = self.encoder.freeze(request.arguments)  # the call may change them
        leave = self.entering_call()

        def finish(answer: object, error: BaseException | None) -> None:
            leave()
            if error is None or isinstance(error, Exception):
                self.note_call(request, answer, error)

        return finish

    def omit(self, kind: str, subject: str, reason: str) -> None:
        self.write_prologue((wire.OMISSION, kind, subject, reason))

    def mark(self) -> Any:
        return (self.ring.steps.position if self.ring else 0), self.thread

    def fail(
        self, kind: str, error: BaseException | None = None, subject: str = "", message: str = "", at: Any = None
    ) -> None:
        reports = self.reports
        if reports is None or (kind == "logged_error" and (not self.polled or _inside_call.get())):
            return
        try:
            if kind == "crash":
                self._settle_calls()
                self.note_code()
            if (brief := reports.add(kind, error, subject, message, at or self.mark())) is not None:
                self.put(brief)
            self.due = 0
        except Exception as problem:
            settings.warn(f"a failure could not be recorded: {problem!r}")

    def notice_crash(self) -> None:
        """The service may have replaced `sys.excepthook`; the interpreter sets this whatever the hook."""
        error = getattr(sys, "last_value", None)
        if isinstance(error, Exception):
            self.fail("crash", error, at=(self.mark()[0], 0))
