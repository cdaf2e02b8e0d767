"""aiokafka, and confluent-kafka's asyncio classes, record and replay as the plain client does."""

import pytest
from support.clients import printed, printed_bare, with_clients, with_old_clients
from support.lab import BARE_PRELUDE, CLIENT_PRELUDE

PRELUDE = (
    BARE_PRELUDE
    + """
import asyncio, uuid
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition

SERVERS = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP"]}
GROUP = {**SERVERS, "group_id": IN + os.getenv("GROUP", ""), "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20,
         "session_timeout_ms": 3000, "heartbeat_interval_ms": 200}

async def out(*values, key=None):
    return await producer.send_and_wait(OUT, repr(values).encode(), key)

def check(message):
    if message.value in (b'"boom"', "boom"):
        raise Boom("the end")

def run(main, **settings):
    async def with_producer():
        global producer
        async with AIOKafkaProducer(**SERVERS, **settings) as producer:
            await main()
    asyncio.run(with_producer())
"""
)
FIXED = 'raise Boom("the end")', "pass"


def record(lab, body, feed=(1, 2, 3), *options, python=with_clients, **more):
    return lab.record(body, feed, *options, prelude=PRELUDE, python=python(), **more)


@pytest.mark.parametrize("python", [with_clients, with_old_clients])
def test_messages_reports_and_queries(lab, python):
    recording = record(
        lab,
        """
        class Listener(ConsumerRebalanceListener):
            def on_partitions_revoked(self, revoked):
                pass

            async def on_partitions_assigned(self, assigned):
                await out("assigned", assigned)

        async def main():
            consumer = AIOKafkaConsumer(**GROUP, enable_auto_commit=False)
            consumer.subscribe([IN], listener=Listener())
            await consumer.start()
            async for m in consumer:
                check(m)
                here = TopicPartition(m.topic, m.partition)
                sent = await out(m, uuid.uuid4(), asyncio.get_running_loop().time())
                await consumer.commit()
                await out(sent[:6], await consumer.committed(here), await consumer.position(here))
                await out(await consumer.end_offsets(consumer.assignment()), consumer.highwater(here))
                await producer.send(OUT, m.value, m.key, 0, m.timestamp, list(m.headers))
                for bad in ({"value": "text"}, {"value": bytes(2**21)}, {"value": b"", "headers": [("a", "b")]}, {}):
                    try:
                        await producer.send(OUT, **bad)
                    except Exception as error:
                        await out(type(error).__name__)

        run(main)
        """,
        [({"key": b"", "value": None},), ({"value": b"\xff", "headers": [("a", b"1"), ("b", None), ("a", b"")]},)],
        python=python,
    )
    assert recording.check(outputs=17)["improvised_reads"] == 0
    assert (
        recording.replay(recording.edited("check(m)\n", "if b'boom' in (m.value or b''): continue\n")).verdict.word
        == "fixed"
    )


POISON = """
def parse(data):
    return json.loads(data), uuid.uuid4()

async def main():
    async with AIOKafkaConsumer(IN, **GROUP, value_deserializer=parse) as consumer:
        for attempt in range(4):
            try:
                m = await consumer.getone()
                print(">", m.value[0], await consumer.position(TopicPartition(IN, 0)), flush=True)
                await producer.send_and_wait(OUT, m.value)
            except ValueError:
                print("> poison", await consumer.position(TopicPartition(IN, 0)), flush=True)
        await consumer.getone()

run(main, value_serializer=lambda value: repr(value).encode())
"""


def test_a_deserializer_fails_in_its_own_step_and_as_it_does_unrecorded(lab):
    recording = record(lab, POISON, [1, 2, b"{"])
    report = recording.check(outputs=2)
    assert (report["failure"]["type"], report["failure"]["at"]["offset"]) == ("JSONDecodeError", 2)
    assert printed(recording.service) == printed_bare(lab, recording) == ["> 1 1", "> 2 2", "> poison 2", "> poison 2"]


def test_batches_and_state_from_mid_stream(lab):
    recording = record(
        lab,
        """
        async def main():
            held, acknowledged = [], []
            async with AIOKafkaConsumer(IN, **GROUP, max_poll_records=2) as consumer:
                while True:
                    for partition, batch in (await consumer.getmany(timeout_ms=100)).items():
                        held = [*held, *batch][-5:]
                        builder = producer.create_batch()
                        for m in held:
                            check(m)
                            builder.append(key=None, value=m.value, timestamp=None, headers=[("at", b"%d" % m.offset)])
                        await (await producer.send_batch(builder, OUT, partition=0))
                        future = await producer.send(OUT, repr(acknowledged[-2:]).encode())
                        future.add_done_callback(lambda done: acknowledged.append(done.result().offset))
                        time.sleep(0.04)

        run(main)
        """,
        range(50),
        "--window",
        6,
    )
    assert recording.fixture.start == "snapshot"
    assert not any(
        "held" in it["subject"] or "flight" in it["subject"] for it in recording.check(outputs=18)["omissions"]
    )


def test_polls_that_were_given_up_on_take_no_real_time(lab):
    recording = record(
        lab,
        """
        async def main():
            async with AIOKafkaConsumer(IN, **GROUP) as consumer:
                while True:
                    try:
                        check(m := await asyncio.wait_for(consumer.getone(), 0.3))
                        await out(m.offset)
                    except asyncio.TimeoutError:
                        await out("idle")
                        await producer.send(IN, b'"boom"')

        run(main)
        """,
        boom=False,
    )
    recording.check(outputs=5)
    report = recording.replay(recording.edited("0.3)", "200)")).as_json()
    assert (report["verdict"], report["difference"]) == ("still_failing", None)


def test_transactions(lab):
    recording = record(
        lab,
        """
        async def main():
            async with AIOKafkaConsumer(IN, **GROUP) as consumer:
                async for m in consumer:
                    check(m)
                    try:
                        await out("outside")
                    except Exception as error:
                        refusal = type(error).__name__
                    async with producer.transaction():
                        await out(m.offset, refusal)

        run(main, transactional_id=IN)
        """,
    )
    recording.check(outputs=3)


CONCURRENT = {
    "two consumers": "task = asyncio.create_task(consume(IN, handle)); await consume(os.environ['OTHER'], handle)",
    "a task for each message": "await consume(IN, in_a_task)",
}


@pytest.mark.parametrize("name", CONCURRENT)
def test_tasks_that_take_turns(lab, name):
    other = lab.topic("other")
    lab.feed([({"topic": other, "value": -n},) for n in range(6)], boom=False)
    body = f"""
        tasks, one_at_a_time = [], asyncio.Lock()

        async def handle(m):
            await asyncio.sleep(0.02)
            check(m)
            await out(m.value, uuid.uuid4(), key=m.topic.encode())

        async def in_a_task(m):
            async def in_turn():
                async with one_at_a_time:
                    await handle(m)
            tasks.append(asyncio.create_task(in_turn()))
            await asyncio.sleep(0.015)

        async def consume(topic, handler):
            async with AIOKafkaConsumer(topic, **GROUP | {{"group_id": topic}}) as consumer:
                async for m in consumer:
                    await handler(m)

        async def main():
            {CONCURRENT[name]}

        run(main)
    """
    recording = record(lab, body, range(6), env={"OTHER": other})
    recording.check(outputs=6)
    assert recording.replay(recording.edited(*FIXED)).verdict.word == "fixed"


@pytest.mark.parametrize("window", [1000, 4])
def test_the_asyncio_classes_of_confluent_kafka(lab, window):
    recording = lab.record(
        """
        import asyncio
        from confluent_kafka.aio import AIOConsumer, AIOProducer

        async def main():
            consumer, producer, total = AIOConsumer(dict(GROUP)), AIOProducer(dict(SERVERS), buffer_timeout=0.2), 0

            async def on_assign(given, partitions):
                await producer.produce(OUT, repr((given is consumer, partitions)))

            await consumer.subscribe([IN], on_assign=on_assign)
            while True:
                if (m := await consumer.poll(0.1)) is not None:
                    total += json.loads(m.value())
                    future = await producer.produce(OUT, repr((total, time.time())))
                    if m.offset() % 3 == 0:
                        await producer.flush()
                        await producer.produce(OUT, str((await future).offset()))
                    await consumer.commit(message=m)
                    await asyncio.sleep(0.03)

        asyncio.run(main())
        """,
        range(7 if window == 1000 else 31),
        "--window",
        window,
        prelude=CLIENT_PRELUDE,
    )
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    recording.check(outputs=5)


@pytest.mark.parametrize("window", [1000, 4])
def test_an_output_that_is_made_while_another_task_is_in_the_first_poll(lab, window):
    body = """
        async def consume(consumer):
            async for m in consumer:
                check(m)
                await out(m.offset)
                time.sleep(0.02)

        async def main():
            await producer.partitions_for(OUT)
            async with AIOKafkaConsumer(**GROUP) as consumer:
                consumer.subscribe([IN])
                task = asyncio.create_task(consume(consumer))
                await asyncio.sleep(0)
                await producer.send(OUT, b"hello %d" % time.time())
                await task

        run(main)
    """
    recording = record(lab, body, range(3 if window == 1000 else 30), "--window", window)
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    recording.check(outputs=4)
