"""Payload formats decode to data, and encode changed data back."""

import csv
import gzip
import io
import json
import struct
import sys
import zlib
from datetime import date
from decimal import Decimal
from uuid import UUID

import cbor2
import fastavro
import msgpack
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from support.samples import fixture_of

from kreplay.formats.display import Display
from kreplay.formats.known import Formats
from kreplay.formats.protobuf import WireFormat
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
    encoded, message = WireFormat().write(data), WireFormat()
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
    ("payload", "reason"),
    [
        (b"[" * 100_000, "not valid JSON"),
        (b"[" * 300 + b"1 2" + b"]" * 300, "not valid JSON"),
        (b"[" * 5_000 + b"1 2" + b"]" * 5_000, "not valid JSON"),
        (b'"' + b"x" * limits.DECODED_PAYLOAD_BYTES + b'"', "larger than"),
        (b"\x91" * 70 + b"\xc0", "MessagePack with more than 64 levels"),
        (b"\xdd\xff\xff\xff\xff", "no known format"),
        (b"\0\0\0\0\x09\xff\xff", "schema 9, which the recording lacks"),
        (b"word", "text with no fields"),
        (gzip.compress(b"{}")[:-3], "gzip data is damaged"),
        (zstandard.compress(b'{"a": 1}')[:-1], "zstd data is damaged"),
        (gzip.compress(b"\xff\xfe"), "inside its gzip data, it is in no known format"),
        (gzip.compress(gzip.compress(b"{}")), "inside its gzip data"),
        (gzip.compress(b" " * 10**7 + b"{}"), "expands to more than"),
        (zstandard.compress(b" " * 10**7 + b"{}"), "expands to more than"),
        (zlib.compress(b" " * 10**7 + b"{}"), "expands to more than"),
    ],
    ids=lambda it: it if isinstance(it, str) else "payload",
)
def test_a_payload_that_cannot_be_decoded_is_opaque_and_says_why(payload, reason):
    decoded = PLAIN.decode(payload, {})
    assert (decoded.format, decoded.encode(decoded.data)) == ("bytes", payload)
    assert reason in PLAIN.undecoded(payload, {})
    assert [PLAIN.undecoded(other, {}) for other in (b"{}", b"", None)] == [None] * 3


def documents(*leaves, keys=st.text(max_size=3)):  # noqa: B008
    simple = st.one_of(st.none(), st.booleans(), st.integers(-(2**63), 2**63), st.floats(allow_nan=False), *leaves)
    inner = st.recursive(
        simple, lambda it: st.lists(it, max_size=3) | st.dictionaries(keys, it, max_size=3), max_leaves=8
    )
    return st.dictionaries(keys, inner, max_size=3).map(lambda it: {"first": 1, **it})


WRITERS = {
    "MessagePack": msgpack.packb,
    "CBOR": cbor2.dumps,
    "JSON in gzip": lambda data: gzip.compress(json.dumps(data, ensure_ascii=False).encode(), mtime=7),
    "JSON in zlib": lambda data: zlib.compress(json.dumps(data, ensure_ascii=False).encode()),
    "JSON in zstd": lambda data: zstandard.compress(json.dumps(data, ensure_ascii=False).encode()),
    "MessagePack in zstd": lambda data: zstandard.compress(msgpack.packb(data)),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=30)
@given(data=documents(st.text(max_size=5)))
def test_a_changed_payload_has_the_bytes_that_its_producer_would_have_written(name, data):
    write = WRITERS[name]
    decoded = PLAIN.decode(write(data), {})
    assert (decoded.format, decoded.data, decoded.encode(decoded.data)) == (name, data, write(data))
    assert decoded.encode(data | {"first": None}) == write(data | {"first": None})


EXTENSIONS = {
    msgpack.packb: st.sampled_from([msgpack.ExtType(5, b"ab"), msgpack.Timestamp(1_700_000_000, 5)]),
    cbor2.dumps: st.sampled_from(
        [2**70, Decimal("1.50"), UUID(int=7), date(2024, 2, 29), {1, 2}, cbor2.undefined, cbor2.CBORSimpleValue(7)]
    ),
}


@pytest.mark.parametrize("write", EXTENSIONS, ids=["MessagePack", "CBOR"])
@settings(max_examples=50)
@given(st.data())
def test_what_json_lacks_becomes_plain_data_and_comes_back(write, draw):
    keys = st.sampled_from(["a", "7", 8, -9, b"b"])
    payload = write(draw.draw(documents(EXTENSIONS[write], st.binary(max_size=3), keys=keys)))
    decoded = PLAIN.decode(payload, {})
    assert json.dumps(decoded.data, default=bytes.hex).startswith('{"first": 1')
    assert decoded.encode(decoded.data) == payload


def test_cbor_references_are_not_followed():
    assert PLAIN.decode(b"\x81\xd8\x1c\x81\xd8\x1d\x00", {}).data == [{"$tag28": [{"$tag29": 0}]}]


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_avro_inside_compressed_data(tmp_path, compress):
    (tmp_path / "order.avsc").write_text(json.dumps(SCHEMA))
    formats = Formats(fixture_of([1]), [tmp_path / "order.avsc"])
    decoded = formats.decode(compress(avro(ORDER)), {})
    assert decoded.choices(("state",)) == ["NEW", "PAID", "LOST"]
    assert formats.decode(decoded.encode(ORDER | {"day": 1}), {}).data == ORDER | {"day": 1}


@pytest.mark.parametrize("levels", [70, limits.JSON_NESTING - 1, limits.JSON_NESTING, 450, 20_000])
def test_json_of_any_depth_has_fields(levels):
    def payload(first):
        return (
            b'{"id":%b,"tree":' % first
            + b'{"s":"]\\"[","k":[' * (levels // 2)
            + b"[]" * (levels % 2)
            + b"]}" * (levels // 2)
            + b"}"
        )

    decoded = PLAIN.decode(payload(b"1"), {})
    assert decoded.data["tree"]["k"][0]["s"] == ']"['
    assert decoded.encode(decoded.data | {"id": None}) == payload(b"null")


@given(st.text(st.sampled_from("aé😀\ud83d\ude00\udca9\udfff\\u"), max_size=5))
def test_half_a_surrogate_pair_stays_one_when_another_field_changes(text):
    payload = json.dumps({"title": text, "n": 1}).encode()
    decoded = PLAIN.decode(payload, {})
    assert json.loads(decoded.encode(decoded.data | {"n": 2}).decode()) == json.loads(payload) | {"n": 2}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@given(st.lists(st.text('ab,;" ', max_size=4), min_size=1, max_size=4))
def test_csv_columns_are_those_that_the_csv_module_wrote(quoting, cells):
    def line(*row):
        csv.writer(text := io.StringIO(), quoting=quoting).writerow(row)
        return text.getvalue().encode()

    cells = [cell + "," for cell in cells]  # so that each is in quotes, and the delimiter is the only mark outside
    decoded = PLAIN.decode(line("id", *cells), {})
    assert list(decoded.data.values()) == ["id", *cells]
    assert decoded.encode(decoded.data | {"column 1": 'x,"y'}) == line('x,"y', *cells)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_binary_payloads_are_shown_as_json(tmp_path, write):
    fixture = fixture_of([write({"n": "é"})])
    shown = Display(fixture, tmp_path).readable(fixture.steps[0].opener)
    assert json.loads(shown.messages[0].value) == {"n": "é"}


def with_plug_in(tmp_path, monkeypatch, body):
    monkeypatch.delitem(sys.modules, "upper_format", raising=False)
    (tmp_path / "upper-1.dist-info").mkdir()
    (tmp_path / "upper-1.dist-info" / "METADATA").write_text("Name: upper\nVersion: 1")
    (tmp_path / "upper-1.dist-info" / "entry_points.txt").write_text("[kreplay.formats]\nupper = upper_format:Upper")
    (tmp_path / "upper_format.py").write_text(
        f"from kreplay.formats.base import Decoded\nclass Upper:\n    def decode(self, payload, headers): {body}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return Formats(fixture_of([1]))


def test_a_plug_in_comes_first_and_may_refuse_by_raising(tmp_path, monkeypatch):
    formats = with_plug_in(tmp_path, monkeypatch, "return Decoded('upper', {'text': payload.decode()}, repr)")
    assert formats.decode(b"1", {}).data == {"text": "1"}
    assert "plug-in upper raised UnicodeDecodeError at upper_format.py:3" in formats.undecoded(b"\xff", {})
    assert formats.warnings == []


@pytest.mark.parametrize(("body", "words"), [("return mistyped", "raised NameError"), ("return {}", "returned a dict")])
def test_a_broken_plug_in_is_reported_though_another_format_fits(tmp_path, monkeypatch, body, words):
    formats = with_plug_in(tmp_path, monkeypatch, body)
    assert formats.decode(b"1", {}).data == 1
    assert [f"plug-in upper {words}" in warning for warning in formats.warnings] == [True]
