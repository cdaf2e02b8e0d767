"""What leaves the pod, seen from Redis, the store and the results topic."""

import io
import json
import stat

import msgspec
import pytest
import zstandard
from redis import Redis as Client
from support.lab import KREPLAY
from support.servers import Redis, wait_for

from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.storage import encryption
from kreplay.storage.journal.base import Entry
from kreplay.storage.store import catalog, fixtures

SERVICE = """
    for event in events():
        if event["amount"] is None:
            raise ValueError("no amount from " + event["name"])
        out({"to": event["name"].upper()})
        producer.flush()
"""
HEALTHY, FAILING = {"name": "Ingrid Vanterpool", "amount": 1}, {"name": "Ingrid Vanterpool", "amount": None}
KEYS = {encryption.KEYS: "first=" + "ab" * 32}


@pytest.fixture
def redaction(lab):
    (lab.folder / "rules.toml").write_text('fields = ["name"]')
    return {"KREPLAY_REDACT": str(lab.folder / "rules.toml"), "KREPLAY_REDACTION_KEY": "a key for the tests only"}


def start_sidecar(lab, env, *options):
    return lab.start("sidecar", *KREPLAY, "sidecar", "--spool", lab.spool, "--store", lab.store.url, *options, env=env)


def in_redis(redis):
    with Client.from_url(redis.url) as client:
        rows = [fields for key in client.scan_iter(_type="stream") for _, fields in client.xrange(key)]
    return [msgspec.msgpack.decode(fields[b"entry"], type=Entry) for fields in rows]


def shows_the_name(fixture):
    return "vanterpool" in repr(list(fixture.all_records())).lower()


def capture(lab, *source, env=None):
    status, answer = lab.ask("capture", "--service=tiny", "--store", lab.folder / "captured", *source, env=env)
    return answer["error"] if status else answer[0]


def verdict_of(lab, uri, build, env=None):
    report = lab.ask("replay", uri, "--build", build.folder, "--", *build.command, env=env)[1]
    return report["verdict"], report["outputs"]["identical"]


def test_redis_and_the_store_get_only_pseudonyms(lab, redis, redaction):
    sidecar, build = start_sidecar(lab, redaction, "--journal", redis.url), lab.build(SERVICE)
    lab.feed([HEALTHY] * 3, boom=False)
    lab.run(build)

    def has_the_window():
        windows = [fixtures.decode(io.BytesIO(entry.data), entry.kind) for entry in in_redis(redis)]
        assert not any(map(shows_the_name, windows))
        return any(sum(len(step.effects) for step in it.steps) == 3 for it in windows)

    wait_for(lambda: sidecar.log, has_the_window)
    Client.from_url(redis.url).flushall()
    wait_for("copy after the flush", has_the_window)
    assert verdict_of(lab, capture(lab, "--journal", redis.url)["uri"], build) == ("ok", 3)

    assert "redacts" in capture(lab, "--spool", lab.spool)["message"]
    assert not shows_the_name(catalog.open_fixture(capture(lab, "--spool", lab.spool, env=redaction)["uri"], ""))

    def others_may(path, bit):
        return path.stat().st_mode & bit and (path.parent == lab.spool or others_may(path.parent, stat.S_IXOTH))

    files = [path for path in lab.spool.rglob("*") if path.is_file() and path.suffix != ".new"]
    assert {path.suffix for path in files} >= {".ring", ".segment"}
    assert [it.name for it in files if others_may(it, stat.S_IROTH) and it.stat().st_size > 16] == []

    lab.feed([FAILING], boom=False)
    fixture = lab.fixture(sidecar)
    assert not shows_the_name(fixture) and "Vanterpool" not in json.dumps(lab.incidents()) + sidecar.log
    assert verdict_of(lab, lab.incidents()[0]["uri"], build) == ("still_failing", 3)


def test_with_keys_nothing_outside_the_pod_is_readable(own_broker_lab):
    lab, redis = own_broker_lab, Redis(own_broker_lab)
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        lab.broker.create_topic(topic)
    shared, build = ("--bootstrap", lab.broker.address), lab.build(SERVICE)
    start_sidecar(lab, KEYS, "--journal", redis.url, *shared)
    options = *shared, "--store", lab.store.url, "--build", f"tiny={build.folder}", "--", *build.command
    worker = lab.start("worker", *KREPLAY, "worker", *options, env=KEYS)
    lab.feed([HEALTHY], boom=False)
    lab.run(build)
    wait_for("steps in Redis", lambda: any(entry.kind == "steps" for entry in in_redis(redis)))
    for entry in in_redis(redis):
        assert encryption.key_id(entry.data) == "first" and zstandard.FRAME_HEADER not in entry.data
    assert capture(lab, "--journal", redis.url)["code"] == "missing_key"
    assert capture(lab, "--journal", redis.url, env=KEYS)["service"] == "tiny"

    lab.feed([FAILING], boom=False)
    (message,) = wait_for(lambda: worker.log, lambda: lab.read(RESULTS_TOPIC))
    result = json.loads(message.value())
    assert result["verdict"] == "still_failing" and b"Vanterpool" not in message.value()
    keys = lab.store.keys("")
    assert {key.partition("/")[0] for key in keys} >= {"fixtures", "incidents", "results"}
    assert {lab.store.key_id(key) for key in keys} == {"first"}

    small, where = lab.folder / "small.kreplay", ("--store", lab.store.url, "--build", build.folder)
    assert lab.ask("shrink", result["fixture"], *where, "--output", small, "--", *build.command, env=KEYS)[0] == 0
    assert encryption.key_id(small.read_bytes()) == "first"
    assert verdict_of(lab, small, build, KEYS)[0] == "still_failing"


def test_a_sidecar_without_its_key_stops_or_waits_but_sends_nothing(lab, redaction):
    key = lab.folder / "key"
    env = {"KREPLAY_REDACT": redaction["KREPLAY_REDACT"], "KREPLAY_REDACTION_KEY_FILE": str(key)}
    assert start_sidecar(lab, env).wait() == 10
    sidecar = start_sidecar(lab, env, "--start-anyway")
    sidecar.wait_for_line(f"there is no file {key}")
    lab.feed([FAILING], boom=False)
    assert lab.run(lab.build(SERVICE)).wait() == 1
    assert sidecar.running and lab.store.keys("") == []
    key.write_text("a key for the tests only\n")
    assert not shows_the_name(lab.fixture(sidecar))


def test_the_sidecar_that_run_brings_redacts_too(lab, redaction):
    build = lab.build(SERVICE)
    lab.feed([FAILING], boom=False)
    done = lab.kreplay("run", "--store", lab.store.url, "--", *build.command, cwd=build.folder, env=lab.env | redaction)
    assert "Vanterpool" in done.stderr
    assert not shows_the_name(lab.fixture())


def test_an_incident_that_was_deleted_gets_a_fixture_again(lab):
    service = """
        import logging
        for event in events():
            try:
                1 / 0
            except ZeroDivisionError:
                logging.exception("no")
    """
    recording = lab.record(service, [1], boom=False)
    lab.sidecar().sender._outbox.has_enough_fixtures.add((lab.incidents()[0]["incident"], recording.fixture.header.run))
    assert lab.ask("delete", recording.fixture.id, "--store", lab.store.url)[0] == 0
    wait_for("new fixture", lambda: lab.feed([2], boom=False) or lab.incidents())


def test_a_captured_topic_is_redacted_too(lab, redaction):
    lab.feed([HEALTHY], boom=False)
    row = capture(lab, "--bootstrap", lab.broker.address, "--topic", lab.into, "--offsets", "0:0", env=redaction)
    assert row["messages"] == 1 and not shows_the_name(catalog.open_fixture(row["uri"], ""))


def test_shadow_does_not_blame_the_live_build_for_what_redaction_changed(lab, redis, redaction):
    start_sidecar(lab, redaction, "--journal", redis.url)
    build = lab.build("for event in events(): out(hash(event['name']))")
    lab.run(build)
    lab.feed([HEALTHY] * 3, boom=False)
    options = "--service", "tiny", "--build", build.folder, "--for", 0, "--journal", redis.url

    def report():
        return (found := lab.ask("shadow", *options)[1]).get("messages") and found

    found = wait_for("a window", report)
    assert (found["verdict"], found["outputs"]["changed"]) == ("incomplete", found["messages"])
    assert "redacted" in found["notes"][0]
