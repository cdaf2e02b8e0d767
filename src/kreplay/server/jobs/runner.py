"""Runs a queued job to its end: claims it, replays the fixture, scores the replay and stores the result.

An attempt that has begun waits for a store that fails. So an outage costs no work, and is not taken for the death of a
worker.
"""

import contextlib
import math
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from secrets import token_hex
from typing import TypeVar

from kreplay.diff.diff import diff
from kreplay.infra.logs import Outage, log
from kreplay.model.errors import KreplayError, NotReplayable, Unreachable
from kreplay.model.lifecycle import ACTIVE_STATES, Move, ReplayJob
from kreplay.model.rules import Rules
from kreplay.replay import execution
from kreplay.server.jobs import details, downloads, scoring
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.leases import LEASE_SECONDS, Leases
from kreplay.server.jobs.store import JobStore, JsonObject
from kreplay.storage.store import catalog
from kreplay.storage.store.best_effort import REWRITE_SECONDS, BestEffort
from kreplay.storage.store.objects import StoreUnreachable

_POLL_SECONDS = 0.3
_RETRY_SECONDS = 1.0
_MAX_TAKE_OVERS = 3
_Answer = TypeVar("_Answer")


class _Superseded(Exception):
    """The job was cancelled, or another worker has taken it over."""


def as_kreplay_error(error: Exception) -> KreplayError:
    """An error that is safe to store. An unexpected one keeps only its type, since its message could hold a payload."""
    unexpected = KreplayError(f"the worker failed with {type(error).__name__}", "Run `kreplay replay` on it.")
    return error if isinstance(error, KreplayError) else unexpected


def _until_the_store_answers(request: Callable[[], _Answer]) -> _Answer:
    outage = Outage("the store")
    while True:
        try:
            answer = request()
        except StoreUnreachable as error:
            outage.note(error.message)
            time.sleep(_RETRY_SECONDS)
        else:
            outage.over()
            return answer


@dataclass
class JobRunner:
    job_store: JobStore
    registry: BuildRegistry
    lease_seconds: float = LEASE_SECONDS
    name: str = field(default_factory=lambda: f"{socket.gethostname()}-{token_hex(3)}")
    budget: int | None = None  # the most variants that a diff plays
    _store_failed_at: float = field(default=-math.inf, init=False)

    @property
    def leases(self) -> Leases:
        return Leases(self.job_store)

    def run(self, job: ReplayJob) -> ReplayJob:
        """Blocks until any worker has ended the job. After Unreachable, it is safe to call again."""
        try:
            return self._run(job)
        except StoreUnreachable:
            self._store_failed_at = time.monotonic()
            raise

    def _run(self, job: ReplayJob) -> ReplayJob:
        while (job := self.job_store.refreshed(job)).state in ACTIVE_STATES:
            if result := self.job_store.result(job.id):  # a worker stored the result, and died before the last event
                self.job_store.apply_result(job, result, self.name)
                if (job := self.job_store.refreshed(job)).state not in ACTIVE_STATES:
                    break
            # No owner could renew its lease during an outage, so each gets the time to do that now.
            is_just_back = time.monotonic() - self._store_failed_at < self.lease_seconds
            if self.leases.must_wait(job, self.name) or (is_just_back and job.state != "queued"):
                time.sleep(_POLL_SECONDS)
                continue
            with contextlib.suppress(_Superseded):
                _Attempt(self, job).run()
        return job


class _Attempt:
    """One worker's attempt at a job. It raises _Superseded as soon as it sees an event that it did not write."""

    def __init__(self, runner: JobRunner, job: ReplayJob) -> None:
        self._runner, self._job_store, self._job = runner, runner.job_store, job
        self._evidence: JsonObject = {}
        self._ownership_checks, self._evidence_writes = BestEffort(_POLL_SECONDS), BestEffort(REWRITE_SECONDS)

    def run(self) -> None:
        recent_moves = [event.move for event in self._job.events[-2 * _MAX_TAKE_OVERS :]]
        if recent_moves.count("take_over") >= _MAX_TAKE_OVERS:
            self._fail(KreplayError("one worker after another has died on this replay", "Check their memory limits."))
            return
        self._move("start" if self._job.state == "queued" else "take_over")
        with self._holding_lease():
            try:
                report = self._execute()
            except (Unreachable, _Superseded):
                raise
            except Exception as error:
                self._fail(as_kreplay_error(error))
            else:
                _until_the_store_answers(self._require_ownership)
                _until_the_store_answers(lambda: self._job_store.finish(self._job, report, self._runner.name))

    def _fail(self, error: KreplayError) -> None:
        log.warning("a replay failed", replay_id=self._job.id, cause=error.code)
        self._move("fail", error.as_json())

    @contextlib.contextmanager
    def _holding_lease(self) -> Iterator[None]:
        leases, worker, seconds = self._runner.leases, self._runner.name, self._runner.lease_seconds
        done = threading.Event()

        def renew() -> None:
            with contextlib.suppress(StoreUnreachable):  # a lease only saves work
                leases.renew(self._job, worker, seconds)

        def keep_renewing() -> None:
            while not done.wait(seconds / 4):
                renew()

        renew()
        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            with contextlib.suppress(StoreUnreachable):
                if self._job_store.refreshed(self._job).state not in ("completed", "cancelled"):  # it may run again
                    leases.release(self._job, worker)

    def _execute(self) -> JsonObject:
        spec, registry = self._job.spec, self._runner.registry
        frozen = spec.configuration
        if frozen.hash != spec.configuration_hash:
            raise NotReplayable("the replay's configuration does not match its hash", "Create a new replay.")
        fixture = _until_the_store_answers(lambda: catalog.load(self._job_store.store, frozen.fixture))
        build, *old = (registry.build_for(frozen_build, frozen.evaluator) for frozen_build in frozen.builds)
        # A diff also starts with a plain replay, so that all scorecards are measured in the same way, and a cancelled
        # job has some evidence to keep.
        replayed = execution.replay(fixture, build, Rules(frozen.rules))
        self._evidence = replayed.as_json() | {"details": details.of_execution(replayed, build.folder)}
        trace = replayed.judgement.trace
        self._evidence |= _until_the_store_answers(lambda: scoring.score(self._job_store, spec, fixture, build, trace))
        self._evidence_writes.run_if_due(lambda: self._save_evidence({}))
        self._move("compare")
        report = self._evidence
        if old:
            compared = diff(fixture, old[0], build, Rules(frozen.rules), self._runner.budget, progress=self._progress)
            report = compared.as_json() | {name: report[name] for name in ("scorecard", "drift")}
            report["details"] = details.of_diff(compared, build.folder)
            saved = _until_the_store_answers(lambda: downloads.save(self._job_store, self._job, compared))
            report["details"]["downloads"] = saved
        for frozen_build in frozen.builds:  # a build's folder may have been edited during the replay
            registry.check(frozen_build, frozen.evaluator)
        return report

    def _progress(self, done: int, total: int) -> None:
        self._ownership_checks.run_if_due(self._require_ownership)
        self._evidence_writes.run_if_due(lambda: self._save_evidence({"progress": {"done": done, "total": total}}))

    def _save_evidence(self, more: JsonObject) -> None:
        self._require_ownership()
        self._job_store.save_evidence(self._job, self._evidence | more)

    def _require_ownership(self) -> None:
        if self._job_store.refreshed(self._job) != self._job:
            raise _Superseded

    def _move(self, move: Move, error: dict[str, str] | None = None) -> None:
        job, worker = self._job, self._runner.name
        moved = _until_the_store_answers(
            lambda: self._job_store.advance(job, move, worker, error) or self._job_store.refreshed(job)
        )
        # An event that is there already may be this worker's own, if the answer to an earlier write was lost.
        if [(event.move, event.actor) for event in moved.events[len(job.events) :]] != [(move, worker)]:
            raise _Superseded
        self._job = moved
