"""Ring, sidecar, journal, outbox, archive and store under seeded faults. KREPLAY_TEST_SEEDS=10000 runs more of them.

All the parts are the real ones, driven from one thread. The sidecar is killed at a random line of its code.
"""

import errno
import gc
import json
import os
import random
import shutil
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.taps import Taps, metric

from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.sidecar import run as run_module
from kreplay.sidecar.archive import archiver as archiver_module
from kreplay.sidecar.archive.settings import ArchiveSettings
from kreplay.sidecar.main import Sidecar
from kreplay.storage.archive import index as indexes
from kreplay.storage.store import catalog
from kreplay.storage.store.incidents import list_incidents
from kreplay.storage.store.objects import Store
from kreplay.tap.core import limits as tap_limits

SEEDS = int(os.environ.get("KREPLAY_TEST_SEEDS", 200))
PARTS = 4
KILLABLE = tuple(
    f"kreplay/{name}"
    for name in (
        "sidecar/",
        "storage/journal/local",
        "storage/store/incidents",
        "storage/archive/segments",
        "infra/files",
    )
)


class Killed(BaseException):
    pass


class World:
    def __init__(self, folder, seed, monkeypatch):
        self.dice, self.spool, self.now = random.Random(seed), folder / "spool", 0.0
        self.taps, self.store = Taps(self.spool, monkeypatch), Store(str(folder / "store"), create=True)
        self.down = dict.fromkeys(("store", "broker", "disk"), False)
        self.raised, self.triggers = Counter(), []
        self.counted_drops = 0
        self.killed_on_a_full_disk = self.disk_was_full = False
        for module in (run_module, archiver_module):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now, time=lambda: self.now))
        self.archive = ArchiveSettings(3600, sample=self.dice.choice([1, 1, 0.5])) if seed % 3 == 0 else None
        self.has_room = self.dice.random() < 0.6
        monkeypatch.setattr(limits, "SEGMENT_BYTES", 6000)
        monkeypatch.setattr(limits, "SEGMENT_SECONDS", 2)
        if not self.has_room:
            monkeypatch.setattr(limits, "SEGMENT_BYTES_MOST", 9000)
            monkeypatch.setattr(limits, "ARCHIVE_BACKLOG_BYTES", 12_000)
        monkeypatch.setattr(limits, "CHUNK_BYTES", 4096)
        monkeypatch.setattr(tap_limits, "NOTES_BYTES", 1 << 18)
        monkeypatch.setattr(self.store, "put", self._flaky("store", self.store.put))
        monkeypatch.setattr(Path, "open", self._on_a_small_disk(Path.open))
        self.send = self._flaky("broker", lambda topic, key, value: self.triggers.append(json.loads(value)))
        self.tap = self._new_tap()
        self._start_sidecar()

    def _flaky(self, part, act):
        def attempt(*arguments):
            if not self.down[part] or self.dice.random() < 0.3:  # it may be the answer that is lost
                act(*arguments)
            if self.down[part]:
                raise Unreachable(f"the {part} is down")

        return attempt

    def _on_a_small_disk(self, real):
        def open_(path, mode="r", *arguments, **keywords):
            if self.down["disk"] and mode in ("ab", "wb") and path.is_relative_to(self.spool):
                with real(path, mode) as file:
                    file.write(b"\0\0\1"[: self.dice.randrange(4)])
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, mode, *arguments, **keywords)

        return open_

    def _new_tap(self):
        return self.taps.start(window=self.dice.choice([1, 6, 40]), ring_bytes=self.dice.choice([4096, 1 << 16]))

    def _start_sidecar(self):
        self.sidecar = Sidecar(self.spool, self.store, archive=self.archive)
        self.sidecar.sender.send_triggers(self, "live")
        self.sidecar.take_over()

    def _bury_sidecar(self):
        self.counted_drops += metric(self.sidecar, "dropped_records_total", service="tiny") or 0
        os.close(self.sidecar._lock)
        for reader in {*(run.ring for run in self.sidecar._runs.values()), *self.sidecar._unfollowed.values()}:
            with suppress(OSError):
                reader.close()

    # What can happen

    def serve(self):
        for _ in range(self.dice.choice([1, 5, 30])):
            self.tap.step(self.dice.randbytes(self.dice.choice([0, 20, 20, 20, 300, 1500])))

    def fail(self):
        kind = self.dice.choice("ABC")
        self.tap.step()
        self.tap.fail(kind)
        self.raised[kind] += 1
        if self.dice.random() < 0.3:
            self.tap.fail(kind, repeats=7)
            self.raised[kind] += 7

    def restart_service(self):
        if len(self.taps) < 4:
            status = self.dice.choice([0, signal.SIGKILL])
            self.tap.end(status)
            self.raised[None] += bool(status)
            self.tap = self._new_tap()

    def drain(self):
        self.now += self.dice.choice([0.02, 1])
        self.sidecar.tick()

    def deliver(self):
        for work in (self.sidecar.sender.deliver, self.sidecar.sender.trigger):
            with suppress(Unreachable):
                work()

    def store_segments(self):
        if self.archive:
            with suppress(Unreachable, OSError):
                self.sidecar.archiver.store_what_is_due(everything=self.dice.random() < 0.2)

    def toggle(self):
        part = self.dice.choice(list(self.down))
        self.down[part] = not self.down[part]
        self.disk_was_full |= self.down["disk"]

    def kill_sidecar(self):
        lines = int(2 ** self.dice.uniform(0, 10))

        def trace(frame, event, _):
            nonlocal lines
            # Not in a generator or a comprehension: one that is being closed would swallow the exception.
            if frame.f_code.co_flags & 0x20 or not any(part in frame.f_code.co_filename for part in KILLABLE):
                return None
            lines -= event == "line"
            if lines < 0:
                raise Killed
            return trace

        earlier = sys.gettrace()
        with suppress(Killed):
            sys.settrace(trace)
            try:
                self.dice.choice([self.drain, self.deliver, *[self.store_segments] * bool(self.archive)])()
            finally:
                sys.settrace(earlier)
        self.killed_on_a_full_disk |= self.disk_was_full
        self._bury_sidecar()
        self._start_sidecar()

    def play(self):
        weights = {self.serve: 6, self.drain: 7, self.fail: 2, self.deliver: 2, self.kill_sidecar: 3, self.toggle: 1}
        weights[self.store_segments] = 3 if self.archive else 0
        for act in self.dice.choices([*weights, self.restart_service], [*weights.values(), 0.4], k=40):
            act()
        self.down = dict.fromkeys(self.down, False)
        self.tap.end()
        for _ in range(3):
            self.drain()
            self.deliver()
            self.store_segments()
        self._bury_sidecar()

    def check(self):
        incidents = list_incidents(self.store)
        counts = {it.fixtures[0].failure["type"]: sum(tally.count for tally in it.tallies) for it in incidents}
        assert counts.keys() == (+self.raised).keys() and len(counts) == len(incidents), "an incident was lost"
        assert self.killed_on_a_full_disk or counts == +self.raised, "a failure was not counted once"
        assert {it["fixture"] for it in self.triggers} <= {kept.id for it in incidents for kept in it.fixtures} or (
            self.killed_on_a_full_disk
        )
        for incident in incidents:
            assert {it["fixture"] for it in self.triggers} & {kept.id for kept in incident.fixtures}, "no trigger"
        fixtures = [catalog.load(self.store, Path(key).stem) for key in self.store.keys(catalog.FOLDER)]
        failures = Counter((it.header.run, it.failure.type, it.failure.message) for it in fixtures)
        assert self.killed_on_a_full_disk or set(failures.values()) <= {1}, "a second fixture"
        for fixture in fixtures:
            self._check_fixture(fixture)
        assert self.counted_drops >= sum(tap.dropped for tap in self.taps), "a lost record was not counted"
        left = [path.name for path in self.spool.rglob("*") if path.is_file()]
        assert set(left) <= {"sidecar.lock", "counts.json"}, "the spool was not emptied"
        return fixtures

    def check_archive(self):
        """Returns the causes of its gaps, with "" for a segment. No message is there twice, or missing unannounced."""
        found = [indexes.fetch(self.store, it.key, indexes.Index) for it in indexes.listing(self.store, "tiny")]
        for number, tap in enumerate(self.taps if self.archive else ()):
            position, next_offset, after_gap = 0, 0, False
            stretches = sorted((it for it in found if it.run == f"run-{number}"), key=lambda it: (it.start, it.end))
            for index in stretches:
                assert index.start == position, "stretches overlap, or one is missing"
                position, after_gap = index.end, after_gap or bool(index.gap)
                if index.fixture:
                    offsets = self._check_segment(index)
                    assert offsets[0] == next_offset or (after_gap and offsets[0] > next_offset), "an unmarked gap"
                    next_offset, after_gap = offsets[-1] + 1, False
            assert next_offset == tap.messages or after_gap or self.killed_on_a_full_disk, "an unmarked end"
            if self.has_room and not self.disk_was_full and not tap.dropped:
                assert {it.gap for it in stretches} <= {"", "sampled"}, "a gap without a cause"
                assert sum(it.messages for it in stretches) == tap.messages, "messages are miscounted"
        return {index.gap for index in found}

    def _check_segment(self, index):
        fixture = catalog.load(self.store, index.fixture)
        first = json.loads(fixture.snapshot.state_json) if fixture.snapshot else 0
        offsets = list(range(first, first + len(fixture.steps)))
        assert fixture.gap is None and [step.messages[0].offset for step in fixture.steps] == offsets
        outputs = [int(effect.value) for step in fixture.steps for effect in step.effects]
        assert outputs == offsets or (index.is_open_ended and outputs == offsets[:-1]), "an output is missing"
        return offsets[index.first_step :]

    def _check_fixture(self, fixture):
        """It is either marked as having a gap, or it is exactly what the service did."""
        tap = self.taps[int(fixture.header.run.removeprefix("run-"))]
        if fixture.gap is not None:
            assert tap.dropped or self.killed_on_a_full_disk, "a gap without a cause"
            return
        first = json.loads(fixture.snapshot.state_json) if fixture.snapshot else 0
        last = int(fixture.failure.message) if fixture.failure.type else tap.messages - 1
        offsets = list(range(first, last + 1))
        assert [step.messages[0].offset for step in fixture.steps] == offsets, "an unmarked gap"
        assert [int(effect.value) for step in fixture.steps for effect in step.effects] == offsets, "an unmarked gap"
        assert first == 0 or last - first >= tap.window or tap.dropped or self.killed_on_a_full_disk, "a short window"


@pytest.mark.parametrize("part", range(PARTS))
def test_no_incident_is_lost_or_doubled_and_no_gap_is_unmarked(part, tmp_path):
    seen, in_archive = Counter(), set()
    for seed in range(part, SEEDS, PARTS):
        with pytest.MonkeyPatch.context() as monkeypatch:
            world = World(tmp_path / str(seed), seed, monkeypatch)
            try:
                world.play()
                seen.update("with a gap" if it.gap is not None else f"from {it.start}" for it in world.check())
                in_archive |= world.check_archive()
            except Exception as error:
                raise AssertionError(f"seed {seed}: {error}") from error
        seen["failures"] += world.raised.total()
        shutil.rmtree(tmp_path / str(seed))
        if seed % 100 == part:
            gc.collect()  # each ring's mapping holds a descriptor
    print(dict(seen))
    assert {"", "dropped", "ring_full"} <= in_archive, "the faults no longer reach the archive"
    assert len(seen) == 4, "the faults no longer reach each kind of fixture"
