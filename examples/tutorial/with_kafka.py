"""Runs a command beside a temporary Kafka broker, whose topic `orders` holds the lines of orders.jsonl.

    python with_kafka.py COMMAND...

The broker is librdkafka's mock cluster, on loopback. The command gets its address in KAFKA_BOOTSTRAP. This script is no
part of the service: it stands in for your Kafka, and needs the Python in which kreplay is installed.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from confluent_kafka import Producer

from kreplay.tools.demo.broker import MockBroker


def main(command: list[str]) -> int:
    with closing(MockBroker()) as broker:
        broker.create_topic("orders")
        broker.create_topic("points")
        producer = Producer({"bootstrap.servers": broker.address, "log_level": 0})
        for line in Path(__file__).with_name("orders.jsonl").read_text().splitlines():
            producer.produce("orders", line, json.loads(line)["customer"])
        producer.flush()
        # Ctrl-C reaches the command too, which needs the broker until it has shut down.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command, env=os.environ | {"KAFKA_BOOTSTRAP": broker.address})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
