import json
import os

from confluent_kafka import Consumer, Producer, TopicPartition

servers = {"bootstrap.servers": os.environ["KAFKA_BOOTSTRAP"]}
consumer, producer = Consumer({**servers, "group.id": "golden"}), Producer(servers)
consumer.assign([TopicPartition("in", 0, 0)])
total = 0
while True:
    if (message := consumer.poll(1)) is not None:
        total += json.loads(message.value())
        producer.produce("out", json.dumps({"total": total}), message.key())
