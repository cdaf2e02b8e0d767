"""A real ring with a scripted writer, for tests that drive a sidecar without starting a service."""

import json
import os

from kreplay.tap.core import ring, wire


class ScriptedTap:
    """Message N has offset N and gives one output. A snapshot holds the count of messages before it."""

    def __init__(self, spool, run="run-1", service="tiny", window=10, ring_bytes=1 << 16, epoch=0):
        spool.mkdir(parents=True, exist_ok=True)
        self.ring, self.window, self.messages = ring.Ring(str(spool), run, ring_bytes), window, 0
        self.epoch = epoch  # the time of the first poll
        self.inode = os.stat(self.ring.path).st_ino
        self.alive, self._snapshot_due, self._step_at = True, max(1, window // 2), 0
        self.ring.notes.put((wire.PROCESS, {"service": service, "hostname": "pod", "window": window}))
        self.ring.steps.on_gap = self._want_snapshot

    def _want_snapshot(self):
        self._snapshot_due = 0

    def step(self, value=b"{}", key=None, output=None):
        steps = self.ring.steps
        if self.messages >= self._snapshot_due:
            self._snapshot_due = self.messages + max(1, self.window // 2)
            state = wire.SNAPSHOT, 0, json.dumps(self.messages), []
            self.ring.notes.put((wire.SNAPSHOT_NOTE, steps.position, self.messages, 0, state))
        message = "in", 0, self.messages, (1, 0), key, value, None, None, None, None
        steps.put((wire.POLL, 0, float(self.epoch + self.messages), [message], None))
        steps.put((wire.OUTPUT, 1, "out", None, output or b"%d" % self.messages, None, -1, 0, 0, None))
        self.messages += 1
        self.ring.fields[ring.MESSAGES] = self.messages

    def fail(self, type="Boom", kind="logged_error", repeats=0):
        steps, failure = self.ring.steps, (wire.FAILURE, kind, type, str(self.messages - 1), "", [], "traceback")
        at = steps.position
        self.ring.notes.put((wire.FAILURE_NOTE, at, at, 0, -1, 1e9 + self.messages, repeats, steps.lost, failure))

    def end(self, status=0):
        self.ring.fields[ring.STATUS], self.ring.fields[ring.ENDED] = 1 + status, status == 0
        self.alive = False
        os.close(self.ring._file)

    @property
    def dropped(self):
        return self.ring.fields[ring.STEPS + ring.DROPPED]


class Taps(list):
    """Scripted taps. File locks do not exclude their own process, so `is_locked` is patched to ask the taps."""

    def __init__(self, spool, monkeypatch):
        self.spool = spool
        monkeypatch.setattr(ring, "is_locked", self._is_locked)

    def _is_locked(self, file):
        return any(tap.alive and tap.inode == os.fstat(file).st_ino for tap in self)

    def start(self, **options):
        self.append(ScriptedTap(self.spool, f"run-{len(self)}", **options))
        return self[-1]


def metric(sidecar, name, **labels):
    return sidecar.metrics.registry.get_sample_value(f"kreplay_{name}", labels)
