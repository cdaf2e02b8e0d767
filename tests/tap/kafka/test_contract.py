"""Each client's real class, its recording wrapper and its stand-in give the same results and errors.

`contract/CLIENT.txt` holds calls, one a line, which a service makes in order when it has its first message `m`.
For a line that starts with `~`, only the type of the error must agree, and not its text.
"""

from pathlib import Path

import pytest
from support.clients import printed, with_clients, with_old_clients, with_oldest_clients
from support.lab import BARE_PRELUDE, Lab

RUNNER = """
import ast, asyncio, copy, inspect, logging, pickle, re, warnings

logging.disable()
warnings.simplefilter("ignore")
RUN, told = os.environ["RUN"], []

async def make_calls():
    for line in open("calls.txt").read().splitlines():
        source = line.removeprefix("~ ")
        mode = "exec" if re.match(r"\\w+ = |#", source) else "eval"
        try:
            result = eval(compile(source, "calls", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), globals())
            outcome = repr(await result if "await " in source or "async " in source else result)
        except Exception as error:
            outcome = f"raises {type(error).__name__}" + (f": {error}" if source == line else "")
        print(">", source[:70], "→", ascii(outcome).replace(RUN, ""), flush=True)
"""
SERVICES = {
    "confluent_kafka": """
        from confluent_kafka import Consumer, Message, Producer, TopicPartition

        GROUP = {**SERVERS, "group.id": IN + RUN, "auto.offset.reset": "earliest", "enable.auto.commit": False}
        consumer, producer, here = Consumer(GROUP), Producer(SERVERS), TopicPartition(IN, 0)
        consumer.subscribe([IN])
        m = consumer.poll()
        asyncio.run(make_calls())
        raise Boom
    """,
    "aiokafka": """
        from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, OffsetAndMetadata, TopicPartition

        SERVERS = {"bootstrap_servers": SERVERS["bootstrap.servers"]}
        GROUP = {**SERVERS, "group_id": IN + RUN, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        here, elsewhere = TopicPartition(IN, 0), TopicPartition(OUT, 0)

        async def main():
            global consumer, producer, m
            async with AIOKafkaConsumer(IN, **GROUP) as consumer, AIOKafkaProducer(**SERVERS) as producer:
                m = await consumer.getone()
                await make_calls()
                raise Boom

        asyncio.run(main())
    """,
    "kafka": """
        from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

        SERVERS = {"bootstrap_servers": SERVERS["bootstrap.servers"], "api_version": (2, 1)}
        GROUP = {**SERVERS, "group_id": IN + RUN, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        consumer, producer = KafkaConsumer(IN, **GROUP), KafkaProducer(**SERVERS)
        here, elsewhere = TopicPartition(IN, 0), TopicPartition(OUT, 0)
        m = next(consumer)
        asyncio.run(make_calls())
        raise Boom
    """,
}
VERSIONS = [
    *((client, python) for client in SERVICES for python in (with_clients, with_oldest_clients)),
    ("kafka", with_old_clients),
]


def record(lab, client, python, calls, run, feed=(1,)):
    building = {"prelude": BARE_PRELUDE + RUNNER, "python": python(), "files": {"calls.txt": calls}}
    return lab.record(SERVICES[client], feed, boom=False, env={"RUN": run}, **building)


def printed_in(execution):
    log = execution.judgement.trace.log
    assert execution.verdict.word == "still_failing", f"{execution.as_json()}\n{log[-1000:]}"
    return [line for line in log.splitlines() if line.startswith(">")]


@pytest.mark.parametrize(("client", "python"), VERSIONS)
def test_the_real_client_the_wrapper_and_the_stand_in_agree(lab, client, python):
    calls = Path(__file__).with_name("contract").joinpath(f"{client}.txt").read_text()
    with_calls = record(lab, client, python, calls, "-recorded")
    build = with_calls.build
    bare = lab.start("bare", *build.command, cwd=build.folder, env=lab.env | {"RUN": "-bare"})
    bare.wait()
    real = printed(bare)
    assert len(real) == len(calls.splitlines()), bare.log
    others = {"recorded": printed(with_calls.service), "replayed": printed_in(with_calls.replay())}

    # A recording that holds none of the calls, as when a fix adds them.
    with Lab(lab.folder / "second", lab.broker) as second:
        second.folder.mkdir(exist_ok=True)
        second.env |= {"IN": lab.into, "OUT": lab.out}
        without_calls = record(second, client, python, "", "-plain", feed=())
        others["added"] = printed_in(without_calls.replay(build))
    differences = [
        f"real     {expected}\n{how:8} {actual}"
        for how, lines in others.items()
        for expected, actual in zip(real, lines, strict=True)
        if expected != actual
    ]
    assert not differences, "\n".join(differences)
