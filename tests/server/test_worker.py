"""The whole path on real parts: tap, sidecar, Redis, MinIO, the two topics and the worker."""

import io
import json

import fastavro
import pytest
from confluent_kafka import Consumer, TopicPartition
from hypothesis import given
from hypothesis import strategies as st
from support.lab import KREPLAY
from support.servers import Minio, Redis, wait_for

from kreplay.infra.kafka import Sender, settings_from
from kreplay.model.errors import UsageError
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC, Trigger
from kreplay.server.worker.messages import RESULT_SCHEMA, TRIGGER_SCHEMA, parse_trigger, to_avro

SERVICE = "for event in events():\n    out(event)\n    producer.flush()"
FIX = 'raise Boom("the end")', "continue"


@pytest.fixture
def lab(own_broker_lab):
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        own_broker_lab.broker.create_topic(topic)
    return own_broker_lab


def trigger(lab, *values):
    lab.feed([({"topic": TRIGGERS_TOPIC, "value": value},) for value in values], boom=False)


def results(lab, count, worker):
    wait_for(lambda: f"results:\n{worker.log}", lambda: len(lab.read(RESULTS_TOPIC)) >= count)
    return [message.value() for message in lab.read(RESULTS_TOPIC)]


def committed(lab):
    consumer = Consumer({"bootstrap.servers": lab.broker.address, "group.id": "kreplay-worker"})
    try:
        return consumer.committed([TopicPartition(TRIGGERS_TOPIC, 0)], 10)[0].offset
    finally:
        consumer.close()


def start_worker(lab, store, builds, *options, env=None):
    named = [word for name, build in builds.items() for word in ("--build", f"{name}={build.folder}")]
    shared = ["--bootstrap", lab.broker.address, "--store", store, *named, *options]
    return lab.start("worker", *KREPLAY, "worker", *shared, "--", *next(iter(builds.values())).command, env=env)


def test_from_a_crash_to_results(lab):
    redis, minio = Redis(lab), Minio(lab)
    old = lab.build(SERVICE)
    new = lab.build(old.folder.joinpath("service.py").read_text().replace(*FIX), prelude="")
    where = ["--spool", lab.spool, "--journal", redis.url, "--store", minio.url, "--bootstrap", lab.broker.address]
    lab.start("sidecar", *KREPLAY, "sidecar", *where, env=minio.env)
    worker = start_worker(lab, minio.url, {"new": new, "old": old}, env=minio.env)
    lab.feed([1, 2])
    lab.run(old)
    [first] = map(json.loads, results(lab, 1, worker))
    assert (first["build"], first["verdict"]) == ("old", "still_failing")

    asked = {"fixture": first["fixture"], "build": "new"}
    trigger(lab, b"\x00 not a trigger", asked, asked, {**asked, "build": "other"}, {**asked, "fixture": "abcdef"})
    _, malformed, fixed, again, no_build, no_fixture = map(json.loads, results(lab, 6, worker))
    assert fixed["verdict"] == "fixed" and again == fixed
    assert [it["error"]["code"] for it in (malformed, no_build, no_fixture)] == ["usage", "not_found", "not_found"]
    assert (lab.folder / "minio" / "incidents" / "kreplay" / "results" / f"{fixed['replay_id']}.json").exists()
    assert lab.ask("list", "--store", minio.url, env=minio.env)[1][0]["id"] == first["fixture"]
    wait_for("the commit", lambda: committed(lab) == 6)
    assert worker.stop() == 0
    assert len(lab.read(lab.out)) == 2


def test_nothing_is_committed_until_the_result_is_stored(lab):
    recording, minio = lab.record(SERVICE), Minio(lab)
    worker = start_worker(lab, minio.url, {"old": recording.build}, env=minio.env)
    worker.wait_for_line("waiting for triggers")
    minio.process.kill()
    trigger(lab, {"fixture": recording.fixture.id, "build": "old"})
    worker.wait_for_line("unreachable")
    assert committed(lab) < 0 and lab.read(RESULTS_TOPIC) == []
    minio.start()
    results(lab, 1, worker)
    wait_for("the commit", lambda: committed(lab) == 1)


def test_a_replay_longer_than_the_poll_interval_keeps_the_membership(lab):
    recording = lab.record(SERVICE)
    slow = recording.edited("    out(event)", "    __import__('select').select([], [], [], 2); out(event)")
    options = ["--kafka-option", "max.poll.interval.ms=3000", "--kafka-option", "session.timeout.ms=3000"]
    options += ["--kafka-option", "heartbeat.interval.ms=200", "--result-format", "avro"]
    worker = start_worker(lab, lab.store.url, {"slow": slow}, *options)
    trigger(lab, to_avro(TRIGGER_SCHEMA, {"fixture": recording.fixture.id, "build": "slow"}), b"next")
    first, _ = results(lab, 2, worker)
    assert first[:2] == b"\xc3\x01"
    assert fastavro.schemaless_reader(io.BytesIO(first[10:]), RESULT_SCHEMA)["verdict"] == "still_failing"
    wait_for("the commit", lambda: committed(lab) == 2)
    assert worker.log.count("assigned trigger partitions") == 1


@pytest.mark.parametrize(
    "data",
    [
        b'\xef\xbb\xbf {"fixture": "abcd12", "build": "new", "idempotency_key": "7"}\r\n',
        '{"Fixture": " ABCD12 ", "BUILD": "new ", "idempotencyKey": 7, "reason": "", "extra": 1}'.encode("utf-16"),
        to_avro(TRIGGER_SCHEMA, {"fixture": "abcd12", "build": "new", "idempotency_key": "7"}),
    ],
)
def test_triggers_as_people_type_them(data):
    assert parse_trigger(data) == Trigger("abcd12", "new", "7")


@pytest.mark.parametrize("fixture", ["s3://bucket/x.kreplay", "../../etc/passwd", "/tmp/abcd"])
def test_a_trigger_cannot_name_a_path(fixture):
    with pytest.raises(UsageError, match="not an id"):
        parse_trigger(json.dumps({"fixture": fixture, "build": "new"}).encode())


@given(st.binary() | st.binary().map(lambda tail: to_avro(TRIGGER_SCHEMA, {"fixture": "", "build": ""})[:10] + tail))
def test_any_other_bytes_are_a_usage_error(data):
    with pytest.raises(UsageError):
        parse_trigger(data)


def test_kafka_settings_from_a_file_variables_and_options(tmp_path, monkeypatch):
    file = tmp_path / "client.properties"
    file.write_bytes(b"\xef\xbb\xbf# ours\r\n Security.Protocol = SASL_SSL \r\n\r\nsasl.username='a'\r\nacks=1")
    monkeypatch.setenv("KREPLAY_KAFKA_SASL_PASSWORD", "p=q")
    settings = settings_from("host:1", file, ["acks=all"])
    expected = {"security.protocol": "SASL_SSL", "sasl.username": "a", "sasl.password": "p=q", "acks": "all"}
    assert settings == expected | {"bootstrap.servers": "host:1"}
    with pytest.raises(UsageError, match=r"no\.such\.setting"):
        Sender({"bootstrap.servers": "", "no.such.setting": "1"})
