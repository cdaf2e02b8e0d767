"""What a confluent-kafka producer is told comes back in replay, and it refuses what the real one refuses."""

import pytest

from kreplay.model.records import Delivery

REPORTING = """
def report(error, m):
    out("report", error and error.name(), m.topic(), m.partition(), m.offset(), m.key(), m.value(), m.timestamp())
"""


def deliveries(fixture):
    return [it for step in fixture.steps for it in step.records if isinstance(it, Delivery)]


def test_reports_come_at_their_place(lab):
    recording = lab.record(
        REPORTING
        + """
for event in events():
    producer.produce(OUT, str(event), "key", callback=report)
    out(len(producer))
    producer.poll(0)
    time.sleep(0.005 * (event % 3))
    if event % 5 == 4:
        out(producer.flush(5))
""",
        range(12),
    )
    assert len(deliveries(recording.fixture)) == 12
    recording.check(outputs=30)


def test_a_report_that_was_not_recorded_goes_on_from_the_last_offset(lab):
    body = """
        for event in events():
            producer.produce(OUT, str(event), partition=0, callback=lambda _, m: print("offset", m.offset()))
            producer.flush()
    """
    recording = lab.record(body)
    going_on = recording.replay(recording.edited('raise Boom("the end")', "pass"))
    assert going_on.judgement.trace.log.split()[1::2] == ["0", "1", "2", "3"]


def test_a_failed_delivery_is_the_incident(lab):
    recording = lab.record("""
        def check(error, message):
            if error:
                raise KafkaException(error)

        strict = Producer({**SERVERS, "on_delivery": check, "delivery.report.only.error": True})
        for event in events():
            out(event)
            producer.flush()
            strict.produce(OUT, "x", partition=0)
            strict.flush()
            if event == 3:
                late = Producer({**SERVERS, "on_delivery": check})
                late.produce(OUT, "x", partition=77)
                late.flush()
    """)
    assert "_UNKNOWN_PARTITION" in recording.fixture.failure.message
    assert recording.check(outputs=4, all_delivered=False)["failure"]["message"] == recording.fixture.failure.message


def test_reports_in_flight_across_a_snapshot(lab):
    recording = lab.record(
        REPORTING
        + """
slow, done = Producer({**SERVERS, "linger.ms": 100}), []
for event in events():
    slow.produce(OUT, str(event), "key", on_delivery=report)
    slow.produce(OUT, "x", on_delivery=lambda error, m, event=event: done.append(event))
    slow.poll(0)
    out(done[-3:])
    time.sleep(0.03)
""",
        range(40),
        "--window",
        8,
    )
    fixture = recording.fixture
    tickets = {getattr(it, "ticket", 0) for step in fixture.steps for it in step.effects}
    assert fixture.start == "snapshot"
    assert {it.ticket for it in deliveries(fixture)} - tickets
    assert recording.check(outputs=24, all_delivered=False)["omissions"] == []  # `slow` is never flushed


def test_a_full_queue_is_refused_again(lab):
    recording = lab.record("""
        small = Producer({**SERVERS, "queue.buffering.max.messages": 2, "linger.ms": 200})
        for event in events():
            for attempt in range(3):
                try:
                    small.produce(OUT, f"{event}.{attempt}")
                except BufferError as error:
                    out(str(error), attempt)
                    small.flush()
    """)
    recording.check(outputs=9)


CALLS = """
import enum

class Name(str, enum.Enum):
    OUT = OUT

CALLS = [
    dict(value=5), dict(value={}), dict(key=1.5), dict(value=bytearray(b"x")), dict(value=memoryview(b"x")),
    dict(value="\\ud800"), dict(topic=None), dict(topic=b"x"), dict(topic="a\\0b"), dict(topic=Name.OUT),
    dict(partition="0"), dict(partition=None), dict(partition=2**40), dict(partition=0.0), dict(partition=False),
    dict(partition=-1.0), dict(timestamp=0.0), dict(timestamp=1.5), dict(timestamp=None), dict(timestamp=2**70),
    dict(timestamp=-5), dict(unknown=1), dict(topic=""), dict(topic="x" * 600),
    dict(headers=5), dict(headers="ab"), dict(headers=(("a", "b"),)), dict(headers=[["a", "b"]]),
    dict(headers=[("a",)]), dict(headers=[("a", "b", "c")]), dict(headers={"a": 5}), dict(headers=[("a", 5)]),
    dict(headers={5: "a"}), dict(headers={b"a": "b"}), dict(headers=[(None, "a")]), dict(headers={"a": None}),
    dict(headers={"a": bytearray(b"x")}), dict(headers={}), dict(headers={"a": "\\ud800"}),
    *(dict(value="x" * size) for size in (963, 964, 965)),
    *(dict(value="x" * size, key="é" * 50, headers={"a": "b" * 200, "c": None}) for size in range(654, 662)),
]
limited = Producer({**SERVERS, "message.max.bytes": 1000})
for event in events():
    for number, call in enumerate(CALLS):
        try:
            limited.produce(**{"topic": OUT, **call})
        except Exception as error:
            out(number, type(error).__name__, str(error) if isinstance(error, KafkaException) else "")
"""


def test_produce_checks_what_the_real_client_checks(own_broker_lab):
    recording = own_broker_lab.record(CALLS, [1])
    assert recording.fixture.failure.type == "Boom"
    recording.check(outputs=50, all_delivered=False)


def test_transactions_replay_and_an_abort_is_an_output(lab):
    recording = lab.record("""
        atomic = Producer({**SERVERS, "transactional.id": IN})
        atomic.init_transactions(10)
        for event in events():
            atomic.begin_transaction()
            atomic.produce(OUT, str(event), on_delivery=lambda error, m: out(error and error.name(), m.offset()))
            position = consumer.position(consumer.assignment())
            atomic.send_offsets_to_transaction(position, consumer.consumer_group_metadata())
            atomic.abort_transaction() if event == 2 else atomic.commit_transaction()
            try:
                atomic.commit_transaction()
            except KafkaException as error:
                out(error.args[0].name(), error.args[0].txn_requires_abort())
    """)
    recording.check(outputs=9, all_delivered=False)
    assert recording.replay(recording.edited("event == 2", "event == 1")).as_json()["difference"]


@pytest.mark.parametrize("waiting", ["producer.flush()", "producer.poll(1)", "producer.poll(0)"])
def test_a_fix_that_waits_for_its_report_gets_it(lab, waiting):
    recording = lab.record("for event in events():\n    producer.produce(OUT, str(event), callback=print)")
    fix = f"callback=lambda *_: done.append(1))\n    while len(done) < event: {waiting}"
    build = recording.edited("for event in", "done = []\nfor event in", "callback=print)", fix)
    report = recording.replay(build).as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("still_failing", 3)


def test_produce_batch(lab):
    recording = lab.record(
        REPORTING
        + """
for event in events():
    batch = [{"value": str(event)}, {"value": "x" * 2_000_000}, {"key": "k", "callback": report}]
    out(producer.produce_batch(OUT, batch, partition=0), ["_error" in entry for entry in batch])
    producer.flush()
"""
    )
    recording.check(outputs=12)
