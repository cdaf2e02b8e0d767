"""The audit log: who did what to which job or fixture. Each entry is a separate object, with no recorded data in it."""

from collections.abc import Iterator

import msgspec

from kreplay.model.text import encode_json
from kreplay.server.jobs.store import JobStore, now, timed_name


class AuditEntry(msgspec.Struct, frozen=True):
    time: str
    actor: str
    action: str
    service: str | None
    fixture: str | None
    replay_id: str | None
    detail: str
    format: int = 1


def record(
    job_store: JobStore,
    actor: str,
    action: str,
    service: str | None = None,
    fixture: str | None = None,
    replay_id: str | None = None,
    detail: str | None = None,
) -> None:
    entry = AuditEntry(now(), actor, action, service, fixture, replay_id, (detail or "")[:1000])
    job_store.store.put(f"audit/{entry.time[:10]}/{timed_name()}", encode_json(entry))


def entries(job_store: JobStore, before: str | None = None) -> Iterator[tuple[str, AuditEntry]]:
    """Yields (position, entry), newest first. Pass a position as `before` to continue after it."""
    for key in reversed(job_store.store.keys("audit/")):
        position = key.rpartition("/")[2].removesuffix(".json")
        if (before is None or position < before) and (entry := job_store.read(key, AuditEntry)):
            yield position, entry
