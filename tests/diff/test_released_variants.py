"""Users keep variant numbers and descriptions in commands and settings, so those of release 0.1.0 must not change.

The golden file was written by that release, from these windows.
"""

import gzip
import hashlib
import itertools
import json

import msgspec
import pytest
from support.samples import GOLDEN, fixture_of, message

from kreplay.diff.variants import variants_of
from kreplay.formats.known import Formats
from kreplay.model.records import Call, Read

AVRO = {"type": "record", "name": "R", "fields": [{"name": "n", "type": ["null", "int", "string"]}]}
# message M { int32 count = 1; string name = 2; }
DESCRIPTOR = "CgdtLnByb3RvIiAKAU0SDQoFY291bnQYASABKAUSDAoEbmFtZRgCIAEoCWIGcHJvdG8z"


def order(n):
    price = None if n == 20 else 10 + n
    return {"id": f"o-{n % 17}", "kind": ["buy", "sell"][n % 2], "price": price, "to": {"city": f"T{n}", "tags": ["a"]}}


def registered(schema, kind):
    body = json.dumps({"schema": schema, "schemaType": kind}).encode()
    return [Call("http", "GET", '{"url":"http://registry/schemas/ids/7"}', "{}", lasting=True, received=body)]


WORLD = [
    Read("time", "s.py:f#1", 1_700_000_020.0),
    Read("random", "s.py:f#2", 0.5),
    Call("http", "GET", '{"url":"http://rates/"}', '{"status":200}', received=b'{"rate": null}'),
]
WINDOWS = {
    "JSON": (order, WORLD),
    "deep JSON": (lambda n: b'{"a":' * (70 if n == 20 else 2) + b"%d" % n + b"}" * (70 if n == 20 else 2), []),
    "columns": (lambda n: b"o-%d;%s;7" % (n, b"" if n == 20 else b"ok"), []),
    "MessagePack": (lambda n: msgspec.msgpack.encode(order(n)), []),
    # Stored blocks are the same bytes under every zlib.
    "gzip": (lambda n: b"\x1f\x8b\x08" + bytes(7) + gzip.compress(json.dumps(order(n)).encode(), 0)[10:], []),
    "Avro": (
        lambda n: b"\0\0\0\0\7" + (b"\0" if n == 20 else bytes([2, 2 * n])),
        registered(json.dumps(AVRO), "AVRO"),
    ),
    "Protobuf": (lambda n: b"\0\0\0\0\7\0\x08%c\x12\x02a%d" % (20 - n, n % 3), registered(DESCRIPTOR, "PROTOBUF")),
}


def described(name):
    """Each variant's description, with a digest of its window."""
    value, records = WINDOWS[name]
    fixture = fixture_of([message(value(n), n, b"k%d" % (n % 17), {"tenant": b"t"}) for n in range(21)], records)
    for variant in variants_of(fixture, Formats(fixture)):
        content = msgspec.json.encode([(step.opener, step.records) for step in variant.fixture.steps])
        yield f"{hashlib.sha256(content).hexdigest()[:8]} {variant.change}"


@pytest.mark.parametrize("name", WINDOWS)
def test_each_released_number_means_the_same_change(name):
    released = json.loads((GOLDEN / "variants.json").read_text())[name]
    assert list(itertools.islice(described(name), len(released))) == released
