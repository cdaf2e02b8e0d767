"""Removes a service's expired segments now and then.

Every sidecar of the service could do it. A marker in the store says when one last did, so that usually only one does.
"""

import random
import threading
import time

import msgspec

from kreplay.infra.logs import Outage, log
from kreplay.model import limits
from kreplay.model.errors import KreplayError, NotReplayable
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.storage.archive import expiry, index
from kreplay.storage.store.objects import Store

_MARKER = "expiry.json"
_FIRST_WAIT_SECONDS = 1.0


class _Marker(msgspec.Struct):
    time: float
    format: int = 1


class Expirer:
    def __init__(self, store: Store, settings: ArchiveSettings) -> None:
        self._store, self._settings = store, settings
        self._interval = min(limits.ARCHIVE_EXPIRY_SECONDS, settings.keep_seconds / 4)
        self._due: dict[str, float] = {}  # by the service's folder, on the monotonic clock

    def add(self, service: str) -> None:
        self._due.setdefault(index.folder_name(service), 0)

    def start(self, stop: threading.Event) -> None:
        threading.Thread(target=self._repeat, args=(stop,), name="expiry", daemon=True).start()

    def _repeat(self, stop: threading.Event) -> None:
        outage = Outage("the store, for the archive's expiry,")
        while not stop.wait(_FIRST_WAIT_SECONDS):
            for folder in [folder for folder, due in self._due.copy().items() if due <= time.monotonic()]:
                self._due[folder] = time.monotonic() + self._interval * random.uniform(1, 1.2)
                try:
                    self._expire_unless_just_done(folder)
                    outage.over()
                except KreplayError as error:
                    outage.note(error.message)

    def _expire_unless_just_done(self, folder: str) -> None:
        key, now = index.FOLDER + folder + _MARKER, time.time()
        try:
            if 0 <= now - msgspec.json.decode(self._store.get(key) or b"", type=_Marker).time < self._interval:
                return
        except (msgspec.MsgspecError, NotReplayable):  # there is none yet, or it has a key that we lack
            pass
        self._store.put(key, msgspec.json.encode(_Marker(now)))
        expired = expiry.expire(self._store, folder, now - self._settings.keep_seconds, self._settings.most_bytes)
        if expired.segments:
            log.info("removed expired segments", service=folder.rstrip("/"), segments=expired.segments)
