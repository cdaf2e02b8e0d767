"""Arcs are measured in the build's own files, in every thread, and outlive the process."""

import pytest
from support.interpreters import python_with

from kreplay.replay.host_client import HostClient
from kreplay.tap.replay.coverage import lines_of

RULES = """\
import ctypes
def handle(number):
    if number == 1:
        return "early"
    if number == 3:
        ctypes.string_at(0)
    return "late"
"""
SERVICE = """
import concurrent.futures, rules
pool = concurrent.futures.ThreadPoolExecutor(1)
for number in events():
    out(pool.submit(rules.handle, number).result() if THREADED else rules.handle(number))
"""


@pytest.mark.parametrize(("version", "threaded"), [("3.10", True), ("3.11", False), ("3.13", True)])
def test_arcs_start_at_the_given_step_and_outlive_a_segfault(lab, version, threaded):
    python = python_with("confluent-kafka", version=version)
    recording = lab.record(SERVICE.replace("THREADED", str(threaded)), files={"rules.py": RULES}, python=python)
    fixture = recording.fixture
    second = [index for index, step in enumerate(fixture.steps) if step.messages][1]
    with HostClient(fixture, recording.build, coverage=True) as host:
        whole = host.play(fixture, shared=0, cover_from=0)
        rest = host.play(fixture, shared=0, cover_from=second)
        assert host.play(fixture, shared=0).arcs is None
    assert rest.failures[-1][1][0].kind == "killed"
    assert lines_of("rules.py", rest.arcs) == {(0, 3), (3, 5), (5, 7), (7, 0), (5, 6)}
    assert lines_of("rules.py", whole.arcs - rest.arcs) == {(3, 4), (4, 0)}
    assert lines_of("service.py", rest.arcs)
