"""The ring and the records in it."""

import marshal
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.servers import program, wait_for

from kreplay.sidecar.rings import RingReader
from kreplay.tap.core import ring, wire

plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.lists(plain, max_size=4))
def test_what_marshal_writes_the_safe_reader_reads(values):
    assert [value for _, value in wire.decode(b"".join(map(wire.encode, values)))] == values


@given(plain, st.data())
def test_damaged_bytes_only_ever_raise_wire_errors(value, data):
    damaged = bytearray(wire.encode([value]))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        ends = [end for end, _ in wire.decode(bytes(damaged))]
    except wire.WireError:
        return
    assert ends[-1] == len(damaged)


@pytest.mark.parametrize(
    "data", [marshal.dumps(compile("1", "", "eval"), 2), b"[\xff\xff\xff\x7f", b"[\1\0\0\0" * 9999]
)
def test_code_and_bombs_are_refused(data):
    with pytest.raises(wire.WireError):
        list(wire.decode(data))


def drained(reader):
    reader.refresh()
    tail, head = reader.tail(ring.STEPS), reader.head(ring.STEPS)
    data = reader.read(ring.STEPS, tail, head - tail)
    reader.release(ring.STEPS, head)
    return data


class Pair:
    def __init__(self, folder, size):
        self.ring = ring.Ring(str(folder), "run", size)
        self.reader = RingReader(Path(self.ring.path))
        self.records = []

    def drain(self):
        self.records += [record for _, record in wire.decode(drained(self.reader))]


@given(st.lists(st.none() | st.integers(0, 700), max_size=60))
def test_every_record_arrives_in_order_or_is_counted_in_a_gap(tmp_path_factory, sizes):
    pair, written = Pair(tmp_path_factory.mktemp("ring"), 1024), 0
    for size in [*sizes, None, 0, None]:
        if size is None:
            pair.drain()
        else:
            pair.ring.steps.put((wire.READ, written, bytes(size)))
            written += 1
    expected = 0
    for record in pair.records:
        assert record[0] == wire.GAP or record[1] == expected
        expected += record[1] if record[0] == wire.GAP else 1
    assert expected == written
    assert pair.ring.fields[ring.STEPS + ring.DROPPED] == sum(it[1] for it in pair.records if it[0] == wire.GAP)
    Path(pair.ring.path).unlink()


THREADS_WRITING = """
import sys, threading
from tap.core import ring, wire

def write(number):
    for count in range(40_000):
        own.steps.put((wire.READ, number, count, bytes([number]) * (count % 40)))

own = ring.Ring(sys.argv[1], "run", int(sys.argv[2]))
sys.setswitchinterval(1e-6)
for number in range(4):
    threading.Thread(target=write, args=(number,)).start()
"""


@pytest.mark.parametrize("size", [16 << 10, 16 << 20], ids=["wrapping", "roomy"])
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_threads_never_tear_each_others_records(tmp_path, version, size):
    (tmp_path / "tap").symlink_to(Path(ring.__file__).parents[1])
    command = [program(f"python{version}"), "-B", "-c", THREADS_WRITING, tmp_path, str(size)]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as writer:
        wait_for("the ring", (tmp_path / "run.ring").exists)
        reader, data = RingReader(tmp_path / "run.ring"), bytearray()
        while writer.poll() is None:
            data += drained(reader)
        data += drained(reader)
        assert writer.stderr.read() == b""
    reads = [record for _, record in wire.decode(bytes(data)) if record[0] == wire.READ]
    assert all(filler == bytes([number]) * (count % 40) for _, number, count, filler in reads)
    assert len(reads) + reader.fields[ring.STEPS + ring.DROPPED] == 160_000


def test_rings_do_not_pile_up_without_a_sidecar(tmp_path):
    with pytest.raises(OSError, match="waiting for a sidecar"):
        for number in range(20):
            ring.Ring(str(tmp_path), f"run-{number}", 1024)
