"""`--answers` for MongoDB, AWS and gRPC: from the stub that a replay writes to the verdict."""

import json
from dataclasses import replace

import pytest
from support.dependencies import python_with_drivers
from support.servers import free_port

from kreplay.model.records import Output
from kreplay.replay.answers.file import read_answers
from kreplay.replay.answers.forms import recorded_form
from kreplay.replay.answers.stubs import stub_for
from kreplay.replay.answers.unanswered import unanswered_call

# The recorded build only makes its clients, so no server is needed.
SERVICE = """
import asyncio, boto3, grpc, pymongo
from grpc_health.v1 import health_pb2, health_pb2_grpc
ADDRESS, ASK = os.environ["ADDRESS"], health_pb2.HealthCheckRequest(service="a")
items = pymongo.MongoClient(f"mongodb://{ADDRESS}", connect=False).shop.items
s3 = boto3.client("s3", "us-east-1", endpoint_url=f"http://{ADDRESS}", aws_access_key_id="a", aws_secret_access_key="b")
health = health_pb2_grpc.HealthStub(grpc.insecure_channel(ADDRESS))
async def watch():
    async with grpc.aio.insecure_channel(ADDRESS) as channel:
        return [it.status async for it in health_pb2_grpc.HealthStub(channel).Watch(ASK)]
def attempt(call):
    try:
        return call()
    except s3.exceptions.NoSuchKey:
        return "no such key"
    except grpc.RpcError as error:
        return error.code().name
for n in events():
    out(1 / n)
"""
OID = "0123456789abcdef01234567"
# A new call, what the user writes for it, and what the build then gets
CALLS = [
    ('str(items.find_one({"n": {"$in": [0]}})["_id"])', {"_id": {"$oid": OID}}, OID),
    ("[it['at'][0].year for it in items.find()]", [{"at": [{"$datetime": "2030-01-31T10:00:00"}]}], [2030]),
    ("len(str(items.insert_one({}).inserted_id))", {}, 24),
    ("items.update_many({}, {'$set': {'a': 1}}).matched_count", {"count": 2}, 2),
    ("items.bulk_write([pymongo.DeleteMany({})]).deleted_count", {"deleted": 3}, 3),
    ("items.create_index('n')", "n_1", "n_1"),
    ("json.load(s3.get_object(Bucket='b', Key='a')['Body'])", {"body": {"rate": 2}}, {"rate": 2}),
    ("s3.get_object(Bucket='b', Key='b')", {"error": "NoSuchKey", "status": 404}, "no such key"),
    ("s3.head_object(Bucket='b', Key='a')['ContentLength']", {"response": {"ContentLength": 5}}, 5),
    ("health.Check(ASK).status", {"messages": [{"status": "NOT_SERVING"}]}, 2),
    ("health.Check(health_pb2.HealthCheckRequest(service='b'))", {"code": "not_found"}, "NOT_FOUND"),
    ("asyncio.run(watch())", {"messages": [{"status": "SERVING"}, {}]}, [1, 0]),
]
ENTRIES = [
    *("mongodb find_one", "mongodb find", "mongodb insert_one", "mongodb update_many", "mongodb bulk_write"),
    *("mongodb create_index", "aws s3.GetObject", "aws s3.GetObject", "aws s3.HeadObject"),
    *(f"grpc /grpc.health.v1.Health/{method}" for method in ("Check", "Check", "Watch")),
]


def test_a_fix_gets_the_answers_that_were_supplied(lab):
    env = {"ADDRESS": f"127.0.0.1:{free_port()}"}
    recording = lab.record(SERVICE, [1, 0], boom=False, env=env, python=python_with_drivers())
    asks = ", ".join(f"attempt(lambda: {call})" for call, _, _ in CALLS)
    fix = recording.edited("1 / n", f"1 / n if n else [{asks}]")
    entries = [{"call": call, "answer": answer} for call, (_, answer, _) in zip(ENTRIES, CALLS, strict=True)]
    entries[6]["request"], entries[9]["request_body"] = {"Key": "a"}, "\n\x01a"

    def replay(*given):
        (path := lab.folder / "answers.json").write_text(json.dumps({"answers": given}))
        return recording.replay(replace(fix, answers=read_answers(path)))

    for index in (0, 6, 9):
        stub = stub_for(unanswered_call(replay(*entries[:index]).judgement))
        assert stub["call"] == ENTRIES[index] and "<fill in>" in json.dumps(stub["answer"])
        entries[index] = stub | {"answer": CALLS[index][1]}
    execution = replay(*entries)
    assert execution.as_json()["rests_on_supplied_answers"], execution.as_json()
    outputs = [it for step in execution.judgement.trace.played for it in step.effects if isinstance(it, Output)]
    assert json.loads(outputs[-1].value) == [expected for _, _, expected in CALLS]

    misspelled = replay(*entries[:9], entries[9] | {"answer": {"messages": [{"state": 1}]}})
    assert misspelled.verdict.word == "incomplete" and '"state"' in misspelled.judgement.needed


@pytest.mark.parametrize(
    ("seam", "operation", "answer", "message"),
    [
        ("mongodb", "find", {"a": 1}, "Expected `array`"),
        ("mongodb", "find_one", {"_id": {"$oid": "12"}}, "24 hexadecimal"),
        ("mongodb", "find_one", {"at": {"$when": "now"}}, "is not known"),
        ("aws", "s3.GetObject", {"status": 404}, "an error with its status"),
        ("grpc", "/a.B/Get", {"code": "MISSING"}, "no gRPC status"),
    ],
)
def test_an_answer_in_the_wrong_form_is_refused(seam, operation, answer, message):
    with pytest.raises(Exception, match=message):
        recorded_form(seam, operation, answer)
