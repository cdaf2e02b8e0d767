"""Replays pymongo."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Mapping
from hashlib import shake_128
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ....core import patching
from ....core.patching import Function
from ....core.recorded import Call
from ..boundary.common import Invocation
from ..boundary.replay import BoundaryReplayer
from .common import NEXT_BATCH, OPENS_A_CURSOR, MongoDb, list_generated_documents, register_types

if TYPE_CHECKING:
    from ....core.interfaces.replaying import Replaying

_DOCUMENT_ARGUMENTS = ("document", "documents", "filter", "update", "replacement", "pipeline")
_ENDS_A_TRANSACTION = ("commit_transaction", "abort_transaction")


class _MongoDbReplayer(BoundaryReplayer):
    def target(self, call: Call) -> str:
        request = json.loads(call.request)
        return str(request.get("on", "")) if isinstance(request, dict) else ""

    def presumed(self, call: Call) -> object:
        return {} if call.operation in _ENDS_A_TRANSACTION else None

    def check(self, call: Invocation) -> None:
        """BSON has no place for a set, a date, a Decimal or an integer past 64 bits, whatever the server holds."""
        instance, arguments = call.arguments[0], call.by_name()
        if call.method.name == NEXT_BATCH:
            instance, arguments = instance._collection, {"filter": getattr(instance, "_spec", None)}
        for name in _DOCUMENT_ARGUMENTS:
            given = arguments.get(name)
            for document in given if isinstance(given, list) else [given]:
                if isinstance(document, Mapping):
                    sys.modules["bson"].encode(document, codec_options=instance.codec_options)

    def result_of(self, call: Invocation, recorded: Call) -> Any:
        instance, name, value = call.arguments[0], call.method.name, self.value_of(recorded)
        if name == NEXT_BATCH:
            instance._data, instance._killed = deque(value["documents"]), not value["more"]
            if hasattr(instance, "_retrieved"):
                instance._retrieved += len(instance._data)
            return len(instance._data)
        if name in OPENS_A_CURSOR:
            return _command_cursor(instance, value)
        if name == "create_collection":
            return instance[call.by_name()["name"]]
        if name == "insert_one":
            ids = [] if value.inserted_id is None else [value.inserted_id]  # a supplied answer has none
            return type(value)(self._set_ids(call, [call.by_name()["document"]], ids)[0], True)
        if name == "insert_many":
            return type(value)(self._set_ids(call, list(call.by_name()["documents"]), value.inserted_ids), True)
        if name in _ENDS_A_TRANSACTION:
            return call.method.original(instance)  # which sends nothing, since the transaction has sent nothing
        return value

    async def answer_async(self, call: Invocation) -> Any:
        result = await super().answer_async(call)
        return await result if call.method.name in _ENDS_A_TRANSACTION else result

    def _set_ids(self, call: Invocation, documents: list[Any], recorded: list[object]) -> list[object]:
        """pymongo adds an id to each document that has none. A fix may insert more documents than were recorded."""
        for index, document in enumerate(documents):
            if "_id" not in document:
                made_up = shake_128(f"{self.player.step_number} {index} {call.request.data}".encode()).digest(12)
                document["_id"] = recorded[index] if index < len(recorded) else sys.modules["bson"].ObjectId(made_up)
        return [document["_id"] for document in documents]


def _command_cursor(source: Any, batch: dict[str, Any]) -> object:
    """`source` is a collection or a database."""
    is_async = any(cls.__name__ in ("AsyncCollection", "AsyncDatabase") for cls in type(source).__mro__)
    module = sys.modules[f"pymongo.{'asynchronous' if is_async else 'synchronous'}.command_cursor"]
    collection = source if "_full_name" in vars(source) else source["$cmd"]
    info = {"id": int(batch["more"]), "firstBatch": batch["documents"], "ns": collection.full_name}
    return (module.AsyncCommandCursor if is_async else module.CommandCursor)(collection, info, ("replay", 0))


def _init_unconnected(original: Function, client: object, host: Any = None, *arguments: Any, **keywords: Any) -> None:
    if isinstance(host, str):
        host = host.replace("mongodb+srv://", "mongodb://")  # which would ask DNS
    keywords = {name: value for name, value in keywords.items() if not name.lower().startswith(("tls", "ssl"))}
    original(client, host, *arguments, **keywords | {"connect": False})


async def _do_nothing_async(*_: object, **__: object) -> None:
    pass


def replay(player: Replaying, pymongo: ModuleType) -> None:
    if pymongo.version_tuple < (4, 9):
        return
    register_types(pymongo)
    _MongoDbReplayer(player, MongoDb(player)).install()
    list_generated_documents(pymongo)
    for client in (pymongo.MongoClient, pymongo.AsyncMongoClient):
        patching.wrap(client, "__init__")(_init_unconnected)
        client._cleanup_cursor_no_lock = lambda *_, **__: None  # a cursor that is closed early has nobody to tell
    pymongo.MongoClient._cleanup_cursor_lock = lambda *_, **__: None
    pymongo.AsyncMongoClient._cleanup_cursor_lock = pymongo.AsyncMongoClient.aconnect = _do_nothing_async
