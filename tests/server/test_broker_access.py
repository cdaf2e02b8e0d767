"""A worker on a broker that denies it something, lacks a topic or limits the size of messages."""

import json
import threading

import pytest
from confluent_kafka import KafkaError
from support.broker_faults import FIND_COORDINATOR, JOIN_GROUP, OFFSET_COMMIT, PRODUCE, allow, refuse
from support.servers import wait_for

from kreplay.infra import kafka
from kreplay.infra.metrics import Metrics
from kreplay.model.errors import Unreachable
from kreplay.model.triggers import RESULTS_TOPIC, TRIGGERS_TOPIC
from kreplay.server.worker.consumer import Worker
from kreplay.server.worker.handler import TriggerHandler

DENIED = KafkaError.GROUP_AUTHORIZATION_FAILED


@pytest.fixture
def lab(own_broker_lab):
    for topic in (TRIGGERS_TOPIC, RESULTS_TOPIC):
        own_broker_lab.broker.create_topic(topic)
    return own_broker_lab


def worker_of(lab, *options):
    metrics = Metrics("worker")
    worker = Worker(kafka.settings_from(lab.broker.address, None, options), TriggerHandler(lab.store, {}), metrics)
    worker.metric = lambda name, **labels: metrics.registry.get_sample_value(f"kreplay_{name}", labels)
    return worker


def serving(lab, worker):
    stop = threading.Event()
    thread = threading.Thread(target=worker.serve, args=(stop,))
    thread.start()
    lab.callback(thread.join)
    lab.callback(stop.set)
    return worker


def trigger(lab, *reasons):
    values = [{"fixture": "abcdef", "build": "live", "reason": reason} for reason in reasons]
    lab.feed([({"topic": TRIGGERS_TOPIC, "value": value},) for value in values], boom=False)


def test_check_fails_for_a_user_who_may_describe_the_group_but_not_read_it(lab):
    words = "worker", "--check", "--bootstrap", lab.broker.address, "--store", lab.store.url, "--group", "ours"
    assert lab.kreplay(*words).returncode == 0
    refuse(lab.broker, OFFSET_COMMIT, DENIED)
    done = lab.kreplay(*words)
    assert done.returncode == 3 and "needs Read on the group ours" in done.stderr


def test_check_fails_for_a_user_with_no_right_to_the_group(lab):
    refuse(lab.broker, FIND_COORDINATOR, DENIED)
    with pytest.raises(Unreachable, match="Group authorization failed"):
        worker_of(lab).check_access()


@pytest.mark.parametrize(
    ("topic", "error", "words"),
    [
        (RESULTS_TOPIC, KafkaError.UNKNOWN_TOPIC_OR_PART, "has no topic"),
        (RESULTS_TOPIC, KafkaError.TOPIC_AUTHORIZATION_FAILED, "denies this user the topic"),
        (TRIGGERS_TOPIC, KafkaError.UNKNOWN_TOPIC_OR_PART, "has no topic"),
    ],
)
def test_check_fails_for_a_topic_that_is_missing_or_hidden(lab, monkeypatch, topic, error, words):
    monkeypatch.setattr(kafka, "_NEW_TOPIC_SECONDS", 0)
    lab.broker.call("topic_set_error", topic, error)
    with pytest.raises(Unreachable, match=f"{words} {topic}"):
        worker_of(lab).check_access()


@pytest.mark.parametrize("request_key", [FIND_COORDINATOR, JOIN_GROUP])
def test_a_denied_group_shows_in_the_metrics_until_it_is_allowed(lab, request_key):
    trigger(lab, "one", "two")
    refuse(lab.broker, request_key, DENIED)
    worker = serving(lab, worker_of(lab))
    wait_for("the lag", lambda: worker.metric("trigger_lag") == 2)
    assert worker.metric("worker_in_group") == 0
    allow(lab.broker, request_key)
    wait_for("the results", lambda: worker.metric("results_total", form="whole") == 2)
    wait_for("no lag", lambda: worker.metric("trigger_lag") == 0)
    assert worker.metric("worker_in_group") == 1


def test_a_result_that_is_too_large_for_the_client_goes_as_a_summary(lab):
    trigger(lab, "x" * 2000, "short")
    serving(lab, worker_of(lab, "message.max.bytes=1500", "fetch.max.bytes=100000"))
    wait_for("both results", lambda: len(lab.read(RESULTS_TOPIC)) == 2)
    cut, whole = (json.loads(it.value()) for it in lab.read(RESULTS_TOPIC))
    assert (cut["truncated"], cut["verdict"], whole["reason"]) == (True, "error", "short")
    assert json.loads(lab.store.get(f"results/{cut['replay_id']}.json"))["reason"] == "x" * 2000


def test_a_result_that_the_broker_takes_in_no_form_holds_up_no_other(lab):
    trigger(lab, "refused", "taken")
    refuse(lab.broker, PRODUCE, KafkaError.MSG_SIZE_TOO_LARGE, times=3)
    worker = serving(lab, worker_of(lab))
    wait_for("the second result", lambda: worker.metric("results_total", form="whole"))
    assert [json.loads(it.value())["reason"] for it in lab.read(RESULTS_TOPIC)] == ["taken"]
    assert worker.metric("results_total", form="none") == 1


@pytest.mark.parametrize(
    ("typed", "value", "warns"),
    [
        ("hunter2 # ours", "hunter2 # ours", True),
        ('"hunter2"\t#ours', '"hunter2"\t#ours', True),
        (" # hunter2", "# hunter2", True),
        ("hunter#2", "hunter#2", False),
        ('"hunter # 2"', "hunter # 2", False),
        (" 'hunter # 2' ", "hunter # 2", False),
    ],
)
def test_a_comment_after_a_setting_is_pointed_out(tmp_path, capsys, typed, value, warns):
    (tmp_path / "client.properties").write_text(f"# ours\nsasl.password={typed}\n")
    assert kafka.settings_from("host:1", tmp_path / "client.properties")["sasl.password"] == value
    printed, said = capsys.readouterr()
    assert ("line of its own" in said and "line=2" in said) == warns
    assert printed == "" and "hunter" not in said
