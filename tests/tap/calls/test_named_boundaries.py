"""`kreplay run --boundary`, on a client that speaks to Redis over a socket of its own."""

import pytest
from support.dependencies import calls

from kreplay.tap.core import boundaries
from kreplay.tap.seams.calls.boundary.common import kind_by_name

CLIENT = r"""
import socket
class Refused(Exception):
    pass
class Client:
    def __init__(self, port, password):
        self._file = socket.create_connection(("127.0.0.1", port)).makefile("rwb")
    def _ask(self, line):
        self._file.write(line.encode() + b"\r\n")
        self._file.flush()
        if (reply := self._file.readline()).startswith(b"-"):
            raise Refused(reply.decode())
        return int(reply[1:])
    def add(self, key, amount=1):
        return self._ask(f"INCRBY {key} {amount}")
    def get_length(self, key):
        return self._ask(f"STRLEN {key}")
    async def get_later(self, key):
        return self._ask(f"STRLEN {key}")
    def ticks(self, key):
        while True:
            yield self.add(key)
    async def two_ticks(self, key):
        for _ in range(2):
            yield self.add(key)
    def counter(self, key):
        return Counter(self, key)
class Counter:
    def __init__(self, client, key):
        self._client, self._key = client, key
    def __enter__(self):
        return self
    def __exit__(self, *error):
        self._client = None
    def bump(self):
        return {"value": self._client.add(self._key)}
def peek(port):
    return Client(port, "").add("peeks")
"""
SERVICE = """
import asyncio, vendor
client = vendor.Client(PORT := int(os.environ["PORT"]), password="given-4f9a8b7c")
async def later():
    return await client.get_later("total"), [it async for it in client.two_ticks("async")]
for n in events():
    out(client.add("total", n), client.get_length(key="total"), vendor.peek(PORT), asyncio.run(later()))
    out([it for it, _ in zip(client.ticks("ticks"), range(2))])
    with client.counter("a") as first:
        out(first.bump(), client.counter("b").bump())
    try:
        client.add("total", "x")
    except vendor.Refused as error:
        out(str(error))
"""
OPTIONS = "--boundary", "vendor:Client.*", "--boundary", "vendor:Counter.*,vendor:peek=read"


@pytest.mark.parametrize("start", ["genesis", "snapshot"])
def test_named_methods_replay_with_no_flag(lab, redis, start):
    feed, window = (range(1, 13), 3) if start == "snapshot" else ([1, 2], 1000)
    building = {"env": {"PORT": str(redis.port)}, "files": {"vendor.py": CLIENT}}
    recording = lab.record(SERVICE, feed, "--window", window, *OPTIONS, **building)
    assert recording.fixture.start == start
    assert not recording.check(outputs=8)["blocked"]
    recorded = calls(recording.fixture, "boundary")
    writes = {call.operation: call.effect for call in recorded}
    assert writes["Client.add"] and not writes["Client.get_length"] and not writes["vendor.peek"]
    assert "given-4f9a8b7c" not in repr(recorded)

    def replay(*replacements):
        return recording.replay(recording.edited(*replacements, files=building["files"])).as_json()

    assert replay('key="total"', '"total"')["outputs"]["identical"] >= 8
    assert replay("first.bump(), client", 'client.counter("b").bump(), client')["difference"]
    assert "the attribute _key of a Counter" in replay("first.bump()", "first._key")["needed"]
    assert "did not read" in replay("range(2)", "range(3)")["needed"]


def test_an_instance_that_is_plain_data_is_no_handle(lab):
    model = """
        class Order:
            @classmethod
            def load(cls, number):
                order = cls()
                order.total = id(order) + number
                return order
    """
    body = "import model\nfor n in events(): out(vars(model.Order.load(n)))"
    lab.record(body, [1], "--boundary", "model:Order.load", files={"model.py": model}).check()


def test_a_method_of_a_class_in_c(lab):
    body = "import mmap\nmemory = mmap.mmap(-1, 8)\nfor n in events(): out(memory.write(b'ab'), memory.tell())"
    recording = lab.record(body, [1], "--boundary", "mmap:mmap.*")
    recording.check()
    assert [call.operation for call in calls(recording.fixture, "boundary")] == ["mmap.write", "mmap.tell"]


def test_a_name_that_matches_nothing_is_reported(lab):
    recording = lab.record("import csv\nfor n in events(): out(n)", [1], "--boundary", "csv:Reader.fetch")
    assert "--boundary csv:Reader.fetch matches no function or method" in recording.service.log


@pytest.mark.parametrize("text", ["ldap3.Connection.search", "a:b=delete", "__main__:f", "a:", "a:b:c"])
def test_a_malformed_boundary_is_refused(text):
    with pytest.raises(ValueError, match=r"write|name a module"):
        boundaries.parse(text)


def test_the_command_refuses_it_before_the_service_starts(lab):
    done = lab.kreplay("run", "--boundary", "ldap3.search", "--", "true")
    assert done.returncode == 2 and "package.module:Class.method" in done.stderr


def test_a_name_in_doubt_writes():
    reads, writes = ("GetObject", "BatchGetItem", "find_user", "list"), ("Getaway", "get_or_create", "CheckOut", "send")
    assert [kind_by_name(name) for name in reads + writes] == ["read"] * 4 + ["write"] * 4


def test_a_librarys_own_objects_replay_once_it_counts_as_a_package_of_the_service(lab):
    body = "import rich.color_triplet, rich.color\nfor n in events(): out(rich.color.parse_rgb_hex(f'00000{n}').hex)"
    recording = lab.record(body, [1], "--boundary", "rich.color:parse_rgb_hex", "--package", "rich")
    recording.check()
    assert len(calls(recording.fixture, "boundary")) == 1
