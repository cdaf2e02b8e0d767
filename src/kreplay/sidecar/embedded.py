"""The sidecar that `kreplay run` starts for itself when it is given no --spool."""

import logging
import os
import threading
from pathlib import Path

from kreplay.infra import logs
from kreplay.model.fixture import Fixture
from kreplay.privacy.settings import redactor_from_environment
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.sidecar.outbox import FAILURE
from kreplay.sidecar.tuning import tune_process
from kreplay.storage import encryption
from kreplay.storage.store.objects import Store
from kreplay.tap.core.settings import warn


def serve_until_closed(spool: str, store_url: str, pipe: int, archive: ArchiveSettings | None) -> bool:
    """Runs until the other end of `pipe` closes. Returns whether everything reached the store."""

    def announce(fixture: Fixture, uri: str) -> None:
        warn(f"recorded the failure ({fixture.failure.kind}). Next: kreplay replay {uri}")

    def stop_when_closed() -> None:
        os.read(pipe, 1)
        stop.set()

    logs.configure(level=logging.WARNING)
    tune_process()
    encryption.check()
    sidecar = Sidecar(Path(spool), Store(store_url, create=True), redact=redactor_from_environment(), archive=archive)
    stop = threading.Event()
    sidecar.sender.on_stored = announce
    threading.Thread(target=stop_when_closed, daemon=True).start()
    sidecar.serve(stop)
    command = f"kreplay sidecar --spool {spool} --store URL" + (
        f" --archive {archive.keep_seconds:.0f}s" if archive else ""
    )
    if any(Path(spool, "outbox").glob(f"*{FAILURE}")):
        warn(f"a failure is not in the store yet. To deliver it: {command}")
    elif sidecar.archiver and not sidecar.archiver.is_empty:
        warn(f"some traffic is not in the archive yet. To deliver it: {command}")
    else:
        return True
    return False
