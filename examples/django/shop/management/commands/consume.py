"""Stores each sign-up, and sends each order on with its customer's city."""

import json

from confluent_kafka import Consumer, Producer
from django.conf import settings
from django.core.management.base import BaseCommand
from shop.models import Customer


def handle_event(event: dict, producer: Producer) -> None:
    if event["type"] == "signed_up":
        Customer.objects.create(email=event["email"], city=event["city"])
    elif event["type"] == "ordered":
        customer = Customer.objects.get(email=event["email"])  # the bug: someone may have signed up twice
        producer.produce("shop.shipments", json.dumps({"order": event["order"], "city": customer.city}))
        producer.flush()


class Command(BaseCommand):
    help = __doc__

    def handle(self, *args: object, **options: object) -> None:
        servers = {"bootstrap.servers": settings.KAFKA_BOOTSTRAP}
        consumer = Consumer({**servers, "group.id": "shop", "auto.offset.reset": "earliest"})
        producer = Producer(servers)
        consumer.subscribe(["shop.events"])
        while True:
            message = consumer.poll(1.0)
            if message is not None and not message.error():
                handle_event(json.loads(message.value()), producer)
