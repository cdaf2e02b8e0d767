"""Turns one trigger into a stored result. Handling the same trigger again returns the first result."""

import threading
from collections.abc import Iterable, Mapping

from kreplay.infra.logs import Outage, log
from kreplay.model.errors import KreplayError, Unreachable, UsageError
from kreplay.model.lifecycle import ReplayJob, digest_of
from kreplay.model.triggers import AVRO_FIELDS, Trigger
from kreplay.notify.notifier import Notifier
from kreplay.replay.builds import Build
from kreplay.server.jobs.builds import ADVERTISE_EVERY_SECONDS, BuildRegistry
from kreplay.server.jobs.runner import JobRunner, as_kreplay_error
from kreplay.server.jobs.service import JobService
from kreplay.server.jobs.store import JobStore, JsonObject
from kreplay.server.shadow import group
from kreplay.server.worker.messages import parse_trigger, unknown_fields
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store


class TriggerHandler:
    def __init__(
        self,
        store: Store,
        builds: Mapping[str, Build],
        allowed: Iterable[str] = (),
        budget: int | None = None,
        notifier: Notifier | None = None,
    ) -> None:
        self._notifier = notifier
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
        result, job = self._answer(data, origin)
        # Several triggers can share one stored result, so what is particular to this one is only added here.
        if unknown := unknown_fields(data):
            log.warning("ignored a trigger's unknown fields", replay_id=result["replay_id"], count=len(unknown))
            warnings = [*result.get("warnings", ()), *map(_warning_about, unknown)]
            result = result | {"unknown_fields": unknown, "warnings": warnings}
        if self._notifier and job is not None and result["verdict"] != "cancelled":
            self._notifier.new_result(result, job.spec.fixture)
        return result

    def _answer(self, data: bytes | None, origin: str) -> tuple[JsonObject, ReplayJob | None]:
        trigger, job, known = None, None, {}
        try:
            trigger = parse_trigger(data)
            job = self._job_for(trigger)
            known = {"failed_replay": job.id, "service": job.spec.service}
            if job.state == "ready" or (job.state == "failed" and not trigger.replay_id):
                job = self._jobs.submit(job, _actor(trigger))
            job = self._runner.run(job)
            error = job.error
            if error is None:
                return self._jobs.result(job), job
        except Unreachable:
            raise
        except Exception as raised:
            error = as_kreplay_error(raised).as_json()
        # The error gets an id of its own, not the job's, so that the job can still succeed once the cause is fixed.
        asked = {name: getattr(trigger, name, None) for name in AVRO_FIELDS}
        report = {"verdict": "error", "text": f"error: {error['message']}", "error": error}
        error_id = digest_of("error", origin, ascii(error["message"]))
        return self._job_store.save_result(error_id, asked | known | report), job

    def _job_for(self, trigger: Trigger) -> ReplayJob:
        if trigger.replay_id is None:
            fixture = catalog.load(self._job_store.store, trigger.fixture)
            if self._notifier and trigger == Trigger.for_incident(fixture.id, trigger.build):
                self._notifier.new_incident(fixture)  # its sidecar may have no webhook, or may be gone
            return self._jobs.create(trigger, fixture, _actor(trigger), reuse=True)[0]
        job = self._job_store.load(trigger.replay_id)
        if not job.spec.fixture.startswith(trigger.fixture):
            raise UsageError("the trigger's replay is of another fixture", "Leave replay_id out.")
        return job


def _warning_about(field: Mapping[str, str | None]) -> str:
    guess = f" Did you mean {field['did_you_mean']}?" if field["did_you_mean"] else ""
    return f"The trigger's field {field['name']} is unknown, and was ignored.{guess}"


def _actor(trigger: Trigger) -> str:
    """Anyone who can write to the topic can claim any name, so the audit log says that it came from a trigger."""
    return f"{trigger.actor} (by trigger)" if trigger.actor else "trigger"
