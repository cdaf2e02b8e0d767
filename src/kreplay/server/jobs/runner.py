"""Runs a queued job to its end: claims it, replays the fixture, scores the replay and stores the result."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from secrets import token_hex

from kreplay.diff.diff import diff
from kreplay.infra.logs import log
from kreplay.model.errors import KreplayError, NotReplayable, Unreachable
from kreplay.model.lifecycle import ACTIVE_STATES, Move, ReplayJob
from kreplay.model.rules import Rules
from kreplay.replay import execution
from kreplay.server.jobs import details, downloads, scoring
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.leases import LEASE_SECONDS, Leases
from kreplay.server.jobs.store import JobStore, JsonObject
from kreplay.storage.store import catalog

_POLL_SECONDS = 0.3
_MAX_TAKE_OVERS = 3


class _Superseded(Exception):
    """The job was cancelled, or another worker has taken it over."""


def as_kreplay_error(error: Exception) -> KreplayError:
    """An error that is safe to store. An unexpected one keeps only its type, since its message could hold a payload."""
    unexpected = KreplayError(f"the worker failed with {type(error).__name__}", "Run `kreplay replay` on it.")
    return error if isinstance(error, KreplayError) else unexpected


@dataclass
class JobRunner:
    job_store: JobStore
    registry: BuildRegistry
    lease_seconds: float = LEASE_SECONDS
    name: str = field(default_factory=lambda: f"{socket.gethostname()}-{token_hex(3)}")
    budget: int | None = None  # the most variants that a diff plays

    @property
    def leases(self) -> Leases:
        return Leases(self.job_store)

    def run(self, job: ReplayJob) -> ReplayJob:
        """Blocks until the job has ended, whichever worker ends it. Raises Unreachable if the store is."""
        while (job := self.job_store.refreshed(job)).state in ACTIVE_STATES:
            if result := self.job_store.result(job.id):  # a worker stored the result, and died before the last event
                self.job_store.apply_result(job, result, self.name)
                if (job := self.job_store.refreshed(job)).state not in ACTIVE_STATES:
                    break
            if self.leases.must_wait(job, self.name):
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
        self._progress_saved_at = 0.0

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
                self._require_ownership()
                self._job_store.finish(self._job, report, self._runner.name)

    def _fail(self, error: KreplayError) -> None:
        log.warning("a replay failed", replay_id=self._job.id, cause=error.code)
        self._move("fail", error.as_json())

    @contextlib.contextmanager
    def _holding_lease(self) -> Iterator[None]:
        leases, worker, seconds = self._runner.leases, self._runner.name, self._runner.lease_seconds
        done = threading.Event()

        def keep_renewing() -> None:
            while not done.wait(seconds / 4):
                with contextlib.suppress(Unreachable):
                    leases.renew(self._job, worker, seconds)

        leases.renew(self._job, worker, seconds)
        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            leases.release(self._job, worker)

    def _execute(self) -> JsonObject:
        spec, registry = self._job.spec, self._runner.registry
        frozen = spec.configuration
        if frozen.hash != spec.configuration_hash:
            raise NotReplayable("the replay's configuration does not match its hash", "Create a new replay.")
        fixture = catalog.load(self._job_store.store, frozen.fixture)
        build, *old = (registry.build_for(frozen_build, frozen.evaluator) for frozen_build in frozen.builds)
        # A diff also starts with a plain replay, so that all scorecards are measured in the same way, and a cancelled
        # job has some evidence to keep.
        replayed = execution.replay(fixture, build, Rules(frozen.rules))
        self._evidence = replayed.as_json() | {"details": details.of_execution(replayed, build.folder)}
        self._evidence |= scoring.score(self._job_store, spec, fixture, build, replayed.judgement.trace)
        self._require_ownership()
        self._job_store.save_evidence(self._job, self._evidence)
        self._move("compare")
        report = self._evidence
        if old:
            compared = diff(fixture, old[0], build, Rules(frozen.rules), self._runner.budget, progress=self._progress)
            report = compared.as_json() | {name: report[name] for name in ("scorecard", "drift")}
            report["details"] = details.of_diff(compared, build.folder)
            report["details"]["downloads"] = downloads.save(self._job_store, self._job, compared)
        for frozen_build in frozen.builds:  # a build's folder may have been edited during the replay
            registry.check(frozen_build, frozen.evaluator)
        return report

    def _progress(self, done: int, total: int) -> None:
        if time.monotonic() - self._progress_saved_at > _POLL_SECONDS:
            self._require_ownership()
            self._job_store.save_evidence(self._job, self._evidence | {"progress": {"done": done, "total": total}})
            self._progress_saved_at = time.monotonic()

    def _require_ownership(self) -> None:
        if self._job_store.refreshed(self._job) != self._job:
            raise _Superseded

    def _move(self, move: Move, error: dict[str, str] | None = None) -> None:
        moved = self._job_store.advance(self._job, move, self._runner.name, error)
        if moved is None:
            raise _Superseded
        self._job = moved
