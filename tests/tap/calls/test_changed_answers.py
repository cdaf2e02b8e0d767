"""Variants change answers. Each changed answer is replayed, and reaches the service as its library would give it."""

import json
import sqlite3
from dataclasses import replace

import pytest
from msgspec import structs
from redis import Redis as Client
from support.dependencies import Server, grpc_server, python, python_with_drivers
from support.servers import Minio

from kreplay.formats.calls import changed_answers, content_of, with_content
from kreplay.model.fixture import Step
from kreplay.model.records import Call
from kreplay.replay.host_client import HostClient

TELLS = """
for n in events():
    try:
        out(repr(ask()))
    except Exception as error:
        out(type(error).__name__)
"""
HTTP = {
    "requests": """
import requests
def ask():
    response = requests.get(os.environ["URL"] + "/gzip")
    return response.status_code, response.text
""",
    "urllib": """
import urllib.request
def ask():
    response = urllib.request.urlopen(os.environ["URL"] + "/chunked")
    return response.status, response.read().decode()
""",
    "httpx": """
import httpx
def ask():
    response = httpx.get(os.environ["URL"], verify=False)
    return response.status_code, response.text
""",
    "aiohttp": """
import aiohttp, asyncio
async def fetch():
    async with aiohttp.request("GET", os.environ["URL"] + "/until-close") as response:
        return response.status, await response.text()
def ask(): return asyncio.run(fetch())
""",
}
NO_ANSWER = {
    "requests": ("ReadTimeout", "ConnectionError", "ConnectionError"),
    "urllib": ("TimeoutError", "URLError", "RemoteDisconnected"),
    "httpx": ("ReadTimeout", "ConnectError", "RemoteProtocolError"),
    "aiohttp": ("TimeoutError", "ClientConnectorError", "ServerDisconnectedError"),
}
SQL = {
    "sqlite3": 'import sqlite3\ndb = sqlite3.connect(":memory:")',
    "psycopg": 'import psycopg\ndb = psycopg.connect(os.environ["DATABASE_URL"])',
}


class Trial:
    """One recorded call, and what the service tells of each answer that is put in its place."""

    def __init__(self, lab, body, interpreter=python, **env):
        recording = lab.record(body + TELLS, [1], env=env, python=interpreter())
        self._fixture, self._host = recording.fixture, lab.enter_context(HostClient(recording.fixture, recording.build))
        self._step = next(step for step in self._fixture.steps if step.messages)
        (self.call,) = [
            it for it in self._step.records if isinstance(it, Call) and it.seam not in ("file", "environment")
        ]

    def told(self, call):
        records = tuple(call if it is self.call else it for it in self._step.records)
        steps = tuple(Step(it.opener, records) if it is self._step else it for it in self._fixture.steps)
        trace = self._host.play(replace(self._fixture, steps=steps))
        assert trace.incomplete is None
        return json.loads(trace.effects[-1].value)

    def all(self, subject):
        """Words → what the service was told, and whether the dependency failed outright."""
        changes = changed_answers(self.call, [])
        return {it.words.split(f"{subject} ", 1)[1]: (self.told(it.call), it.outright) for it in changes}

    def told_with(self, **fields):
        changed = with_content(self.call, json.dumps(json.loads(content_of(self.call)) | fields).encode())
        return None if changed == self.call else self.told(changed)


@pytest.mark.parametrize("client", HTTP)
def test_http(lab, client):
    trial = Trial(lab, HTTP[client], URL=Server(lab).url)
    told = trial.all(json.loads(trial.call.request_json)["url"])
    assert told["answers 200 with {}"] == ("(200, '{}')", False)
    assert told["answers 200 with an empty body"] == ("(200, '')", False)
    assert told["answers 200 with half of its body"] == ("(200, '{\"number\": 0')", False)
    assert told["answers 204, with no body"] == ("(204, '')", False)
    for status, outright in ((404, False), (503, True)):
        text, failed = told[f"answers {status}"]
        assert text.startswith("HTTPError" if client == "urllib" else f"({status}, ") and failed == outright
    silences = [told[words] for words in ("times out", "finds nobody listening", "is cut off")]
    assert silences == [(name, True) for name in NO_ANSWER[client]]


def test_an_error_is_worded_as_the_server_words_its_errors():
    answer = {"status": 404, "headers": [["Content-Type", "application/problem+json"]]}
    call = Call("http", "GET", '{"url":"http://rates/v1"}', json.dumps(answer), received=b'{"title": "No"}')
    first = next(changed_answers(call, []))
    assert (first.words, first.call.received) == ("http://rates/v1 answers 400", call.received)
    assert not list(changed_answers(structs.replace(call, lasting=True), []))


def test_redis(lab, redis):
    Client.from_url(redis.url).hset("user", mapping={"name": "Ada", "age": 36})
    body = 'import redis\nr = redis.Redis.from_url(os.environ["REDIS"])\ndef ask(): return r.hgetall("user")'
    trial = Trial(lab, body, REDIS=redis.url)
    assert trial.all("user") == {
        "is missing": ("{}", False),
        "times out": ("TimeoutError", True),
        "loses its connection": ("ConnectionError", True),
    }
    assert trial.told_with(age="") == "{b'name': b'Ada', b'age': b''}"
    assert trial.told_with(age=None) is None


def test_a_redis_value():
    call = Call("redis", "GET", '["cart"]', '"text"', received=b'{"items": []}')
    changed = [(it.call.answer_json, it.call.received) for it in changed_answers(call, []) if not it.outright]
    assert changed == [("null", None), ('"text"', b""), ('"text"', b'{"item')]


@pytest.mark.parametrize("name", SQL)
def test_sql(lab, request, name):
    query = "SELECT * FROM (SELECT 7 AS id, 'a' AS b, 3 AS n) t"
    url = request.getfixturevalue("postgres").url if name == "psycopg" else ""
    trial = Trial(lab, f"{SQL[name]}\ndef ask(): return db.execute({query!r}).fetchall()", DATABASE_URL=url)
    outages = {"times out": ("QueryCanceled", True), "loses its connection": ("OperationalError", True)}
    assert trial.all(query) == {
        "finds no rows": ("[]", False),
        "has a null b": ("[(7, None, 3)]", False),
        "has a null n": ("[(7, 'a', None)]", False),
        **(outages if url else {"finds the database locked": ("OperationalError", True)}),
    }
    assert trial.told_with(b="", n=-1) == "[(7, '', -1)]"
    assert trial.told_with(n="text") is trial.told_with(n=2**70) is trial.told_with(b=[]) is None


def test_diff_finds_the_column_that_a_fix_forgot(lab):
    with sqlite3.connect(lab.folder / "shop.db") as db:
        db.execute("CREATE TABLE products (id, price, tax)")
        db.executemany("INSERT INTO products VALUES (?, ?, ?)", [(n, n if n < 9 else None, n % 3) for n in range(10)])
    body = """
import sqlite3
db = sqlite3.connect(os.environ["FILE"])
for sale in events():
    row = db.execute("SELECT price, tax FROM products WHERE id = 0 + ?", [str(sale.get("product"))]).fetchone()
    out(sale, row[0] + row[1])
"""
    feed = [{"product": n, "till": f"till-{n % 2}"} for n in range(10)]
    recording = lab.record(body, feed, boom=False, env={"FILE": str(lab.folder / "shop.db")})

    def diff(guard):
        new = recording.edited("    out(sale,", f"    if {guard}: continue\n    out(sale,")
        builds = "--old", recording.build.folder, "--new", new.folder, "--budget", 120
        return lab.ask("diff", recording.fixture.id, "--store", lab.folder / "store", *builds)[1]

    assert diff("row is None or None in row")["verdict"] == "fixed"
    narrow = diff("row is None or row[0] is None")
    assert narrow["verdict"] == "variant_failed" and "tax" in narrow["variants"]["failed"][0]["change"]


DRIVERS = {
    "psycopg2": """
import psycopg2
cursor = psycopg2.connect(os.environ["URL"]).cursor()
def ask(): return cursor.execute(QUERY) or cursor.fetchall()
""",
    "pymysql": """
import pymysql
cursor = pymysql.connect(host="127.0.0.1", port=int(os.environ["PORT"])).cursor()
def ask(): return cursor.execute(QUERY) * [] or list(cursor.fetchall())
""",
    "asyncpg": """
import asyncio, asyncpg
run = asyncio.new_event_loop().run_until_complete
db = run(asyncpg.connect(os.environ["URL"]))
def ask(): return [tuple(row) for row in run(db.fetch(QUERY))]
""",
}
OUTAGES = {
    "psycopg2": ("QueryCanceled", "OperationalError"),
    "pymysql": ("OperationalError", "OperationalError"),
    "asyncpg": ("QueryCanceledError", "ConnectionDoesNotExistError"),
}


@pytest.mark.parametrize("name", DRIVERS)
def test_other_sql_drivers(lab, request, name):
    server, query = (
        request.getfixturevalue("mariadb" if name == "pymysql" else "postgres"),
        "SELECT * FROM (SELECT 1.5 AS d) t",
    )
    trial = Trial(lab, f"QUERY = {query!r}" + DRIVERS[name], python_with_drivers, URL=server.url, PORT=str(server.port))
    assert trial.all(query) == {
        "finds no rows": ("[]", False),
        "has a null d": ("[(None,)]", False),
        "times out": (OUTAGES[name][0], True),
        "loses its connection": (OUTAGES[name][1], True),
    }
    assert (trial.told_with(d=-2), trial.told_with(d="x")) == ("[(Decimal('-2'),)]", None)


def test_mongodb(lab, mongodb):
    body = """
import bson, pymongo
items = pymongo.MongoClient(os.environ["URL"]).varied.items
items.insert_one({"_id": 1, "name": "Ada", "big": bson.Int64(1), "owner": bson.ObjectId(b"x" * 12)})
def ask(): return items.find_one() or "none"
"""
    trial = Trial(lab, body, python_with_drivers, URL=mongodb.url)
    assert trial.all("varied.items") == {
        "finds nothing": ("'none'", False),
        "times out": ("NetworkTimeout", True),
        "loses its connection": ("AutoReconnect", True),
    }
    assert trial.told_with(name="", big=0, owner=None) == "{'_id': 1, 'name': '', 'big': 0, 'owner': None}"
    assert trial.told_with(owner="no id") is None


def test_s3(lab):
    body = """
import boto3
s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT"], region_name="us-east-1")
s3.put_object(Bucket="incidents", Key="rates", Body=b'{"a": 1}')
def ask(): return s3.get_object(Bucket="incidents", Key="rates")["Body"].read()
"""
    trial = Trial(lab, body, python_with_drivers, **Minio(lab).env)
    told = trial.all("rates")
    assert told["is missing"] == ("NoSuchKey", False) and told["is empty"] == ("b''", False)
    assert told["is throttled"] == ("ClientError", True)
    assert told["cannot be reached"] == ("EndpointConnectionError", True)
    assert trial.told_with(a=None) == repr(b'{"a": null}')


def test_a_dynamodb_item_is_varied_as_plain_fields():
    answer = {"status": 200, "response": {"Item": {"left": {"N": "2"}, "tags": {"SS": ["a"]}}}}
    call = Call("aws", "dynamodb.GetItem", '{"TableName":"stock"}', json.dumps(answer))
    assert json.loads(content_of(call)) == {"left": 2, "tags": ["a"]}
    changed = json.loads(with_content(call, b'{"left": null, "tags": ["a"]}').answer_json)
    assert changed["response"] == {"Item": {"left": {"NULL": True}, "tags": {"SS": ["a"]}}}
    assert json.loads(next(changed_answers(call, [])).call.answer_json)["response"] == {}


def test_grpc(lab):
    body = """
import grpc
get = grpc.insecure_channel(os.environ["ADDRESS"]).unary_unary("/tiny.Things/Get", None, json.loads)
def ask():
    try:
        return get(b"a")
    except grpc.RpcError as error:
        return error.code().name
"""
    trial = Trial(lab, body, python_with_drivers, ADDRESS=grpc_server(lab))
    told = trial.all("the status is")
    assert (told["NOT_FOUND"], told["UNAVAILABLE"]) == (("'NOT_FOUND'", False), ("'UNAVAILABLE'", True))
    assert trial.told_with(number=None) == "{'number': None}"
