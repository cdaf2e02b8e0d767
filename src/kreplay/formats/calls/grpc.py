"""gRPC's calls: other statuses, an empty response, and a stream with no messages."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from kreplay.formats.calls.base import CallKind, ChangedAnswer, Visitor, answered, mapping
from kreplay.model import text
from kreplay.model.payloads import NOT_JSON, parse_json
from kreplay.model.records import Call

_REFUSALS = ("NOT_FOUND", "INVALID_ARGUMENT", "FAILED_PRECONDITION", "PERMISSION_DENIED")
_OUTAGES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "INTERNAL", "RESOURCE_EXHAUSTED")


def _messages(answer: dict[str, Any]) -> list[bytes]:
    return [
        text.encode_exactly(message["$bytes"]) if "$bytes" in message else base64.b64decode(message["$base64"])
        for message in answer.get("messages", ())
    ]


def _stored(message: bytes | None) -> dict[str, str]:
    return {"$base64": base64.b64encode(message or b"").decode()}


class Grpc(CallKind):
    def changes(self, call: Call, others: Sequence[Call]) -> Iterator[ChangedAnswer]:
        answer = mapping(call.answer_json)
        if answer.get("messages"):
            yield ChangedAnswer(answered(call, {"code": "OK", "messages": []}), "the stream has no messages", False)
        elif call.received and parse_json(call.received) is NOT_JSON:  # in Protobuf, every field then has its default
            yield ChangedAnswer(structs.replace(call, received=b""), "the response is empty", False)
        for code in _OUTAGES + _REFUSALS if answer.get("code") in _OUTAGES else _REFUSALS + _OUTAGES:
            if code != answer.get("code"):
                status = {"code": code, "details": code.replace("_", " ").lower()}
                yield ChangedAnswer(answered(call, status), f"the status is {code}", code in _OUTAGES)

    def content_of(self, call: Call) -> bytes | None:
        """The response, or a stream's first message."""
        return next(iter(_messages(mapping(call.answer_json))), call.received)

    def with_content(self, call: Call, content: bytes, others: Sequence[Call]) -> Call:
        answer = mapping(call.answer_json)
        if "messages" not in answer:
            return structs.replace(call, received=content)
        return answered(call, answer | {"messages": [_stored(content), *answer["messages"][1:]]})

    def visit_json(self, call: Call, request: Any, answer: Any, asked: Visitor, told: Visitor) -> tuple[Any, Any]:
        if not isinstance(answer, dict):
            return request, answer
        for name in answer.keys() & {"details", "debug"}:
            answer[name] = asked.value(answer[name])  # such a text may quote the request
        for pair in (*answer.get("initial", ()), *answer.get("trailing", ())):
            pair[1] = told.header(pair[0], pair[1]) if isinstance(pair[1], str) else told.inside(pair[0]).value(pair[1])
        for index, message in enumerate(_messages(answer)):
            if (visited := told.payload(message)) != message:
                answer["messages"][index] = _stored(visited)
        return request, answer

    def readable(self, call: Call) -> Call:
        answer = mapping(call.answer_json)
        shown = {
            name: value for name, value in answer.items() if value and name not in ("debug", "initial", "trailing")
        }
        return call if call.error_json else answered(call, shown, call.received)
