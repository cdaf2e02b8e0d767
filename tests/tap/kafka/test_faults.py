"""A fault in a Kafka seam never reaches the service, and is never blamed on it."""

import pytest
from support.clients import WITHOUT_GROUP, printed, with_clients, with_quix
from support.faults import assert_unharmed
from support.interpreters import python_with
from support.lab import BARE_PRELUDE, CLIENT_PRELUDE

# Each `work` reads the first messages again and makes some outputs. The gaps between the outputs' offsets show that
# none was made twice.
WORK = {
    "confluent": """
        from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
        from confluent_kafka.admin import AdminClient, OffsetSpec

        here, admin = TopicPartition(IN, 0, 0), AdminClient(SERVERS)

        def work():
            seen, offsets = [], []
            producer = Producer({**SERVERS, "linger.ms": 0}, error_cb=print)
            consumer = Consumer({**SERVERS, "group.id": IN, "fetch.wait.max.ms": 1, "enable.partition.eof": True})
            consumer.assign([here])
            batch = [consumer.poll(10), consumer.poll(10), *consumer.consume(2, 10)]
            seen += [(m.value(), m.headers(), m.error() and m.error().name()) for m in batch]
            seen += [consumer.poll(0), consumer.commit(batch[0], asynchronous=False), consumer.position([here])]
            report = lambda error, sent: offsets.append(sent.offset())
            producer.produce(OUT, "first", callback=report)
            producer.produce(OUT, "plain")
            entries = [{"value": "x"}, {"value": bytes(2_000_000)}]
            seen += [producer.produce_batch(OUT, entries, callback=report), ["_error" in entry for entry in entries]]
            producer.produce(OUT, "last", headers={"a": "b"}, on_delivery=report)
            seen += [producer.flush(), len(producer)]
            for refused in (lambda: producer.produce(OUT, 5), lambda: consumer.poll("x"), producer.begin_transaction):
                try:
                    refused()
                except (TypeError, KafkaException) as error:
                    seen.append(str(error))
            seen += [it.result().offset for it in admin.list_offsets({here: OffsetSpec.earliest()}).values()]
            consumer.close()
            with Consumer({**SERVERS, "group.id": OUT}) as other:
                other.subscribe([IN], on_assign=print)
            return seen, [offset - offsets[0] for offset in offsets]
    """,
    "aiokafka": """
        import asyncio
        from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition

        servers, here = {"bootstrap_servers": SERVERS["bootstrap.servers"]}, TopicPartition(IN, 0)

        class Listener(ConsumerRebalanceListener):
            on_partitions_revoked = on_partitions_assigned = print

        async def main():
            consumer = AIOKafkaConsumer(**servers, auto_offset_reset="earliest", fetch_max_wait_ms=1)
            consumer.assign([here])
            async with consumer, AIOKafkaProducer(**servers) as producer:
                batch = [await consumer.getone(), *(await consumer.getmany(timeout_ms=10_000))[here]]
                seen = [[(m.value, m.headers) for m in batch], await consumer.position(here), consumer.paused()]
                first = await producer.send_and_wait(OUT, b"first", headers=[("a", b"b")])
                builder = producer.create_batch()
                builder.append(key=None, value=b"x", timestamp=None)
                await (await producer.send_batch(builder, OUT, partition=0))
                last = await producer.send_and_wait(OUT, b"last")
                for refused in (producer.send(OUT, bytes(2**21)), consumer.commit(), consumer.getmany(max_records=0)):
                    try:
                        await refused
                    except Exception as error:
                        seen.append(str(error))
                consumer.unsubscribe()
                consumer.subscribe([IN], listener=Listener())
            return seen, last.offset - first.offset

        def work():
            return asyncio.run(main())
    """,
    "kafka_python": """
        from kafka import KafkaConsumer, KafkaProducer, TopicPartition

        servers = {"bootstrap_servers": SERVERS["bootstrap.servers"], "api_version": (2, 1)}
        here = TopicPartition(IN, 0)

        def work():
            consumer = KafkaConsumer(**servers, group_id=IN, fetch_max_wait_ms=1, enable_auto_commit=False)
            producer = KafkaProducer(**servers, enable_idempotence=False)
            consumer.assign([here])
            consumer.seek(here, 0)
            seen = [[(m.value, m.headers) for m in consumer.poll(10_000)[here]], consumer.position(here)]
            consumer.commit_async()
            first, last = (producer.send(OUT, b"x", headers=[("a", b"b")]).get(10) for _ in range(2))
            for refused in (lambda: producer.send(OUT, bytes(2**21)), lambda: consumer.poll(-1)):
                try:
                    refused()
                except Exception as error:
                    seen.append(str(error))
            consumer.close()
            producer.close()
            return seen, last.offset - first.offset
    """,
    "confluent-asyncio": """
        import asyncio
        from confluent_kafka import TopicPartition
        from confluent_kafka.aio import AIOConsumer, AIOProducer

        async def main():
            consumer = AIOConsumer({**SERVERS, "group.id": IN, "fetch.wait.max.ms": 1})
            producer = AIOProducer({**SERVERS, "linger.ms": 0}, buffer_timeout=0)
            await consumer.assign([TopicPartition(IN, 0, 0)])
            seen = [(await consumer.poll(10)).value()]
            futures = [await producer.produce(OUT, "x") for _ in range(2)]
            await producer.flush()
            first, last = await asyncio.gather(*futures)
            await consumer.close()
            await producer.close()
            return seen, last.offset() - first.offset()

        def work():
            return asyncio.run(main())
    """,
}
REACHED = {
    "confluent": ["confluent/recording/consumer.py", "confluent/recording/producer.py", "confluent/recording/admin.py"],
    "confluent-asyncio": ["confluent/aio/recording.py", "confluent/awaited.py"],
    "aiokafka": ["aiokafka/recording.py", "aiokafka/common.py", "recording/python_clients.py"],
    "kafka_python": ["kafka_python/recording.py", "recording/python_clients.py"],
}
SWITCH_OFF = """
def switch_off(seam):
    sys._kreplay_active_tap.guard(seam).fault(ZeroDivisionError())
"""


@pytest.mark.parametrize("client", WORK)
def test_a_fault_at_any_point_does_no_harm(lab, client):
    lab.feed([1, ({"value": 2, "headers": [("a", b"1")]},), 3], boom=False)
    reaches = [f"seams/kafka/{file}" for file in [*REACHED[client], "recording/consumer.py", "recording/producer.py"]]
    assert_unharmed(lab, WORK[client], reaches, within="seams/kafka/", prelude=BARE_PRELUDE, python=with_clients())


def test_a_fault_in_recording_a_quix_store_does_no_harm(lab):
    body = """
        import quixstreams
        from quixstreams.state.rocksdb.partition import RocksDBStorePartition

        path = os.path.join(os.environ["TMPDIR"], f"store-{os.getpid()}")
        with RocksDBStorePartition(path) as store, store.begin() as transaction:
            for key in "abc":
                transaction.set(key, key * 200_000, prefix=b"p")  # too much to copy, so that reads are recorded

        def work():
            with RocksDBStorePartition(path) as store:
                keys = [key for key, _ in store.iter_items(b"p")]
                return keys, len(store.get(keys[0])), store.exists(keys[1]), store.exists(b"absent")
    """
    reaches = ["seams/kafka/quix/recording.py"]
    assert_unharmed(lab, body, reaches, within="seams/kafka/", prelude=BARE_PRELUDE, python=with_quix())


def test_a_fault_in_recording_kafka_pythons_admin_client_does_no_harm(lab):
    body = """
        from kafka import KafkaAdminClient

        def work():
            admin = KafkaAdminClient(bootstrap_servers=SERVERS["bootstrap.servers"], api_version=(2, 1))
            seen = [IN in admin.list_topics(), len(admin.describe_topics([IN]))]
            try:
                admin.describe_topics(5, 6, 7, 8)
            except TypeError as error:
                seen.append(str(error))
            admin.close()
            return seen
    """
    reaches = ["seams/kafka/kafka_python/admin.py"]
    assert_unharmed(lab, body, reaches, within="seams/kafka/", prelude=BARE_PRELUDE, python=with_clients())


def test_a_fault_in_the_seam_for_arroyo_does_no_harm(lab):
    body = """
        from arroyo.backends.kafka import KafkaConsumer
        from arroyo.processing import StreamProcessor
        from arroyo.processing.strategies import CommitOffsets, ProcessingStrategyFactory, RunTask
        from arroyo.types import Topic
        from uuid import uuid4

        def work():
            seen = []

            class Factory(ProcessingStrategyFactory):
                def create_with_partitions(self, commit, partitions):
                    return RunTask(lambda message: seen.append(message.payload.value), CommitOffsets(commit))

            settings = {"group.id": uuid4().hex, "auto.offset.reset": "earliest", "enable.auto.commit": False,
                        "enable.auto.offset.store": False, "fetch.wait.max.ms": 1}
            processor = StreamProcessor(KafkaConsumer(SERVERS | settings), Topic(IN), Factory())
            while len(seen) < 2:
                processor._run_once()
            processor.signal_shutdown()
            processor.run()
            return seen
    """
    lab.feed([1, 2], boom=False)
    seam = "seams/kafka/arroyo.py"
    assert_unharmed(lab, body, [seam], within=seam, prelude=BARE_PRELUDE, python=python_with("sentry-arroyo"))


def test_a_fault_in_the_seam_for_bytewax_does_no_harm(lab):
    body = """
        import bytewax.operators as op
        from bytewax.connectors.kafka import KafkaSource
        from bytewax.dataflow import Dataflow
        from bytewax.testing import TestingSink, run_main

        def work():
            flow, seen = Dataflow("flow"), []
            source = KafkaSource([SERVERS["bootstrap.servers"]], [IN], tail=False, add_config={"fetch.wait.max.ms": 1})
            stream = op.map("key", op.input("in", flow, source), lambda message: ("key", int(message.value)))
            stream = op.stateful_map("sum", stream, lambda total, n: ((total or 0) + n,) * 2)
            op.output("out", stream, TestingSink(seen))
            run_main(flow)
            return seen
    """
    lab.feed([1, 2], boom=False)
    seam, python = "seams/kafka/bytewax.py", python_with("bytewax", "confluent-kafka", "prometheus-client")
    assert_unharmed(lab, body, [seam], within=seam, prelude=BARE_PRELUDE, python=python)


def test_polls_that_go_unrecorded_are_no_hang_and_no_verdict(lab):
    body = """
        consumer = Consumer(GROUP)
        consumer.subscribe([IN])
        for count in range(99):
            if count == 2:
                switch_off("confluent")
            if (m := consumer.poll()).value() == b'"boom"':
                for _ in range(20):  # twice the hang limit
                    consumer.poll(0.1)
                raise Boom("the end")
    """
    env = {"KREPLAY_FAULTS_RAISE": ""}
    recording = lab.record(body, range(4), "--hang-after", 1, prelude=CLIENT_PRELUDE + SWITCH_OFF, env=env)
    recording.service.wait()
    lab.wait_until_drained()
    assert [incident["failure"]["kind"] for incident in lab.incidents()] == ["crash"]
    assert recording.service.log.count("no longer recording confluent") == 1
    for build in (('switch_off("confluent")', "pass"), ('switch_off("confluent")', "pass", "raise Boom", "print")):
        assert recording.replay(recording.edited(*build)).verdict.word == "incomplete"


def test_deserializers_still_run_once_the_seam_is_off(lab):
    body = """
        import aiokafka, asyncio, kafka

        settings = {"auto_offset_reset": "earliest", "value_deserializer": json.loads}

        async def main():
            servers = SERVERS["bootstrap.servers"]
            async with aiokafka.AIOKafkaConsumer(IN, **settings, bootstrap_servers=servers) as consumer:
                switch_off("aiokafka")
                print(">", (await consumer.getone()).value)

        asyncio.run(main())
        consumer = kafka.KafkaConsumer(IN, **settings, **WITHOUT_GROUP)
        switch_off("kafka_python")
        print(">", next(consumer).value)
        print(">", next(kafka.KafkaConsumer(IN, **settings, **WITHOUT_GROUP)).value, flush=True)
        raise Boom
    """
    prelude = BARE_PRELUDE + WITHOUT_GROUP + SWITCH_OFF
    recording = lab.record(body, [[1]], prelude=prelude, python=with_clients(), env={"KREPLAY_FAULTS_RAISE": ""})
    assert printed(recording.service) == ["> [1]"] * 3
