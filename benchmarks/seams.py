"""The CPU time that recording adds to one small call to each dependency, on loopback.

One recorded service makes the same calls with and without the tap's wrappers, in short alternating turns, so that a
busy machine slows both alike. It takes the wrappers out by putting the library's own functions back.
"""

from contextlib import closing

from support.dependencies import MariaDb, MongoDb, Postgres, Server, grpc_server, python, python_with_drivers
from support.servers import Minio, Redis

from benchmarks.rig import Figure, Figures, Sidecar, figure_of, laboratory

TARGET_MICROSECONDS = 50

COMMON = """
import asyncio, statistics
run = asyncio.new_event_loop().run_until_complete
BY_KEY, TABLE = "SELECT * FROM t WHERE id = ", "CREATE TEMPORARY TABLE t (id int PRIMARY KEY, name text, price float)"
ROW = "INSERT INTO t VALUES (7, 'name', 1.5)"
"""
# Each defines CALLS: a name → the call, and the classes in which the tap has wrapped methods.
HTTP_REDIS_AND_SQL = """
import _sqlite3, sqlite3, urllib.request
import aiohttp, httpx, psycopg, redis, requests, urllib3

URL = os.environ["URL"]
session, pool, client = requests.Session(), urllib3.PoolManager(), httpx.Client()
r = redis.Redis.from_url(os.environ["REDIS"])
r.set("key", "v" * 100)
pg = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
lite = {True: sqlite3.connect(":memory:"), False: _sqlite3.connect(":memory:")}
for db in (pg, *lite.values()):
    db.execute(TABLE), db.execute(ROW)

async def open_session():
    return aiohttp.ClientSession()

async def fetch():
    async with aio.get(URL) as response:
        await response.read()

aio = run(open_session())
CALLS = {
    "requests": (lambda: session.get(URL).content, [urllib3.HTTPConnectionPool]),
    "urllib3": (lambda: pool.request("GET", URL).data, [urllib3.HTTPConnectionPool]),
    "urllib": (lambda: urllib.request.urlopen(URL).read(), [urllib.request.AbstractHTTPHandler]),
    "httpx": (lambda: client.get(URL).content, [httpx.HTTPTransport]),
    "aiohttp": (lambda: run(fetch()), [
        aiohttp.BaseConnector, aiohttp.ClientRequest, aiohttp.ClientResponse, aiohttp.client_proto.ResponseHandler]),
    "redis GET": (lambda: r.get("key"), [redis.Redis]),
    "redis SET": (lambda: r.set("key", "v" * 100), [redis.Redis]),
    "psycopg SELECT": (lambda: pg.execute(BY_KEY + "%s", [7]).fetchall(), [psycopg.Cursor]),
    "sqlite3 SELECT": (lambda: lite[recorded].execute(BY_KEY + "?", [7]).fetchall(), []),
}
"""
DRIVERS = """
import asyncpg, boto3, botocore, grpc, psycopg2, pymongo, pymysql, vendor

def prepared(cursor):
    cursor.execute(TABLE), cursor.execute(ROW)
    return lambda: (cursor.execute(BY_KEY + "%s", [7]), cursor.fetchall())

def psycopg2_cursor(base):  # the tap's classes derive from the real ones
    db = psycopg2.extensions.connection.__mro__[base](os.environ["DATABASE_URL"])
    return db.cursor(cursor_factory=psycopg2.extensions.cursor.__mro__[base])

pg = {True: prepared(psycopg2_cursor(0)), False: prepared(psycopg2_cursor(1))}
mysql = prepared(pymysql.connect(host="127.0.0.1", port=int(os.environ["MYSQL_PORT"]), database="app").cursor())
apg = run(asyncpg.connect(os.environ["DATABASE_URL"]))
run(apg.execute(f"{TABLE}; {ROW}"))
items = pymongo.MongoClient(os.environ["MONGO_URL"]).app.items
items.insert_one({"_id": 7, "name": "name", "price": 1.5})
s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT"], region_name="us-east-1")
s3.put_object(Bucket="incidents", Key="key", Body=b"v" * 100)
get = grpc.insecure_channel(os.environ["GRPC_ADDRESS"]).unary_unary("/tiny.Things/Get")
named = vendor.Client()
CALLS = {
    "psycopg2 SELECT": (lambda: pg[recorded](), []),
    "PyMySQL SELECT": (mysql, [pymysql.cursors.Cursor]),
    "asyncpg SELECT": (lambda: run(apg.fetch(BY_KEY + "$1", 7)), [asyncpg.protocol.Protocol]),
    "pymongo find_one": (lambda: items.find_one({"_id": 7}), [type(items), type(items.find())]),
    "boto3 get_object": (lambda: s3.get_object(Bucket="incidents", Key="key")["Body"].read(), [
        botocore.client.BaseClient, botocore.awsrequest.HTTPConnectionPool]),
    "gRPC unary": (lambda: get(b"key"), [type(get)]),
    "--boundary": (lambda: named.get("key"), [vendor.Client]),
}
"""
VENDOR = "class Client:\n    def get(self, key):\n        return {'name': 'name', 'price': 1.5}"
MEASURE = """
def cpu_microseconds():  # a clock that the tap does not record
    return time.clock_gettime_ns(time.CLOCK_THREAD_CPUTIME_ID) / 1000

def unwrapped(function):
    while "/tap/" in getattr(getattr(function, "__code__", None), "co_filename", ""):
        function = function.__wrapped__
    return function

next(events())
medians = {}
for name, (call, classes) in CALLS.items():
    methods = [(cls, *item) for cls in classes for item in vars(cls).items() if unwrapped(item[1]) is not item[1]]
    turns = {False: [], True: []}
    for turn in range(100):
        recorded = bool(turn % 2)
        for cls, method, wrapper in methods:
            setattr(cls, method, wrapper if recorded else unwrapped(wrapper))
        times = []
        for _ in range(15):
            began = cpu_microseconds()
            call()
            times.append(cpu_microseconds() - began)
        turns[recorded].append(statistics.median(times))
        consumer.poll(0)
    # Each turn is compared with the one just before it, since the machine's speed drifts.
    added = [with_tap - bare for bare, with_tap in zip(turns[False], turns[True])]
    medians[name] = statistics.median(turns[False]), statistics.median(added)
print("figure", json.dumps(medians), flush=True)
os._exit(0)
"""


def _measure(lab, body: str, interpreter: str, env: dict[str, str]) -> Figures:
    Sidecar(lab)
    lab.feed([1], boom=False)
    build = lab.build(COMMON + body + MEASURE, files={"vendor.py": VENDOR}, python=interpreter)
    for name, (bare, added) in figure_of(lab.run(build, "--boundary", "vendor:Client.get", env=env)).items():
        measured, target = f"{added:.0f} µs, to {bare:.0f} µs", f"under {TARGET_MICROSECONDS} µs"
        yield Figure(f"CPU time added to a call: {name}", measured, target, added < TARGET_MICROSECONDS)


def seams() -> Figures:
    with closing(Postgres()) as postgres:
        with laboratory() as lab:
            env = {"URL": f"{Server(lab).url}/rates?from=USD", "REDIS": Redis(lab).url, "DATABASE_URL": postgres.url}
            yield from _measure(lab, HTTP_REDIS_AND_SQL, python(), env)
        with laboratory() as lab, closing(MariaDb()) as mariadb, closing(MongoDb()) as mongodb:
            env = {"DATABASE_URL": postgres.url, "MYSQL_PORT": str(mariadb.port), "MONGO_URL": mongodb.url}
            env |= {"GRPC_ADDRESS": grpc_server(lab), **Minio(lab).env}
            yield from _measure(lab, DRIVERS, python_with_drivers(), env)


BENCHMARKS = (seams,)
