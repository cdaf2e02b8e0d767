"""A loyalty programme: consumes orders, publishes the points that each earns, and serves the totals over HTTP."""

import asyncio
import json
import logging
import os
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from fastapi import FastAPI

logging.basicConfig(format="%(message)s")
log = logging.getLogger("points")
log.setLevel(logging.INFO)

BONUS = {"NONE": 0, "WELCOME": 50, "FRIEND": 20}
totals: Counter[str] = Counter()


def award(order: dict) -> dict:
    points = order["cents"] // 100 + BONUS[order["coupon"]]
    totals[order["customer"]] += points
    return {
        "id": str(uuid.uuid4()),
        "at": time.time(),
        "order": order["id"],
        "points": points,
        "total": totals[order["customer"]],
    }


async def consume() -> None:
    servers = os.environ["KAFKA_BOOTSTRAP"]
    consumer = AIOKafkaConsumer("orders", bootstrap_servers=servers, group_id="points", auto_offset_reset="earliest")
    async with consumer, AIOKafkaProducer(bootstrap_servers=servers) as producer:
        async for message in consumer:
            try:
                awarded = award(json.loads(message.value))
            except Exception:
                log.exception("could not award points")
                continue
            await producer.send_and_wait("points", json.dumps(awarded).encode(), message.key)
            log.info("order %s earns %d points", awarded["order"], awarded["points"])


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    task = asyncio.create_task(consume())
    yield
    task.cancel()
    await asyncio.wait([task])


app = FastAPI(lifespan=lifespan)


@app.get("/points/{customer}")
async def points(customer: str) -> int:
    return totals[customer]


if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ.get("PORT", "8000")))
