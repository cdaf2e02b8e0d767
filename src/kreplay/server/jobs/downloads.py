"""Keeps the smallest failing variants of a job as fixtures, so that whoever fixes the code can download them.

Each is wrapped in JSON with a `fixture` field, like every object of a job, so that `kreplay delete` removes it too.
"""

import re

import msgspec

from kreplay.diff.report import Diff
from kreplay.model import limits
from kreplay.model.errors import NotFound
from kreplay.model.lifecycle import ReplayJob
from kreplay.server.jobs.store import JobStore
from kreplay.storage.store import fixtures

_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)


class StoredVariant(msgspec.Struct, frozen=True):
    fixture: str  # the incident's
    content: bytes
    format: int = 1


def _key(job: ReplayJob, name: str) -> str:
    return f"replays/{job.id}/variants/{name}.json"


def file_name(fixture_id: str, name: str) -> str:
    return f"{fixture_id[:8]}-{name}{fixtures.SUFFIX}"


def save(job_store: JobStore, job: ReplayJob, report: Diff) -> list[str]:
    """Returns the names of the finds that were stored."""
    names, room = [], limits.STORED_VARIANT_BYTES
    for find in report.finds:
        content = fixtures.encode(find.fixture)[1]
        if len(content) <= room:
            job_store.store.put(_key(job, find.name), msgspec.json.encode(StoredVariant(job.spec.fixture, content)))
            names.append(find.name)
            room -= len(content)
    return names


def load(job_store: JobStore, job: ReplayJob, name: str) -> bytes:
    stored = job_store.read(_key(job, name), StoredVariant) if _NAME.fullmatch(name) else None
    if stored is None:
        raise NotFound("the replay has no such variant to download", "Its result names them in details.downloads.")
    return stored.content
