"""Payload formats decode to data, and encode changed data back."""

import io
import json
import struct

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of

from kreplay.formats.known import Formats
from kreplay.formats.protobuf import _Message
from kreplay.model import limits
from kreplay.model.errors import UsageError

SCHEMA = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID", "LOST"]}},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "lines", "type": {"type": "array", "items": ["null", "State"]}},
    ],
}
ORDER = {"state": "NEW", "day": 20_000, "lines": ["PAID"]}
PLAIN = Formats(fixture_of([1]))


def avro(record):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, SCHEMA, record)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("prefix", "headers"),
    [(b"", {}), (b"\0\0\0\0\7", {}), (b"\1" + bytes(16), {}), (b"", {"__value_schema_id": b"\1" + bytes(16)})],
)
def test_avro_with_a_schema_file_as_windows_saves_it(tmp_path, prefix, headers):
    file = tmp_path / "order.avsc"
    file.write_bytes(json.dumps(SCHEMA, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    decoded = Formats(fixture_of([1]), [file]).decode(prefix + avro(ORDER), headers)
    assert (decoded.format, decoded.data) == ("Avro", ORDER)
    assert decoded.encode({**ORDER, "state": "LOST"}) == prefix + avro({**ORDER, "state": "LOST"})
    assert decoded.choices(("lines", 0)) == ["NEW", "PAID", "LOST", None]
    with pytest.raises(Exception, match="state"):
        decoded.encode({**ORDER, "state": None})


def test_inspect_decodes_avro_with_the_file_that_the_run_read_or_a_named_one(lab):
    recording = lab.record(
        'open("order.avsc").read()\nfor _ in messages(): pass', [avro(ORDER)], files={"order.avsc": json.dumps(SCHEMA)}
    )
    uri, folder = lab.incidents()[0]["uri"], recording.build.folder
    assert '"PAID"' not in lab.kreplay("inspect", uri).stdout
    assert '"PAID"' in lab.kreplay("inspect", uri, cwd=folder).stdout
    records = lab.ask("inspect", uri, "--schema", folder / "order.avsc")[1]["records"]
    assert ORDER in [message["value"].get("json") for it in records for message in it.get("messages", ())]


def test_a_named_schema_must_be_one_and_a_found_one_need_not(tmp_path):
    (tmp_path / "bad.avsc").write_text("{")
    assert Formats(fixture_of([1]), found=[tmp_path / "bad.avsc"]).decode(b"1", {}).data == 1
    with pytest.raises(UsageError, match=r"bad\.avsc is not an Avro schema"):
        Formats(fixture_of([1]), named=[tmp_path / "bad.avsc"])


@pytest.mark.parametrize("prefix", [b"", b"\0\0\0\0\7\0", b"\0\0\0\0\7\4\2\0"])
def test_protobuf(prefix):
    body = (
        b"\x08\x96\x01" + b"\x12\x03abc" + b"\x1a\x02\x08\x05" + b"\x21" + struct.pack("<d", 1.5) + b"\x28\x01\x28\x02"
    )
    decoded = PLAIN.decode(prefix + body, {})
    assert decoded.data == {
        "field 1": 150,
        "field 2": "abc",
        "field 3": {"field 1": 5},
        "field 4": 1.5,
        "field 5": [1, 2],
    }
    assert decoded.encode({"field 1": -1, "field 2": None}) == prefix + b"\x08" + b"\xff" * 9 + b"\x01"


fields = st.recursive(
    st.integers(-(2**63), 2**63 - 1) | st.text("abc é", max_size=5) | st.floats(allow_nan=False),
    lambda inner: st.dictionaries(st.integers(1, 300).map("field {}".format), inner, min_size=1, max_size=3),
).filter(lambda it: isinstance(it, dict))


@given(fields)
def test_protobuf_bytes_survive_reading_and_writing(data):
    encoded, message = _Message().write(data), _Message()
    assert message.write(message.read(encoded)) == encoded


@pytest.mark.parametrize(
    ("payload", "kind", "data"),
    [
        (b'{"a":{"b":[1,null]}}', "JSON", {"a": {"b": [1, None]}}),
        (b'{"a": "caf\xe9"}', "JSON", {"a": "caf\udce9"}),
        (b"7;ok;\n", "text", {"column 1": "7", "column 2": "ok", "column 3": ""}),
        (b"level=info ms=12", "text", {"level": "info", "ms": "12"}),
        (b"word", "bytes", "word"),
        (b'{"a": 1', "bytes", '{"a": 1'),
        (b"\xff\xfe", "bytes", "\udcff\udcfe"),
    ],
)
def test_text_formats_give_back_the_very_bytes(payload, kind, data):
    decoded = PLAIN.decode(payload, {})
    assert (decoded.format, decoded.data, decoded.encode(data)) == (kind, data, payload)


@given(st.binary(max_size=60))
def test_any_bytes_decode_to_something_that_encodes(payload):
    decoded = PLAIN.decode(payload, {})
    assert repr(PLAIN.decode(decoded.encode(decoded.data), {}).data) == repr(decoded.data)


@pytest.mark.parametrize(
    "payload", [b"[" * 70 + b"]" * 70, b"[" * 100_000, b'"' + b"x" * limits.DECODED_PAYLOAD_BYTES + b'"'], ids=len
)
def test_past_the_limits_a_payload_is_opaque(payload):
    assert PLAIN.decode(payload, {}).format == "bytes"


def test_a_plug_in_comes_first(tmp_path, monkeypatch):
    (tmp_path / "upper-1.dist-info").mkdir()
    (tmp_path / "upper-1.dist-info" / "METADATA").write_text("Name: upper\nVersion: 1")
    (tmp_path / "upper-1.dist-info" / "entry_points.txt").write_text("[kreplay.formats]\nupper = upper_format:Upper")
    (tmp_path / "upper_format.py").write_text(
        "from kreplay.formats.base import Decoded\n"
        "class Upper:\n"
        "    def decode(self, payload, headers): return Decoded('upper', {'text': payload.decode()}, repr)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Formats(fixture_of([1])).decode(b"1", {}).data == {"text": "1"}
