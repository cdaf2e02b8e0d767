"""Makes a fixture of a run that reported no failure: on request, or because its heartbeat stopped."""

import time
from collections.abc import Callable

from kreplay.model import failures
from kreplay.model.errors import NotFound
from kreplay.model.fixture import Fixture
from kreplay.model.records import Failure
from kreplay.storage.journal.base import Journal, RunInfo
from kreplay.storage.journal.cut import Mark, cut
from kreplay.storage.journal.encrypted import decrypted
from kreplay.storage.store import incidents
from kreplay.storage.store.objects import Store

Redact = Callable[[Fixture], Fixture] | None


def capture(
    journal: Journal, store: Store, service: str, reason: str = "", run: str = "", redact: Redact = None
) -> list[Fixture]:
    """Cut a fixture from each live run of a service, or from those whose id or host starts with `run`."""
    live = [info for info in journal.runs() if not info.ended]
    chosen = [it for it in live if it.service.lower() == service.strip().lower()]
    chosen = [it for it in chosen if it.run.startswith(run) or it.hostname.startswith(run)]
    if not chosen:
        others = ", ".join(sorted({info.service for info in live})[:20])
        hint = f"It has runs of: {others}." if others else "Is a sidecar writing to this journal?"
        raise NotFound(f"the journal has no live run of {service}" + (f" that matches {run}" if run else ""), hint)
    now = time.time()
    failure = Failure("manual", message=reason or "captured on request")
    found = (store_window(journal, store, info, Mark(failure, now), f"capture-{now}", redact) for info in chosen)
    return [fixture for fixture, _ in found if fixture is not None]


def store_window(
    journal: Journal, store: Store, info: RunInfo, mark: Mark, why: str, redact: Redact = None
) -> tuple[Fixture | None, bool]:
    """The fixture, if one was kept, and whether it began a new incident."""
    window = journal.read(info.run)
    if window is None:
        return None, False
    fixture = cut(decrypted(window), mark)
    fixture = redact(fixture) if redact else fixture
    new: list[Fixture] = []
    asked_for = mark.failure.kind == "manual"
    # Each request is an incident of its own, so that `list` shows it.
    incident_id = failures.signature(info.service + (info.run + why if asked_for else ""), mark.failure)
    occurrence = incidents.Occurrence(incident_id, info.service, why, mark.time)
    _, kept = incidents.add(
        store,
        f"{info.run}-{why}",
        occurrence,
        lambda incident: fixture if incident.has_room_for(fixture.build_digest) else None,
        new.append,
    )
    return kept, bool(new)
