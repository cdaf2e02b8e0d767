"""A fault at any point inside a dependency seam leaves the service's calls and their results as they are bare."""

import pytest
from support.dependencies import Server, grpc_server, python, python_with_drivers
from support.faults import assert_unharmed
from support.servers import Minio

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


def check(lab, body, files, env=None, interpreter=python):
    reaches = [f"seams/calls/{file}" for file in files]
    assert_unharmed(lab, body, reaches, env=env, within="seams/calls/", python=interpreter())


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


PSYCOPG2 = """
import io, psycopg2, psycopg2.extras
def work():
    db = psycopg2.connect(os.environ["URL"])
    with db, db.cursor(cursor_factory=psycopg2.extras.DictCursor) as cursor:
        cursor.execute("CREATE TEMP TABLE t (n int UNIQUE)")
        cursor.executemany("INSERT INTO t VALUES (%s)", ([n] for n in range(2)))
        cursor.copy_from(io.StringIO("7"), "t")
        cursor.execute("SELECT * FROM t")
        with db.cursor("named") as named:
            named.execute("SELECT * FROM t")
            rows = cursor.fetchall(), named.fetchone(), list(named)
    try:
        db.cursor().execute("INSERT INTO t VALUES (7)")
    except psycopg2.IntegrityError as error:
        return rows, error.pgcode, db.close()
"""
PYMYSQL = """
import pymysql
def work():
    with pymysql.connect(host="127.0.0.1", port=int(os.environ["PORT"]), database="app") as db:
        cursor, unbuffered = db.cursor(), db.cursor(pymysql.cursors.SSCursor)
        cursor.execute("CREATE TEMPORARY TABLE t (n int UNIQUE) ENGINE=MEMORY")
        cursor.executemany("INSERT INTO t VALUES (%s)", [[1], [2]])
        db.commit(), db.ping(False), cursor.execute("SELECT * FROM t"), unbuffered.execute("SELECT * FROM t")
        rows = cursor.fetchall(), unbuffered.fetchall()
        try:
            cursor.execute("INSERT INTO t VALUES (1)")
        except pymysql.IntegrityError as error:
            return rows, error.args
"""
ASYNCPG = """
import asyncio, asyncpg
async def statements():
    db = await asyncpg.connect(os.environ["URL"], ssl=False)
    async with db.transaction():
        await db.execute("CREATE TEMP TABLE t (n int UNIQUE)")
        await db.executemany("INSERT INTO t VALUES ($1)", ([n] for n in range(2)))
        await db.copy_records_to_table("t", records=[(7,)])
        rows = await db.fetch("SELECT * FROM t"), [row async for row in db.cursor("SELECT * FROM t", prefetch=2)]
    try:
        await db.execute("INSERT INTO t VALUES ($1)", 7)
    except asyncpg.UniqueViolationError as error:
        return rows, str(error), await db.close()
loop = asyncio.new_event_loop()
def work():
    return loop.run_until_complete(statements())
"""
MONGODB = """
import asyncio, pymongo
items, loop = pymongo.MongoClient(os.environ["URL"], w=1).faults.items, asyncio.new_event_loop()
other = pymongo.AsyncMongoClient(os.environ["URL"]).faults.items
def work():
    items.delete_many({})
    items.insert_many([{"n": n} for n in range(3)])
    found = list(items.find({}, {"_id": 0}).batch_size(2)), loop.run_until_complete(other.count_documents({}))
    try:
        items.update_one({}, {"$inc": {"n": "x"}})
    except pymongo.errors.WriteError as error:
        return found, error.code
"""
AWS = """
import boto3
s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT"], region_name="us-east-1")
def work():
    s3.put_object(Bucket="incidents", Key="k", Body=b"abcdef")
    body = s3.get_object(Bucket="incidents", Key="k")["Body"]
    try:
        s3.get_object(Bucket="incidents", Key="missing")
    except s3.exceptions.NoSuchKey:
        return body.read(2), body.read(), body.close()
"""
GRPC = """
import asyncio, grpc
def stubs(channel):
    return channel.unary_unary("/tiny.Things/Get", str.encode, json.loads), channel.unary_stream("/tiny.Things/Watch")
async def open_channel():
    return stubs(grpc.aio.insecure_channel(os.environ["ADDRESS"]))
loop = asyncio.new_event_loop()
get, watch = stubs(grpc.insecure_channel(os.environ["ADDRESS"]))
aio_get, aio_watch = loop.run_until_complete(open_channel())
async def more():
    return [(await aio_get("a"))["number"], *[int(it) async for it in aio_watch(b"all")]]
def work():
    numbers = [get("a")["number"], get.future("b").result()["number"], *map(int, watch(b"all"))]
    numbers += loop.run_until_complete(more())
    try:
        get("missing")
    except grpc.RpcError as error:
        return [number - numbers[0] for number in numbers], error.code()
"""
NAMED = """
import asyncio, vendor
loop = asyncio.new_event_loop()
async def more(client):
    return await client.add_later(), [it async for it in client.later_items()]
def work():
    client = vendor.Client()
    return client.add(1), list(client.items()), loop.run_until_complete(more(client.child("a"))), client.calls
"""
VENDOR = """
class Client:
    calls = 0
    def add(self, amount):
        self.calls += amount
        return self.calls
    def child(self, name):
        return Client()
    def items(self):
        yield self.add(1)
    async def add_later(self):
        return self.add(1)
    async def later_items(self):
        yield self.add(1)
"""


@pytest.mark.parametrize(
    ("body", "server", "reached"),
    [
        (PSYCOPG2, "postgres", "sql/psycopg2/record.py"),
        (PYMYSQL, "mariadb", "sql/pymysql/record.py"),
        (ASYNCPG, "postgres", "sql/asyncpg/record.py"),
        (MONGODB, "mongodb", "mongodb/common.py"),
    ],
    ids=["psycopg2", "pymysql", "asyncpg", "pymongo"],
)
def test_database_drivers(lab, request, body, server, reached):
    server = request.getfixturevalue(server)
    check(lab, body, [reached], {"URL": server.url, "PORT": str(server.port)}, python_with_drivers)


def test_boto3(lab):
    check(lab, AWS, ["aws/record.py", "aws/common.py"], Minio(lab).env, python_with_drivers)


def test_grpc(lab):
    check(lab, GRPC, ["grpc/record.py"], {"ADDRESS": grpc_server(lab)}, python_with_drivers)


def test_named_boundaries(lab):
    body = f"open('vendor.py', 'w').write({VENDOR!r})" + NAMED
    check(lab, body, ["functions/recording.py", "functions/common.py"], {"KREPLAY_BOUNDARY": "vendor:Client.*"})
