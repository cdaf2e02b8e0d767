"""Real processes under real faults. `pytest -s` prints what docs/guarantees.md reports."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from support import journals
from support.daemons import start_sidecar, start_worker
from support.servers import Redis, program, wait_for

from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.replay.execution import replay
from kreplay.storage.store import catalog
from kreplay.storage.store.objects import Store
from kreplay.tap.core import ring

BURST = 1500
SERVICE = """
import hashlib, logging
seen = {"digest": ""}
for message in messages():
    try:
        headers = repr(message.headers())
    except Exception as error:
        headers = type(error).__name__
    seen["digest"] = hashlib.sha256(seen["digest"].encode() + message.value() + headers.encode()).hexdigest()[:12]
    producer.produce(OUT, seen["digest"])
    if message.key():
        try:
            raise type(message.key().decode(), (Exception,), {})()
        except Exception:
            logging.exception("failed")
        producer.flush()
        consumer.commit(message, asynchronous=False)
        print("done", message.key().decode(), flush=True)
"""


def burst(lab, service, name, messages=None):
    """Messages, then one that fails with an exception of this name. Returns once the service has got through."""
    lab.feed([*(range(BURST) if messages is None else messages), ({"value": b"1", "key": name},)], boom=False)
    service.wait_for_line(f"done {name}\n")


def committed(lab, group, topic, partitions=1):
    consumer = Consumer({"bootstrap.servers": lab.broker.address, "group.id": group})
    offsets = consumer.committed([TopicPartition(topic, number) for number in range(partitions)], 10)
    consumer.close()
    return sum(max(0, it.offset) for it in offsets)


def small_disk(lab, megabytes):
    """A tmpfs in a mount namespace of its own, reached through the process that holds it."""
    if subprocess.run([program("unshare"), "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("this kernel allows no user namespace")
    (lab.folder / "disk").mkdir()
    script = f"mount -t tmpfs -o size={megabytes}m spool disk && echo mounted && exec sleep 600"
    holder = lab.start("disk", "unshare", "-Urm", "sh", "-c", script)
    holder.wait_for_line("mounted")
    return Path(f"/proc/{holder.pid}/root{lab.folder}/disk")


def fill(disk):
    with pytest.raises(OSError, match="No space"), open(disk / "ballast", "wb", buffering=0) as file:
        for _ in range(10_000):
            file.write(bytes(4096))


def test_the_service_never_notices_and_no_incident_is_lost(lab, redis, minio, monkeypatch):
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    disk, build, server = small_disk(lab, 8), lab.build(SERVICE), journals.client(redis.port)
    lab.spool, lab.store = disk / "spool", Store(minio.url)
    sidecars = []

    def restart():
        sidecars.append(start_sidecar(lab, "--journal", redis.url, env=minio.env))

    def send(process, number):
        return lambda: os.kill(process().pid, number)

    def nothing():
        pass

    faults = {
        "SidecarKilled": (lambda: sidecars[-1].kill(), restart),
        "SidecarFrozen": (send(lambda: sidecars[-1], signal.SIGSTOP), send(lambda: sidecars[-1], signal.SIGCONT)),
        "RedisStopped": (lambda: redis.process.kill(), redis.start),
        "RedisFrozen": (send(lambda: redis.process, signal.SIGSTOP), send(lambda: redis.process, signal.SIGCONT)),
        "RedisFlushed": (server.flushall, nothing),
        "RedisFull": (lambda: server.config_set("maxmemory", 1), lambda: server.config_set("maxmemory", 0)),
        "StoreDown": (lambda: minio.process.kill(), minio.start),
        "DiskFull": (lambda: fill(disk), lambda: (disk / "ballast").unlink()),
        "Calm": (nothing, nothing),
    }
    restart()
    service = lab.run(build, "--window", "200", env={"KREPLAY_RING_BYTES": str(1 << 19)})
    sent = 0
    for name, (cause, lift) in faults.items():
        count = BURST * (4 if name.startswith("Sidecar") else 1)  # more than the ring holds, or less
        cause()
        burst(lab, service, name, range(count))
        lift()
        sent += count + 1
        wait_for(f"incident {name}", lambda: name in [it["failure"]["type"] for it in lab.incidents()])  # noqa: B023
    outputs = [message.value() for message in lab.read(lab.out)]
    assert len(outputs) == committed(lab, lab.into, lab.into) == sent

    # The same messages again, for a group of its own and with no tap.
    bare_out, source = lab.topic("bare"), (build.folder / "service.py").read_text()
    bare = lab.build(source.replace('"group.id": IN', '"group.id": OUT'), prelude="")
    lab.start("bare", *bare.command, cwd=bare.folder, env=lab.env | {"OUT": bare_out}).wait_for_line("done Calm")
    assert [message.value() for message in lab.read(bare_out)] == outputs
    assert committed(lab, bare_out, lab.into) == sent
    assert service.running and "kreplay" not in service.log

    incidents = {it["failure"]["type"]: it for it in lab.incidents()}
    assert {name: (it["count"], len(it["fixtures"])) for name, it in incidents.items()} == dict.fromkeys(faults, (1, 1))
    for name, incident in incidents.items():
        fixture = catalog.load(lab.store, incident["id"])
        assert (fixture.gap is not None) == name.startswith("Sidecar"), name
        if fixture.gap is None:
            report = replay(fixture, build).as_json()
            assert (report["verdict"], report["difference"]) == ("still_failing", None) and report["messages"] > 200
    dropped = ring.read_field(*ring.rings_in(lab.spool), ring.STEPS + ring.DROPPED)
    assert sidecars[-1].metric("dropped_records_total") == dropped > 0
    print(f"\n{sent} messages, {dropped} records dropped and counted, {sidecars[-1].metric('gaps_total'):g} gaps")
    wait_for("Redis to catch up", lambda: sidecars[-1].metric("journal_lag_seconds") < 1.5)
    assert lab.ask("capture", "--service", "tiny", "--journal", redis.url, "--store", lab.folder / "other")[0] == 0


def test_huge_messages_and_headers_that_are_not_utf8_change_nothing(lab):
    odd = [({"value": b"1", "headers": [("name", b"\xff\xfe"), ("name", None)]},)]
    odd += [({"value": b"2", "headers": [(b"\xff\xfe", b"value")]},)]
    build, results = lab.build(SERVICE), []
    lab.sidecar()
    for ring_bytes in (None, 32 << 20, 1 << 20):
        lab.into, lab.out = lab.topic(f"in-{ring_bytes}"), lab.topic(f"out-{ring_bytes}")
        lab.env |= {"IN": lab.into, "OUT": lab.out}
        if ring_bytes:
            service = lab.run(build, env={"KREPLAY_RING_BYTES": str(ring_bytes)})
        else:
            service = lab.start("bare", *build.command, cwd=build.folder, env=lab.env)
        burst(lab, service, f"Odd{ring_bytes}", odd)
        # Compressed, or the mock broker would drop it at once.
        producer = Producer(
            {"bootstrap.servers": lab.broker.address, "message.max.bytes": 1 << 24, "compression.type": "lz4"}
        )
        producer.produce(lab.into, b"0123456789" * 1_000_000, partition=0)
        assert producer.flush(30) == 0
        burst(lab, service, f"Huge{ring_bytes}", [])
        results.append(([it.value() for it in lab.read(lab.out)], committed(lab, lab.into, lab.into)))
    assert results[0] == results[1] == results[2]
    wait_for("four incidents", lambda: len(lab.incidents()) == 4)
    found = {it["failure"]["type"]: catalog.load(lab.store, it["id"]) for it in lab.incidents()}
    assert found[f"Huge{1 << 20}"].gap is not None
    assert replay(found[f"Huge{32 << 20}"], build).as_json()["outputs"]["identical"] == 4


def test_a_spool_with_no_room_for_a_ring_leaves_the_service_unrecorded(lab):
    lab.spool = small_disk(lab, 1)
    service = lab.run(lab.build(SERVICE))
    burst(lab, service, "Unrecorded", [1, 2])
    assert len(lab.read(lab.out)) == 3 and "not recording" in service.log and not list(lab.spool.iterdir())


def test_a_failure_during_every_outage_arrives_once_across_restarts(own_broker_lab):
    lab = own_broker_lab
    redis, store = Redis(lab), Path(lab.store.url)
    options = "--journal", redis.url, "--bootstrap", lab.broker.address, "--start-anyway"
    lab.broker.create_topic(TRIGGERS_TOPIC)
    sidecar, service = start_sidecar(lab, *options), lab.run(lab.build(SERVICE))
    redis.process.kill()
    (store / "fixtures").touch()  # a file where its folder belongs: listing works, and every upload fails
    burst(lab, service, "Outage", [1, 2])
    lab.broker.call("broker_set_down", 1)
    service.kill()
    for waiting in ("*.case", "*.trigger"):
        wait_for(waiting, lambda: list(lab.spool.glob(f"outbox/{waiting}")))  # noqa: B023
        sidecar.kill()
        if waiting == "*.case":
            (store / "fixtures").unlink()
        sidecar = start_sidecar(lab, *options)
    lab.broker.call("broker_set_up", 1)
    redis.start()
    lab.wait_until_drained()
    wait_for("the triggers", lambda: not list(lab.spool.glob("outbox/*.trigger")))
    incidents = lab.incidents()
    assert sorted((it["failure"]["kind"], it["count"]) for it in incidents) == [("killed", 1), ("logged_error", 1)]
    assert len(lab.store.keys(catalog.FOLDER)) == 2
    assert {json.loads(it.value())["fixture"] for it in lab.read(TRIGGERS_TOPIC)} == {it["id"] for it in incidents}


def test_a_worker_that_is_killed_leaves_one_result_for_each_trigger(own_broker_lab):
    lab, keys = own_broker_lab, [f"key-{number}" for number in range(5)]
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        lab.broker.create_topic(topic)
    recording = lab.record("for event in events(): out(event)")
    triggers = [{"fixture": recording.fixture.id, "build": "live", "idempotency_key": key} for key in keys]
    lab.feed([({"topic": TRIGGERS_TOPIC, "value": it},) for it in triggers], boom=False)

    def stored():
        return {key: lab.store.get(key) for key in lab.store.keys("results/") if key.count("/") == 1}

    moments = {
        "a replay": lambda: list(lab.folder.glob("kreplay-host-*")),
        "a stored result": stored,
        "a result on the topic": lambda: len(lab.read(RESULTS_TOPIC)) > 2,
    }
    for moment, has_come in moments.items():
        worker = start_worker(lab, recording.build)
        wait_for(moment, has_come)
        worker.kill()
    early = stored()
    start_worker(lab, recording.build)
    wait_for("the last commit", lambda: committed(lab, "kreplay-worker", TRIGGERS_TOPIC) == len(keys))
    results = [json.loads(data) for data in stored().values()]
    assert sorted((it["idempotency_key"], it["verdict"]) for it in results) == [(key, "still_failing") for key in keys]
    assert early.items() <= stored().items()
    on_the_topic = {message.value() for message in lab.read(RESULTS_TOPIC)}  # a repeat is the same bytes
    assert sorted(json.loads(it)["replay_id"] for it in on_the_topic) == sorted(it["replay_id"] for it in results)
