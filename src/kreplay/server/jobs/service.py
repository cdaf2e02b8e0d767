"""The operations on replay jobs. The worker, the REST API and `kreplay replays` all go through `JobService`."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from kreplay.model import lifecycle
from kreplay.model.drift import Mark, Review
from kreplay.model.errors import KreplayError, NotFound, NotReplayable, Unreachable, UsageError
from kreplay.model.fixture import Fixture
from kreplay.model.lifecycle import (
    Configuration,
    ConfigurationChanged,
    Conflict,
    FrozenBuild,
    JobSpec,
    ReplayJob,
    digest_of,
)
from kreplay.model.rules import Rules
from kreplay.model.scorecards import LATEST, PRIMARY, OwnMetric
from kreplay.model.triggers import Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs import audit
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.jobs.dispatch import ThreadDispatcher, TopicDispatcher
from kreplay.server.jobs.runner import JobRunner
from kreplay.server.jobs.store import JobStore, JsonObject, KeyClaim, now
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store

_MAX_LINEAGE_JOBS = 100
_POLL_SECONDS = 0.2


@dataclass
class JobService:
    job_store: JobStore
    registry: BuildRegistry
    dispatch: Callable[[ReplayJob], None] = lambda job: None  # hands a queued job to whatever runs it

    def create(
        self, request: Trigger, fixture: Fixture, actor: str, dry_run: bool = False, reuse: bool = False
    ) -> tuple[ReplayJob, bool]:
        """Returns the job, and whether it is new. A dry run checks everything and writes nothing.

        Requests with the same idempotency key share one job. Without a key each call creates a job, unless `reuse` is
        set: then equal requests share one.
        """
        configuration, service, key = self._freeze(request, fixture), fixture.process.service, request.idempotency_key
        parent = self._parent(request, fixture)
        names = [build.name for build in configuration.builds]
        asked = request.allow, configuration.metrics, configuration.compare_to, request.scorecard, parent
        identity = key or ([configuration.hash, request.scorecard, parent] if reuse else secrets.token_hex())
        replay_id = digest_of(fixture.id, names, identity)
        if key:
            claim = KeyClaim(
                fixture.id, replay_id, digest_of(fixture.id, names, asked, request.reason, request.metadata)
            )
            if (holder := self.job_store.claim(service, key, claim, reserve=not dry_run)) != claim:
                message = f"the idempotency key belongs to replay {holder.replay_id}, which is for another request"
                raise Conflict(message, "Repeat that request exactly, or use a new key.")
        spec = JobSpec(
            replay_id=replay_id,
            fixture=fixture.id,
            service=service,
            configuration=configuration,
            configuration_hash=configuration.hash,
            created=now(),
            actor=actor,
            reason=request.reason,
            idempotency_key=key,
            metadata=request.metadata,
            scorecard=request.scorecard,
            parent=parent,
        )
        if dry_run:
            earlier = self.job_store.find(replay_id)
            return earlier or ReplayJob(spec), earlier is None
        catalog.keep(self.job_store.store, fixture.id)
        job = self.job_store.create(spec)
        if is_new := job.spec == spec:
            self._audit(job, actor, "create", request.reason)
        return job, is_new

    def _freeze(self, request: Trigger, fixture: Fixture) -> Configuration:
        """Checks a request, and pins its builds to the digests that they have now."""
        if fixture.gap is not None:
            message = f"the fixture lacks records at seq {fixture.seq_of(fixture.gap)}"
            raise NotReplayable(message, "Choose another fixture of the incident; `kreplay inspect` shows this one.")
        if (request.scorecard or "").lower() in (PRIMARY, LATEST):
            raise UsageError(f"a scorecard cannot be named {PRIMARY} or {LATEST}", "Choose another name.")
        metrics = tuple(OwnMetric.parse(text) for text in request.metrics)
        if len({metric.name for metric in metrics}) < len(metrics):
            raise UsageError("two metrics have the same name", "Rename one.")
        build = self.registry.look_up(request.build, fixture)
        old = self.registry.look_up(request.baseline_build, fixture) if request.baseline_build else None
        rules = tuple(dict.fromkeys([*build.rules, *request.allow]))
        Rules(rules)  # raises UsageError for a malformed rule
        builds = FrozenBuild(build.name, build.digest), FrozenBuild(old.name, old.digest) if old else None
        return Configuration(fixture.id, *builds, rules, metrics, request.compare_to.lower(), build.evaluator)

    def _parent(self, request: Trigger, fixture: Fixture) -> str | None:
        parent = self.job_store.load(request.parent) if request.parent else None
        if parent is not None and parent.spec.fixture != fixture.id:
            raise UsageError("the parent is a replay of another fixture", "Name one of the same fixture, or none.")
        return parent.id if parent else None

    def check_submission(self, job: ReplayJob) -> None:
        """Raises the error with which `submit` would refuse the job."""
        job.after("submit")
        for build in job.spec.configuration.builds:
            self.registry.check(build, job.spec.configuration.evaluator)

    def submit(self, job: ReplayJob, actor: str) -> ReplayJob:
        """Queues a job, or retries a failed one. A job that is already active is only dispatched again."""
        while job.state not in lifecycle.ACTIVE_STATES:
            self.check_submission(job)
            if queued := self.job_store.advance(job, "submit", actor):
                # Only the error's code: its message may quote the build's output, and the audit log is never pruned.
                after = job.error and f"after {job.error['code']}"
                self._audit(job, actor, "retry" if job.state == "failed" else "submit", after or None)
            job = queued or self.job_store.refreshed(job)
        try:
            self.dispatch(job)
        except Unreachable as error:
            if job.state == "queued":  # no worker will hear of it, so it must not stay queued
                self.job_store.advance(job, "fail", actor, error.as_json())
            raise
        return job

    def cancel(self, job: ReplayJob, actor: str) -> ReplayJob:
        if job.state != "cancelled":
            job.after("cancel")  # raises Conflict if it cannot be cancelled
            report = {"verdict": "cancelled", "text": "cancelled", "evidence": self.job_store.evidence(job.id)}
            if self.job_store.finish(job, report, actor)["verdict"] != "cancelled":
                raise Conflict(f"replay {job.id} has just completed", "Its result is kept.")
            self._audit(job, actor, "cancel")
        return self.job_store.refreshed(job)

    def result(self, job: ReplayJob) -> JsonObject:
        """Raises Conflict if the job has no result."""
        if (result := self.job_store.result(job.id)) is None:
            hint = "Ask again when it has completed." if job.state in lifecycle.ACTIVE_STATES else "Submit it."
            cause = f": {job.error['message']}" if job.error else ""
            raise Conflict(f"replay {job.id} has no result; its state is {job.state}{cause}", hint)
        return result

    def wait(self, job: ReplayJob, progress: Callable[[int, int], None]) -> ReplayJob:
        """Blocks until the job has ended, and reports its progress meanwhile."""
        while (job := self.job_store.load(job.id)).state in lifecycle.ACTIVE_STATES:
            if so_far := self.describe(job)["progress"]:
                progress(so_far["done"], so_far["total"])
            time.sleep(_POLL_SECONDS)
        return job

    def result_or_raise(self, job: ReplayJob) -> JsonObject:
        """Like `result`, but for a failed job raises the kind of error that it failed with."""
        if job.error is not None:
            kinds: list[type[KreplayError]] = [*KreplayError.__subclasses__(), ConfigurationChanged]
            kind = next((kind for kind in kinds if kind.code == job.error["code"]), KreplayError)
            raise kind(f"replay {job.id} failed: {job.error['message']}", job.error["hint"])
        return self.result(job)

    def review(self, job: ReplayJob, metric: str, mark: Mark, note: str, actor: str) -> Review:
        """Records a person's judgement of one changed metric in the job's drift. Repeating it adds nothing."""
        rows = (self.result(job).get("drift") or {}).get("rows", [])
        differing = [row["metric"] for row in rows if row["change"] != "unchanged"]
        if metric not in differing:
            raise NotFound("the replay has no such difference", f"It has: {', '.join(differing) or 'none'}.")
        earlier = [review for review in self.job_store.reviews(job.id) if review.metric == metric]
        if earlier and (earlier[-1].mark, earlier[-1].note, earlier[-1].actor) == (mark, note, actor):
            return earlier[-1]
        review = Review(job.spec.fixture, metric, mark, note, actor, now())
        self.job_store.add_review(job.id, review)
        self._audit(job, actor, "review", f"{metric}: {mark}" + (f" ({note})" if note else ""))
        return review

    def describe(self, job: ReplayJob) -> JsonObject:
        """The job as JSON, with its verdict, progress and reviews."""
        result = self.job_store.result(job.id) or {}
        evidence = self.job_store.evidence(job.id) if job.state == "comparing" else None
        return job.as_json() | {
            "verdict": result.get("verdict"),
            "text": result.get("text"),
            "severity": (result.get("drift") or {}).get("severity"),
            "progress": (evidence or {}).get("progress"),
            "reviews": msgspec.to_builtins(self.job_store.reviews(job.id)) if result else [],
        }

    def lineage(self, job: ReplayJob, origin: str = "") -> JsonObject:
        """A graph of the job's fixture and that fixture's newest jobs. `origin` is the fixture it was derived from."""
        fixture, ids = job.spec.fixture, self.job_store.ids(job.spec.fixture)
        wanted = dict.fromkeys([*ids[:_MAX_LINEAGE_JOBS], job.id])
        family = sorted(filter(None, map(self.job_store.find, wanted)), key=lambda member: member.spec.created)
        nodes: list[dict[str, Any]] = [{"id": name, "kind": "fixture"} for name in (origin, fixture) if name]
        edges = [(origin, fixture, "derived")] if origin else []
        for member in family:
            result, parent = self.job_store.result(member.id) or {}, member.spec.parent
            described = member.as_json() | {"verdict": result.get("verdict"), "text": result.get("text")}
            facts = {name: described[name] for name in ("build", "baseline_build", "state", "verdict", "text")}
            nodes.append({"id": member.id, "kind": "replay", **facts})
            edges.append((parent, member.id, "followed") if parent in wanted else (fixture, member.id, "replayed"))
            if (baseline := ((result.get("drift") or {}).get("baseline") or {}).get("replay_id")) in wanted:
                edges.append((baseline, member.id, "baseline"))
        links = [dict(zip(("from", "to", "kind"), edge, strict=True)) for edge in edges]
        return {"replay_id": job.id, "nodes": nodes, "edges": links, "truncated": len(ids) > len(family)}

    def _audit(self, job: ReplayJob, actor: str, action: str, detail: str | None = None) -> None:
        audit.record(self.job_store, actor, action, job.spec.service, job.spec.fixture, job.id, detail)


def open_job_service(
    store: Store, builds: Mapping[str, Build], allowed: Iterable[str] = (), topic: TopicDispatcher | None = None
) -> JobService:
    """With `topic`, submitted jobs go to the workers. Without it, they run in this process on `builds`."""
    job_store = JobStore(store)
    registry = BuildRegistry(job_store, builds, allowed, use_advertised=topic is not None)
    return JobService(job_store, registry, topic or ThreadDispatcher(JobRunner(job_store, registry)))


def open_without_builds(store: Store) -> JobService:
    """For reading, cancelling and reviewing jobs, and for creating jobs on the builds that workers advertise."""
    job_store = JobStore(store)
    return JobService(job_store, BuildRegistry(job_store, {}, use_advertised=True))
