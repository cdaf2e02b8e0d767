"""Avro and Protobuf with a recorded schema: union branches, optional fields, names and symbols, and their redaction."""

import base64
import io
import json
import sys
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format, timestamp_pb2
from hypothesis import given
from hypothesis import strategies as st
from support.samples import fixture_of, message

from kreplay.diff.analysis import IncidentAnalysis
from kreplay.diff.editing import Position
from kreplay.diff.mutators.catalog import Mutators
from kreplay.diff.variants import variants_of
from kreplay.formats.display import Display
from kreplay.formats.known import Formats
from kreplay.model.records import Call
from kreplay.privacy import RedactionRules, redact
from kreplay.privacy.pseudonyms import Pseudonyms

KEY = b"a key for the tests only"
FRAMING = b"\0\0\0\0\7"
EMAIL = "ingrid@mailbox.org"
ALIAS = Pseudonyms(KEY).text(EMAIL)


def window(kind, schema, payloads):
    body = json.dumps({"schema": schema, "schemaType": kind}).encode()
    fetch = Call("http", "GET", '{"url":"http://registry/schemas/ids/7"}', "{}", lasting=True, received=body)
    return replace(fixture_of(payloads), prologue=(fetch,))


def edited(fixture, mutator):
    last = len(fixture.steps) - 1
    streams = Mutators(IncidentAnalysis(fixture, Formats(fixture))).of_message(fixture.steps, last, Position(last, 0))
    return [candidate.steps[last].messages[0].value for candidate in streams[mutator]]


def redacted(fixture, *fields):
    return redact(fixture, RedactionRules(fields=fields), KEY).steps[-1].messages[0].value


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": it} for key, it in fields.items()]}


def avro(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return FRAMING + body.getvalue()


def read(schema, payload, **options):
    return fastavro.schemaless_reader(io.BytesIO(payload[5:]), schema, None, **options)


CHANGES = [record("Subscribed", email="string"), record("Unsubscribed", email="string")]
LEVEL = {"type": "enum", "name": "Level", "symbols": ["LOW", "HIGH"]}
EVENT = record(
    "Event",
    n="int",
    change=["null", *CHANGES],
    extras={
        "type": "array",
        "items": ["string", LEVEL, "int", "long", "float", "double", "Subscribed", "Unsubscribed"],
    },
) | {"namespace": "mail"}
changes = st.tuples(st.sampled_from(["mail.Subscribed", "mail.Unsubscribed"]), st.just({"email": EMAIL}))
extras = changes | st.sampled_from(
    [("string", "LOW"), ("mail.Level", "LOW"), ("int", 1), ("long", 1), ("float", 0.5), ("double", 0.5)]
)
EVENTS = Formats(window("AVRO", json.dumps(EVENT), [1]))


@pytest.mark.parametrize("formats", [EVENTS, EVENTS.as_released()], ids=["current", "released"])
@given(st.none() | changes, st.lists(extras, max_size=4))
def test_every_union_keeps_its_branch_when_another_field_changes(formats, change, items):
    event = {"n": 1, "change": change, "extras": items}
    decoded = formats.decode(avro(EVENT, event), {})
    assert decoded.encode(decoded.data | {"n": 2}) == avro(EVENT, event | {"n": 2})


def test_a_branch_stays_when_its_own_field_changes_or_an_earlier_item_goes():
    event = {"n": 1, "change": ("mail.Unsubscribed", {"email": EMAIL}), "extras": [("int", 5), ("long", 1)]}
    fixture = window("AVRO", json.dumps(EVENT), [avro(EVENT, event)])
    expected = avro(EVENT, event | {"change": ("mail.Unsubscribed", {"email": ALIAS})})
    assert redacted(fixture, "email") == redacted(fixture, "change") == expected
    decoded = EVENTS.decode(avro(EVENT, event), {})
    assert decoded.encode(decoded.data | {"extras": [1]}) == avro(EVENT, event | {"extras": [("long", 1)]})
    assert avro(EVENT, event | {"change": ("mail.Subscribed", {"email": EMAIL})}) in edited(fixture, "known values")


def test_optional_fields_are_filled_with_values_that_a_reader_takes():
    def logical(kind, name, **more):
        return ["null", {"type": kind, "logicalType": name, **more}]

    optional = {
        "day": (logical("int", "date"), date),
        "at": (logical("long", "timestamp-micros"), datetime),
        "local": (logical("long", "local-timestamp-millis"), datetime),
        "opens": (logical("int", "time-millis"), time),
        "id": (logical("string", "uuid"), UUID),
        "price": (logical("bytes", "decimal", precision=2, scale=1), Decimal),
        "fee": (["null", {"type": "fixed", "name": "F", "size": 8, "logicalType": "decimal", "precision": 9}], Decimal),
        "level": (["null", LEVEL], str),
        "parent": (["null", "Order"], dict),
    }
    schema = record(
        "Order", **{name: kind for name, (kind, _) in optional.items()}, tags={"type": "map", "values": "int"}
    )
    fixture = window("AVRO", json.dumps(schema), [avro(schema, {"tags": {}})] * 3)
    values = [read(schema, payload) for payload in edited(fixture, "optional fields")]
    filled = {(name, type(it)) for value in values for name, it in value.items() if it}
    assert filled == {(name, kind) for name, (_, kind) in optional.items()} | {("tags", dict)}


def test_a_branch_that_the_window_never_has_is_made_from_the_schema():
    schema = record("Payment", by=[record("Card", number="string"), record("Cash", tendered=["null", "int"])])
    fixture = window("AVRO", json.dumps(schema), [avro(schema, {"by": {"number": "4111"}})] * 3)
    made = [read(schema, payload)["by"] for payload in edited(fixture, "optional fields")]
    assert made == [{"tendered": 7}, {"tendered": None}]


PROTO = text_format.Parse(
    """
    name: "sale.proto" package: "shop" syntax: "proto3"
    dependency: ["google/protobuf/timestamp.proto", "never/recorded.proto"]
    message_type { name: "Other" }
    message_type {
      name: "Sale"
      field { name: "count" number: 1 type: TYPE_SINT32 }
      field { name: "state" number: 2 type: TYPE_ENUM type_name: ".shop.Sale.State" }
      field { name: "email" number: 3 type: TYPE_STRING }
      field { name: "at" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
      field { name: "labels" number: 5 type: TYPE_MESSAGE type_name: ".shop.Sale.LabelsEntry" label: LABEL_REPEATED }
      field { name: "buyer" number: 6 type: TYPE_MESSAGE type_name: ".people.Buyer" }
      field { name: "prices" number: 7 type: TYPE_DOUBLE label: LABEL_REPEATED }
      enum_type { name: "State" value { name: "NEW" number: 0 } value { name: "PAID" number: 1 }
                  value { name: "LOST" number: 2 } }
      nested_type { name: "LabelsEntry" options { map_entry: true }
                    field { name: "key" number: 1 type: TYPE_STRING }
                    field { name: "value" number: 2 type: TYPE_STRING } }
    }
    """,
    descriptor_pb2.FileDescriptorProto(),
)
POOL = descriptor_pool.DescriptorPool()
POOL.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
BUYER = {"name": "Buyer", "field": [{"name": "name", "number": 1, "type": "TYPE_STRING"}]}
POOL.Add(descriptor_pb2.FileDescriptorProto(name="never/recorded.proto", package="people", message_type=[BUYER]))
POOL.Add(PROTO)
Sale = message_factory.GetMessageClass(POOL.FindMessageTypeByName("shop.Sale"))


def sale(**fields):
    return FRAMING + b"\2\2" + Sale(**fields).SerializeToString()


def sales(*payloads, file=PROTO):
    return window("PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), payloads)


SALES = Formats(sales(1))


@given(st.integers(-(2**31), 2**31 - 1), st.integers(0, 4), st.text(), st.lists(st.floats(allow_nan=False), max_size=2))
def test_protobuf_is_written_as_its_generated_class_writes_it(count, state, email, prices):
    fields = {"state": state, "email": email, "prices": prices, "labels": {"k": "v"}, "buyer": {"name": "Al"}}
    decoded = SALES.decode(sale(count=1, at={"seconds": 5}, **fields), {})
    assert decoded.data["state"] == ["NEW", "PAID", "LOST", 3, 4][state]
    assert (decoded.data["buyer"], decoded.data["at"]) == ({"field 1": "Al"}, {"seconds": 5, "nanos": 0})
    assert decoded.encode(decoded.data | {"count": count, "at": None}) == sale(count=count, **fields)


def test_protobuf_with_its_framing_in_a_header():
    decoded = SALES.decode(sale(count=-3)[7:], {"__value_schema_id": FRAMING + b"\2\2"})
    assert decoded.encode(decoded.data | {"count": 4}) == sale(count=4)[7:]


def test_protobuf_is_read_as_json_format_reads_it():
    """The message is a descriptor itself, which has nested, repeated and packed fields, and enums."""
    file = descriptor_pb2.FileDescriptorProto.FromString(descriptor_pb2.DESCRIPTOR.serialized_pb)
    index = [it.name for it in file.message_type].index("FileDescriptorProto")
    sample = descriptor_pb2.FileDescriptorProto(name="é", message_type=file.message_type[1:4], public_dependency=[-1])
    sample.options.uninterpreted_option.add(double_value=-2.5)
    decoded = Formats(sales(1, file=file)).decode(FRAMING + bytes([2, 2 * index]) + sample.SerializeToString(), {})
    assert decoded.data == json_format.MessageToDict(sample, preserving_proto_field_name=True)


def test_protobuf_variants_have_names_symbols_and_unset_fields():
    fixture = sales(*(sale(count=n, state="PAID") for n in (5, 6, 7, 0)))
    changes = [variant.change for variant in variants_of(fixture, Formats(fixture))]
    assert 'failing message: "count" 0 → -1' in changes
    assert sale(state="LOST") in edited(fixture, "known values")
    assert sale(state="PAID", at={"seconds": 7, "nanos": 7}) in edited(fixture, "optional fields")


def test_protobuf_is_redacted_by_name_and_an_undeclared_field_is_replaced():
    def filled(email, name):
        return sale(count=3, state="PAID", email=email, labels={"email": "x" + email}, buyer={"name": name})

    after = Sale.FromString(redacted(sales(filled(EMAIL, "Okonkwo")), "email")[7:])
    assert (after.count, after.state, after.email) == (3, 1, ALIAS)
    assert (after.labels["email"], after.buyer.name) == tuple(map(Pseudonyms(KEY).text, ("x" + EMAIL, "Okonkwo")))
    assert redacted(sales(sale(count=3, email=EMAIL)), "in:field 3") == sale(count=3, email=ALIAS)


def test_without_the_extra_protobuf_goes_by_number_and_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "kreplay.formats.descriptors", None)
    fixture = sales(sale(email=EMAIL))
    display = Display(fixture, tmp_path)
    assert json.loads(display.readable(message(sale(email=EMAIL))).value) == {"field 3": EMAIL}
    assert ["kreplay[protobuf]" in warning for warning in display.warnings] == [True]
    assert redacted(fixture, "anything") == sale(email=ALIAS)
