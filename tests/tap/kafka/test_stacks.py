"""Services built on Arroyo, Bytewax and Faust, and consumers that run beside a web server."""

from dataclasses import replace

import pytest
from msgspec import structs
from support.interpreters import python_with
from support.lab import BARE_PRELUDE

from kreplay.replay.host_client import HostClient

FIXED = 'raise Boom("the end")', "return 0"
CHECK = """
def check(value):
    if value == b'"boom"':
        time.sleep(0.3)  # for the last outputs to reach the broker
        raise Boom("the end")
    time.sleep(0.01)
    return int(value)
"""
# The start of a service. Each test writes the rest of `main`.
POLLING_TASK = """
        import asyncio, logging, uvloop
        from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

        async def consume(consumer, producer):
            async for message in consumer:
                await producer.send_and_wait(OUT, b"%d" % check(message.value))

        async def main():
            servers = dict(bootstrap_servers=SERVERS["bootstrap.servers"])
            consumer = AIOKafkaConsumer(IN, auto_offset_reset="earliest", **servers)
            producer = AIOKafkaProducer(**servers)
            await producer.start()
            await consumer.start()
            task = asyncio.create_task(consume(consumer, producer))
"""


@pytest.mark.parametrize("run", ["asyncio.run", "uvloop.run"])
def test_a_polling_task_dies_and_the_loop_lives_on(lab, run):
    body = f"""{POLLING_TASK}
            await asyncio.Event().wait()

        {run}(main())
    """
    recording = lab.record(body, prelude=BARE_PRELUDE + CHECK, python=python_with("aiokafka", "uvloop"))
    assert recording.check(outputs=3)["failure"]["kind"] == "crash"
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"


def test_a_dead_polling_task_is_a_crash_though_the_shutdown_awaits_it(lab):
    body = f"""{POLLING_TASK}
            while not task.done():
                await asyncio.sleep(0.1)
            await asyncio.sleep(0.1)
            await consumer.stop()
            await producer.stop()
            try:
                await task
            except Boom:
                logging.exception("the shutdown failed")

        asyncio.run(main())
    """
    recording = lab.record(body, prelude=BARE_PRELUDE + CHECK, python=python_with("aiokafka", "uvloop"))
    assert recording.check(outputs=3)["failure"]["kind"] == "crash"
    recording.service.wait()
    lab.wait_until_drained()
    assert len(lab.incidents()) == 1
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"

    as_an_older_tap_saw_it = structs.replace(recording.fixture.failure, kind="logged_error")
    header = structs.replace(recording.fixture.header, failure=as_an_older_tap_saw_it)
    recording.fixture = replace(recording.fixture, header=header)
    assert recording.replay().verdict.word == "still_failing"


def test_arroyo_from_mid_stream_keeps_the_state_of_its_chain(lab):
    body = """
        from arroyo.backends.kafka import KafkaConsumer, KafkaPayload, KafkaProducer
        from arroyo.processing import StreamProcessor
        from arroyo.processing.strategies import CommitOffsets, ProcessingStrategyFactory, Produce, RunTask
        from arroyo.types import Topic

        producer = KafkaProducer(SERVERS)

        class Total:
            total = 0

            def add(self, message):
                self.total += check(message.payload.value)
                return self.total

        class Factory(ProcessingStrategyFactory):
            def create_with_partitions(self, commit, partitions):
                count = 0

                def number(message):
                    nonlocal count
                    count += 1
                    return KafkaPayload(None, b"%d %d" % (count, message.payload), [])

                return RunTask(Total().add, RunTask(number, Produce(producer, Topic(OUT), CommitOffsets(commit))))

        settings = {"group.id": IN, "auto.offset.reset": "earliest", "enable.auto.commit": False,
                    "enable.auto.offset.store": False}
        StreamProcessor(KafkaConsumer(SERVERS | settings), Topic(IN), Factory()).run()
    """
    python = python_with("sentry-arroyo")
    recording = lab.record(body, range(50), "--window", 16, prelude=BARE_PRELUDE + CHECK, python=python)
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=7)["omissions"] == []
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"
    with HostClient(recording.fixture, recording.build) as host:
        assert host.skips_shared_steps(host.caps, pipelined=False)


def record_bytewax(lab, operators):
    lab.into = lab.env["IN"] = lab.topic("events", partitions=3)
    body = f"""
        import bytewax.operators as op
        from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
        from bytewax.dataflow import Dataflow
        from bytewax.run import cli_main

        brokers, flow = [SERVERS["bootstrap.servers"]], Dataflow("flow")
        stream = op.input("in", flow, KafkaSource(brokers, [IN], batch_size=1))
        stream = op.map("check", stream, lambda message: ("key", check(message.value)))
        {operators}
        stream = op.map("encode", stream, lambda item: KafkaSinkMessage(None, repr(item).encode()))
        op.output("out", stream, KafkaSink(brokers, OUT))
        cli_main(flow)
    """
    feed = [({"value": n, "partition": n % 3},) for n in range(60)] + [({"value": b'"boom"', "partition": 1},)]
    # After an empty poll Bytewax rests that partition by a native clock, which moves the step of the crash.
    feed += [({"value": n, "partition": n % 3},) for n in range(60, 900)]
    python = python_with("bytewax", "confluent-kafka", "prometheus-client")
    recording = lab.record(body, feed, "--window", 8, boom=False, prelude=BARE_PRELUDE + CHECK, python=python)
    assert recording.fixture.start == "snapshot"
    return recording


def test_bytewax_from_mid_stream_on_several_partitions(lab):
    recording = record_bytewax(lab, "")
    recording.check(outputs=6)
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"


def test_bytewax_from_mid_stream_without_its_operators_state_is_incomplete(lab):
    recording = record_bytewax(lab, 'stream = op.stateful_map("sum", stream, lambda total, n: ((total or 0) + n,) * 2)')
    for build in (recording.build, recording.edited(*FIXED)):
        execution = recording.replay(build)
        assert execution.verdict.word == "incomplete"
        assert "stateful operators" in execution.judgement.needed


def record_faust(lab, table, window):
    body = f"""
        import faust

        app = faust.App(IN, broker="kafka://" + SERVERS["bootstrap.servers"], value_serializer="raw",
                        topic_allow_declare=False, topic_disable_leader=True, topic_partitions=1,
                        broker_max_poll_records=2, datadir=os.path.join(os.environ["TMPDIR"], "data"))
        totals, results = {table}, app.topic(OUT)

        @app.agent(app.topic(IN))
        async def add(values):
            async for value in values:
                totals["all"] = totals.get("all", 0) + check(value)
                await (await results.send(value=repr((totals["all"], time.time())).encode()))

        sys.argv[1:] = ["worker", "-l", "warn", "--without-web"]
        app.main()
    """
    lab.broker.create_topic(f"{lab.into}-totals-changelog", 1)
    python = python_with("faust-streaming", "aiokafka==0.12.0")  # Faust cannot import aiokafka 0.15
    return lab.record(body, range(12), "--window", window, prelude=BARE_PRELUDE + CHECK, python=python)


@pytest.mark.parametrize("table", ["{}", "app.Table('totals', value_type=int)"])
def test_faust_agents(lab, table):
    recording = record_faust(lab, table, 100)
    assert recording.fixture.failure.type == "Boom", recording.service.log
    recording.check(outputs=12)
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"


def test_faust_tables_from_mid_stream_are_incomplete(lab):
    recording = record_faust(lab, "app.Table('totals', value_type=int)", 4)
    assert recording.fixture.start == "snapshot"
    assert "Faust's tables" in recording.replay().judgement.needed
