"""Takes the build through a plan: the work that is done at the first poll, at each step, and after the last one.

The scheduler decides when each of these happens. In a *pipelined* plan the service's handlers ran behind its polls,
so what a handler read may lie in any later step; the records of all steps are then served from the first step on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from ..core import host_protocol, records
from ..core.base import BaseTap
from ..core.host_protocol import Plan, Setup
from ..core.recorded import Opener, Record
from ..core.state.merge import Merge
from .coverage import Coverage
from .fork_server import ForkServer
from .observer import Observer
from .reporter import Reporter
from .resume_points import ResumePoint, ResumePoints
from .sleepers import Sleepers
from .step_queue import Snapshot, SplitRecords, Step, StepQueue
from .step_records import StepRecords

_SET_BACK_SECONDS = 1  # polls of several threads may be out of order by less than this


class Playback:
    """Implements `scheduler.Listener`."""

    _plan: Plan

    def __init__(
        self,
        tap: BaseTap,
        setup: Setup,
        server: ForkServer,
        steps: StepQueue,
        step_records: StepRecords,
        sleepers: Sleepers,
        reporter: Reporter,
    ) -> None:
        self._tap, self._server, self._steps, self._records = tap, server, steps, step_records
        self._sleepers, self._reporter, self._hang_after = sleepers, reporter, setup.hang_after
        self._coverage = Coverage(tap.code, server.arcs) if setup.coverage else None
        self._resume_points = ResumePoints(tap, step_records, sleepers, reporter)
        self._resumed_from: ResumePoint | None = None
        self._to_save: set[int] = set()
        self._has_stepped = False  # in this process or its ancestors; a resume point's steps do not count
        self._clock_is_behind = False  # it has yet to skip from the start-up to the window
        self._deferred_state: str | None = None
        self._polled_at = 0.0
        self._is_plain = False  # this plan needs no more of `begin_step` than `begin_step_at_once` does
        self.at_step_end: list[Callable[[], object]] = []
        self.step_number = 0

    def load(self, plan: Plan) -> None:
        self._plan, self._to_save, self._is_plain = plan, set(plan.save_before), False
        snapshot = None if plan.snapshot is None else Snapshot(*plan.snapshot)
        if plan.resume is not None:
            point = self._resumed_from = ResumePoint.decode(plan.resume)
            snapshot = Snapshot(point.client, point.state)
        self._steps.load(plan, snapshot)
        self._records.calls.in_variant = plan.variant

    def polls(self) -> None:
        if self._records.units.is_in_use:
            self._records.units.leave()  # whoever polls is no unit of work

    def first_poll(self) -> None:
        self._server.emit(host_protocol.started())

    def try_checkpoint(self) -> bool:
        """Returns True in a child that has loaded the next plan, and False if the build cannot be forked here."""
        self._tap.code.modules()  # fills a cache that each child would otherwise fill again to restore its state
        plan = self._server.checkpoint()
        if plan is not None:
            self.load(plan)
        return plan is not None

    def checkpoint(self) -> None:
        if not self.try_checkpoint():
            self._server.end()
        if self._has_stepped:
            self._server.step_begins()

    def restore(self, state: str) -> None:
        self._take_baseline()
        self._clock_is_behind = True
        self._skip_to_the_window()
        if (point := self._resumed_from) is not None:
            self._resume_points.restore_position(point, self._plan.pipelined)
            self.step_number = point.step_number
            self._server.drop_events()
            self._server.emit(host_protocol.resumed())
        if self._plan.pipelined:
            self._deferred_state = state  # it may fill a queue, whose worker would start with no records to read
        else:
            self._merge(state)

    def _skip_to_the_window(self) -> None:
        """The run went on between its start-up and its snapshot. Timers must not fire for all of that time now."""
        time, clock = self._steps.next_poll_time(), self._records.reads
        if time is not None:  # or else a checkpoint comes first, and the steps are not known yet
            skipped_ns = int((time - clock.now_ns / 1e9) * 1e9)
            clock.now_ns += skipped_ns
            self._sleepers.shift(skipped_ns)
            self._clock_is_behind = False

    def _merge(self, state: str) -> None:
        def omit(subject: str, reason: str) -> None:
            if self._resumed_from is None:  # a resume point has been checked against the whole replay
                self._reporter.once(records.omission("state", subject, reason))

        try:
            with self._server.outside_step_limits():
                Merge(self._tap.code, state, omit).apply(self._tap.find_scopes)
        except Exception as error:
            self.incomplete(f"the snapshot, which could not be applied ({type(error).__name__}: {error})")

    def between_steps(self, client: int) -> None:
        """Called when all other threads are at rest, just before `client` gets a step."""
        if self._clock_is_behind:
            self._skip_to_the_window()
        if self._to_save:
            self._take_baseline()
            if self.step_number in self._to_save:
                self._save(client)

    def _take_baseline(self) -> None:
        if self._to_save and self._resume_points.baseline is None:
            with self._server.outside_step_limits():
                self._resume_points.take_baseline()

    def _save(self, client: int) -> None:
        self._to_save.remove(self.step_number)
        with self._server.outside_step_limits():
            ahead = self._later_records() if self._plan.pipelined else []
            if (event := self._resume_points.save(client, self.step_number, ahead)) is not None:
                self._server.emit(event)
        if self._plan.stop_when_saved and not self._to_save:
            self._server.end()

    def _later_records(self) -> list[Record]:
        return [record for step in self._steps.later() for record in step.records()]

    def begin_step_at_once(self, client: int) -> Opener | None:
        """Begins the next step, if it is this client's and there is nothing to do between the two steps."""
        if not self._is_plain or self.at_step_end or self._tap.invariants or self._records.units.is_in_use:
            return None
        if (step := self._steps.take(client)) is None:
            return None
        self._begin_in_order(step)
        self._server.report_step()
        return step.opener

    def begin_step(self, step: Step) -> None:
        observer, plan = self._reporter.observer, self._plan
        observer.wait_for_debugger()
        if self._coverage is not None and plan.cover_from is not None and self.step_number >= plan.cover_from:
            self._coverage.start()
        if plan.pipelined:
            self._begin_pipelined(step)
        else:
            self._begin_in_order(step)
        self._has_stepped = True
        self._server.report_step()
        if self._deferred_state is not None:
            state, self._deferred_state = self._deferred_state, None
            self._merge(state)
        observer.step_begins(self.step_number - 1)
        is_watched = bool(self._to_save) or plan.cover_from is not None or type(observer) is not Observer
        self._is_plain = not (is_watched or plan.pipelined or self._clock_is_behind)

    def _begin_in_order(self, step: Step) -> None:
        self.step_number += 1
        time = step.time
        self._records.begin((self.step_number, time), time, step)
        if time is not None:
            if time < self._polled_at - _SET_BACK_SECONDS:  # a sleep does not get longer when the clock is set back
                self._sleepers.shift(int((time - self._polled_at) * 1e9))
            self._polled_at = time

    def _begin_pipelined(self, step: Step) -> None:
        self.step_number, time = self.step_number + 1, step.time
        if self._has_stepped:
            self._records.reads.go_on(self.step_number, time)
            return
        everything = step.records() + self._later_records()
        if self._resumed_from is None:
            self._records.begin((self.step_number, time), time, SplitRecords(everything), in_order=False)
        else:
            self._records.begin("", None, SplitRecords(self._resumed_from.still_to_serve(everything)), in_order=False)
            self._records.reads.go_on(self.step_number, time)

    def end_step(self) -> None:
        if self.at_step_end:
            for hook in tuple(self.at_step_end):
                hook()
        if self._tap.invariants:
            self._tap.check_invariants()

    def trailing_poll(self, is_first: bool, is_last: bool) -> None:
        """Called for each of the empty polls after the last step. The last one ends the replay."""
        self._reporter.observer.step_begins(self.step_number)
        self._reporter.observer.wait_for_debugger()
        if is_first:
            self._server.report_finish()
            if not self._plan.pipelined:
                self._records.begin((self.step_number, None), None, SplitRecords([]))
            self._records.units.steps_are_over()
        else:
            self.end_step()
        if is_last:
            self._reporter.end()
        self._server.step_begins()

    def hang(self) -> NoReturn:
        self._reporter.hang(self._hang_after)

    def incomplete(self, needed: str) -> NoReturn:
        self._reporter.incomplete(needed)
