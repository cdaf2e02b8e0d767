"""Reads and writes the objects that the store holds about replay jobs. docs/architecture.md lists them.

A job's state is that of the last of its numbered events. An event is written only if its number is still free, so when
two writers have seen the same state, one wins and the other must read again. Every object has a `fixture` field, by
which `kreplay delete` finds it.
"""

import json
import re
import secrets
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from kreplay.model.drift import Review
from kreplay.model.errors import NotFound, NotReplayable, UsageError
from kreplay.model.lifecycle import Event, JobSpec, Move, ReplayJob, digest_of
from kreplay.model.payloads import printable
from kreplay.model.scorecards import Scorecard
from kreplay.model.text import encode_json
from kreplay.storage.store.incidents import iso_time
from kreplay.storage.store.objects import Store

RESULT_FORMAT = 1
JsonObject = dict[str, Any]
Stored = TypeVar("Stored")
_ID_LENGTH = 20
_ID = re.compile(r"[0-9a-f]{4,20}")
_LIST_HINT = "`kreplay replays list` shows the replays."


class KeyClaim(msgspec.Struct, frozen=True):
    """Binds an idempotency key to the first request that used it."""

    fixture: str
    replay_id: str
    request: str  # a digest of the request's fields
    format: int = 1


def now() -> str:
    return iso_time(time.time())


def result_key(replay_id: str) -> str:
    return f"results/{replay_id}.json"


def timed_name() -> str:
    """A unique object name. Such names sort by the time when they were made."""
    return f"{time.time_ns():020}-{secrets.token_hex(4)}.json"


class JobStore:
    """Every method raises Unreachable if the store is, and NotReplayable for an object that cannot be read."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def read(self, key: str, as_type: type[Stored]) -> Stored | None:
        data = self.store.get(key)
        try:
            fields = None if data is None else json.loads(data)
            if fields is not None and fields["format"] != 1:
                raise NotReplayable(f"{self.store.uri(key)} has a newer format", "Upgrade kreplay.")
            return None if fields is None else msgspec.convert(fields, as_type)
        except (ValueError, TypeError, KeyError):
            raise NotReplayable(f"{self.store.uri(key)} is damaged", "Restore it, or remove it.") from None

    def read_all(self, folder: str, as_type: type[Stored]) -> list[Stored]:
        return [found for key in self.store.keys(folder) if (found := self.read(key, as_type)) is not None]

    def _write_once(self, key: str, value: object) -> bool:
        data = encode_json(value)
        return self.store.put_once(key, data) == data

    def claim(self, service: str, key: str, claim: KeyClaim, reserve: bool) -> KeyClaim:
        """Returns the claim that holds an idempotency key: an earlier one, or else `claim`, stored if `reserve`."""
        object_key = f"replays/keys/{digest_of(service, key)}.json"
        if reserve:
            self._write_once(object_key, claim)
        return self.read(object_key, KeyClaim) or claim

    def create(self, spec: JobSpec) -> ReplayJob:
        """Stores a new job. If a job with this id exists already, returns that one."""
        self._write_once(f"replays/{spec.replay_id}/replay.json", spec)
        job = self.load(spec.replay_id)
        self.index(job.spec)
        return job

    def index(self, spec: JobSpec) -> None:
        name = f"{re.sub('[^0-9]', '', spec.created)}-{spec.replay_id}"
        self._write_once(f"replays/index/{spec.fixture}/{name}.json", {"format": 1, "fixture": spec.fixture})

    def positions(self, fixture: str = "") -> list[str]:
        """ "TIME-ID" for each job, or for each job of one fixture, newest first."""
        keys = self.store.keys(f"replays/index/{fixture}".rstrip("/") + "/")
        return sorted((key.rpartition("/")[2].removesuffix(".json") for key in keys), reverse=True)

    def ids(self, fixture: str = "") -> list[str]:
        """The id of each job, or of each job of one fixture, newest first."""
        return [position[-_ID_LENGTH:] for position in self.positions(fixture)]

    def newest_first(self, fixture: str = "", before: str | None = None) -> Iterator[tuple[str, ReplayJob]]:
        """Yields (position, job). Pass a position as `before` to continue after it."""
        for position in self.positions(fixture):
            if (before is None or position < before) and (job := self.find(position[-_ID_LENGTH:])):
                yield position, job

    def find(self, replay_id: str) -> ReplayJob | None:
        spec = self.read(f"replays/{replay_id}/replay.json", JobSpec)
        return None if spec is None else self.refreshed(ReplayJob(spec))

    def load(self, reference: str) -> ReplayJob:
        """Finds a job by its id or a unique prefix of it. Raises NotFound or UsageError."""
        prefix = reference.strip().lower()
        if not _ID.fullmatch(prefix):
            raise NotFound("that is not a replay's id", _LIST_HINT)
        ids = [prefix] if len(prefix) == _ID_LENGTH else [job_id for job_id in self.ids() if job_id.startswith(prefix)]
        if len(ids) > 1:
            raise UsageError(f"several replays start with {prefix}", "Give more of the id.")
        if not ids or (job := self.find(ids[0])) is None:
            raise NotFound(f"there is no replay {prefix}", _LIST_HINT)
        return job

    def refreshed(self, job: ReplayJob) -> ReplayJob:
        """The job, with any events that were written since it was read."""
        while event := self.read(_event_key(job), Event):
            job = ReplayJob(job.spec, (*job.events, event))
        return job

    def advance(self, job: ReplayJob, move: Move, actor: str, error: dict[str, str] | None = None) -> ReplayJob | None:
        """Makes a move. Returns None if someone else moved the job first; raises Conflict if it is not allowed."""
        error = error and {name: printable(text) for name, text in error.items()}
        event = Event(job.spec.fixture, move, job.after(move), now(), actor, error)
        return ReplayJob(job.spec, (*job.events, event)) if self._write_once(_event_key(job), event) else None

    def result(self, replay_id: str) -> JsonObject | None:
        return self.read(result_key(replay_id), JsonObject)

    def save_result(self, replay_id: str, fields: JsonObject) -> JsonObject:
        """Stores a result unless the job has one already. Returns the stored result."""
        result = {"format": RESULT_FORMAT, "replay_id": replay_id, **fields, "time": now()}
        return dict(json.loads(self.store.put_once(result_key(replay_id), json.dumps(result).encode())))

    def finish(self, job: ReplayJob, report: JsonObject, actor: str) -> JsonObject:
        """Stores a result and ends the job. If a completion and a cancellation race, the first result decides."""
        described = job.as_json()
        asked = ("fixture", "build", "idempotency_key", "reason", "baseline_build", "service", "actor", "metadata")
        fields = {name: described[name] for name in (*asked, "configuration_hash")}
        return self.apply_result(job, self.save_result(job.id, report | fields), actor)

    def apply_result(self, job: ReplayJob, result: JsonObject, actor: str) -> JsonObject:
        """Stores the result's scorecard and writes the job's last event. Safe to repeat."""
        if card := result.get("scorecard"):
            self._write_once(f"replays/scorecards/{job.spec.fixture}/{job.id}.json", card)
        move: Move = "cancel" if result["verdict"] == "cancelled" else "complete"
        while (job := self.refreshed(job)).can(move):
            self.advance(job, move, actor)
        return result

    def save_evidence(self, job: ReplayJob, evidence: JsonObject) -> None:
        """Stores what a running job has found so far, for progress and for a cancellation."""
        fields = {"format": 1, "fixture": job.spec.fixture, **evidence}
        self.store.put(f"replays/{job.id}/evidence.json", json.dumps(fields).encode())

    def evidence(self, replay_id: str) -> JsonObject | None:
        return self.read(f"replays/{replay_id}/evidence.json", JsonObject)

    def scorecards(self, fixture: str) -> list[Scorecard]:
        """The scorecards of a fixture's jobs, newest first."""
        cards = self.read_all(f"replays/scorecards/{fixture}/", Scorecard)
        return sorted(cards, key=lambda card: card.time, reverse=True)

    def add_review(self, replay_id: str, review: Review) -> None:
        self._write_once(f"replays/{replay_id}/reviews/{timed_name()}", review)

    def reviews(self, replay_id: str) -> list[Review]:
        return self.read_all(f"replays/{replay_id}/reviews/", Review)


def _event_key(job: ReplayJob) -> str:
    return f"replays/{job.id}/events/{len(job.events) + 1:04}.json"
