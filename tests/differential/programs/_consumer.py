"""Makes a program a Kafka service, so that the tap opens its ring, starts its thread and takes snapshots."""

import os

from confluent_kafka import Consumer, TopicPartition


def messages():
    settings = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP"], "group.id": "differential", "fetch.wait.max.ms": 10}
    consumer = Consumer(settings)
    consumer.assign([TopicPartition(os.environ["IN"], 0, 0)])
    while True:
        if (message := consumer.poll(0.05)) is not None:
            yield message


def start():
    """Returns the stream after its first message. The consumer lives as long as the stream does."""
    stream = messages()
    next(stream)
    return stream
