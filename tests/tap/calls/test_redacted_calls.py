"""Redaction finds a field in each kind of call, and what it leaves still replays."""

import json
from dataclasses import replace

import pytest
from support.dependencies import python_with_drivers
from support.samples import fixture_of

from kreplay.formats.calls import kind_of
from kreplay.model.records import Call
from kreplay.privacy.redaction import redact
from kreplay.privacy.rules import RedactionRules

NAME, KEY, RULES = "Ingrid Vanterpool", b"a key for the tests only", RedactionRules(fields=("name", "age"))
OPERATOR = {"$object": ["builtins:dict", {}, ["$in"], [[NAME]]]}
CALLS = {
    "a MongoDB filter": ("mongodb", "find", {"on": "kept", "spec": {"who.name": OPERATOR}}, None),
    "a MongoDB batch": ("mongodb", "find", {}, {"documents": [{"name": NAME, "town": "kept"}], "more": False}),
    "a DynamoDB item": (
        "aws",
        "dynamodb.GetItem",
        {},
        {"response": {"Item": {"name": {"S": NAME}, "a": {"S": "kept"}}}},
    ),
    "a DynamoDB expression": (
        *("aws", "dynamodb.UpdateItem"),
        {"UpdateExpression": "SET #kept = :v", "ExpressionAttributeNames": {"#kept": "name"}}
        | {"ExpressionAttributeValues": {":v": {"S": NAME}}},
        None,
    ),
    "a gRPC stream": ("grpc", "/a/Watch", {}, {"code": "kept", "messages": [{"$bytes": json.dumps({"name": NAME})}]}),
    "a boundary's argument": ("boundary", "C.add", {"arguments": {"name": NAME, "town": "kept"}}, None),
    "a boundary's stream": ("boundary", "C.all", {}, {"$stream": [[{"name": NAME, "town": "kept"}], "unread", False]}),
    "a MySQL parameter": (
        "mysql",
        "UPDATE",
        {"sql": "UPDATE t SET `name` = %s, a = %s", "parameters": [NAME, "kept"]},
        {},
    ),
    "an asyncpg row": ("asyncpg", "SELECT", {"sql": "SELECT"}, {"columns": ["name", "a"], "rows": [[NAME, "kept"]]}),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_covered_field_is_replaced_and_its_neighbour_is_not(case):
    seam, operation, request, answer = CALLS[case]
    call = Call(seam, operation, json.dumps(request), json.dumps(answer))
    (after,) = redact(fixture_of([1], [call]), RULES, KEY).steps[0].records
    shown = kind_of(after).readable(after)
    assert "Vanterpool" not in f"{after} {shown} {kind_of(after).content_of(after) if answer else ''}"
    assert "kept" in after.request_json + after.answer_json


def test_a_redacted_fixture_replays(lab, mongodb):
    body = """
import pymongo
people = pymongo.MongoClient(os.environ["URL"]).redacted.people
for event in events():
    people.update_one({"name": {"$in": [event["name"]]}}, {"$set": event}, upsert=True)
    out(people.find_one({"name": event["name"]}, {"_id": 0}))
"""
    feed = [{"name": NAME, "age": 731}]
    recording = lab.record(body, feed, env={"URL": mongodb.url}, python=python_with_drivers())
    redacted = redact(recording.fixture, RULES, KEY)
    assert "Vanterpool" not in repr(list(redacted.all_records()))
    report = replace(recording, fixture=redacted).replay().as_json()
    assert (report["verdict"], report["outputs"]["identical"]) == ("still_failing", 2)


def test_rows_are_shown_by_column():
    answer = {"count": 1, "columns": ["id", "price"], "rows": [[7, {"$decimal": "1.5"}]], "description": [[], []]}
    call = Call("mysql", "SELECT", '{"sql":"SELECT"}', json.dumps(answer))
    assert kind_of(call).readable(call).answer_json == '{"rows":[{"id":7,"price":1.5}]}'
