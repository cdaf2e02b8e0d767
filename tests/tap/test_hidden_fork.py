"""The child that takes large snapshots. tests/differential checks that a service cannot see it."""

import os
import threading

import pytest
from support.interpreters import python_with
from support.servers import wait_for

from kreplay.tap.record.hidden_fork import ForkHooks, HiddenChild


@pytest.fixture(scope="module")
def hooks():
    return ForkHooks(lambda: None)


def end_of(child):
    return wait_for("the child's end", child.poll)


def test_the_child_has_only_the_file_that_it_was_given(hooks):
    reader, writer = os.pipe()

    def work():
        still_open = [file for file in range(writer + 50) if os.path.exists(f"/proc/self/fd/{file}")]
        os.write(writer, repr([file for file in still_open if file > 2]).encode())

    child = HiddenChild(work, hooks, writer)
    os.close(writer)
    with open(reader) as result:
        assert result.read() == repr([writer])
    assert not child.is_deadlocked()
    assert not end_of(child).problem


def test_a_child_that_raises_has_failed(hooks):
    assert end_of(HiddenChild(lambda: 1 / 0, hooks, None)).problem.startswith("ZeroDivisionError")


def test_a_child_that_waits_for_a_lock_of_another_thread_is_killed(hooks):
    lock = threading.Lock()
    with lock:
        child = HiddenChild(lock.acquire, hooks, None)
    assert end_of(child).problem == "the child ended by signal 9"


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_large_state_reaches_a_fixture_on_the_oldest_and_the_newest_python(lab, version):
    body = """
        table = dict.fromkeys(range(30_000), 0)
        for event in events():
            table[event] += event
            out(sum(table.values()))
            time.sleep(0.05)
    """
    recording = lab.record(body, range(100), "--window", 4, python=python_with("confluent-kafka", version=version))
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=4)
