"""The test harness's own checks must be able to fail."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from support import witness
from support.servers import ROOT

A, B, C = (None, b"a"), (None, b"b"), (None, b"c")


def test_the_broker_contradicts_a_wrong_replay(lab):
    recording = lab.record("for event in events(): out(event)", [1, 2, 3])
    first, second, third = recording.replay().judgement.trace.effects
    recording.check_against_broker([first, second, third])
    for wrong in (
        [],
        [first, third],
        [first, second, second, third],
        [first, replace(second, value=b"7"), third],
        [first, replace(second, key=b"k"), third],
    ):
        with pytest.raises(AssertionError, match="the broker"):
            recording.check_against_broker(wrong)


@pytest.mark.parametrize(
    "replayed, from_start, to_end, missing",
    [
        ([A, B], True, False, []),
        ([A, C], True, False, [B]),
        ([B, C], False, True, []),
        ([A, B], False, True, [C]),
        ([], False, True, [C]),
        ([B], False, False, []),
        ([], False, False, [A, B, C]),
    ],
)
def test_a_fixture_of_part_of_a_run_answers_for_that_part(replayed, from_start, to_end, missing):
    assert witness.not_replayed(replayed, [A, B, C], from_start, to_end) == missing


SAMPLE_TESTS = """
import os, socket, subprocess
from kreplay.tools.demo.broker import MockBroker

def test_pure(): pass
def test_process(): subprocess.run(["true"])
def test_fork(): os.fork() or os._exit(0)
def test_server(): socket.create_server(("127.0.0.1", 0))
def test_broker(): MockBroker()
"""


def test_fast_skips_what_needs_a_server_or_a_process(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "support.fast", "--fast"]
    env = {"PYTHONPATH": str(ROOT / "tests"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "1 passed, 4 skipped" in subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
