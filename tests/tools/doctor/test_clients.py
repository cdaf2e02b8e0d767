import json

import pytest
from support import clients
from support.lab import BARE_PRELUDE

AIOKAFKA = """
import asyncio, aiokafka
async def main():
    servers = {"bootstrap_servers": SERVERS["bootstrap.servers"]}
    consumer = aiokafka.AIOKafkaConsumer(IN, group_id=IN, auto_offset_reset="earliest", **servers)
    async with consumer, aiokafka.AIOKafkaProducer(**servers) as producer:
        seen = 0
        async for message in consumer:
            seen += 1
            await producer.send_and_wait(OUT, b"%d" % seen)
asyncio.run(main())
"""
KAFKA_PYTHON = """
import kafka
servers = {"bootstrap_servers": SERVERS["bootstrap.servers"]}
servers["api_version"] = (2, 1)  # what the mock cluster understands
producer, seen = kafka.KafkaProducer(**servers), 0
for message in kafka.KafkaConsumer(IN, group_id=IN, max_poll_records=2, auto_offset_reset="earliest", **servers):
    seen += 1
    producer.send(OUT, b"%d" % seen)
"""


@pytest.mark.parametrize("body", [AIOKAFKA, KAFKA_PYTHON], ids=["aiokafka", "kafka-python"])
def test_the_other_clients_own_connections_are_no_finding(lab, body):
    build = lab.build(body, prelude=BARE_PRELUDE, python=clients.with_clients())
    lab.feed(range(8), boom=False)
    done = lab.kreplay("doctor", "--json", "--messages", 8, "--", *build.command, cwd=build.folder, env=lab.env)
    report = json.loads(done.stdout)
    assert (report["verdict"], report["findings"]) == ("ready", []), done.stdout + done.stderr
    assert "not supported" not in done.stderr
