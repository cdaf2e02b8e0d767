"""Archives for tests, made by a real sidecar from a scripted tap."""

import json
import time

from kreplay.model import limits
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.storage.archive import coverage
from kreplay.storage.store.objects import Store
from support.taps import Taps


class ScriptedArchive:
    """Message N is polled N seconds after `epoch`, and has the key `k0` to `k4`. A segment holds about 20."""

    def __init__(self, folder, monkeypatch, service="tiny", redact=None, store=None, **settings):
        monkeypatch.setattr(limits, "SEGMENT_BYTES", 4000)
        self.spool, self.service = folder / "spool", service
        self.store = store or Store(str(folder / "store"), create=True)
        self.epoch = int(time.time()) - 5000
        self.tap = Taps(self.spool, monkeypatch).start(service=service, epoch=self.epoch)
        self.sidecar = Sidecar(self.spool, self.store, redact=redact, archive=ArchiveSettings(86_400, **settings))

    def serve(self, count):
        for n in range(self.tap.messages, self.tap.messages + count):
            output = {"order": {"id": f"o-{n}", "lines": [{"cents": n * 100}]}, "email": f"user{n}@example.com"}
            self.tap.step(b'{"n": %d}' % n, b"k%d" % (n % 5), json.dumps(output).encode())
        self.drain()

    def drain(self):
        for run in self.sidecar._runs.values():
            run._drained_at = 0  # a few bytes would otherwise wait half a second for more
        self.sidecar.tick()

    def store_due(self, everything=False):
        self.sidecar.archiver.store_what_is_due(everything)

    def finished(self, count):
        self.serve(count)
        self.tap.end()
        self.drain()
        self.store_due()
        return self

    def indexes(self):
        found = coverage.read_indexes(self.store, self.service, 0, float("inf"))[0]
        return sorted(found, key=lambda index: index.start)
