"""Faults that must cost no more than they have to."""

import json
import os
import signal

import pytest
from support.daemons import start_sidecar, start_worker
from support.servers import wait_for
from support.taps import Taps

from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.sidecar.main import Sidecar
from kreplay.tap.core import wire


def test_a_failure_whose_steps_do_not_decode_is_still_an_incident(lab, monkeypatch):
    tap, sidecar = Taps(lab.spool, monkeypatch).start(), Sidecar(lab.spool, lab.store)
    tap.step()
    tap.ring.steps.put((wire.OUTPUT, "nonsense"))
    tap.fail()
    sidecar.tick()
    sidecar.sender.deliver()
    assert [(it["failure"]["type"], it["replayable"]) for it in lab.incidents()] == [("Boom", False)]


def test_attempts_during_an_outage_do_not_use_up_the_hours_fixtures(lab, monkeypatch):
    def refuse(*_):
        raise Unreachable("the bucket is read-only")

    monkeypatch.setattr(limits, "FIXTURES_PER_HOUR", 2)
    tap, sidecar = Taps(lab.spool, monkeypatch).start(), Sidecar(lab.spool, lab.store)
    for kind in "ABC":
        tap.step()
        tap.fail(kind)
    sidecar.tick()
    with monkeypatch.context() as outage:
        outage.setattr(lab.store, "put", refuse)
        for _ in range(3):
            with pytest.raises(Unreachable):
                sidecar.sender.deliver()
    sidecar.sender.deliver()
    assert len(lab.incidents()) == 2


def test_large_snapshots_do_not_pile_up_before_a_frozen_sidecar(lab):
    source = """
    state = []
    for event in events():
        state[:] = [[event] for _ in range(20_000)]
        time.sleep(0.1)
        print("got", event, flush=True)
    """
    os.kill(start_sidecar(lab).pid, signal.SIGSTOP)
    lab.feed(range(30), boom=False)
    lab.run(lab.build(source), "--window", "2", "--snapshot-share", "1").wait_for_line("got 29")
    assert len(wait_for("a snapshot", lambda: list(lab.spool.glob("*.snapshot")))) == 1


def test_a_rebalance_during_a_replay_loses_no_trigger(own_broker_lab):
    lab = own_broker_lab
    lab.broker.create_topic(TRIGGERS_TOPIC, 2)
    lab.broker.create_topic(RESULTS_TOPIC)
    recording = lab.record("for event in events(): out(event)")
    gate = lab.folder / "gate"
    build = recording.edited("for event", f"while not os.path.exists({str(gate)!r}): sum(range(10_000))\nfor event")
    trigger = {"fixture": recording.fixture.id, "build": "live"}
    messages = [{"value": trigger | {"idempotency_key": f"key-{it}"}, "partition": it % 2} for it in range(4)]
    lab.feed([({"topic": TRIGGERS_TOPIC, **message},) for message in messages], boom=False)
    first = start_worker(lab, build)
    wait_for("a replay, with the other triggers paused", lambda: list(lab.folder.glob("kreplay-host-*")))
    second = start_worker(lab, build)
    second.wait_for_line("assigned trigger partitions")
    wait_for("the first worker's new share", lambda: first.log.count("assigned trigger partitions") > 1)
    gate.touch()
    first.wait_for_line("answered a trigger")
    second.kill()
    keys = {f"key-{it}" for it in range(4)}
    wait_for(
        "all results", lambda: {json.loads(it.value())["idempotency_key"] for it in lab.read(RESULTS_TOPIC)} == keys
    )
