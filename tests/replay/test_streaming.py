"""A long fixture is played while it is read, and comes out as it does when it is read first."""

import io
import time
from dataclasses import replace

import pytest
from support.lab import Lab

from kreplay.model.errors import NotReplayable
from kreplay.model.fixture import Step
from kreplay.model.reading import Reading
from kreplay.model.records import Gap
from kreplay.replay import streaming
from kreplay.replay.execution import replay
from kreplay.storage.store import container, fixtures
from kreplay.tap.core.host_protocol import STEPS_SEARCHED

COUNT = 2 * STEPS_SEARCHED + 700
SERVICE = """
import uuid
offsets = []

def at(n):
    pass

for n in events():
    value = json.dumps([n, str(uuid.uuid4()), time.time()])
    producer.produce(OUT, value, on_delivery=lambda error, message: offsets.append(message.offset()))
    at(n)
    if n % 500 == 499:
        producer.poll(0.05)
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("streaming"), broker) as lab:
        yield lab.record(SERVICE, range(COUNT), "--window", 2 * COUNT)


@pytest.fixture
def plays(monkeypatch):
    """The plays that were streamed to their end."""
    ended, trace = [], streaming.StreamedPlay.trace
    monkeypatch.setattr(streaming.StreamedPlay, "trace", lambda play: ended.append(play) or trace(play))
    return ended


def streamed(data, build, **options):
    with fixtures.reading(io.BytesIO(data), "it") as reading:
        return replay(reading, build, **options)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("pass", "still_failing"),
        ("assert n != 3", "new_failure"),
        ("n == 4600 and __import__('ctypes').string_at(0)", "new_failure"),
        ("n == 4600 and os._exit(0)", "new_failure"),
        ("n == 4600 and __import__('socket').create_connection(('127.0.0.1', 9))", "incomplete"),
        # The report of this output lies 400 steps ahead, past those that the plan began with.
        ("n == 2099 and (producer.flush(), offsets[-1] == n or 1 / 0)", "still_failing"),
        ("n == 3000 and producer.produce(OUT, bytes(900_000))", "still_failing"),
    ],
)
def test_the_report_is_the_same(recording, plays, change, verdict):
    build = recording.edited("def at(n):\n    pass", f"def at(n):\n    {change}")
    report = streamed(fixtures.encode(recording.fixture)[1], build).as_json()
    assert (len(plays), report["verdict"]) == (1, verdict)
    whole = recording.replay(build).as_json()
    assert {**report, "traceback": ""} == {**whole, "traceback": ""}


def test_it_counts_the_steps_as_they_are_played(recording):
    slow_at_the_end = f"def at(n):\n    n == {COUNT - 1} and sum(range(100_000_000))"
    build, seen = recording.edited("def at(n):\n    pass", slow_at_the_end), []
    streamed(fixtures.encode(recording.fixture)[1], build, progress=lambda *counts: seen.append(counts))
    total = len(recording.fixture.steps)
    assert seen == sorted(seen) and {of for _, of in seen} == {total}
    assert any(0 < done < total for done, _ in seen)


def test_a_slow_reader_is_no_hang_of_the_builds(recording, plays):
    def slowly():
        for seq, record in enumerate(recording.fixture.all_records()):
            if seq == recording.fixture.seq_of(COUNT - 100):
                time.sleep(3)
            yield record

    report = replay(Reading(slowly(), lambda: "id"), recording.build, hang_after=1).as_json()
    assert (len(plays), report["verdict"], report["outputs"]["identical"]) == (1, "still_failing", COUNT)


def test_damage_or_a_gap_near_the_end_gives_no_verdict(recording, monkeypatch):
    fixture = recording.fixture
    monkeypatch.setattr(container, "_BLOCK_BYTES", 10_000)
    with pytest.raises(NotReplayable, match="is damaged: it is cut short"):
        streamed(fixtures.encode(fixture)[1][:-100], recording.build)
    steps = (*fixture.steps[:-2], Step(fixture.steps[-2].opener, (Gap(3),)), fixture.steps[-1])
    with pytest.raises(NotReplayable, match="lacks records at seq"):
        streamed(fixtures.encode(replace(fixture, steps=steps))[1], recording.build)


def test_the_command_replays_it_more_than_once(recording):
    lab, build = recording.lab, recording.build
    arguments = recording.fixture.id, "--store", lab.store.url, "--build", build.folder, "--runs", 2
    _, report = lab.ask("replay", *arguments, "--", *build.command)
    assert (report["runs"], report["outputs"]["identical"]) == ({"total": 2, "failing": 2}, COUNT)
