"""Loads the redaction rules and the encryption keys when a sidecar starts."""

import threading
from pathlib import Path

from kreplay.infra.logs import Outage
from kreplay.model.errors import KreplayError
from kreplay.privacy.settings import redactor
from kreplay.storage import encryption
from kreplay.storage.journal.capture import Redact

_RETRY_SECONDS = 1.0


def load_protection(
    rules_file: Path | None, key_file: Path | None, stop: threading.Event, keep_trying: bool
) -> tuple[Redact, str | None] | None:
    """Returns the redaction function and the encryption key's id, or None if `stop` was set first.

    Nothing may be stored unprotected, but a sidecar that exits makes its whole pod unready. So with `keep_trying`, this
    waits for a missing or broken file to be fixed instead of raising.
    """
    outage = Outage("what redaction or encryption needs")
    while True:
        try:
            loaded = redactor(rules_file, key_file), encryption.check()
        except KreplayError as error:
            if not keep_trying:
                raise
            outage.note(f"{error.message}. {error.hint}")
            if stop.wait(_RETRY_SECONDS):
                return None
        else:
            outage.over()
            return loaded
