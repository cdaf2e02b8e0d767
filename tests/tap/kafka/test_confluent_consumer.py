"""All that a confluent-kafka consumer hears comes back in replay, at its place."""

import socket
import struct

import confluent_kafka
import pytest
from support.lab import CLIENT_PRELUDE, Recording

from kreplay.model.records import Call, Callback

ODD_MESSAGES = [
    ({"key": None, "value": b""},),
    ({"key": b"", "value": None},),
    ({"key": b"\xff\x00", "value": b"\x00\xfe", "timestamp": 1},),
    ({"value": b"x", "headers": [("a", b"1"), ("b", None), ("a", b""), ("", b"\xff"), ("é", b"2")]},),
    ({"value": b"x", "headers": []},),
]
OWN_CLIENTS = (
    CLIENT_PRELUDE
    + """
producer = Producer({**SERVERS, "linger.ms": 0})

def out(*values):
    producer.produce(OUT, repr(values))

def handle(message):
    if message.value() == b'"boom"':
        producer.flush()
        raise Boom("the end")
    out(message.topic(), message.partition(), message.offset(), message.value())
"""
)


def callbacks(fixture):
    return [step.opener.name for step in fixture.steps if isinstance(step.opener, Callback)]


def test_bytes_are_exact_in_and_out(lab):
    recording = lab.record(
        """
        import confluent_kafka
        for m in messages():
            out(m.key(), m.value(), m.headers(), m.timestamp(), m.leader_epoch(), m.error(), len(m), bool(m),
                m.latency(), isinstance(m, confluent_kafka.Message))
            producer.produce(OUT, m.value(), m.key(), headers=m.headers(), timestamp=m.timestamp()[1], partition=0)
        """,
        ODD_MESSAGES,
    )
    recording.check(outputs=10)
    live = [(it.key(), it.value(), it.headers()) for it in lab.read(lab.out)][1::2]
    replayed = recording.replay().judgement.trace.effects[1::2]
    assert live == [(it.key, it.value, it.headers and [(h.name, h.value) for h in it.headers]) for it in replayed]


def produce_raw_header_key(lab, name):
    """No client will send such a key, so this is a Produce request (version 3) with one record, and no checksum."""

    def sized(data):
        return bytes([2 * len(data)]) + data

    record = sized(bytes(3) + b"\x01" + sized(b"1") + b"\x02" + sized(name) + sized(b"v"))
    batch = struct.pack(">ibIhiqqqhii", 0, 2, 0, 0, 0, 1, 1, -1, -1, -1, 1) + record
    batch = struct.pack(">qi", 0, len(batch)) + batch
    request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, 1, 5000, 1, len(lab.into)) + lab.into.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = lab.broker.address.split(":")
    with socket.create_connection((host, port), 10) as link:
        link.sendall(struct.pack(">i", len(request)) + request)
        assert link.recv(1000)


def test_a_header_key_that_is_not_utf8_raises_as_it_does_unrecorded(own_broker_lab):
    lab = own_broker_lab
    produce_raw_header_key(lab, b"\xff\xfe")
    recording = lab.record("""
        import confluent_kafka
        for m in messages():
            try:
                out(m.headers())
            except Exception as error:
                print("raised", type(error).__name__, flush=True)
                out(type(error).__name__, m.value(), isinstance(m, confluent_kafka.Message))
            consumer.commit(m, asynchronous=False)
    """)
    recording.check(outputs=4)
    build = recording.edited('"group.id": IN', '"group.id": "bare"')
    bare = lab.start("bare", *build.command, cwd=build.folder, env=lab.env)
    bare.wait()
    assert recording.service.log.splitlines()[0] == bare.log.splitlines()[0]
    assert bare.log.startswith("raised")


def test_batches_keep_their_bounds_and_fit_a_build_that_takes_fewer(lab):
    recording = lab.record(
        """
        while True:
            for m in consumer.consume(num_messages=4, timeout=0.5):
                if m.value() == b'"boom"':
                    producer.flush()
                    raise Boom
                out(m.offset())
        """,
        range(10),
    )
    assert max(len(step.messages) for step in recording.fixture.steps) == 4
    assert recording.check(outputs=4)["failure"]["at"]["batch"]
    report = recording.replay(recording.edited("num_messages=4", "num_messages=1")).as_json()
    assert (report["verdict"], report["difference"]) == ("still_failing", None)


@pytest.mark.parametrize("window", [1000, 4])
def test_commits_and_queries_get_their_answers(lab, window):
    recording = lab.record(
        """
        for m in messages():
            here = TopicPartition(IN, 0)
            out(consumer.commit(m, asynchronous=False), consumer.commit(offsets=[TopicPartition(IN, 0, 1, "note")]))
            out(consumer.assignment(), consumer.position([here]), consumer.committed([here], timeout=5))
            out(consumer.get_watermark_offsets(here, cached=True), consumer.memberid())
            out(consumer.offsets_for_times([TopicPartition(IN, 0, 0)], 5))
            metadata = producer.list_topics(IN, 5)
            out(metadata.topics[IN].partitions[0].leader, metadata.brokers, metadata.cluster_id)
            try:
                consumer.store_offsets(m)
            except KafkaException as error:
                out(error.args[0].name(), str(error))
            time.sleep(0.03)
        """,
        range(3 if window == 1000 else 30),
        "--window",
        window,
    )
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    recording.check(outputs=18)


def test_a_new_command_is_taken_and_a_new_question_is_incomplete(lab):
    recording = lab.record("for m in messages():\n    out(m.offset())")
    commanding = recording.edited("    out(m", "    consumer.commit(m); consumer.pause([])\n    out(m")
    assert recording.replay(commanding).verdict.word == "still_failing"
    asking = recording.edited("    out(m", "    consumer.committed([TopicPartition(IN, 0)])\n    out(m")
    report = recording.replay(asking).as_json()
    assert report["verdict"] == "incomplete"
    assert "kafka committed" in report["needed"]


def test_a_fix_may_ask_for_its_assignment_and_position(lab):
    recording = lab.record("for m in messages():\n    out(m.offset())")
    asking = "[it] = consumer.position(consumer.assignment()); assert it.topic == IN; out(it.offset - 1)"
    report = recording.replay(recording.edited("out(m.offset())", asking)).as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("still_failing", 3)


def test_pause_resume_and_seek(lab):
    recording = lab.record(
        """
        again = True
        for m in messages():
            out(m.offset())
            if m.offset() == 1 and again:
                again, here = False, [TopicPartition(IN, 0, 0)]
                consumer.pause(here)
                out(consumer.poll(0.2))
                consumer.seek(here[0])
                consumer.resume(here)
        """
    )
    assert [it.offset for step in recording.fixture.steps for it in step.messages] == [0, 1, 0, 1, 2, 3]
    recording.check(outputs=6)


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_a_rebalance_in_mid_stream_comes_at_its_place(lab, strategy):
    lab.env["IN"] = lab.into = lab.topic("shared", partitions=2)
    body = f"""
        consumer = Consumer({{**GROUP, "partition.assignment.strategy": {strategy!r}}})
        changes = 0

        def told(what):
            def callback(given, partitions):
                global changes
                out(what, given is consumer, partitions, time.time(), len(given.assignment()))
                changes += 1
                if changes == 3:
                    producer.flush()
                    raise Boom
            return callback

        consumer.subscribe([IN], told("assigned"), on_revoke=told("revoked"), on_lost=told("lost"))
        while True:
            if (message := consumer.poll(0.2)) is not None:
                handle(message)
                print("handled", flush=True)
    """
    build = lab.build(body, prelude=OWN_CLIENTS)
    lab.sidecar()
    lab.feed([1], boom=False)
    service = lab.run(build)
    service.wait_for_line("handled")
    settings = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 200, "partition.assignment.strategy": strategy}
    other = confluent_kafka.Consumer({"bootstrap.servers": lab.broker.address, "group.id": lab.into, **settings})
    other.subscribe([lab.into])
    while service.running:
        other.poll(0.1)
    recording = recording_of(lab, build, service)
    assert callbacks(recording.fixture)[0] == "on_assign"
    assert len(callbacks(recording.fixture)) == 3
    recording.check(outputs=3)


def recording_of(lab, build, service):
    return Recording(lab, lab.fixture(service), build, service, (build.folder / "service.py").read_text())


def test_errors_come_as_messages_and_callbacks(lab):
    recording = lab.record(
        """
        def on_commit(error, partitions):
            out("committed", error, partitions)

        servers = {"bootstrap.servers": SERVERS["bootstrap.servers"]}
        consumer = Consumer({**GROUP, "enable.partition.eof": True, "auto.offset.reset": "error"}, on_commit=on_commit,
                            stats_cb=lambda text: out(json.loads(text)["ts"]), **{"statistics.interval.ms": 200})
        consumer.assign([TopicPartition(IN, 0, 999)])
        while True:
            if (m := consumer.poll(0.1)) is None:
                continue
            if not (error := m.error()):
                handle(m)
                consumer.commit(m)
                continue
            out(error.name(), error.code(), str(error), error.fatal(), m.topic(), m.offset(), m.value(), m.timestamp())
            if error.name() == "_PARTITION_EOF":
                time.sleep(0.3)
                producer.produce(IN, '"boom"')
            else:
                consumer.assign([TopicPartition(IN, 0, 0)])
        """,
        boom=False,
        prelude=OWN_CLIENTS,
    )
    assert sum(it.error_json is not None for step in recording.fixture.steps for it in step.messages) == 2
    assert {"on_commit", "stats_cb"} <= {*callbacks(recording.fixture)}
    recording.check(outputs=7)


def test_serializing_clients_are_recorded_as_bytes(lab):
    recording = lab.record(
        """
        from confluent_kafka import DeserializingConsumer, SerializingProducer
        from confluent_kafka.serialization import DoubleSerializer, StringDeserializer, StringSerializer

        consumer = DeserializingConsumer({**GROUP, "key.deserializer": StringDeserializer(),
                                          "value.deserializer": lambda value, context: json.loads(value)})
        typed = SerializingProducer({**SERVERS, "key.serializer": StringSerializer(),
                                     "value.serializer": DoubleSerializer()})
        consumer.subscribe([IN])
        while True:
            if (m := consumer.poll(0.1)) is not None:
                typed.produce(OUT, m.key(), m.value() / 2, on_delivery=lambda error, sent: out(sent.offset()))
                typed.flush()
                producer.flush()
        """,
        [({"key": "é", "value": 3},), 4, b"{"],
        prelude=OWN_CLIENTS,
    )
    assert recording.fixture.failure.type == "ValueDeserializationError"
    assert [it.value for step in recording.fixture.steps for it in step.messages] == [b"3", b"4", b"{"]
    recording.check(outputs=4)


def test_subclasses_and_context_managers(lab):
    recording = lab.record(
        """
        class Counting(Consumer):
            def __init__(self, topic):
                self.count = 0
                super().__init__(GROUP)
                self.subscribe([topic])

            def poll(self, timeout):
                message = super().poll(timeout)
                self.count += message is not None
                return message

        class Tagging(Producer):
            def produce(self, value):
                super().produce(topic=OUT, value=value, headers={"by": type(self).__name__})

        with Counting(IN) as consumer, Tagging(SERVERS) as tagging:
            while True:
                if (m := consumer.poll(0.1)) is not None:
                    handle(m)
                    tagging.produce(str(consumer.count))
                    time.sleep(0.03)
        """,
        range(30),
        "--window",
        4,
        prelude=OWN_CLIENTS,
    )
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=8)


def test_a_consumer_that_reads_a_table_at_start_up(lab):
    lab.env["TABLE"] = lab.topic("table")
    lab.feed([({"topic": lab.env["TABLE"], "value": n},) for n in (10, 20)], boom=False)
    recording = lab.record(
        """
        def load():
            reader = Consumer({**GROUP, "group.id": "table", "enable.partition.eof": True})
            reader.assign([TopicPartition(os.environ["TABLE"], 0, 0)])
            rows = []
            while not (m := reader.poll(10)).error():
                rows.append(json.loads(m.value()))
            reader.close()
            return rows

        def main():
            table, count = load(), 0
            consumer = Consumer(GROUP)
            consumer.subscribe([IN])
            while True:
                if (m := consumer.poll(0.1)) is not None:
                    handle(m)
                    out(table, count := count + 1)
                    time.sleep(0.03)

        main()
        """,
        range(30),
        "--window",
        4,
        prelude=OWN_CLIENTS,
    )
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=8)["omissions"] == []


def test_a_consumer_that_reads_two_tables_to_their_last_rows(lab):
    tables = lab.topic("prices"), lab.topic("rates")
    lab.env["TABLES"] = ",".join(tables)
    lab.feed([({"topic": table, "value": row},) for table in tables for row in (10, "last")], boom=False)
    recording = lab.record(
        """
        def load():
            reader, unread = Consumer({**GROUP, "group.id": "table"}), set(os.environ["TABLES"].split(","))
            reader.assign([TopicPartition(table, 0, 0) for table in unread])
            while unread:
                if json.loads((m := reader.poll(10)).value()) == "last":
                    unread.remove(m.topic())
            reader.close()

        load()
        consumer = Consumer(GROUP)
        consumer.subscribe([IN])
        while True:
            if (m := consumer.poll(0.1)) is not None:
                handle(m)
                time.sleep(0.03)
        """,
        range(30),
        "--window",
        4,
        prelude=OWN_CLIENTS,
    )
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=4)["omissions"] == []


def test_a_consumer_that_was_replaced_before_the_window(lab):
    recording = lab.record(
        """
        position = 0
        while True:
            with Consumer(GROUP) as consumer:
                consumer.assign([TopicPartition(IN, 0, position)])
                while position < 99:
                    handle(consumer.poll())
                    position += 1
                    time.sleep(0.03)
                    if position == 2:
                        break
        """,
        range(30),
        "--window",
        4,
        prelude=OWN_CLIENTS,
    )
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=4)
    assert recording.replay(recording.edited('raise Boom("the end")', "return")).verdict.word == "fixed"


def test_admin_requests_get_their_results(lab):
    recording = lab.record("""
        from confluent_kafka import TopicCollection
        from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

        admin = AdminClient(SERVERS)
        for futures in (
            admin.create_topics([NewTopic(IN, 1, 1)], request_timeout=1),
            admin.describe_configs([ConfigResource("topic", IN)], request_timeout=1),
            admin.describe_topics(TopicCollection([IN]), request_timeout=1),
            admin.list_offsets({TopicPartition(IN, 0): OffsetSpec.latest()}, request_timeout=1),
            {"cluster": admin.describe_cluster(request_timeout=1)},
        ):
            for subject, future in futures.items():
                result = future.exception() or future.result()
                out(subject, type(result).__name__, *(getattr(result, it, 0) for it in ("args", "offset", "name")))
        for event in events():
            out(admin.list_topics(IN).topics)
    """)
    recording.check(outputs=8)
    deleting = recording.edited("    out(admin.list", "    admin.delete_topics([IN])\n    out(admin.list")
    assert "kafka delete_topics" in recording.replay(deleting).as_json()["needed"]


def test_credentials_are_masked(lab):
    body = """
        Producer({**SERVERS, "sasl.password": "correct-" + "horse"})
        for event in events():
            out(event)
    """
    calls = [it.request_json for it in lab.record(body).fixture.prologue if isinstance(it, Call)]
    assert any("sasl.password" in request for request in calls)
    assert not any("correct-horse" in request for request in calls)
