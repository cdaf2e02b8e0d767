"""The monitor thread's system calls."""

import mmap
import os
import subprocess
import sys

import pytest

from kreplay.tap.core import procfs
from kreplay.tap.record import libc

COUNTS_SWITCHES = """
import os, sys, threading, time
from kreplay.tap.record import libc

def count():
    global turns
    while True:
        turns += 1
        time.sleep(0.001)

turns, calls, file = 0, libc.load(), os.open("/proc/self/stat", os.O_RDONLY)
sys.setswitchinterval(600)
threading.Thread(target=count, daemon=True).start()
before = turns
for _ in range(5_000):
    calls.pread(file, 256, 0)
print(turns - before)
"""


def test_reading_gives_no_other_thread_a_turn():
    assert subprocess.check_output([sys.executable, "-c", COUNTS_SWITCHES], timeout=60) == b"0\n"


@pytest.mark.parametrize("has_ctypes", [True, False])
def test_the_calls_do_the_same_with_and_without_ctypes(monkeypatch, has_ctypes):
    if not has_ctypes:
        monkeypatch.setitem(sys.modules, "ctypes", None)
    calls, mapped = libc.load(), mmap.mmap(-1, 1 << 20)
    assert (calls.pread is not os.pread) == has_ctypes
    with procfs.ProcessStatus(os.getpid(), calls.pread) as status:
        assert status.parent() == os.getppid()
    with procfs.ProcessStatus(1 << 30, calls.pread) as missing:
        assert missing.state() is None
    mapped[:4] = b"kept"
    calls.populate(mapped, 0, len(mapped))
    assert mapped[:5] == b"kept\0"
