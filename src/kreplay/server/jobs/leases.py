"""Leases, which keep two workers from running the same job at the same time.

A job's owner is the worker that wrote its latest `start` or `take_over` event. Only one worker can write that event
(see `store.py`), so there is never more than one owner. The lease is the owner's heartbeat: an object in the store
that says until when the others should wait. Once it has expired, another worker may take the job over.

A lease only saves work. Even if clocks disagree and a job is taken over early, the old owner can no longer write an
event, so it cannot overwrite its successor.
"""

import time

import msgspec

from kreplay.model.lifecycle import Event, ReplayJob
from kreplay.model.text import encode_json
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store.incidents import iso_time

LEASE_SECONDS = 15.0
# How long to wait for an owner that has written no lease. Workers of kreplay 0.1.0 with --journal kept theirs in Redis,
# and during a rolling upgrade they take a job straight back if it is taken from them.
_UNLEASED_OWNER_SECONDS = 120.0


class _Lease(msgspec.Struct):
    fixture: str
    holder: str
    until: float
    format: int = 1


class Leases:
    """The leases in a store. Every method raises Unreachable if the store is."""

    def __init__(self, job_store: JobStore) -> None:
        self._job_store = job_store

    def must_wait(self, job: ReplayJob, worker: str) -> bool:
        """Whether a worker other than `worker` seems to be running this job."""
        lease, claim = self._job_store.read(_key(job), _Lease), _latest_claim(job)
        if lease is not None and lease.holder != worker and lease.until > time.time():
            return True
        if claim is None or job.state == "queued" or claim.actor == worker:
            return False
        if lease is not None and lease.holder == claim.actor:
            return False  # the owner's lease has expired
        return claim.time > iso_time(time.time() - _UNLEASED_OWNER_SECONDS)

    def renew(self, job: ReplayJob, worker: str, seconds: float) -> None:
        """Extends the lease to `seconds` from now. Does nothing if the job has another owner, or has been deleted."""
        current = self._job_store.find(job.id)
        claim = _latest_claim(current) if current else None
        if claim is not None and claim.actor == worker:
            self._job_store.store.put(_key(job), encode_json(_Lease(job.spec.fixture, worker, time.time() + seconds)))

    def release(self, job: ReplayJob, worker: str) -> None:
        self.renew(job, worker, 0)


def _key(job: ReplayJob) -> str:
    return f"replays/{job.id}/lease.json"


def _latest_claim(job: ReplayJob) -> Event | None:
    return next((event for event in reversed(job.events) if event.move in ("start", "take_over")), None)
