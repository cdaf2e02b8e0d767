"""The tap in replay, as the seams see it: it gives the build what was recorded, and reports what the build does.

The methods are described in `core.interfaces.replaying.Replaying` and `core.interfaces.tap.Tap`.
"""

from __future__ import annotations

import atexit
import json
import sys
import threading
from collections.abc import Callable
from functools import partial
from sys import _getframe
from typing import TYPE_CHECKING, Any, NoReturn

from ..core import host_protocol, patching, recorded, records, wire
from ..core.base import BaseTap, Mark, Request
from ..core.build import OwnCode
from ..core.host_protocol import Setup
from ..core.real import getpid
from ..core.recorded import ERROR, TICKET, TOPIC, Call, Callback, CallKey, as_text
from ..core.state.library_decoding import LibraryDecoder
from ..core.step_feed import FeedReader
from ..core.supplied import SuppliedAnswer, missing_answer
from ..core.values.decoding import Unrestorable
from . import fork_points
from .background import Background
from .deliveries import Deliveries
from .failed_tasks import FailedTasks
from .fork_server import ForkServer
from .playback import Playback
from .reads import Reads
from .reporter import Reporter
from .scheduler import StepScheduler
from .sleepers import Sleepers
from .step_queue import StepQueue
from .step_records import StepRecords
from .turns import Turns

if TYPE_CHECKING:
    from asyncio import Task


class Player(BaseTap):
    replaying = True

    def __init__(self, setup: Setup, server: ForkServer) -> None:
        process = setup.process
        super().__init__(OwnCode(setup.root, process["packages"]), process["unmasked"], process["dead_letter"])
        patching.fail_closed()
        self.server, self.scratch_files = server, server.files
        self.lineage = [(kind, number) for kind, number in process["lineage"]]
        self.given_environment = setup.environment
        self.decoder = LibraryDecoder(self.code)
        self.process_id = getpid()
        self._incident_kind = setup.failure_kind

        turns, self._steps = Turns(), StepQueue(setup.approximate, self._await_steps)
        self.reporter = Reporter(self, server, turns, self._steps)
        self.reads = Reads(self.sites, setup.root, process["started"], process["uptime"], self.reporter.improvised)
        self.deliveries = Deliveries(self._steps.later_and_previewed)
        self._records = StepRecords(self.reads, self.deliveries, recorded.parse(setup.prologue))
        self.calls, self.units, self.callbacks = self._records.calls, self._records.units, self._records.callbacks
        self.calls.supplied = [SuppliedAnswer(*fields) for fields in setup.answers]
        sleepers = Sleepers(self.reads)
        self.background = Background(self, self._records, self._steps, setup.threaded)
        self.playback = Playback(self, setup, server, self._steps, self._records, sleepers, self.reporter)
        self.at_step_end = self.playback.at_step_end
        self.scheduler = StepScheduler(
            turns, self._steps, self.reads, sleepers, self.background, self.playback, setup.hang_after
        )

        self.reporter.unproven_unit = self.units.failed.still_running
        self.units.is_stalled = self.scheduler.is_stalled
        self._failed_tasks = FailedTasks(self, self.scheduler.sleep, lambda: self.scheduler.finished)

        atexit.register(self._report_uncaught)
        fork_points.install(self._offer_checkpoint, server.loops)

    def _offer_checkpoint(self) -> None:
        """Take a checkpoint in mid start-up, if the plan asks for nothing but one at the first poll."""
        if self._steps.ends_in_checkpoint and self._steps.is_empty and not self.scheduler.started:
            self.scheduler.off_the_clock(self.playback.try_checkpoint)

    def _await_steps(self, feed: FeedReader) -> list[bytes]:
        return self.scheduler.off_the_clock(partial(self.server.await_steps, feed))

    @property
    def step_number(self) -> int:
        return self.playback.step_number

    # Clock reads and random draws

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1, size: int = 0) -> Callable[..., Any]:
        # The real function runs too, so that bad arguments raise as ever. But making a uuid may ask a daemon, and
        # with a `size` the arguments are the seam's own.
        checks_arguments = source != "uuid" and not size
        if source == "getpid":
            real = partial(self._process_id_at_start, real)

        find_site, serve = self.sites.find, self.reads.serve

        def read(*arguments: Any, **keywords: Any) -> Any:
            try:
                site = find_site(_getframe(depth))
            except ValueError:  # called from C, with no Python frame above
                site = None
            if site is None:
                return real(*arguments, **keywords)
            return serve(source, site.decode(), arguments, real(*arguments, **keywords) if checks_arguments else None)

        return read

    def _process_id_at_start(self, original: Callable[..., int], *arguments: object, **keywords: object) -> int:
        """Libraries watch the id to notice a fork, and must not notice a checkpoint's."""
        original(*arguments, **keywords)
        return self.process_id

    # Kafka

    def output(self, record: wire.Record) -> int:
        found = self._records.take_output(record[TOPIC])
        if found is not None and found[ERROR]:
            raise self.value(found[ERROR], "the error of an output")
        self.server.emit(record)
        if self.dead_letter:
            self.check_dead_letter(record[TOPIC])
        return 0 if found is None else found[TICKET]

    def take_refusal(self, topic: str) -> str | None:
        return self._records.take_refusal(topic)

    def callback_for(self, client: int) -> Callback | None:
        return self._records.take_callback(client)

    # Calls

    def look_up(self, request: Request, earlier: bool = False) -> Call | None:
        seam, operation = request.seam, request.operation
        arguments = self._masked_arguments(request)
        if not request.lasting:
            self.server.emit(records.call(seam, operation, arguments, effect=request.effect, sent=request.sent))
        key = seam, operation, as_text(arguments), request.sent
        found = self.calls.exact(key)
        if found is None and earlier:
            found = self.calls.earlier(key)
        return found

    def key_of(self, request: Request) -> CallKey:
        return request.seam, request.operation, as_text(self._masked_arguments(request)), request.sent

    def _masked_arguments(self, request: Request) -> records.Data:
        return self.masker.data(self.encoder.encode(request.arguments))

    def answer(self, call: Call) -> Any:
        value = self.value(call.answer if call.error is None else call.error, f"the answer to {call.operation}")
        if call.error is not None:
            raise value
        return value

    def value(self, text: str, what: str) -> Any:
        try:
            return self.decoder.decode(json.loads(text))
        except (Unrestorable, ValueError, RecursionError) as error:
            self.incomplete(f"{what}: it holds {error}")

    def unanswered(self, request: Request) -> NoReturn:
        self.incomplete(missing_answer(request.seam, request.operation, as_text(self._masked_arguments(request))))

    def borrowed(self, asked: Call, source: Call, reason: str) -> None:
        if not self.calls.in_variant:
            self.server.emit(host_protocol.borrowed(asked, source, reason))

    # Failures, and what was left out

    def mark(self) -> Mark:
        return self.step_number, 0

    def task_failed(self, task: Task[object]) -> None:
        super().task_failed(task)
        if self.scheduler.started and "crash" not in self._records.survived:
            self._failed_tasks.watch(task)

    def polling_task_died(self, task: Task[object], at: Mark) -> None:
        if self._incident_kind == "logged_error":  # an older tap recorded only the service's log line about the death
            return
        goes_on = "crash" in self._records.survived or self.mark() != at or self.scheduler.finished
        self.fail("crash", task._exception, at=at if goes_on else None)

    def add_invariant(self, name: str, check: Callable[[], object]) -> None:
        super().add_invariant(name, check)
        self.reporter.observer.invariant_added(name)

    def fail(
        self,
        kind: str,
        error: BaseException | None = None,
        subject: str = "",
        message: str = "",
        at: Mark | None = None,
    ) -> None:
        if kind == "crash" and at is None and threading.current_thread() is threading.main_thread():
            self.units.finish_recorded()
        self.reporter.fail(kind, error, subject, message, at, survived=kind in self._records.survived)

    def incomplete(self, needed: str) -> NoReturn:
        self.reporter.incomplete(needed)

    def blocked(self, what: str) -> None:
        self.reporter.once(host_protocol.blocked(what))

    def omit(self, kind: str, subject: str, reason: str) -> None:
        self.reporter.once(records.omission(kind, subject, reason))

    def _report_uncaught(self) -> None:
        """At exit, for a build that has replaced `sys.excepthook`."""
        error = getattr(sys, "last_value", None)
        if isinstance(error, Exception):
            self.fail("crash", error)
        self.report_failed_tasks(now=True)
