"""Turns one trigger into a stored result. Handling the same trigger again returns the first result."""

import threading
from collections.abc import Iterable, Mapping

from kreplay.infra.logs import Outage
from kreplay.model.errors import KreplayError, Unreachable, UsageError
from kreplay.model.lifecycle import ReplayJob, digest_of
from kreplay.model.triggers import AVRO_FIELDS, Trigger
from kreplay.replay.builds import Build
from kreplay.server.jobs.builds import ADVERTISE_EVERY_SECONDS, BuildRegistry
from kreplay.server.jobs.runner import JobRunner, as_kreplay_error
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JobStore, JsonObject
from kreplay.server.shadow import group
from kreplay.server.worker.messages import parse_trigger
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store


class TriggerHandler:
    def __init__(
        self, store: Store, builds: Mapping[str, Build], allowed: Iterable[str] = (), budget: int | None = None
    ) -> None:
        self._job_store = JobStore(store)
        self._registry = BuildRegistry(self._job_store, builds, allowed)
        self._jobs = JobService(self._job_store, self._registry)
        self._runner = JobRunner(self._job_store, self._registry, budget=budget)

    def advertise_builds(self, stop: threading.Event) -> None:
        """Advertises this worker's builds in the store until `stop` is set, so that Studio can name them."""
        outage = Outage("the store or a build")
        while not stop.is_set():
            try:
                self._registry.advertise()
                outage.over()
            except (KreplayError, OSError) as error:
                outage.note(str(error))
            stop.wait(ADVERTISE_EVERY_SECONDS)

    def answer_shadow_task(self, data: bytes | None) -> str:
        return group.answer_task(self._job_store.store, self._registry, data)

    def handle(self, data: bytes | None, origin: str) -> JsonObject:
        """Returns the result, which may report an error. Raises only Unreachable, if the store is.

        `origin` identifies the Kafka message, so that a redelivered bad trigger gets the same error result.
        """
        trigger, known = None, {}
        try:
            trigger = parse_trigger(data)
            job = self._job_for(trigger)
            known = {"failed_replay": job.id, "service": job.spec.service}
            if job.state == "ready" or (job.state == "failed" and not trigger.replay_id):
                job = self._jobs.submit(job, _actor(trigger))
            job = self._runner.run(job)
            error = job.error
            if error is None:
                return self._jobs.result(job)
        except Unreachable:
            raise
        except Exception as raised:
            error = as_kreplay_error(raised).as_json()
        # The error gets an id of its own, not the job's, so that the job can still succeed once the cause is fixed.
        asked = {name: getattr(trigger, name, None) for name in AVRO_FIELDS}
        report = {"verdict": "error", "text": f"error: {error['message']}", "error": error}
        return self._job_store.save_result(digest_of("error", origin, ascii(error["message"])), asked | known | report)

    def _job_for(self, trigger: Trigger) -> ReplayJob:
        if trigger.replay_id is None:
            fixture = catalog.load(self._job_store.store, trigger.fixture)
            return self._jobs.create(trigger, fixture, _actor(trigger), reuse=True)[0]
        job = self._job_store.load(trigger.replay_id)
        if not job.spec.fixture.startswith(trigger.fixture):
            raise UsageError("the trigger's replay is of another fixture", "Leave replay_id out.")
        return job


def _actor(trigger: Trigger) -> str:
    """Anyone who can write to the topic can claim any name, so the audit log says that it came from a trigger."""
    return f"{trigger.actor} (by trigger)" if trigger.actor else "trigger"
