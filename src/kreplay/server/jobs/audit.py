"""Who did what to which replay or fixture. Each entry is an object of its own, and holds no recorded text."""

from collections.abc import Iterator

import msgspec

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


def note(
    ledger: JobStore,
    actor: str,
    action: str,
    service: str | None = None,
    fixture: str | None = None,
    replay_id: str | None = None,
    detail: str | None = None,
) -> None:
    entry = AuditEntry(now(), actor, action, service, fixture, replay_id, (detail or "")[:1000])
    ledger.store.put(f"audit/{entry.time[:10]}/{timed_name()}", msgspec.json.encode(entry))


def entries(ledger: JobStore, before: str | None = None) -> Iterator[tuple[str, AuditEntry]]:
    """Each with its place in the log, the latest first."""
    for key in reversed(ledger.store.keys("audit/")):
        place = key.rpartition("/")[2].removesuffix(".json")
        if (before is None or place < before) and (entry := ledger.read(key, AuditEntry)):
            yield place, entry
