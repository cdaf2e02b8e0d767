"""The test harness's own checks must be able to fail."""

import subprocess
import sys
import time

import pytest
from confluent_kafka import Consumer, TopicPartition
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


def test_a_slow_feed_still_arrives_in_one_fetch(own_broker_lab):
    def slowly():
        for number in range(3):
            yield number
            time.sleep(0.05)

    lab = own_broker_lab
    lab.feed(slowly())
    # With its queue this short, the consumer fetches again only after a poll and a long pause.
    settings = {"queued.min.messages": 1, "fetch.queue.backoff.ms": 60_000}
    consumer = Consumer({"bootstrap.servers": lab.broker.address, "group.id": "one-fetch", **settings})
    consumer.assign([TopicPartition(lab.into, 0, 0)])
    assert [message.offset() for message in consumer.consume(4, 10)] == [0, 1, 2, 3]
    consumer.close()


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
