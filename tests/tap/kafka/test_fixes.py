"""A fix that changes how it uses the Kafka client gets the verdict that production would give it."""

import pytest
from support.clients import WITHOUT_GROUP, with_clients
from support.lab import BARE_PRELUDE

GO_ON = 'raise Boom("the end")', "continue"


def verdict_of(recording, *replacements):
    return recording.replay(recording.edited(*replacements)).verdict.word


def test_a_refused_commit_is_not_held_against_the_build_that_mends_it(lab):
    recording = lab.record("for m in messages():\n    consumer.store_offsets(m)")
    assert "_INVALID_ARG" in recording.fixture.failure.message
    recording.check(outputs=0)
    assert verdict_of(recording, '"group.id": IN', '"group.id": IN, "enable.auto.offset.store": False') == "fixed"
    assert verdict_of(recording, "store_offsets(m)", "commit(m, sync=True)") == "new_failure"


def test_a_brokers_error_reaches_a_changed_commit_only_if_that_waits_for_it(own_broker_lab):
    lab = own_broker_lab
    offset_commit, rebalance_in_progress = 8, 27
    lab.broker.call("push_request_errors", offset_commit, 1, rebalance_in_progress)
    recording = lab.record("for m in messages():\n    consumer.commit(m, asynchronous=False)")
    assert "REBALANCE_IN_PROGRESS" in recording.fixture.failure.message
    assert verdict_of(recording, "commit(m, ", "commit(") == "still_failing"
    assert verdict_of(recording, ", asynchronous=False", "") == "fixed"


def test_a_refused_poll_is_not_held_against_the_build_that_mends_it(lab):
    body = """
        from kafka import KafkaConsumer

        consumer, wait = KafkaConsumer(IN, **WITHOUT_GROUP, auto_offset_reset="earliest"), 100
        while True:
            if consumer.poll(wait):
                wait = -1
    """
    recording = lab.record(body, prelude=BARE_PRELUDE + WITHOUT_GROUP, python=with_clients())
    recording.check(outputs=0)
    assert verdict_of(recording, "poll(wait)", "poll(max(0, wait))") == "fixed"


@pytest.mark.parametrize("window", [1000, 4])
def test_a_transaction_that_stays_open_over_several_polls(lab, window):
    body = """
        atomic = Producer({**SERVERS, "transactional.id": IN})
        atomic.init_transactions(10)
        for event in events():
            if event % 7 == 0:
                atomic.begin_transaction()
            atomic.produce(OUT, str(event))
            if event % 7 == 6:
                atomic.commit_transaction(10)
            time.sleep(0.02)
    """
    recording = lab.record(body, range(7 if window == 1000 else 35), "--window", window)
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    recording.check(outputs=4)
    assert verdict_of(recording, *GO_ON, "event % 7 == 0", "True") == "new_failure"


def test_the_callbacks_of_close_come_only_from_close(lab):
    body = """
        consumer.subscribe([IN], on_revoke=lambda *_: out("revoked") or producer.flush())
        try:
            for event in events():
                out(event)
        finally:
            consumer.close()
    """
    recording = lab.record(body)
    recording.check(outputs=4)
    fixed = recording.replay(recording.edited(*GO_ON))
    assert fixed.verdict.word == "fixed"
    assert [output.value for output in fixed.judgement.trace.effects] == [b"1", b"2", b"3"]
