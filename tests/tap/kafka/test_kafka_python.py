"""kafka-python records and replays as confluent-kafka does."""

import pytest
from support.clients import WITHOUT_GROUP, printed, printed_bare, with_clients, with_old_clients
from support.lab import BARE_PRELUDE

PRELUDE = (
    BARE_PRELUDE
    + WITHOUT_GROUP
    + """
import uuid
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, TopicPartition

SERVERS = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP"], "api_version": (2, 1)}
GROUP = {**SERVERS, "group_id": IN + os.getenv("GROUP", ""), "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20,
         "session_timeout_ms": 3000, "heartbeat_interval_ms": 200}
producer, here = KafkaProducer(**SERVERS), TopicPartition(IN, 0)

def out(*values):
    return producer.send(OUT, repr(values).encode())

def check(message):
    if message.value in (b'"boom"', "boom"):
        producer.flush()
        raise Boom("the end")
"""
)
VERSIONS = pytest.mark.parametrize("python", [with_clients, with_old_clients])


def record(lab, body, feed=(1, 2, 3), *options, python=with_clients):
    return lab.record(body, feed, *options, prelude=PRELUDE, python=python())


@VERSIONS
def test_messages_reports_and_queries(lab, python):
    recording = record(
        lab,
        """
        class Listener(ConsumerRebalanceListener):
            def on_partitions_revoked(self, revoked):
                pass

            def on_partitions_assigned(self, assigned):
                out("assigned", assigned)

        consumer = KafkaConsumer(**GROUP, enable_auto_commit=False, max_poll_records=1)
        consumer.subscribe([IN], listener=Listener())
        for m in consumer:
            check(m)
            sent = out(m, uuid.uuid4()).get(10)
            consumer.commit()
            out(sent, consumer.committed(here), consumer.position(here), consumer.highwater(here))
            out(consumer.end_offsets([here]), consumer.assignment(), producer.partitions_for(OUT))
            producer.send(OUT, m.value, m.key, [it for it in m.headers if it[1] is not None], 0, m.timestamp)
            for bad in ({"value": "text"}, {"value": b"x" * 2_000_000}, {"value": b"", "headers": [("a", "b")]}, {}):
                try:
                    producer.send(OUT, **bad).get(10)
                except Exception as error:
                    out(type(error).__name__)
        """,
        [({"key": b"", "value": None},), ({"value": b"\xff", "headers": [("a", b"1"), ("b", None), ("a", b"")]},)],
        python=python,
    )
    recording.check(outputs=17)
    skipping = recording.edited("check(m)\n", "if b'boom' in (m.value or b''): continue\n")
    assert recording.replay(skipping).verdict.word == "fixed"


@VERSIONS
def test_a_deserializer_fails_in_its_own_step_and_as_it_does_unrecorded(lab, python):
    recording = record(
        lab,
        """
        typed = KafkaProducer(**SERVERS, value_serializer=lambda value: repr(value).encode())
        consumer = KafkaConsumer(IN, **GROUP, value_deserializer=lambda data: (json.loads(data), uuid.uuid4()))
        while True:
            try:
                for m in consumer.poll(500, max_records=2).get(here, ()):
                    print(">", m.value[0], consumer.position(here), flush=True)
                    typed.send(OUT, m.value).get()
            except ValueError:
                print("> poison", consumer.position(here), flush=True)
                raise
        """,
        [1, 2, b"{"],
        python=python,
    )
    assert [it["offset"] for it in recording.check(outputs=2)["failure"]["at"]["batch"]] == [2, 3]
    assert printed(recording.service) == printed_bare(lab, recording) == ["> 1 2", "> 2 2", "> poison 2"]


def test_a_seek_drops_the_rest_of_an_iterated_batch(lab):
    recording = record(
        lab,
        """
        consumer, again = KafkaConsumer(IN, **GROUP), True
        for m in consumer:
            check(m)
            out(m.offset)
            if m.offset == 1 and again:
                again = consumer.seek(here, 0)
        """,
    )
    assert [it.value for it in recording.replay().judgement.trace.effects] == [b"(%d,)" % n for n in (0, 1, 0, 1, 2)]
    recording.check(outputs=2)


def test_state_and_callbacks_from_mid_stream(lab):
    recording = record(
        lab,
        """
        held, acknowledged = [], []

        def note(sent):
            acknowledged.append(sent.offset)

        for m in KafkaConsumer(IN, **GROUP, max_poll_records=2, value_deserializer=json.loads):
            check(m)
            held = [*held, m][-3:]
            out([it.value for it in held], acknowledged[-2:]).add_callback(note)
            producer.flush()
            time.sleep(0.03)
        """,
        range(40),
        "--window",
        6,
    )
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=6)["omissions"] == []


def test_a_module_of_the_services_own_may_be_called_kafka(lab):
    recording = lab.record("import kafka\nfor event in events():\n    out(kafka.NAME)", files={"kafka.py": "NAME = 1"})
    recording.check(outputs=3)
    assert "kreplay:" not in recording.service.log


@VERSIONS
def test_the_admin_client_gets_its_recorded_answers_and_errors(lab, python):
    body = """
        from kafka import KafkaAdminClient

        def ask(question):
            try:
                admin = KafkaAdminClient(**SERVERS, request_timeout_ms=3000)
                answer = question(admin)
                admin.close()
                return answer
            except Exception as error:
                return type(error).__name__

        topics = ask(lambda admin: admin.list_topics())
        for message in KafkaConsumer(IN, **GROUP):
            check(message)
            out(IN in topics, topics, ask(lambda admin: admin.describe_topics([IN])))
    """
    recording = record(lab, body, (1, 2), python=python)
    assert lab.read(lab.out)[0].value().startswith(b"(True,")
    recording.check(outputs=2)
    asks_more = recording.edited("admin.list_topics()", "admin.describe_cluster()")
    assert recording.replay(asks_more).verdict.word == "incomplete"


@VERSIONS
def test_a_consumer_may_seek_in_partitions_that_the_replay_has_not_seen(lab, python):
    body = """
        consumer = KafkaConsumer(IN, **WITHOUT_GROUP)
        while not consumer.assignment():
            consumer.poll(50)
        consumer.seek_to_beginning()
        for m in consumer:
            out(m.offset).get()
            check(m)
    """
    record(lab, body, python=python).check(outputs=4)
