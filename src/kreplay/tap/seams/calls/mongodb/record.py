"""Records pymongo."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..boundary.common import Invocation
from ..boundary.record import BoundaryRecorder
from .common import NEXT_BATCH, OPENS_A_CURSOR, MongoDb, list_generated_documents, register_types

if TYPE_CHECKING:
    from ....core.interfaces.recording import Recording


class _MongoDbRecorder(BoundaryRecorder):
    def write_result(self, call: Invocation, result: Any) -> Any:
        name, value = call.method.name, result
        if name == NEXT_BATCH or name in OPENS_A_CURSOR:
            cursor = call.arguments[0] if name == NEXT_BATCH else result
            value = {"documents": list(cursor._data), "more": not cursor._killed}
        elif name == "create_collection":
            value = None
        elif call.request.lasting and isinstance(result, dict):  # so that the answer to a ping is always the same
            value = {key: item for key, item in result.items() if key not in ("$clusterTime", "operationTime")}
        self.write_value(call.request, self.encode(call.request, value))
        return result


def record(recorder: Recording, pymongo: ModuleType) -> None:
    if pymongo.version_tuple < (4, 9):
        recorder.omit("answer", f"pymongo {pymongo.version}", "kreplay records pymongo from version 4.9")
        return
    register_types(pymongo)
    _MongoDbRecorder(recorder, MongoDb(recorder)).install()
    list_generated_documents(pymongo)
