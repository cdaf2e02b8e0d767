"""The CALL record of one pymongo call.

operation  the method; a batch of a cursor's documents is "find", or "get_more" for any other cursor
request    the arguments by name, and "on": the collection or the database
answer     the result. A batch is {"documents": […], "more": whether the cursor goes on}
error      pymongo's exception
"""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ....core import patching
from ....core.patching import Function
from ....core.values import leaves
from ..boundary.common import READ, SETUP, WRITE, Boundary, Invocation, Methods
from ..common import EncodedRequest

NEXT_BATCH = "_refresh"  # the cursors' method that asks the server
OPENS_A_CURSOR = ("aggregate", "list_indexes", "list_collections")
BATCH_NUMBER = "_kreplay_batch"  # a cursor's attribute: how many batches it has had

_READING_COMMANDS = ("count", "find", "distinct", "explain", "collstats", "dbstats", "serverstatus", "listcollections")
_SETUP_COMMANDS = ("ping", "hello", "ismaster", "buildinfo")
_NOT_IDENTIFYING = ("session", "comment", "codec_options", "read_preference")
_QUERY_FIELDS = ("spec", "projection", "ordering", "skip", "limit", "collation")
# Each class of result → the attribute that its constructor takes first
_RESULTS = {
    "InsertOneResult": "_InsertOneResult__inserted_id",
    "InsertManyResult": "_InsertManyResult__inserted_ids",
    "UpdateResult": "raw_result",
    "DeleteResult": "raw_result",
    "BulkWriteResult": "bulk_api_result",
}


def _table(package: str, prefix: str) -> Iterator[Methods]:
    yield Methods(
        f"{package}.collection:{prefix}Collection",
        reads="find_one count_documents estimated_* distinct aggregate list_indexes index_information options",
        writes="insert_* replace_one update_one update_many delete_* find_one_and_* bulk_write drop drop_index* rename",
        setup="create_index create_indexes",
    )
    yield Methods(
        f"{package}.database:{prefix}Database",
        reads="aggregate list_collection*",
        writes="command drop_collection",
        setup="create_collection",
    )
    yield Methods(
        f"{package}.mongo_client:{prefix}MongoClient",
        reads="list_database_names",
        writes="drop_database",
        setup="server_info",
    )
    yield Methods(f"{package}.cursor:{prefix}Cursor", reads=NEXT_BATCH)
    yield Methods(f"{package}.command_cursor:{prefix}CommandCursor", reads=NEXT_BATCH)
    yield Methods(f"{package}.client_session:{prefix}ClientSession", writes="commit_transaction abort_transaction")


class MongoDb(Boundary):
    seam = "mongodb"
    table = (*_table("pymongo.synchronous", ""), *_table("pymongo.asynchronous", "Async"))

    def describe(self, call: Invocation) -> EncodedRequest[Any] | None:
        instance, name, kind = call.arguments[0], call.method.name, call.method.kind
        if name == NEXT_BATCH:
            return self._describe_batch(instance)
        arguments = {key: value for key, value in call.by_name().items() if key not in _NOT_IDENTIFYING}
        if name == "command":
            kind = _kind_of_command(arguments.get("command"))
        elif name == "aggregate" and _has_output_stage(arguments.get("pipeline")):
            kind = WRITE
        # A client, a database and a collection make up any attribute that they lack.
        attributes = vars(instance)
        on = attributes.get("_full_name") or attributes.get("_name", "")
        return self.request(name, kind, {"on": on, **arguments})

    def _describe_batch(self, cursor: Any) -> EncodedRequest[Any] | None:
        if cursor._data or cursor._killed:  # it has documents left, or has had its last
            return None
        data = {"on": vars(cursor._collection).get("_full_name", "")}
        if is_find := hasattr(cursor, "_spec"):
            data |= {name: value for name in _QUERY_FIELDS if (value := getattr(cursor, "_" + name))}
        if number := getattr(cursor, BATCH_NUMBER, 0):
            data["batch"] = number
        setattr(cursor, BATCH_NUMBER, number + 1)
        return self.request("find" if is_find else "get_more", READ, data)


def _kind_of_command(command: Any) -> str:
    name = str(next(iter(command), "") if isinstance(command, dict) else command).lower()
    return SETUP if name in _SETUP_COMMANDS else READ if name in _READING_COMMANDS else WRITE


def _has_output_stage(pipeline: object) -> bool:
    stages = pipeline if isinstance(pipeline, list) else ()
    return any(isinstance(stage, dict) and ("$out" in stage or "$merge" in stage) for stage in stages)


def _with_list(original: Function, collection: object, /, documents: Any, *more: Any, **options: Any) -> Any:
    """pymongo takes all of a generator's documents before it sends one. This does so first, to describe the call."""
    real_documents = (list(documents) or documents) if isinstance(documents, Iterator) else documents
    return original(collection, real_documents, *more, **options)


async def _with_list_async(original: Function, /, *arguments: Any, **keywords: Any) -> Any:
    return await _with_list(original, *arguments, **keywords)


def list_generated_documents(pymongo: ModuleType) -> None:
    """Call this last, so that it is the outer wrapper. It has no guard, which would run a failed generator again."""
    patching.wrap(pymongo.synchronous.collection.Collection, "insert_many")(_with_list)
    patching.wrap(pymongo.asynchronous.collection.AsyncCollection, "insert_many")(_with_list_async)


def _fields(instance: object) -> dict[str, object]:
    names = sorted(name for cls in type(instance).__mro__ for name in getattr(cls, "__slots__", ()))
    return {name.strip("_"): value for name in names if (value := getattr(instance, name, None)) is not None}


def register_types(pymongo: ModuleType) -> None:
    for name, attribute in _RESULTS.items():
        cls = getattr(pymongo.results, name)
        leaves.register(
            f"mongodb_{name}",
            f"pymongo.results:{name}",
            lambda result, attribute=attribute: [getattr(result, attribute), result.acknowledged],  # type: ignore[misc]
            lambda parts, cls=cls: cls(*parts),  # type: ignore[misc]
        )
    # These appear only in requests, which are never turned back into values.
    for name in ("InsertOne", "ReplaceOne", "UpdateOne", "UpdateMany", "DeleteOne", "DeleteMany"):
        leaves.register(f"mongodb_{name}", f"pymongo.operations:{name}", _fields, dict)
    leaves.register(
        "mongodb_option", "pymongo.operations:IndexModel pymongo.collation:Collation", lambda it: it.document, dict
    )
