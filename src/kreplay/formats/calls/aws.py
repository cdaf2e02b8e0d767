"""boto3's calls: a missing object or item, other fields in one, a failed condition, a refusal, and an outage."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, mapping, parsed, raised, with_json
from kreplay.formats.calls.tags import tag_of, untagged
from kreplay.model.payloads import parse_json, shorten
from kreplay.model.records import Call
from kreplay.tap.core.recorded import as_text

_MISSING = {"s3.GetObject": "NoSuchKey", "s3.HeadObject": "404"}
# The fields that a response leaves out when it has nothing to list
_OPTIONAL = ("Item", "Contents", "Messages")
_PAGE_TOKENS = ("NextContinuationToken", "NextMarker", "LastEvaluatedKey")
_DYNAMODB_TYPES = {"S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS"}


def _error(call: Call, status: int, code: str) -> Call:
    response = {
        "Error": {"Code": code, "Message": code},
        "ResponseMetadata": {"HTTPStatusCode": status, "HTTPHeaders": {}},
    }
    return answered(call, {"status": status, "response": response})


def _response(call: Call) -> dict[str, Any]:
    response = mapping(call.answer_json).get("response")
    return response if isinstance(response, dict) else {}


def _with_response(call: Call, response: dict[str, Any]) -> Call:
    return answered(call, mapping(call.answer_json) | {"response": response}, call.received)


def _first_item(call: Call) -> dict[str, Any] | None:
    response = _response(call) if call.operation.startswith("dynamodb.") else {}
    item: dict[str, Any] | None = response.get("Item") or next(iter(response.get("Items", ())), None)
    return item


def _from_dynamodb(value: dict[str, Any]) -> Any:
    ((kind, inner),) = value.items()
    match kind:
        case "M":
            return {name: _from_dynamodb(item) for name, item in inner.items()}
        case "L":
            return [_from_dynamodb(item) for item in inner]
        case "N":
            return parsed(inner)
    return None if kind == "NULL" else untagged(inner)


def _to_dynamodb(new: Any, old: dict[str, Any] | None) -> dict[str, Any]:
    if old is not None and as_text(new) == as_text(_from_dynamodb(old)):
        return old
    match new:
        case None:
            return {"NULL": True}
        case bool():
            return {"BOOL": new}
        case int() | float() if abs(new) < 1e38:
            return {"N": repr(new)}
        case str():
            return {"S": new}
        case list():
            return {"L": [_to_dynamodb(item, None) for item in new]}
        case dict() if not any(name.startswith("$") for name in new):
            return {"M": {name: _to_dynamodb(item, (old or {}).get("M", {}).get(name)) for name, item in new.items()}}
    raise ValueError


class Aws(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        request, response, is_s3 = mapping(call.request_json), _response(call), call.operation.startswith("s3.")
        subject = shorten(str(request.get("TableName") or request.get("Key") or request.get("Bucket") or "AWS"), 60)

        def change(changed: Call, words: str, outright: bool = False) -> ChangedAnswer:
            return ChangedAnswer(changed, f"{subject} {words}", outright)

        if call.operation in _MISSING:
            yield change(_error(call, 404, _MISSING[call.operation]), "is missing")
        if response.get("Items") or any(name in response for name in _OPTIONAL):
            rest = {name: value for name, value in response.items() if name not in _OPTIONAL + _PAGE_TOKENS}
            emptied = {"Items": [], "Count": 0, "KeyCount": 0, "IsTruncated": False}
            yield change(
                _with_response(call, {name: emptied.get(name, it) for name, it in rest.items()}), "has nothing"
            )
        if call.received and "cut" not in mapping(call.answer_json):
            yield change(structs.replace(call, received=b""), "is empty")
            yield change(structs.replace(call, received=call.received[: len(call.received) // 2]), "is cut in half")
        if "ConditionExpression" in request:
            yield change(_error(call, 400, "ConditionalCheckFailedException"), "fails the condition")
        refusal, throttling = (
            ((403, "AccessDenied"), (503, "SlowDown"))
            if is_s3
            else ((400, "AccessDeniedException"), (400, "ThrottlingException"))
        )
        yield change(_error(call, *refusal), "is forbidden", outright=True)
        yield change(_error(call, *throttling), "is throttled", outright=True)
        unreachable = raised(call, "botocore.exceptions:EndpointConnectionError", "Could not connect", kwargs={})
        yield change(unreachable, "cannot be reached", outright=True)

    def content_of(self, call: Call) -> bytes | None:
        """An object's body, or DynamoDB's first item."""
        if "body" in mapping(call.answer_json):
            return call.received
        item = _first_item(call)
        return None if item is None else as_text(_from_dynamodb({"M": item})).encode()

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        if "body" in mapping(call.answer_json):
            return structs.replace(call, received=content)
        response, item = _response(call), _to_dynamodb(parse_json(content), {"M": _first_item(call)})["M"]
        return _with_response(
            call, response | ({"Item": item} if "Item" in response else {"Items": [item, *response["Items"][1:]]})
        )

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        visit = _visit_dynamodb if call.operation.startswith("dynamodb.") else lambda data, visitor: visitor.value(data)
        if isinstance(answer, dict):
            answer["response"] = visit(answer.get("response"), told)
        return visit(request, asked), answer

    def readable(self, call: Call) -> Call:
        if call.error_json is not None:
            return call
        response = {name: value for name, value in _response(call).items() if name != "ResponseMetadata"}
        return with_json(call, untagged(parsed(call.request_json)), untagged(response))


def _visit_dynamodb(data: Any, visitor: Visitor) -> Any:
    if isinstance(data, list):
        return [_visit_dynamodb(item, visitor.inside("*")) for item in data]
    if not isinstance(data, dict) or tag_of(data):
        return visitor.value(data)
    if len(data) == 1 and (kind := next(iter(data))) in _DYNAMODB_TYPES:  # a value, under the name of its type
        inner = data[kind]
        if kind == "N" and isinstance(inner, str):
            return {kind: visitor.numeral(inner)}
        if kind == "NS" and isinstance(inner, list):
            return {kind: list(map(visitor.numeral, inner))}
        return {kind: _visit_dynamodb(inner, visitor)}
    # An expression's values have names such as ":v0", so each may belong to any attribute that the request names.
    expressions = " ".join(
        str(value) for name, value in data.items() if name.endswith(("Expression", "AttributeNames"))
    )
    visited = {}
    for name, value in data.items():
        names = re.findall(r"\w+", expressions) if name == "ExpressionAttributeValues" else []
        is_code = name.endswith(("Expression", "AttributeNames"))
        visited[name] = value if is_code else _visit_dynamodb(value, visitor.inside(name, *names))
    return visited
