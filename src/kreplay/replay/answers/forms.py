"""Turns an answer as a person writes it into the form that the call's seam would have recorded.

The functions raise `msgspec.ValidationError` or ValueError, with a message for that person.
"""

import json
from typing import Annotated, Any

import msgspec

from kreplay.replay.answers import mongodb, sql
from kreplay.replay.answers.values import BLANK, RecordedForm, as_stored, body_bytes
from kreplay.tap.core import selects

__all__ = ["BLANK", "SEAMS", "recorded_form"]

# Those whose answers can be supplied
SEAMS = ("http", *selects.PLACEHOLDERS, "redis", "mongodb", "aws", "grpc", "effect", "boundary")
_GRPC_CODES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)


class _Response(msgspec.Struct, forbid_unknown_fields=True):
    status: Annotated[int, msgspec.Meta(ge=200, le=599)] = 200
    headers: dict[str, str] = {}
    body: Any = ""


class _AwsResponse(msgspec.Struct, forbid_unknown_fields=True):
    response: dict[str, Any] = {}
    body: Any = None
    error: str = ""
    status: Annotated[int, msgspec.Meta(ge=200, le=599)] | None = None


class _GrpcReply(msgspec.Struct, forbid_unknown_fields=True):
    code: str = "OK"
    details: str = ""
    messages: list[dict[str, Any] | str] = []


def recorded_form(seam: str, operation: str, answer: object) -> RecordedForm:
    if seam not in SEAMS:
        raise ValueError(f"call must start with one of {', '.join(SEAMS)}")
    if json.dumps(BLANK) in json.dumps(answer):
        raise ValueError(f'it still says "{BLANK}"')
    match seam:
        case "http":
            return _http(msgspec.convert(answer, _Response))
        case "aws":
            return _aws(msgspec.convert(answer, _AwsResponse))
        case "grpc":
            return _grpc(msgspec.convert(answer, _GrpcReply))
        case "mongodb":
            return mongodb.recorded_form(operation, answer)
    return sql.recorded_form(seam, operation, answer) if seam in selects.PLACEHOLDERS else RecordedForm(answer)


def _http(response: _Response) -> RecordedForm:
    body = body_bytes(response.body)
    headers = {"content-type": "text/plain; charset=utf-8" if isinstance(response.body, str) else "application/json"}
    headers |= {name.lower(): value for name, value in response.headers.items()} | {"content-length": str(len(body))}
    return RecordedForm({"status": response.status, "reason": "", "headers": list(headers.items())}, body)


def _aws(given: _AwsResponse) -> RecordedForm:
    status = given.status or (400 if given.error else 200)
    if bool(given.error) != (status >= 300) or (given.error and given.body is not None):
        raise ValueError(
            'give a response and any body, or an error with its status, as in {"error": "NoSuchKey", "status": 404}'
        )
    response: dict[str, object] = {"ResponseMetadata": {"HTTPStatusCode": status, "HTTPHeaders": {}}}
    if given.error:
        response["Error"] = {"Code": given.error, "Message": given.error}
    answer = {"status": status, "response": as_stored(response | given.response)}
    return RecordedForm(answer, None if given.body is None else body_bytes(given.body))


def _grpc(reply: _GrpcReply) -> RecordedForm:
    """The messages stay JSON text, since only the replayed build knows their type."""
    code = reply.code.strip().upper()
    if code not in _GRPC_CODES:
        raise ValueError(f"{reply.code!r} is no gRPC status; write one such as OK or NOT_FOUND")
    return RecordedForm({"code": code, "details": reply.details, "supplied": json.dumps(reply.messages)})
