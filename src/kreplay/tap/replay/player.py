"""The tap in replay: gives the build what was recorded, and reports what it does."""

from __future__ import annotations

import atexit
import json
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from ..core import patching, records, wire
from ..core.base import BaseTap, Mark, Request
from ..core.build import OwnCode
from ..core.real import process_time
from ..core.recorded import Call, as_text, parse
from ..core.state.merge import Merge
from ..core.values.decoding import Decoder, Unrestorable
from .call_matching import Calls
from .coverage import Coverage
from .deliveries import Deliveries
from .fork_points import hold_at_the_last_chance
from .fork_server import ForkServer, Plan
from .reads import Reads
from .scheduler import StepScheduler

_REPORTED_TRACEBACKS = 20


def _take_first(records: list[Any], field: int, value: object) -> Any:
    for index, record in enumerate(records):
        if record[field] == value:
            return records.pop(index)
    return None


class Player(BaseTap):
    replaying = True

    def __init__(self, setup: dict[str, Any], server: ForkServer) -> None:
        process, prologue = setup["process"], setup["prologue"]
        super().__init__(OwnCode(setup["root"], process["packages"]), process["unmasked"], process["dead_letter"])
        patching.fail_closed()
        self.server, self.scratch_files = server, server.files
        self.lineage = [tuple(entry) for entry in process["lineage"]]
        self.hang_after: float = setup["hang_after"]
        self.given_environment: dict[str, str] = setup["environment"]
        self.decoder = Decoder(self.code)
        self.scheduler = StepScheduler(self)
        self.reads = Reads(self.sites, setup["root"], process["started"], process["uptime"], self._improvised)
        self.deliveries = Deliveries(self.scheduler.later_steps)
        self.at_step_end: list[Callable[[], object]] = []
        self.step_number = 0
        self._outputs: list[Any] = []
        self._callbacks: list[Any] = []
        self._survived_crash = self._pipelined = False
        self._state: str | None = None
        self._tracebacks = 0
        self._said: set[tuple[object, ...]] = set()
        self._last_crash: BaseException | None = None
        reads, calls = self._sort(parse(prologue))
        self.reads.begin("prologue", None, reads)
        self.calls = Calls(calls)
        atexit.register(self._exiting)
        self._coverage = Coverage(self.code, server.arcs) if setup.get("coverage") else None
        self._cover_from: int | None = None
        hold_at_the_last_chance(self)

    # What the turns call

    def load(self, plan: Plan) -> None:
        self.scheduler.load(plan["steps"], plan["snapshot"], plan["hold"])
        self._pipelined = plan["pipelined"]
        self.calls.in_variant = plan.get("variant", False)
        self._cover_from = plan.get("cover_from")

    def checkpoint(self) -> None:
        if not self.server.can_checkpoint():
            self.server.end()
        self.load(self.server.checkpoint())
        self.server.step_begins()

    def first_poll(self) -> None:
        self.server.emit((wire.STARTED,))

    def restore(self, state: str) -> None:
        if self._pipelined and not self.step_number:
            self._state = state  # it may fill a queue, whose worker would begin before there is anything to read
            return
        try:
            Merge(self.code, state, lambda subject, reason: self.omit("state", subject, reason)).apply(self.find_scopes)
        except Exception as error:
            self.incomplete(f"the snapshot, which could not be applied ({type(error).__name__}: {error})")

    def begin(self, step: list[Any]) -> None:
        opener, records = step[0], step[1:]
        if self._coverage is not None and self._cover_from is not None and self.step_number >= self._cover_from:
            self._coverage.start()
        self.step_number += 1
        time = opener[2] if opener[0] == wire.POLL else None
        if not self._pipelined:
            self._take_in(time, records)
        elif self.step_number == 1:
            # Handlers ran behind the polls, so what they read lies in any later step.
            self._take_in(time, records + [record for later in self.scheduler.later_steps() for record in later[1:]])
        else:
            self.reads.begin(self.step_number, time, None)
        self.server.step_begins()
        self.server.emit((wire.STEP, self.server.logged_bytes(), process_time()))
        if self._state is not None:
            state, self._state = self._state, None
            self.restore(state)

    def end_step(self) -> None:
        for hook in tuple(self.at_step_end):
            hook()
        if self.invariants:
            self.check_invariants()

    def _take_in(self, time: float | None, records: list[Any]) -> None:
        reads, calls = self._sort(records)
        self.reads.begin((self.step_number, time), time, reads)
        self.calls.begin(calls)

    def _sort(self, records: list[Any]) -> tuple[list[Any], list[Any]]:
        """Puts each record where it is served from, but returns the reads and the calls."""
        self._outputs, self._survived_crash, due, reads, calls = [], False, [], [], []
        for record in records:
            if record[0] == wire.READ:
                reads.append(record)
            elif record[0] == wire.CALL:
                calls.append(record)
            elif record[0] == wire.OUTPUT:
                self._outputs.append(record)
            elif record[0] == wire.DELIVERY:
                due.append((0 if self._pipelined else len(self._outputs), record))
            elif record[0] == wire.CALLBACK:
                self._callbacks.append(record)
            elif record[0] == wire.FAILURE and record[1] == "crash":
                self._survived_crash = True
        self.deliveries.begin(due)
        return reads, calls

    def idle(self, seconds: float | None, first: bool) -> None:
        """One of the empty polls after the last step; None ends the replay."""
        if first:
            self.server.emit((wire.FINISHED, self.server.logged_bytes(), process_time()))
            if not self._pipelined:
                self._take_in(None, [])
        else:
            self.end_step()
        if seconds is None:
            self.report_failed_tasks(now=True)
            self.server.end()
        self.server.step_begins()

    # What seams call

    def reader(self, source: str, real: Callable[..., Any], depth: int = 1) -> Callable[..., Any]:
        def read(_: object, *arguments: Any) -> Any:
            try:
                site = self.sites.find(sys._getframe(depth))
            except ValueError:
                site = None
            # The real one also refuses bad arguments as it always would. But for a uuid, it would ask a daemon.
            live = None if site and source == "uuid" else real(*arguments)
            return self.reads.serve(source, site.decode(), arguments, live) if site else live

        return read

    def _improvised(self, source: str) -> None:
        if not self.scheduler.finished:
            self._say_once((wire.IMPROVISED, source), self.step_number)

    def output(self, record: wire.Record) -> Any:
        """Report an OUTPUT record, and return the recorded one that it stands for, if any."""
        recorded = _take_first(self._outputs, 2, record[2])
        self.deliveries.outputs_made += 1
        if not (recorded and recorded[-1]):  # which the client refused
            self.server.emit(record)
            if self.dead_letter:
                self.check_dead_letter(record[2])
        return recorded

    def callback_for(self, client: int) -> Any:
        """The next CALLBACK record that this client was served outside a consumer's poll."""
        return _take_first(self._callbacks, 1, client)

    def look_up(self, request: Request, similar: bool = False, earlier: bool = False) -> Call | None:
        """The recorded call for this request. See `Calls` for what `similar` and `earlier` allow."""
        seam, operation = request.seam, request.operation
        data = self.masker.data(self.encoder.encode(request.arguments))
        if not request.lasting:
            self.server.emit(records.call(seam, operation, data, effect=request.effect, sent=request.sent))
        key = seam, operation, as_text(data), request.sent
        found = self.calls.exact(*key) or (self.calls.similar(seam, operation) if similar else None)
        return found or (self.calls.earlier(*key) if earlier else None)

    def answer(self, call: Call) -> Any:
        """Return or raise what the call did."""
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
        arguments = as_text(self.masker.data(self.encoder.encode(request.arguments)))
        self.incomplete(f"an answer to {request.seam} {request.operation} {arguments[:300]}")

    def call(self, request: Request, perform: Callable[[], Any]) -> Any:
        return self.answer(self.look_up(request) or self.unanswered(request))

    async def call_async(self, request: Request, perform: Callable[[], Awaitable[Any]]) -> Any:
        return self.call(request, perform)

    def incomplete(self, needed: str) -> NoReturn:
        """Never raised into the build, whose `except` would turn it into a pass."""
        if not self.scheduler.finished:
            self.server.emit((wire.INCOMPLETE, needed + self._where()))
        self.report_failed_tasks(now=True)
        self.server.end()

    def _where(self) -> str:
        frame: Any = sys._getframe()
        while frame is not None and (file := self.code.name_of(frame.f_code.co_filename)) is None:
            frame = frame.f_back
        return "" if frame is None else f" ({file}:{frame.f_lineno})"

    def blocked(self, what: str) -> None:
        self._say_once((wire.BLOCKED, what))

    def borrowed(self, asked: Call, source: Call, reason: str) -> None:
        if not self.calls.in_variant:
            self.server.emit((wire.BORROWED, *asked.key, source.request, source.sent, reason))

    def omit(self, kind: str, subject: str, reason: str) -> None:
        self._say_once(records.omission(kind, subject, reason))

    def _say_once(self, event: wire.Record, within: object = None) -> None:
        if (*event, within) not in self._said:
            self._said.add((*event, within))
            self.server.emit(event)

    # Failures

    def mark(self) -> Mark:
        return self.step_number, 0

    def fail(
        self,
        kind: str,
        error: BaseException | None = None,
        subject: str = "",
        message: str = "",
        at: Mark | None = None,
    ) -> None:
        if kind == "manual" or (kind == "logged_error" and not self.scheduler.started):
            return
        if error is not None and error is self._last_crash:
            return
        self._tracebacks += 1
        brief = kind != "crash" and self._tracebacks > _REPORTED_TRACEBACKS and self.scheduler.steps_left > 0
        failure = records.failure(self.failures.describe(kind, error, subject, message, brief))
        self.server.emit(failure if at is None else (wire.AT, at[0], failure))
        if kind == "crash":
            self._last_crash = error
            # The recorded run may have outlived one of its threads or tasks; then so does this one.
            on_main = threading.current_thread() is threading.main_thread()
            if at is None and (on_main or not self._survived_crash):
                self.server.end()

    def hang(self) -> NoReturn:
        failure = self.failures.describe_hang(f"no poll for {self.hang_after:g} s", threading.get_ident())
        self.server.emit(records.failure(failure))
        self.server.end()

    def _exiting(self) -> None:
        error = getattr(sys, "last_value", None)
        if isinstance(error, Exception):
            self.fail("crash", error)
        self.report_failed_tasks(now=True)
