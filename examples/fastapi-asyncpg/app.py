"""Keeps each customer's loyalty points: consumes orders, writes to PostgreSQL, and serves the totals over HTTP."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from fastapi import FastAPI, Request

log = logging.getLogger("points")

CREATE = "CREATE TABLE IF NOT EXISTS points (customer text PRIMARY KEY, total bigint NOT NULL)"
ADD = """
    INSERT INTO points VALUES ($1, $2)
    ON CONFLICT (customer) DO UPDATE SET total = points.total + $2
    RETURNING total
"""


async def award(order: dict, pool: asyncpg.Pool, producer: AIOKafkaProducer) -> None:
    earned = order["cents"] // 100  # the bug: a gift order has no price
    total = await pool.fetchval(ADD, order["customer"], earned)
    await producer.send_and_wait("points.totals", json.dumps({"customer": order["customer"], "total": total}).encode())


async def consume(pool: asyncpg.Pool) -> None:
    servers = os.environ["KAFKA_BOOTSTRAP"]
    consumer = AIOKafkaConsumer(
        "points.orders", bootstrap_servers=servers, group_id="points", auto_offset_reset="earliest"
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=servers) as producer:
        async for message in consumer:
            try:
                await award(json.loads(message.value), pool, producer)
            except Exception:
                log.exception("could not award points")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict]:
    async with asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=1) as pool:
        await pool.execute(CREATE)
        task = asyncio.create_task(consume(pool))
        yield {"pool": pool}
        task.cancel()
        await asyncio.wait([task])


app = FastAPI(lifespan=lifespan)


@app.get("/points/{customer}")
async def points(customer: str, request: Request) -> int:
    return await request.state.pool.fetchval("SELECT total FROM points WHERE customer = $1", customer) or 0
