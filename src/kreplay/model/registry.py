"""The schemas that a recorded run fetched from, or registered with, a Schema Registry."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from kreplay.model import limits
from kreplay.model.fixture import Fixture
from kreplay.model.payloads import parse_json
from kreplay.model.records import Call


@dataclass(frozen=True)
class RecordedSchema:
    kind: str  # AVRO, PROTOBUF or JSON
    text: str  # for Protobuf: a .proto file, or its FileDescriptorProto in base64
    references: tuple[tuple[str, "RecordedSchema"], ...] = ()  # by the name that the text uses; those recorded


def recorded_schemas(fixture: Fixture) -> dict[int | str, RecordedSchema]:
    """By id, and by guid where the registry gave one."""
    found = list(_registry_answers(fixture))
    versions = {_version(it): it for it in found}
    built: dict[int, RecordedSchema] = {}

    def build(entry: dict[str, Any], depth: int) -> RecordedSchema:
        if id(entry) not in built:
            listed = entry.get("references") if depth < limits.NESTING else None
            known = [it for it in listed if isinstance(it, dict)] if isinstance(listed, list) else []
            references = tuple(
                (str(it.get("name")), build(versions[_version(it)], depth + 1))
                for it in known
                if _version(it) in versions
            )
            built[id(entry)] = RecordedSchema(str(entry.get("schemaType") or "AVRO"), entry["schema"], references)
        return built[id(entry)]

    return {
        key: build(entry, 0)
        for entry in found
        for key in (entry.get("id"), entry.get("guid"))
        if isinstance(key, int | str)
    }


def _version(entry: dict[str, Any]) -> tuple[str, str]:
    return str(entry.get("subject")), str(entry.get("version"))


def _registry_answers(fixture: Fixture) -> Iterator[dict[str, Any]]:
    for call in fixture.all_records():
        if not (isinstance(call, Call) and call.seam == "http" and call.lasting):
            continue
        entry: dict[str, Any] = {}
        for body in (call.sent, call.received):  # a registration sends the schema and receives its id
            if isinstance(data := parse_json(body), dict):
                entry |= {name: value for name, value in data.items() if value is not None}
        if asked := re.search(r"/schemas/(?:ids/(\d{1,10})|guids/([^/?\"]+))", call.request_json):
            entry |= {"id": int(asked[1])} if asked[1] else {"guid": unquote(asked[2])}
        if isinstance(entry.get("schema"), str):
            yield entry
