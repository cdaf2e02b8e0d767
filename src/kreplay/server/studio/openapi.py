"""Builds the OpenAPI document from the operations in `api.py` and the types in `schemas.py`."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from kreplay.server.studio import schemas
from kreplay.server.studio.api import OPERATIONS, PREFIX, Operation

# The HTTP status for each error code.
STATUSES = {
    "usage": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "configuration_changed": 409,
    "too_large": 413,
    "not_replayable": 422,
    "build_did_not_start": 503,
    "unreachable": 503,
}


def document() -> dict[str, Any]:
    used = [model for operation in OPERATIONS for model in (operation.response, operation.body) if model]
    types = list(dict.fromkeys([schemas.Error, *used]))
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {model: {"application/json": {"schema": ref}} for model, ref in zip(types, references, strict=True)}
    del components["NewReplay"]["properties"]["replay_id"]
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        method, path = operation.route.split()
        paths.setdefault(PREFIX + path, {})[method.lower()] = _describe(operation, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "kreplay", "version": version("kreplay")},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(operation: Operation, content: dict[Any, Any]) -> dict[str, Any]:
    parameters: list[dict[str, Any]] = []
    if "{id}" in operation.route:
        parameters.append({"name": "id", "in": "path", "required": True, "schema": {"type": "string"}})
    if operation.query is not None:
        fields = msgspec.json.schema(operation.query)["$defs"][operation.query.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    if operation.body is schemas.NewReplay:
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
    success = content.get(operation.response, {"application/octet-stream": {}})
    responses = {str(code): {"description": HTTPStatus(code).phrase, "content": success} for code in operation.statuses}
    for status in dict.fromkeys(STATUSES.values()):
        codes = " or ".join(code for code, its_status in STATUSES.items() if its_status == status)
        responses[str(status)] = {"description": f"The error {codes}.", "content": content[schemas.Error]}
    body = {"requestBody": {"required": True, "content": content[operation.body]}} if operation.body else {}
    described = {"operationId": operation.name, "summary": operation.summary, "parameters": parameters}
    return described | body | {"responses": responses}
