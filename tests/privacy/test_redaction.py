"""Pseudonyms, rules and payload formats, on fixtures made by hand."""

import base64
import io
import ipaddress
import json
import pickle
import uuid
from dataclasses import replace
from datetime import date
from urllib.parse import quote

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs
from support.made import saved
from support.samples import fixture_of, message
from support.taps import metric

from kreplay.model.errors import NotReplayable, UsageError
from kreplay.model.records import Call, Output, Snapshot
from kreplay.privacy import RedactionRules, read_rules, redact
from kreplay.privacy.pseudonyms import Pseudonyms
from kreplay.privacy.redaction import redaction_of
from kreplay.privacy.settings import RulesRedactor
from kreplay.privacy.words import WORD, words_of
from kreplay.sidecar.main import Sidecar
from kreplay.storage.store import fixtures
from kreplay.storage.store.objects import Store

KEY = b"a key for the tests only"
NAME = "Ingrid Vanterpool"
pseudonyms = Pseudonyms(KEY)
ALIAS = pseudonyms.text(NAME)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


def through(*items, records=(), **rules):
    return redact(fixture_of(items, records), RedactionRules(**(rules or {"fields": ("name",)})), KEY)


def value_after(item, **rules):
    return through(item, **rules).steps[0].messages[0].value


@given(st.text())
def test_a_pseudonym_has_the_shape_of_its_text(text):
    changed = pseudonyms.text(text)
    assert len(changed) == len(text)
    assert [it for it in changed if not it.isalnum()] == [it for it in text if not it.isalnum()]
    assert changed == Pseudonyms(KEY).text(text)


def test_no_two_values_share_a_pseudonym_and_none_keeps_itself():
    values = [*map(str, range(1, 3_000)), *(a + b for a in "abcdefghijuvwxyz" for b in "0123456789abcdefxyzé")]
    changed = [pseudonyms.text(value) for value in values]
    assert len(set(changed)) == len(values)
    assert not any(map(str.__eq__, values, changed))
    assert Pseudonyms(KEY + b"!").text(NAME) != ALIAS


@given(st.dates(), st.uuids(version=4), st.ip_addresses(v=4), st.integers(-(2**31) + 1, 2**31 - 1))
def test_what_parsed_still_parses(day, identifier, address, number):
    assert date.fromisoformat(pseudonyms.text(str(day))) != day
    assert uuid.UUID(pseudonyms.text(str(identifier))).version == 4
    ipaddress.IPv4Address(pseudonyms.text(str(address)))
    assert abs(pseudonyms.number(number)) < 2**31 and str(pseudonyms.number(number)) == pseudonyms.text(str(number))


@given(st.text(st.characters(categories=["L", "N"]), min_size=1))
def test_the_quick_way_to_a_single_word_agrees_with_the_pattern(text):
    assert words_of(text) == tuple(word[0].lower() for word in WORD.finditer(text))


def test_a_card_keeps_its_check_digit():
    digits = [int(it) for it in pseudonyms.text("4111111111111111")]
    assert (sum(digits[1::2]) + sum(sum(divmod(2 * it, 10)) for it in digits[::2])) % 10 == 0


@pytest.mark.parametrize(
    "spell",
    [
        str.upper,
        str.lower,
        quote,
        json.dumps,
        lambda it: repr(it.encode()),
        lambda it: base64.b64encode(it.encode()).decode(),
    ],
)
def test_a_value_is_found_however_the_service_spells_it(spell):
    name = "Zoë Müller-Quill"
    fixture = through({"name": name}, records=[Output(1, "out", None, json.dumps({"to": spell(name)}).encode())])
    assert json.loads(fixture.steps[0].records[0].value) == {"to": spell(pseudonyms.text(name))}


@given(documents, st.booleans(), st.sampled_from([None, 2]))
def test_json_keeps_every_byte_that_is_not_replaced(document, ensure_ascii, indent):
    def spelled(name):
        return json.dumps([{"rest": document, "a": {"Name": name}}], ensure_ascii=ensure_ascii, indent=indent).encode()

    assert value_after(spelled(NAME), fields=("$.a.name",)) == spelled(ALIAS)


@given(st.binary(max_size=60), st.binary(max_size=60))
def test_whatever_surrounds_a_value_it_does_not_get_through(before, after):
    assert b"Vanterpool" not in value_after(b"<" + before + NAME.encode() + after)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"name": "Ingrid Vanterpool", "amo',
        b"<name>Ingrid Vanterpool</name>",
        b"7,Ingrid Vanterpool,12.50",
        b"\x08\x07\x12\x11Ingrid Vanterpool",
        b"\0\0\0\0\x09\x22Ingrid Vanterpool\x02",
        b"id=7&name=Ingrid+Vanterpool",
        b"id=7;name=Ingrid Vanterpool",
        json.dumps({"body": json.dumps({"name": NAME})}).encode(),
        b"[" * 100_000 + b'{"name": "Ingrid Vanterpool"}' + b"]" * 100_000,
        json.dumps({"name": NAME}).encode("utf-16"),
        pickle.dumps({"name": NAME}),
    ],
    ids=["torn", "xml", "csv", "protobuf", "unknown-schema", "form", "pairs", "nested", "deep", "utf-16", "pickle"],
)
def test_a_field_rule_fails_closed(payload):
    call = Call("http", "GET", '{"url":"http://people/7"}', '{"status":200,"headers":[]}', received=payload)
    step = through(payload, records=[call]).steps[0]
    for changed in (step.messages[0].value, step.records[0].received):
        assert len(changed) == len(payload) and b"Vanterpool" not in changed.replace(b"\0", b"")


def test_a_dead_letter_that_quotes_a_torn_payload_changes_with_it():
    torn = '{"kind": "sale", "name": "Al Wu", "amo'
    letter = Output(1, "dead", None, json.dumps({"raw": torn}).encode())
    step = through({"kind": "sale", "name": NAME}, torn.encode(), records=[letter]).steps[1]
    assert json.loads(step.records[0].value)["raw"] == step.messages[0].value.decode() == pseudonyms.text(torn)


def test_fields_that_have_only_numbers_and_rules_for_other_topics():
    assert (
        value_after(b"\x08\x07\x12\x11" + NAME.encode(), fields=("in:field 2",)) == b"\x08\x07\x12\x11" + ALIAS.encode()
    )
    assert value_after(f"7,{NAME},1.5".encode(), fields=("column 2",)) == f"7,{ALIAS},1.5".encode()
    assert value_after(b"<a>kept</a>", fields=("other:name",)) == b"<a>kept</a>"


def test_avro_keeps_its_framing_and_its_symbols(tmp_path):
    blood = {"type": "enum", "name": "Blood", "symbols": ["A", "B"]}
    fields = {"name": ["null", "string"], "blood": blood, "amount": "int"}
    schema = {"type": "record", "name": "P", "fields": [{"name": name, "type": it} for name, it in fields.items()]}
    (tmp_path / "p.avsc").write_text(json.dumps(schema))

    def framed(name, symbol):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, {"name": name, "blood": symbol, "amount": 12})
        return b"\0\0\0\0\x09" + body.getvalue()

    changed = value_after(framed(NAME, "A"), fields=("name", "blood"), schemas=(tmp_path / "p.avsc",))
    assert changed == framed(ALIAS, "B")


def test_keys_headers_and_whole_topics():
    one = message({"n": 12, "ok": True}, key=b"wexford", headers={"X-User": b"clerk", "trace": b"abc", "x-none": None})
    after = through(one, keys=("i*",), headers=("x-*",)).steps[0].messages[0]
    alias, clerk = (pseudonyms.text(it).encode() for it in ("wexford", "clerk"))
    assert (after.key, after.value, [it.value for it in after.headers]) == (alias, one.value, [clerk, b"abc", None])
    assert json.loads(value_after(one, topics=("in",))) == {"n": pseudonyms.number(12), "ok": True}


def test_state_from_before_the_window_goes_by_its_shape_or_by_a_rule():
    scope = {"class": "scope", "attributes": {"seen": {"$ref": 1}, "mode": "open", "pins": {"$ref": 2}, "n": 41}}
    nodes = {0: scope, 1: {"class": "builtins:set", "new": True, "values": ["Tobias Okonkwo", "de la Quill"]}}
    nodes[2] = {"class": "builtins:dict", "new": True, "keys": ["desk"], "values": [4821]}
    snapshot = Snapshot(0, json.dumps({"nodes": nodes, "places": {0: [-1, "module service", 0]}}))
    fixture = replace(fixture_of([{"name": NAME}]), snapshot=snapshot)
    after = json.loads(redact(fixture, RedactionRules(fields=("name", "state:pins")), KEY).snapshot.state_json)["nodes"]
    assert after["0"] == scope
    assert after["1"]["values"] == [*map(pseudonyms.text, nodes[1]["values"])]
    assert after["2"]["values"] == [pseudonyms.number(4821)]


def test_a_value_that_is_only_written_goes_by_its_column():
    sql = "INSERT INTO t (a, name) VALUES (f(1, 2), %s), (3, 'Okonkwo'); UPDATE t SET name = $3 WHERE a = $2"
    call = Call("postgresql", "INSERT", json.dumps({"sql": sql, "parameters": [NAME, "kept", "Quill"]}), effect=True)
    after = json.loads(through(1, records=[call]).steps[0].records[0].request_json)
    assert after["sql"] == sql.replace("Okonkwo", pseudonyms.text("Okonkwo"))
    assert after["parameters"] == [ALIAS, "kept", pseudonyms.text("Quill")]


def test_a_malformed_record_stops_redaction_without_quoting_it():
    with pytest.raises(NotReplayable) as raised:
        through(1, records=[Call("http", "GET", json.dumps([NAME]))])
    assert NAME not in raised.value.message


@pytest.mark.parametrize("heading", ["", "[redact]", "[project]\r\nname = 'x'\r\n[tool.kreplay.redact]", "[Redact]"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rules_as_people_save_them(tmp_path, heading, encoding):
    (tmp_path / "rules.toml").write_text(f'{heading}\r\nFields = " items[*].First_Name "\r\n', encoding)
    rules = read_rules(tmp_path / "rules.toml")
    changed = value_after({"items": [{"firstName": NAME}]}, fields=rules.fields)
    assert json.loads(changed) == {"items": [{"firstName": ALIAS}]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no redaction rule"),
        ("feilds = ['a']", "Did you mean fields"),
        ("fields = [1]", "not a list"),
        ("fields = ['in:']", "names no field"),
        ("fields = [", "not valid TOML"),
        ("[tool.other]", "has no table"),
    ],
)
def test_a_rule_that_would_be_ignored_is_an_error(tmp_path, text, words):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        read_rules(tmp_path / "rules.toml")
    assert words in raised.value.message + raised.value.hint


@pytest.mark.parametrize("typed", ['"email, phone"', '["email,phone,"]', '"email; phone"', '"""\nemail\nphone\n"""'])
def test_several_rules_in_one_string(tmp_path, typed):
    (tmp_path / "rules.toml").write_text(f'fields = {typed}\nheaders = "x-a, x-user"')
    person = {"email": "ingrid@example.com", "phone": "555 0100 200"}
    fixture = fixture_of([message(person | {"n": 1}, headers={"x-user": NAME.encode()})])
    done = redaction_of(fixture, read_rules(tmp_path / "rules.toml"), KEY)
    [after] = done.fixture.steps[0].messages
    assert json.loads(after.value) == {name: pseudonyms.text(value) for name, value in person.items()} | {"n": 1}
    assert (after.headers[0].value, done.unused) == (ALIAS.encode(), ["headers = x-a"])


def test_a_field_with_a_comma_in_its_name_is_still_covered():
    done = redaction_of(fixture_of([{"last, first": NAME}]), RedactionRules(fields=("last, first",)), KEY)
    assert (json.loads(done.fixture.steps[0].messages[0].value), done.unused) == ({"last, first": ALIAS}, [])


def test_a_sidecar_reports_the_rules_that_have_never_matched(tmp_path):
    redactor = RulesRedactor(RedactionRules(fields=("name", "emial", "phone"), keys=("in", "inn"), omit=("kyc",)), KEY)
    sidecar = Sidecar(tmp_path / "spool", Store(str(tmp_path)), redact=redactor)
    with capture_logs() as logged:
        for item in ({"name": NAME}, {"phone": "555 0100 200"}, {"name": NAME}):
            redactor(fixture_of([item]))
    warned = [entry["rule"] for entry in logged if entry["log_level"] == "warning"]
    assert warned == ["emial", "phone", "keys = inn", "omit = kyc"]
    assert redactor.unmatched == ["emial", "keys = inn", "omit = kyc"]
    assert metric(sidecar, "unmatched_redaction_rules") == 3


def test_the_command(lab):
    source, output = saved(lab.folder / "real.kreplay", fixture_of([{"name": NAME}])), lab.folder / "safe.kreplay"
    assert lab.ask("redact", source, "--output", output)[0] == 2
    (lab.folder / "pyproject.toml").write_text("[tool.kreplay.redact]\nfields = ['name', 'emial']")
    assert lab.ask("redact", source, "--output", source)[0] == 2
    status, answer = lab.ask("redact", source, "--output", output, env={"KREPLAY_REDACTION_KEY": KEY.decode()})
    assert (status, answer["values"], answer["unused"], answer["id"]) == (0, 1, ["emial"], fixtures.read(output).id)
    assert json.loads(fixtures.read(output).steps[0].messages[0].value) == {"name": ALIAS}
    assert "under a random key" in lab.kreplay("redact", source, "--output", output, "--field", "phone").stdout
    assert json.loads(fixtures.read(output).steps[0].messages[0].value)["name"] not in (NAME, ALIAS)
