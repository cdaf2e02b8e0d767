"""The monitor thread's faulting in of the ring's pages."""

import os
import re
from pathlib import Path

import pytest

from kreplay.sidecar.rings import RingReader
from kreplay.tap.core import ring
from kreplay.tap.record import libc
from kreplay.tap.record.prefault import Prefaulter

MIB = 1 << 20
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def resident_bytes(own):
    """Of the ring's file, in this process's page tables."""
    after_heading = Path("/proc/self/smaps").read_text().partition(own.path)[2]
    return 1024 * int(after_heading.partition("Rss:")[2].split()[0])


@pytest.mark.skipif(KERNEL < (5, 14), reason="older kernels refuse MADV_POPULATE_WRITE")
def test_a_busy_ring_has_its_pages_before_it_writes_to_them(tmp_path):
    own = ring.Ring(str(tmp_path), "run", 32 * MIB)
    prefaulter = Prefaulter(own, libc.load())
    for _ in range(8):
        prefaulter.tick()
        assert resident_bytes(own) >= own.steps.position + 2 * MIB
        own.steps.write(bytes(2 * MIB))


def test_a_slow_ring_is_left_alone_after_its_start(tmp_path):
    own = ring.Ring(str(tmp_path), "run", 32 * MIB)
    prefaulter = Prefaulter(own, libc.load())
    prefaulter.tick()
    for _ in range(100):
        own.steps.write(bytes(100_000))
        before = resident_bytes(own)
        prefaulter.tick()
        assert resident_bytes(own) <= before


@pytest.mark.parametrize("size", [400_001, 4 * MIB + 1])
def test_records_that_wait_for_the_sidecar_are_kept(tmp_path, size):
    own = ring.Ring(str(tmp_path), "run", size)
    prefaulter, reader = Prefaulter(own, libc.load()), RingReader(Path(own.path))
    for number in range(32):  # more than twice round
        own.steps.write(record := os.urandom(300_000))
        prefaulter.tick()
        assert reader.read(ring.STEPS, number * len(record), len(record)) == record
        reader.release(ring.STEPS, own.steps.position)


def test_pages_are_faulted_in_once_and_only_on_the_first_lap(tmp_path):
    own, record, pieces = ring.Ring(str(tmp_path), "run", 10 * MIB), bytes(300_000), []
    calls = libc.SystemCalls(os.pread, lambda mapped, start, size: pieces.append((start, start + size)))
    prefaulter, reader = Prefaulter(own, calls), RingReader(Path(own.path))
    for _ in range(80):  # more than twice round
        prefaulter.tick()
        assert pieces[-1][1] >= min(own.steps.position + len(record), 10 * MIB)
        own.steps.write(record)
        reader.release(ring.STEPS, own.steps.position)
    starts, ends = zip(*pieces, strict=True)
    assert starts == (0, *ends[:-1]) and ends[-1] == 10 * MIB
