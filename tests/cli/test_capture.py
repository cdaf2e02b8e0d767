"""An incident from before kreplay was installed."""

import pytest
from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, TopicPartition
from support.broker_faults import FETCH, FIND_COORDINATOR, refuse
from support.lab import CLIENT_PRELUDE

from kreplay.diff.diff import diff
from kreplay.infra.kafka import settings_from
from kreplay.model.errors import NotFound, UsageError
from kreplay.replay.builds import Build
from kreplay.replay.execution import replay
from kreplay.storage.journal.topic import OffsetRange, fixture_of, read_range
from kreplay.storage.store import catalog


def test_replay_diff_and_shrink_work_on_a_stretch_of_a_topic(incident, repo, tmp_path):
    lab, store = incident.lab, ("--store", tmp_path / "store")
    source = "--bootstrap", lab.broker.address, "--topic", "wallet.events", "--partition", 0, "--offsets", "1:7"
    status, (row,) = lab.ask("capture", *source, *store, "--", "python", "service.py")
    assert (status, row["messages"], row["approximate"]) == (0, 7, True)
    assert [it["id"] for it in lab.ask("list", *store)[1]] == [row["id"]]

    def ask(verb, *options):
        return lab.ask(verb, row["id"], *store, "--env", "KAFKA_BOOTSTRAP=none", *options, cwd=repo)[1]

    failed = ask("replay")
    assert (failed["verdict"], failed["failure"]["at"]["offset"]) == ("new_failure", 7)
    assert failed["outputs"]["compared"] == 0 and failed["omissions"][0]["kind"] == "approximate"
    full, narrow = (incident.checkout(tmp_path / fix, fix) for fix in ("full", "deposits-only"))
    assert ask("replay", "--build", full)["verdict"] == "ok"
    fixed = ask("diff", "--old", repo, "--new", full, "--budget", 60)
    assert (fixed["verdict"], fixed["new"]["outputs"]["identical"]) == ("fixed", 6)
    assert ask("diff", "--old", repo, "--new", narrow)["verdict"] == "variant_failed"
    assert ask("shrink", "--output", tmp_path / "small.kreplay")["messages_after"] == 1
    small = catalog.open_fixture(str(tmp_path / "small.kreplay"), "")
    again = replay(small, Build("old", repo, (), {"KAFKA_BOOTSTRAP": "none"})).as_json()
    assert (again["verdict"], again["omissions"][0]["kind"]) == ("still_failing", "approximate")


def test_capture_commits_nothing_and_keeps_messages_as_they_are(lab):
    lab.feed([1, ({"value": None, "key": b"", "headers": [("authorization", b"Bearer x"), ("a", None)]},), 3], False)
    settings = settings_from(lab.broker.address, options=[f"group.id={lab.into}", "enable.auto.commit=true"])
    fixture = fixture_of(read_range(settings, OffsetRange.parse(lab.into, 0, " 1 : ")), "tiny", (), 2, "")
    ((tombstone, last),) = [step.messages for step in fixture.steps]
    assert (tombstone.key, tombstone.value, last.offset) == (b"", None, 2)
    assert [it.value for it in tombstone.headers] == [b"***masked***", None]
    witness = Consumer({"bootstrap.servers": lab.broker.address, "group.id": lab.into})
    assert witness.committed([TopicPartition(lab.into, 0)], 10)[0].offset == OFFSET_INVALID
    witness.close()
    for wanted, words in (
        (OffsetRange(lab.into, 0, 1, 3), "offsets 0 to 2"),
        (OffsetRange(lab.into, 9, 0, 1), "there is no"),
    ):
        with pytest.raises(NotFound, match=words):
            read_range(settings, wanted)


def test_capture_needs_no_right_to_a_group(own_broker_lab):
    lab = own_broker_lab
    lab.feed([1, 2, 3], False)
    refuse(lab.broker, FIND_COORDINATOR, KafkaError.GROUP_AUTHORIZATION_FAILED)
    refuse(lab.broker, FETCH, KafkaError.NOT_LEADER_FOR_PARTITION, times=1)  # so that the denial comes first
    messages = read_range(settings_from(lab.broker.address), OffsetRange(lab.into, 0, None, None))
    assert [it.value() for it in messages] == [b"1", b"2", b"3"]


def test_the_steps_go_to_the_consumer_whichever_client_it_is(lab):
    lab.feed([1, 2, 3], False)
    messages = read_range(settings_from(lab.broker.address), OffsetRange(lab.into, 0, None, None))
    body = """
        producer, consumer = Producer(SERVERS), Consumer(GROUP)
        consumer.subscribe([IN, "another"])
        while True:
            if message := consumer.poll(1):
                producer.produce(OUT, str(int(message.value()) * FACTOR))
        """
    builds = [lab.build(body.replace("FACTOR", it), CLIENT_PRELUDE) for it in ("1", "(1)", "2")]
    old, same, other = (Build(it.name, it.folder, it.command, lab.env) for it in builds)
    fixture = fixture_of(messages, "tiny", (), 1, "")
    assert [it.value for it in replay(fixture, old).judgement.trace.effects] == [b"1", b"2", b"3"]
    assert [diff(fixture, old, new).verdict.word for new in (same, other)] == ["ok", "regressed"]


@pytest.mark.parametrize("offsets", ["", "a:b", "5:4", "-1:3", "1:2:3", "9" * 30])
def test_a_range_that_is_none_is_refused(offsets):
    with pytest.raises(UsageError):
        OffsetRange.parse("t", 0, offsets)
