"""Redaction of binary, compressed and unusual payloads, and of SQL."""

import gzip
import json
import zlib

import cbor2
import msgpack
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of

from kreplay.model.records import Call, Output
from kreplay.privacy import RedactionRules, sql
from kreplay.privacy.pseudonyms import Pseudonyms
from kreplay.privacy.redaction import redaction_of

KEY = b"a key for the tests only"
NAME = "Ingrid Vanterpool"
alias = Pseudonyms(KEY).text
WRITERS = {
    "MessagePack": msgpack.packb,
    "CBOR": cbor2.dumps,
    "tagged CBOR": lambda data: cbor2.dumps(cbor2.CBORTag(55799, data)),
    "gzip": lambda data: gzip.compress(json.dumps(data, indent=1).encode(), 6, mtime=7),
    "zlib": lambda data: zlib.compress(json.dumps(data).encode()),
    "zstd": lambda data: zstandard.compress(msgpack.packb(data)),
}


def redaction(payload, *records, rule="name"):
    return redaction_of(fixture_of([payload], records), RedactionRules(fields=(rule,)), KEY)


def value_after(payload, **options):
    return redaction(payload, **options).fixture.steps[0].messages[0].value


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_field_and_its_copy_in_an_output_are_replaced_and_nothing_else(write):
    def payloads(name):
        return write({"buyer": {"name": name}, "amount": 1250, "sku": "kept"}), write({"greeting": f"Dear {name}"})

    read, written = payloads(NAME)
    done = redaction(read, Output(1, "out", None, written), rule="buyer.name")
    step = done.fixture.steps[0]
    assert ((step.messages[0].value, step.records[0].value), done.unread) == (payloads(alias(NAME)), [])


@pytest.mark.parametrize("write", [msgpack.packb, cbor2.dumps])
@pytest.mark.parametrize("shape", [lambda name: [name, True], lambda name: {0: name}], ids=["array", "numbers"])
def test_fields_without_names_are_all_replaced(write, shape):
    assert value_after(write(shape(NAME))) == write(shape(alias(NAME)))


def test_compressed_data_that_cannot_be_read_is_replaced():
    inner = json.dumps({"name": NAME}).encode()
    assert b"Vanterpool" not in value_after(gzip.compress(inner, 0)[:-2])
    assert b"Vanterpool" not in gzip.decompress(value_after(gzip.compress(inner[:-1])))
    assert b"Vanterpool" not in value_after(gzip.compress(gzip.compress(inner, 0), 0))


def test_deep_json_is_redacted_field_by_field():
    def deep(name):
        return b'{"kept":"word","a":' * 3_000 + json.dumps({"name": name}).encode() + b"}" * 3_000

    assert value_after(deep(NAME)) == deep(alias(NAME))


def test_a_quoted_comma_does_not_shift_the_columns():
    line = '7,"Quill, Tobias",{},kept'
    assert value_after(line.format(NAME).encode(), rule="column 3") == line.format(alias(NAME)).encode()


@given(st.text(st.sampled_from("aé😀 \ud83d\ude00\udca9\\"), max_size=5))
def test_half_a_surrogate_pair_is_redacted_around(text):
    output = Output(1, "out", None, json.dumps([f"{NAME} {text}"]).encode())
    step = redaction(json.dumps({"name": f"{NAME} {text}", "title": text}).encode(), output).fixture.steps[0]
    after = json.loads(step.messages[0].value.decode())
    assert after["name"].startswith(alias(NAME)) and after["title"] == json.loads(json.dumps(text))
    assert json.loads(step.records[0].value.decode())[0].startswith(alias(NAME))


def request_after(statement, parameters, database="postgresql"):
    call = Call(database, "X", json.dumps({"sql": statement, "parameters": parameters}), effect=True)
    done = redaction(1, call)
    return json.loads(done.fixture.steps[0].records[0].request_json), done.warnings


# In each, "Okonkwo" belongs to the column `name`, and "kept" does not.
STATEMENTS = [
    ("INSERT INTO t (a, name) VALUES ('kept', 'Okonkwo'), (lower('kept'), upper(%s))", ["Okonkwo"]),
    (
        'INSERT INTO t AS x ("Name", a) VALUES (%s, %s) ON CONFLICT (a) DO UPDATE SET name = %s',
        ["Okonkwo", "kept", "Okonkwo"],
    ),
    ("INSERT INTO t (a, name) SELECT %s, %s", ["kept", "Okonkwo"]),
    ("UPDATE t SET name = coalesce(%s, 'Okonkwo') WHERE a = %s", ["Okonkwo", "kept"]),
    ("UPDATE t SET name = CASE WHEN a = 'kept' THEN 'Okonkwo' END", []),
    ("UPDATE t SET name = v.name FROM (VALUES ($2, $1)) AS v(a, name)", ["Okonkwo", "kept"]),
    ("SELECT 1 FROM t WHERE %s = t.name AND a LIKE '%%kept' LIMIT 5", ["Okonkwo"]),
    ("SELECT 1 FROM t WHERE name BETWEEN %s AND %s OR name = ANY(%s) OR a = %s", [*["Okonkwo"] * 3, "kept"]),
    ("SELECT 1 FROM t WHERE lower(name) IN (lower(%s), 'Okonkwo') AND a = 'kept'", ["Okonkwo"]),
    ("SELECT 1 FROM t WHERE doc->>'name' = %(who)s AND a = %(a)s::text", {"who": "Okonkwo", "a": "kept"}),
    ("-- it's\nUPDATE t SET name = E'\\'Okonkwo', a = $q$kept$q$, t.name = $$Okonkwo$$", []),
    ("INSERT OR REPLACE INTO t (a, name) VALUES (?, ?)", ["kept", "Okonkwo"], "sqlite3"),
    ("UPDATE t SET a = ?2, name = ?1", ["Okonkwo", "kept"], "sqlite3"),
    ("UPDATE t SET a = @a, name = :who", {"a": "kept", "who": "Okonkwo"}, "sqlite3"),
]


@pytest.mark.parametrize("case", STATEMENTS, ids=lambda case: case[0][:40])
def test_a_sql_value_goes_by_its_column_and_without_the_parser_by_any_in_the_statement(case, monkeypatch):
    expected = json.dumps({"sql": case[0], "parameters": case[1]}).replace("Okonkwo", alias("Okonkwo"))
    assert request_after(*case) == (json.loads(expected), [])
    monkeypatch.setattr(sql, "find_spec", lambda name: None)
    after, warnings = request_after(*case)
    assert "Okonkwo" not in json.dumps(after) and "kept" not in json.dumps(after)
    assert ["kreplay[sql]" in warning for warning in warnings] == [True]


@pytest.mark.parametrize("statement", ["FROBNICATE name WITH %s AND 'Okonkwo' (", "CALL greet(name => %s, 'Okonkwo')"])
def test_a_statement_that_does_not_parse_fails_closed(statement, caplog):
    assert "Okonkwo" not in json.dumps(request_after(statement, ["Okonkwo"])[0])
    assert not caplog.text


def test_without_the_parser_a_statement_with_no_covered_name_stays(monkeypatch):
    monkeypatch.setattr(sql, "find_spec", lambda name: None)
    request = {"sql": "UPDATE t SET a = %s WHERE b = 'name'", "parameters": ["kept"]}
    assert request_after(*request.values()) == (request, [])
