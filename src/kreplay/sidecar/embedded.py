"""The sidecar that `kreplay run` starts for itself when it is given no --spool."""

import logging
import os
import threading
from pathlib import Path

from kreplay.infra import logs
from kreplay.model.fixture import Fixture
from kreplay.privacy.settings import redactor_from_environment
from kreplay.sidecar.main import Sidecar
from kreplay.sidecar.outbox import FAILURE
from kreplay.storage import encryption
from kreplay.storage.store.objects import Store
from kreplay.tap.core.settings import warn


def serve_until_closed(spool: str, store_url: str, pipe: int) -> bool:
    """Runs until the other end of `pipe` closes. Returns whether every failure reached the store."""

    def announce(fixture: Fixture, uri: str) -> None:
        warn(f"recorded the failure ({fixture.failure.kind}). Next: kreplay replay {uri}")

    def stop_when_closed() -> None:
        os.read(pipe, 1)
        stop.set()

    logs.configure(level=logging.WARNING)
    encryption.check()
    sidecar = Sidecar(Path(spool), Store(store_url, create=True), redact=redactor_from_environment())
    stop = threading.Event()
    sidecar.sender.on_stored = announce
    threading.Thread(target=stop_when_closed, daemon=True).start()
    sidecar.serve(stop)
    if undelivered := any(Path(spool, "outbox").glob(f"*{FAILURE}")):
        warn(f"a failure is not in the store yet. To deliver it: kreplay sidecar --spool {spool} --store URL")
    return not undelivered
