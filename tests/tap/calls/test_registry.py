"""Confluent's serializers replay with no registry, also when they fetched their schemas long before the window."""

import json

import pytest
from support.dependencies import Registry, borrowed, calls, python

from kreplay.model.registry import recorded_schemas

COMMON = """
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

def registry():
    return SchemaRegistryClient({"url": os.environ["REGISTRY"], "basic.auth.user.info": "reader:hunter2hunter2"})
"""
# Each defines write(value, context) and read(payload, context), with a client of its own for each.
FORMATS = {
    "AVRO": """
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
SCHEMA = {"type": "record", "name": "Sale", "fields": [{"name": "n", "type": "long"}]}
write, read = AvroSerializer(registry(), json.dumps(SCHEMA)), AvroDeserializer(registry())
""",
    "JSON": """
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
SCHEMA = {"title": "Sale", "type": "object", "properties": {"n": {"type": "integer"}}}
write = JSONSerializer(json.dumps(SCHEMA), registry())
read = JSONDeserializer(None, schema_registry_client=registry())
""",
    "PROTOBUF": """
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
sale = {"name": "Sale", "field": [{"name": "n", "number": 1, "type": "TYPE_INT64"}]}
file = descriptor_pb2.FileDescriptorProto(name="sale.proto", package="shop", syntax="proto3", message_type=[sale])
descriptor_pool.Default().Add(file)
Sale = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("shop.Sale"))
serialize = ProtobufSerializer(Sale, registry())
deserialize = ProtobufDeserializer(Sale, schema_registry_client=registry())
def write(value, context): return serialize(Sale(**value), context)
def read(payload, context): return {"n": deserialize(payload, context).n}
""",
}
ROUND_TRIP = """
context = SerializationContext(OUT, MessageField.VALUE)
for n in events():
    payload = write({"n": n}, context)
    producer.produce(OUT, payload)
    out(read(payload, context))
    time.sleep(0.03)
"""


@pytest.mark.parametrize("kind", FORMATS)
def test_schemas_outlast_the_window(lab, kind):
    registry = Registry(lab)
    body, env = COMMON + FORMATS[kind] + ROUND_TRIP, {"REGISTRY": registry.url}
    recording = lab.record(body, range(1, 52), "--window", 4, env=env, python=python())
    fixture, seen = recording.fixture, len(registry.seen)
    assert fixture.start == "snapshot"
    assert not [call for call in calls(fixture, "http") if call.effect or call not in fixture.prologue]
    recording.check(outputs=8)
    assert len(registry.seen) == seen
    assert {key: schema.kind for key, schema in recorded_schemas(fixture).items()} == {1: kind}
    assert "hunter2" not in repr(list(fixture.all_records()))


def test_a_schema_that_was_never_registered_has_no_id(lab):
    env = {"REGISTRY": Registry(lab).url}
    recording = lab.record(COMMON + FORMATS["AVRO"] + ROUND_TRIP, env=env, python=python())
    report = recording.replay(recording.edited('"long"', '"int"')).as_json()
    assert report["verdict"] == "incomplete" and "POST" in report["needed"]


def test_the_latest_version_is_the_one_that_held_at_the_time(lab):
    registry = Registry(lab)
    named = {"type": "record", "name": "Money", "fields": []}
    registry.register("money", {"schema": json.dumps(named)})
    references = [{"name": "Money", "subject": "money", "version": 1}]
    registry.register("sales", {"schema": '["null", "Money"]', "references": references})
    body = """
from confluent_kafka.schema_registry import Schema
registry().get_version("money", 1)
for n in events():
    if n in (3, 49):
        registry().register_schema("sales", Schema(json.dumps({"type": "fixed", "name": "F", "size": n})))
    out(registry().get_latest_version("sales").version)
    time.sleep(0.02)
"""
    body = COMMON + "client = registry()\n" + body.replace("registry()", "client")
    body = body.replace("    out(", "    client.clear_latest_caches()\n    out(")
    recording = lab.record(body, range(51), "--window", 4, env={"REGISTRY": registry.url}, python=python())
    assert recording.fixture.start == "snapshot"
    recording.check(outputs=4)
    assert not borrowed(recording.replay())
    kept = [it for it in recording.fixture.prologue if "latest" in getattr(it, "request_json", "")]
    assert [json.loads(it.received)["version"] for it in kept] == [1, 2, 3]
    ((name, money),) = recorded_schemas(recording.fixture)[2].references
    assert (name, json.loads(money.text)) == ("Money", named)


@pytest.mark.parametrize("kind", FORMATS)
def test_inspect_decodes_with_the_recorded_schema(lab, kind):
    env = {"REGISTRY": Registry(lab).url}
    recording = lab.record(COMMON + FORMATS[kind] + ROUND_TRIP, [-77], env=env, python=python())
    where = recording.fixture.id, "--store", lab.folder / "store"
    assert lab.kreplay("inspect", *where).stdout.count('{"n": -77}') == 2
    framed = next(it["value"] for it in lab.ask("inspect", *where)[1]["records"] if it["record"] == "output")
    assert (framed["schema"], framed["json"]) == (1, {"n": -77}) and framed["base64"].startswith("AAAAAA")
