"""The mutators that a search stacks. Most tests look at the edited window; the last ones replay it."""

import gzip
import itertools
import json
import random
from datetime import datetime, timezone

import cbor2
import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clients import with_clients, with_old_clients
from support.lab import BARE_PRELUDE
from support.samples import fixture_of, message

from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Position
from kreplay.diff.mutators.catalog import Mutators
from kreplay.diff.variants import variants_of
from kreplay.formats.known import Formats
from kreplay.model.records import Call, Read
from kreplay.replay.host_client import HostClient


def order(n, **changes):
    lines = [{"sku": f"s{n}", "void": False, "state": ["open", "sent"][n % 2]}]
    plain = {"id": f"o-{n % 15}", "price": 10 + n, "from": f"a{n % 4}", "to": f"a{(n + 1) % 4}", "lines": lines}
    return plain | {"buyer": {"name": "Ann", "home": {"zip": n}}, "at": f"2024-03-01T10:{n:02}:00Z"} | changes


def window(last, records=()):
    healthy = [order(n, **({"note": "hi"} if n == 3 else {})) for n in range(20)]
    return fixture_of([message(it, n, it["id"].encode()) for n, it in enumerate([*healthy, last])], records)


def mutators_of(fixture):
    return Mutators(IncidentAnalysis(fixture, Formats(fixture)))


def edited(name, last):
    """Each candidate of one mutator, with the failing message's new value."""
    fixture = window(last)
    candidates = mutators_of(fixture).of_message(fixture.steps, 20, Position(20, 0))[name]
    return [(candidate, json.loads(candidate.steps[20].messages[0].value)) for candidate in candidates]


@pytest.mark.parametrize(
    ("name", "incident", "expected"),
    [
        ("deeper null", {"buyer": None}, {"buyer": {"name": None, "home": {"zip": 0}}}),
        ("deeper null", {"buyer": None}, {"buyer": {"name": "Ann", "home": {"zip": None}}}),
        ("deeper null", {"lines": None}, {"lines": [None]}),
        ("empty after a filter", {"lines": []}, {"lines": [{"sku": "s0", "void": True, "state": "open"}]}),
        ("empty after a filter", {"lines": []}, {"lines": [{"sku": "s0", "void": False, "state": "sent"}]}),
        ("equal or swapped", {}, {"to": "a0"}),
        ("equal or swapped", {}, {"from": "a1", "to": "a0"}),
        ("opposite bound", {"price": 500}, {"price": -500}),
        ("opposite bound", {"price": 500}, {"price": 10}),
        ("opposite bound", {"price": -3}, {"price": 29_000}),
        ("other characters", {"to": "aü"}, {"to": "ał"}),
        ("other characters", {"to": "a["}, {"to": "a{"}),
        ("optional fields", {}, {"note": "hi"}),
        ("known values", {"price": None}, {"price": None, "to": "a3"}),
        ("no value", {}, {"price": 0}),
        ("same kind", {"price": 0}, {"price": -1}),
        ("hour in the message", {}, {"at": "2024-03-02T03:20:00Z"}),
    ],
)
def test_a_mutator_makes_its_edit(name, incident, expected):
    assert order(20, **incident | expected) in [value for _, value in edited(name, order(20, **incident))]


def test_a_list_is_wrapped_in_lists_far_past_the_recursion_limit():
    fixture = fixture_of([{"tags": [1]}] * 3)
    candidates = mutators_of(fixture).of_message(fixture.steps, 2, Position(2, 0))["depth"]
    values = [candidate.steps[2].messages[0].value for candidate in candidates]
    assert all(b'{"tags": ' + b"[" * n + b"[1]" + b"]" * n + b"}" in values for n in (3, 400, 5_000))


def test_a_tree_grows_along_its_own_branches():
    fixture = fixture_of([{"text": "a", "replies": [{"text": "b", "replies": []}]}] * 3)
    first = next(mutators_of(fixture).of_message(fixture.steps, 2, Position(2, 0))["depth"])
    assert first.steps[2].messages[0].value.count(b'{"text": ') == 5


def test_the_key_and_the_field_that_repeats_it_become_new_or_known_together():
    found = edited("first or known key", order(20))
    keys = {candidate.steps[20].messages[0].key.decode(): value["id"] for candidate, value in found}
    assert all(key == field for key, field in keys.items())
    healthy = {order(n)["id"] for n in range(20)}
    assert keys.keys() - healthy
    assert (keys.keys() & healthy) - {"o-5"}


def test_a_healthy_message_with_the_same_key_comes_after_and_before():
    fixture = window(order(20, id="o-77", price=None))
    streams = mutators_of(fixture).of_message(fixture.steps, 20, Position(20, 0))
    by_place = {it.changed.step: it for it in streams["same key again"] if "with key" in it.change}
    assert {place: it.failing_step for place, it in by_place.items()} == {21: 20, 20: 21}
    for place, candidate in by_place.items():
        added = candidate.steps[place].messages[0]
        assert (added.key, json.loads(added.value)["id"]) == (b"o-77", "o-77")
        assert json.loads(added.value)["price"] is not None
        assert candidate.steps[candidate.failing_step] is fixture.steps[20]


def test_the_clock_takes_every_hour_but_only_if_the_service_reads_it():
    fixture = window(order(20), [Read("time", "service.py:handle#1", 1_700_000_020.0)])
    times = [it.steps[20].records[0].value for it in mutators_of(fixture).of_world(fixture.steps, 20)["time of day"]]
    assert {datetime.fromtimestamp(time, timezone.utc).hour for time in times} == set(range(24))
    assert {datetime.fromtimestamp(time, timezone.utc).weekday() for time in times} == set(range(7))
    plain = window(order(20))
    assert not any(itertools.chain(*mutators_of(plain).of_world(plain.steps, 20).values()))


def test_the_fields_of_an_answer_are_edited_too():
    call = Call("http", "GET", '{"url":"http://rates/"}', '{"status":200}', received=b'{"low": 1, "high": 5}')
    fixture = window(order(20), [call])
    swaps = mutators_of(fixture).of_answers(fixture.steps, 20)["equal or swapped"]
    assert b'{"low": 5, "high": 1}' in [candidate.steps[20].records[0].received for candidate in swaps]


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=20)
@given(st.lists(anything | st.binary(max_size=12), min_size=1, max_size=4), st.integers(0, 1_000))
def test_edits_stack_on_any_window_and_each_changes_it(values, seed):
    records = [Read("random", "s.py:f#1", 0.5), Read("time", "s.py:f#2", 1.7e9), Read("urandom", "s.py:f#3", b"abc")]
    fixture, chance = fixture_of(values, records), random.Random(seed)
    mutators, steps, last = mutators_of(fixture), fixture.steps, len(values) - 1
    for _ in range(3):
        streams = mutators.of_message(steps, last, Position(last, 0)) | mutators.of_world(steps, last)
        candidates = [list(itertools.islice(stream, 6)) for stream in streams.values()]
        for candidate in itertools.chain(*candidates):
            assert [it.for_host for it in candidate.steps] != [it.for_host for it in steps], candidate.change
        chosen = chance.choice(chance.choice([some for some in candidates if some]))
        steps, last = chosen.steps, chosen.failing_step


def failures_on(name, recording, build):
    """The type and message of what the build raises on each candidate of one mutator of the world."""
    fixture = recording.fixture
    candidates = mutators_of(fixture).of_world(fixture.steps, fixture.header.failing_step)[name]
    with HostClient(fixture, build) as host:
        traces = [host.play(fixture.derive(it.steps, it.failing_step, it.change)) for it in candidates]
    assert not any(trace.incomplete for trace in traces)
    return [(failure.type, failure.message) for trace in traces for _, found in trace.failures for failure in found]


def test_draws_that_only_the_fixed_build_reaches_are_extreme_too(lab):
    recording = lab.record(
        """
        import random
        for number in events():
            1 / number
            drawn = random.random(), random.randrange(100)
            if number == 0.5:
                raise ValueError(f"{drawn[0]:.2f} {drawn[1]}")
        """,
        [1, 2, 0],
    )
    fixed = recording.edited("1 / number", "number = number or 0.5")
    assert {("ValueError", "0.00 0"), ("ValueError", "1.00 99")} <= set(failures_on("rare draws", recording, fixed))


def test_commit_raises_rebalance_errors_with_confluent_kafka(lab):
    body = "for number in events():\n    1 / number\n    consumer.commit(asynchronous=False)"
    recording = lab.record(body, [1, 0])
    raised = failures_on("commit errors", recording, recording.edited("1 / number", "pass"))
    assert {kind for kind, _ in raised} == {"KafkaException"}
    for name in ("REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID", "_ASSIGNMENT_LOST", "_NO_OFFSET"):
        assert any(f"code={name}," in text for _, text in raised)


def test_a_commit_in_the_background_raises_nothing():
    fixture = window(order(20), [Call("kafka", "commit", "[]")])
    assert not list(mutators_of(fixture).of_world(fixture.steps, 20)["commit errors"])


SETTINGS = """IN, bootstrap_servers=os.environ["KAFKA_BOOTSTRAP"], group_id=IN, auto_offset_reset="earliest",
    enable_auto_commit=False, fetch_max_wait_ms=20"""
KAFKA_PYTHON = f"""
from kafka import KafkaConsumer
consumer = KafkaConsumer({SETTINGS}, max_poll_records=1)
for message in consumer:
    1 / int(message.value)
    consumer.commit()
"""
AIOKAFKA = f"""
import asyncio
from aiokafka import AIOKafkaConsumer
async def main():
    consumer = AIOKafkaConsumer({SETTINGS})
    await consumer.start()
    async for message in consumer:
        1 / int(message.value)
        await consumer.commit()
asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("source", "python", "expected"),
    [
        (KAFKA_PYTHON, with_old_clients, {"CommitFailedError", "RebalanceInProgressError", "KafkaTimeoutError"}),
        (AIOKAFKA, with_clients, {"CommitFailedError", "IllegalStateError"}),
    ],
    ids=["kafka-python", "aiokafka"],
)
def test_commit_raises_the_classes_of_the_other_clients(lab, source, python, expected):
    recording = lab.record(source, [1, 0], prelude=BARE_PRELUDE, python=python())
    raised = failures_on("commit errors", recording, recording.edited("1 / int(message.value)", "pass"))
    assert expected <= {kind for kind, _ in raised}


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (msgpack.packb, msgpack.unpackb),
        (cbor2.dumps, cbor2.loads),
        (lambda it: gzip.compress(json.dumps(it).encode()), lambda it: json.loads(gzip.decompress(it))),
        (lambda it: json.dumps(it | {"title": "cut \ud83d"}).encode(), lambda it: json.loads(it.decode())),
    ],
    ids=["MessagePack", "CBOR", "gzip", "surrogate"],
)
def test_numbered_variants_move_a_null_in_every_format(write, read):
    fixture = fixture_of([*(write(order(n)) for n in range(20)), write(order(20, price=None))])
    [moved] = (it for it in variants_of(fixture, Formats(fixture)) if 'null in "to" instead of "price"' in it.change)
    value = read(moved.fixture.steps[20].messages[0].value)
    assert (value["to"], type(value["price"])) == (None, int)


def test_a_very_deep_message_is_varied_by_every_mutator():
    def tree(levels):
        return b'{"id": "a", "replies": [' * levels + b"]}" * levels

    fixture = fixture_of([tree(2), tree(3), tree(1_500)])
    streams = mutators_of(fixture).of_message(fixture.steps, 2, Position(2, 0))
    found = {name: list(itertools.islice(stream, 3)) for name, stream in streams.items()}
    assert found["depth"][0].steps[2].messages[0].value == tree(1_503)
    assert found["no value"]
    assert max(len(it.change) for it in itertools.chain(*found.values())) < 1_000
