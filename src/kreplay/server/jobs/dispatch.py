"""Hands a queued job to whatever runs it: the workers, through the trigger topic, or a thread of this process."""

import queue
import threading
import time

from kreplay.infra import kafka
from kreplay.infra.logs import Outage, log
from kreplay.model.errors import KreplayError, Unreachable
from kreplay.model.lifecycle import ACTIVE_STATES, ReplayJob
from kreplay.model.text import encode_json
from kreplay.model.triggers import TRIGGERS_TOPIC
from kreplay.server.jobs.runner import JobRunner, as_kreplay_error

_RETRY_SECONDS = 1.0


def trigger_for(job: ReplayJob) -> bytes:
    """The message that asks a worker to run this job."""
    described = job.as_json()
    names = ("fixture", "build", "baseline_build", "idempotency_key", "replay_id")
    return encode_json({name: described[name] for name in names if described[name] is not None})


class TopicDispatcher:
    """Sends a trigger for each job. Calling it raises Unreachable if the broker is."""

    def __init__(self, settings: kafka.Settings) -> None:
        self.sender = kafka.Sender(settings)

    def __call__(self, job: ReplayJob) -> None:
        self.sender.send(TRIGGERS_TOPIC, job.spec.fixture, trigger_for(job))


class ThreadDispatcher:
    """Runs jobs in a background thread, one at a time, in the order of submission."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._waiting: queue.SimpleQueue[ReplayJob] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def __call__(self, job: ReplayJob) -> None:
        self._waiting.put(job)

    def resume(self) -> None:
        """Queues the unfinished jobs that an earlier process left, if this process has their builds."""
        threading.Thread(target=self._resume, daemon=True).start()

    def _resume(self) -> None:
        local_builds = set(self._runner.registry.names())
        try:
            for _, job in self._runner.job_store.newest_first():
                needed = {build.name for build in job.spec.configuration.builds}
                if job.state in ACTIVE_STATES and needed <= local_builds:
                    self(job)
        except KreplayError as error:
            log.warning("could not look for unfinished replays; submit them again", cause=error.message)

    def _work(self) -> None:
        outage = Outage("the store")
        while job := self._waiting.get():
            try:
                log.info("a replay has ended", replay_id=job.id, state=self._runner.run(job).state)
                outage.over()
            except Unreachable as error:
                outage.note(error.message)
                time.sleep(_RETRY_SECONDS)
                self(job)
            except Exception as error:  # the thread must survive, or later jobs would never run
                log.error("a replay cannot be run", replay_id=job.id, cause=as_kreplay_error(error).message)
