"""Runs a shadow's tasks on the worker group.

The command writes the job to the store, and announces each task on a topic. A worker plays a task, stores its tally
under the task's number, and only then commits. So a task whose worker dies is played again, and one that is played
twice still has one tally. The topic carries no recorded data, and names only builds that the workers were given.
"""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kreplay.infra import kafka
from kreplay.infra.logs import log
from kreplay.model import errors, limits
from kreplay.model.errors import KreplayError, Unreachable
from kreplay.model.lifecycle import EVALUATOR, FrozenBuild
from kreplay.model.text import well_formed
from kreplay.server.jobs.builds import BuildRegistry
from kreplay.server.shadow.tally import Tally
from kreplay.server.shadow.tasks import Settings, Task, play_task
from kreplay.storage.archive import index as indexes
from kreplay.storage.store.best_effort import REWRITE_SECONDS, BestEffort
from kreplay.storage.store.objects import Listed, Store, in_parallel

TOPIC = "kreplay.shadows"
_POLL_SECONDS_LEAST, _POLL_SECONDS_MOST = 0.1, 1.0
_JOB, _TASK, _ANSWER, _PROGRESS = "job.shadow", ".task.shadow", ".answer.shadow", ".progress.shadow"


class Announcement(Struct, frozen=True, kw_only=True):
    """A message on the topic, as JSON."""

    format: int = 1
    service: Annotated[str, Meta(max_length=1000)]
    shadow: Annotated[str, Meta(pattern=r"^[0-9a-f]{20}\Z")]
    task: Annotated[int, Meta(ge=0)]


class Job(Struct, frozen=True, kw_only=True):
    format: int = 1
    settings: Settings
    candidate: FrozenBuild
    baseline: FrozenBuild | None
    evaluator: int = EVALUATOR


class StoredTask(Struct, frozen=True, kw_only=True):
    format: int = 1
    segments: Task


class Answer(Struct, frozen=True, kw_only=True):
    format: int = 1
    tally: Tally | None = None
    error: dict[str, str] | None = None


def _folder(service: str, shadow: str) -> str:
    return f"{indexes.SHADOWS_FOLDER}{indexes.folder_name(service)}jobs/{shadow}/"


def _encoded(value: object) -> bytes:
    return msgspec.msgpack.encode(well_formed(value))


def on_workers(
    store: Store, sender: kafka.Sender, service: str, job: Job, wait_seconds: float, tasks: Sequence[Task]
) -> Iterator[Tally]:
    """Yields each task's tally, as it comes. Raises Unreachable if no worker gets any further for `wait_seconds`.

    However it ends, it removes the job, which makes the workers skip the remaining tasks.
    """
    shadow = secrets.token_hex(10)
    folder = _folder(service, shadow)
    try:
        store.put(folder + _JOB, _encoded(job))
        numbers = range(len(tasks))
        in_parallel(lambda n: store.put(f"{folder}tasks/{n}{_TASK}", _encoded(StoredTask(segments=tasks[n]))), numbers)
        sender.spread(
            TOPIC, [msgspec.json.encode(Announcement(service=service, shadow=shadow, task=n)) for n in numbers]
        )
        yield from _collect(store, folder, len(tasks), wait_seconds)
    finally:
        with suppress(Unreachable):  # what is left expires with the archive
            store.delete(folder + _JOB)
            in_parallel(store.delete, store.keys(folder))
            for name in ("tasks", "answers", ""):
                store.remove_folder_if_empty(folder + name)


def _collect(store: Store, folder: str, count: int, wait_seconds: float) -> Iterator[Tally]:
    waiting = {f"{folder}answers/{number}{_ANSWER}" for number in range(count)}
    last_listing: list[Listed] = []
    began = changed_at = time.monotonic()
    while waiting:
        # The last wait delays the report, so it stays near a hundredth of the time so far.
        time.sleep(min(max((time.monotonic() - began) / 100, _POLL_SECONDS_LEAST), _POLL_SECONDS_MOST))
        listing = store.listing(f"{folder}answers/")
        if listing != last_listing:
            last_listing, changed_at = listing, time.monotonic()
        elif time.monotonic() - changed_at > wait_seconds:
            message = (
                f"no worker has got any further for {wait_seconds:g} s; {len(waiting):,} of {count:,} tasks are left"
            )
            raise Unreachable(message, f"Check that workers of this release run, and may read {TOPIC}. See --wait.")
        for key in (listed.key for listed in listing if listed.key in waiting):
            if (answer := indexes.fetch(store, key, Answer)) is not None:
                if answer.tally is None:
                    raise errors.from_json(answer.error or {})
                waiting.remove(key)
                yield answer.tally


class _Cancelled(Exception):
    """The command has removed the job."""


def answer_task(store: Store, registry: BuildRegistry, data: bytes | None) -> str:
    """A worker's side. Returns the outcome: played, skipped or error. Raises only Unreachable, if the store is."""
    try:
        announced = msgspec.json.decode((data or b"")[: limits.TRIGGER_BYTES], type=Announcement)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        log.warning("skipping a malformed message", topic=TOPIC)
        return "error"
    folder = _folder(announced.service, announced.shadow)
    answer_key = f"{folder}answers/{announced.task}{_ANSWER}"

    progress_writes = BestEffort(REWRITE_SECONDS)

    def after_segment() -> None:
        if store.size(folder + _JOB) is None:
            raise _Cancelled
        if job is not None and job.settings.continuous:  # such a task is long, so the command is told that it moves
            progress_writes.run_if_due(lambda: store.put(f"{folder}answers/{announced.task}{_PROGRESS}", b""))

    try:
        job = indexes.fetch(store, folder + _JOB, Job)
        task = indexes.fetch(store, f"{folder}tasks/{announced.task}{_TASK}", StoredTask)
        if job is None or task is None or store.size(answer_key) is not None:
            return "skipped"
        candidate = registry.build_for(job.candidate, job.evaluator)
        baseline = None if job.baseline is None else registry.build_for(job.baseline, job.evaluator)
        answer = Answer(tally=play_task(store, job.settings, task.segments, candidate, baseline, after_segment))
    except _Cancelled:
        return "skipped"
    except Unreachable:
        raise
    except Exception as error:
        answer = Answer(error=(error if isinstance(error, KreplayError) else errors.as_internal(error)).as_json())
    store.put(answer_key, _encoded(answer))
    return "error" if answer.error else "played"
