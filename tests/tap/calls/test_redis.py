"""redis-py against a real Redis."""

import pytest
from redis import Redis as Client
from support.dependencies import borrowed, calls, python

from kreplay.tap.core import limits

SYNC = """
import redis
r = redis.Redis.from_url(os.environ["REDIS"])
texts = redis.Redis(connection_pool=redis.ConnectionPool.from_url(os.environ["REDIS"], decode_responses=True),
                    single_connection_client=True)
double = r.register_script("return 2 * redis.call('incr', KEYS[1])")
"""
EVERYTHING = """
for n in events():
    out(r.incrby("total", n), r.set(f"k:{n}", b"\\xff" * n, ex=500), r.get(f"k:{n}"), r.get("none"), texts.get("total"))
    r.hset("h", mapping={n: n / 3, "at": time.time()}), r.sadd("s", n % 3), r.zadd("z", {n % 3: n})
    out(sorted(r.hgetall("h").items()), texts.hgetall("h"), sorted(r.smembers("s")))
    out(r.zrange("z", 0, -1, withscores=True))
    out(r.xadd("log", {"n": n}), repr(r.xrevrange("log", count=1)), double(["doubled"]), r.time())
    out(r.pipeline().incr("a").get("a").execute(), r.pipeline(False).incr("h").incr("a").execute(raise_on_error=False))
    with r.pipeline() as pipe:
        pipe.watch("a")
        seen = pipe.get("a")
        if n % 2:
            r.incr("a")
        pipe.multi()
        try:
            out(seen, pipe.set("b", seen).execute())
        except redis.WatchError as error:
            out(error)
    with r.lock("turn", timeout=5) as lock:
        out(lock.owned())
    for wrong in (lambda: r.lpush("h", 1), lambda: r.set("k", None), r.pipeline().incr("a").incr("h").execute):
        try:
            wrong()
        except redis.RedisError as error:
            out(error)
    time.sleep(0.02)
"""
ASYNC = """
import asyncio, redis.asyncio
async def main():
    r = await redis.asyncio.from_url(os.environ["REDIS"], decode_responses=True)
    for n in events():
        out(await asyncio.gather(r.get("total"), r.exists("h")), await r.incrby("total", n))
        async with r.pipeline() as pipe, r.lock("turn"):
            await pipe.watch("total")
            total = await pipe.get("total")
            pipe.multi()
            out(await pipe.hset("h", n % 2, total).hgetall("h").execute())
        try:
            await asyncio.wait_for(r.blpop("nothing"), 0.03)
        except asyncio.TimeoutError:
            out("gave up")
asyncio.run(main())
"""
PRICES = """
for name in events():
    price = int(r.get(f"price:{name}"))
    r.set(f"seen:{name}", price)
    out(name, price, r.incr("sales"))
"""


def record(lab, redis, body, feed, *options, **more):
    return lab.record(body, feed, *options, env={"REDIS": redis.url}, python=python(), **more)


@pytest.mark.parametrize("window", [1000, 4])
@pytest.mark.parametrize("body", [SYNC + EVERYTHING, ASYNC], ids=["sync", "async"])
def test_replies_replay_and_nothing_is_written(lab, redis, body, window):
    recording = record(lab, redis, body, range(1, 4 if window == 1000 else 40), "--window", window)
    assert recording.fixture.start == ("genesis" if window == 1000 else "snapshot")
    live = Client.from_url(redis.url)
    total = live.get("total")
    report = recording.check(outputs=18)
    assert live.get("total") == total and not report["blocked"]
    assert not [it for it in report["omissions"] if it["kind"] == "answer"]
    writes = {call.operation: call.effect for call in calls(recording.fixture, "redis")}
    assert writes["INCRBY"] and writes["HSET"] and not writes["GET"] and not writes["HGETALL"]


def test_changed_builds(lab, redis):
    Client.from_url(redis.url).mset({"price:tea": 3, "price:jam": 5, "price:default": 1})
    recording = record(lab, redis, SYNC + PRICES, ["tea", "default", "jam", "air"], boom=False)
    recording.check(outputs=9)

    def replay(*replacements):
        return recording.replay(recording.edited(*replacements))

    fixed = replay('{name}"))', '{name}") or r.get("price:default"))')
    assert fixed.verdict.word == "fixed"
    assert [line.partition(": ")[0] for line in borrowed(fixed)] == [
        f"the answer to {shape}" for shape in ("GET price:*", "SET seen:*", "INCRBY *")
    ]
    unknown = replay('{name}"))', '{name}") or r.get("price:other"))').as_json()
    assert unknown["verdict"] == "incomplete" and "price:other" in unknown["needed"]
    # What was read before a write says nothing about what is there after it.
    stale = replay('{name}"))', '{name}") or (r.set("price:default", 2) and r.get("price:default")))').as_json()
    assert stale["verdict"] == "incomplete" and "since the last write" in stale["needed"]
    other = replay('{name}"))', '{name}") or 0)', '{name}", price)', '{name}", price + 1)').as_json()
    assert (other["verdict"], other["difference"]["destination"]) == ("diverged", "redis SET")
    refused = replay('int(r.get(f"price:{name}"))', 'int(r.get(f"price:{name}") or 0) or None').as_json()
    assert (refused["verdict"], refused["failure"]["type"]) == ("new_failure", "DataError")


def test_an_outage_replays(lab, redis):
    body = """
import redis
r = redis.Redis.from_url(os.environ["REDIS"], retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0))
for n in events():
    out(r.incr("n"))
    if n == 2:
        r.shutdown(nosave=True)
"""
    assert record(lab, redis, body, [1, 2, 3]).check(outputs=4)["failure"]["type"] == "ConnectionError"


def test_large_values_reach_the_service_whole(lab, redis):
    body = f"""
for n in events():
    r.set("big", "x" * n * {limits.CALL_BODY_BYTES // 2})
    out(len(r.get("big")))
"""
    recording = record(lab, redis, SYNC + body, [1, 3])
    assert [int(it.value()) for it in lab.read(lab.out)] == [
        limits.CALL_BODY_BYTES // 2,
        3 * limits.CALL_BODY_BYTES // 2,
    ]
    report = recording.replay().as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("incomplete", 3)
    assert [it["subject"] for it in report["omissions"]] == ["a reply to GET"]
