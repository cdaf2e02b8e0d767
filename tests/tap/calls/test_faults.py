"""A fault at any point inside a dependency seam leaves the service's calls and their results as they are bare."""

import pytest
from support.dependencies import Server, python
from support.faults import assert_unharmed

# Each `work` returns what the service saw, and how many requests the server has had since the last one.
HTTP = """
import asyncio, gzip
URL = os.environ["URL"]
def summary(bodies):
    answers = [json.loads(gzip.decompress(body) if body[:1] == b"\\x1f" else body) for body in bodies]
    return [(answer["number"] - answers[0]["number"], answer["sent"]) for answer in answers]
PATHS = "/plain", "/gzip", "/until-close", "/plain"
"""
CLIENTS = {
    "urllib": """
import urllib.request
def work():
    bodies = [urllib.request.urlopen(URL + path, b"body").read() for path in PATHS]
    with urllib.request.urlopen(URL + "/large/100") as partly:
        start = partly.readline(3), partly.read1(2), partly.readinto(bytearray(2))
    try:
        urllib.request.urlopen(URL + "/hang-up")
    except OSError as error:
        return summary(bodies), start, type(error)
""",
    "urllib3": """
import requests, urllib3
def work():
    bodies = [requests.post(URL + path, b"body").content for path in PATHS]
    bodies.append(urllib3.PoolManager().request("GET", URL + "/plain").data)
    try:
        requests.get(URL + "/short")
    except requests.RequestException as error:
        return summary(bodies), type(error)
""",
    "httpx": """
import httpx
client, loop, other = httpx.Client(), asyncio.new_event_loop(), httpx.AsyncClient()
async def post(path):
    return (await other.post(URL + path, content=b"body")).content
def work():
    bodies = [client.post(URL + path, content=b"body").content for path in PATHS]
    bodies += [loop.run_until_complete(post(path)) for path in PATHS]
    errors = []
    for failing in (lambda: client.get(URL + "/hang-up"), lambda: loop.run_until_complete(post("/hang-up"))):
        try:
            failing()
        except httpx.TransportError as error:
            errors.append(type(error))
    return summary(bodies), errors
""",
    "aiohttp": """
import aiohttp
async def requests():
    async with aiohttp.ClientSession() as session:
        bodies = [await (await session.post(URL + path, data=b"body")).read() for path in (*PATHS, "/chunked")]
        try:
            await session.post(URL + "/hang-up")
        except aiohttp.ClientError as error:
            return summary(bodies), type(error)
loop = asyncio.new_event_loop()
def work():
    return loop.run_until_complete(requests())
""",
}
REDIS = """
import asyncio, redis, redis.asyncio
r, loop = redis.Redis.from_url(os.environ["REDIS"]), asyncio.new_event_loop()
other = redis.asyncio.from_url(os.environ["REDIS"])
async def more():
    return await other.incr("n"), await other.pipeline().incr("n").hgetall("h").execute()
def work():
    r.flushall()
    with r.lock("turn"):
        seen = r.incr("n"), r.hset("h", "k", b"\\xff"), r.pipeline().incr("n").get("n").execute()
    try:
        r.incr("h")
    except redis.ResponseError as error:
        return seen, str(error), loop.run_until_complete(more()), r.get("n")
"""
SQLITE = """
import sqlite3
def work():
    db = sqlite3.connect(":memory:")
    db.row_factory = lambda cursor, row: list(row)
    db.executescript("PRAGMA foreign_keys = 1; CREATE TABLE t (n UNIQUE, b)")
    with db:
        db.executemany("INSERT INTO t VALUES (?, ?)", ((n, b"x") for n in range(3)))
        first = db.execute("UPDATE t SET n = n + 10 RETURNING n").fetchone()
    try:
        db.execute("INSERT INTO t VALUES (:n, 0)", {"n": 10})
    except sqlite3.IntegrityError as error:
        db.rollback()
        return first, str(error), list(db.execute("SELECT * FROM t")), db.execute("PRAGMA foreign_keys").fetchall()
"""
PSYCOPG = """
import asyncio, psycopg, sqlalchemy
URL, loop = os.environ["DATABASE_URL"], asyncio.new_event_loop()
engine = sqlalchemy.create_engine(URL.replace("postgresql", "postgresql+psycopg"), pool_pre_ping=True)
async def more():
    async with await psycopg.AsyncConnection.connect(URL) as db, db.cursor() as cursor:
        await cursor.execute("CREATE TEMP TABLE t (n int)")
        await cursor.executemany("INSERT INTO t VALUES (%s)", [[1], [2]])
        return await (await cursor.execute("SELECT * FROM t")).fetchall()
def work():
    with psycopg.connect(URL) as db, engine.connect():
        db.execute("CREATE TEMP TABLE t (n int UNIQUE, at timestamptz)")
        db.cursor().executemany("INSERT INTO t VALUES (%s, '2020-01-01')", ([n] for n in range(3)))
        db.commit()
        try:
            db.execute("INSERT INTO t VALUES (%s)", [1])
        except psycopg.IntegrityError as error:
            db.rollback()
            return str(error), db.execute("SELECT * FROM t").fetchall(), loop.run_until_complete(more())
"""


def check(lab, body, files, env=None):
    reaches = [f"seams/calls/{file}" for file in files]
    assert_unharmed(lab, body, reaches, env=env, within="seams/calls/", python=python())


@pytest.mark.parametrize("client", CLIENTS)
def test_http(lab, client):
    reaches = [f"http/record/{name}.py" for name in (client, "exchange")]
    check(lab, HTTP + CLIENTS[client], reaches, env={"URL": Server(lab).url})


def test_redis(lab, redis):
    check(lab, REDIS, ["redis/common.py"], env={"REDIS": redis.url})


def test_sqlite(lab):
    check(lab, SQLITE, ["sql/sqlite/record.py", "sql/common.py"])


def test_psycopg(lab, postgres):
    reaches = ["sql/psycopg/record.py", "sql/pools.py"]
    check(lab, PSYCOPG, reaches, env={"DATABASE_URL": postgres.url})
