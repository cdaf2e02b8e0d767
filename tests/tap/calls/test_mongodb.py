"""pymongo against a real MongoDB."""

import pytest
from support.dependencies import borrowed, calls, python_with_drivers

COMMON = """
import asyncio, datetime, bson, pymongo
from pymongo import InsertOne, ReturnDocument, UpdateOne, errors
URL, NAME = os.environ["MONGO_URL"], os.environ["DATABASE"]
"""
SYNC = """
client = pymongo.MongoClient(URL, tz_aware=True)
client.admin.command("ping")
items = client[NAME].items
items.create_index("n", unique=True)
def now():
    return datetime.datetime.now(datetime.timezone.utc)
for n in events():
    document = {"n": n, "at": now(), "big": bson.Int64(n), "price": bson.Decimal128("1.5"), "raw": b"\\xff"}
    out(items.insert_one(document).inserted_id, document["_id"], own := bson.ObjectId())
    out(items.insert_many({"n": 100 * n + i, "ref": own} for i in range(3)).inserted_ids)
    result = items.update_one({"_id": document["_id"]}, {"$inc": {"big": 1}}, upsert=True)
    out(result.matched_count, result.modified_count, result.upserted_id)
    out(items.delete_many({"n": 100 * n}).deleted_count)
    found = items.find_one(filter={"n": n})
    out(found.pop("at").isoformat(), found, items.find_one({"n": None}), items.count_documents({}))
    out(list(items.find({"ref": {"$exists": True}}, {"n": 1}).sort("n", -1).limit(5).batch_size(2)))
    with items.find({}, {"n": 1}).batch_size(2) as cursor:
        out(next(cursor), cursor.alive, items.find({}, ["n"])[1])
    out(list(items.aggregate([{"$sort": {"_id": -1}}, {"$limit": 3}, {"$project": {"n": 1}}], batchSize=2)))
    out(items.find_one_and_update({"n": n}, {"$set": {"s": 1}}, ["s"], return_document=ReturnDocument.AFTER))
    out(items.bulk_write([InsertOne({"n": -n}), UpdateOne({"n": -n - 0.5}, {"$set": {"a": 1}}, True)]).upserted_ids)
    with client.start_session() as session:
        out(session.with_transaction(lambda it: items.insert_one({"n": n + 0.25}, session=it).inserted_id))
    for wrong in ({"n": n}, {"n": {1, 2}}):
        try:
            items.insert_one(wrong)
        except errors.DuplicateKeyError as error:
            out(str(error), error.code, error.details["keyValue"])
        except bson.InvalidDocument as error:
            out(type(error))
    out(client[NAME].list_collection_names(), len(items.distinct("n")))
"""
ASYNC = """
async def main():
    client = pymongo.AsyncMongoClient(URL)
    items = client[NAME].items
    for n in events():
        out((await items.insert_many([{"n": n}, {"n": -n}])).inserted_ids)
        out(await asyncio.gather(items.find_one({"n": n}), items.count_documents({})))
        out([it async for it in items.find().sort("_id", -1).limit(3).batch_size(2)])
        out(await (await items.aggregate([{"$group": {"_id": None, "sum": {"$sum": "$n"}}}])).to_list())
        async with client.start_session() as session, await session.start_transaction():
            out((await items.update_many({}, {"$inc": {"seen": 1}}, session=session)).modified_count)
asyncio.run(main())
"""


def record(lab, mongodb, body, feed, *options, **more):
    env = {"MONGO_URL": mongodb.url, "DATABASE": lab.name}
    return lab.record(COMMON + body, feed, *options, env=env, python=python_with_drivers(), **more)


@pytest.mark.parametrize(("body", "start"), [(SYNC, "genesis"), (SYNC, "snapshot"), (ASYNC, "snapshot")], ids=range(3))
def test_calls_replay_without_a_server(lab, mongodb, body, start):
    feed, window = (range(1, 13), 3) if start == "snapshot" else ([1, 2], 1000)
    recording = record(lab, mongodb, body, feed, "--window", window)
    assert recording.fixture.start == start
    report = recording.check(outputs=15)
    assert not report["blocked"] and not [it for it in report["omissions"] if it["kind"] == "answer"]
    assert not [note for note in report["notes"] if "committed offsets" in note]
    writes = {call.operation: call.effect for call in calls(recording.fixture, "mongodb")}
    assert writes["insert_many"] and writes["commit_transaction"] and not writes["find"] and not writes["find_one"]


def test_changed_builds(lab, mongodb):
    body = """
items = pymongo.MongoClient(URL)[NAME].items
for n in events():
    out(items.insert_one({"share": 6 // n}).inserted_id)
"""
    recording = record(lab, mongodb, body, [1, 2, 0], boom=False)

    def replay(new):
        return recording.replay(recording.edited("6 // n", new))

    fixed = replay("6 // (n or 1)")
    assert fixed.verdict.word == "fixed" and "insert_one" in borrowed(fixed)[0]
    assert replay("6 // n if n else set()").as_json()["failure"]["type"] == "InvalidDocument"
    other = replay("7 // (n or 1)").as_json()
    assert (other["verdict"], other["difference"]["destination"]) == ("diverged", "mongodb insert_one")
