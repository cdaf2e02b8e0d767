"""The sidecar that `kreplay run` starts for itself when it is given no --spool."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from kreplay.infra import logs
from kreplay.model.errors import KreplayError
from kreplay.model.fixture import Fixture
from kreplay.notify.notifier import NoticeSettings
from kreplay.privacy.settings import redactor_from_environment
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.sidecar.outbox import FAILURE
from kreplay.sidecar.tuning import tune_process
from kreplay.storage import encryption
from kreplay.storage.store.objects import Store
from kreplay.tap.core.settings import warn


def serve_until_closed(
    spool: str,
    store_url: str,
    pipe: int,
    archive: ArchiveSettings | None,
    load_notices: Callable[[], NoticeSettings | None],
) -> bool:
    """Runs until the other end of `pipe` closes. Returns whether everything reached the store."""

    def announce(fixture: Fixture, uri: str) -> None:
        warn(f"recorded the failure ({fixture.failure.kind}). Next: kreplay replay {uri}")

    def stop_when_closed() -> None:
        os.read(pipe, 1)
        stop.set()

    logs.configure(level=logging.WARNING)
    tune_process()
    encryption.check()
    try:
        notices = load_notices()
    except KreplayError as error:  # no reason not to record
        notices = None
        warn(f"the webhook will not be told of incidents: {error.message}. {error.hint}")
    store = Store(store_url, create=True)
    sidecar = Sidecar(Path(spool), store, redact=redactor_from_environment(), archive=archive, notices=notices)
    stop = threading.Event()
    sidecar.sender.on_stored = announce
    threading.Thread(target=stop_when_closed, daemon=True).start()
    sidecar.serve(stop)
    if any(Path(spool, "outbox").glob("*.notice")):
        warn("the webhook was not told of an incident before the service ended")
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
